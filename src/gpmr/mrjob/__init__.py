"""Runs a class of the mrjob package as a job of gpmr's, with the lines that mrjob would give.

Before the job runs:
    reading       `from_mrjob`, and the only module here that can be imported without mrjob
    loading       makes the job's instances, and refuses what only Hadoop could do
    analysis      finds what each task keeps on `self`, with `attributes` and `summaries`
    substeps      lists the tasks and commands, and chooses the edges between them
    planning      turns those into steps
While it runs:
    tasks         the functions that the steps run, around the user's `methods`
    edges         what a protocol does to the pairs between two tasks
    intrinsics    what those two need beyond the subset; `compiled` has the compiled forms
    environment   the variables, files and streams that a task finds
    commands      command steps and pre-filters
    lines         the input, as mrjob decodes it
"""
