"""Running a Streaming job, and reading its output folder."""

from gpmr.api.running import options_of
from gpmr.streaming.job import job_of
from gpmr.streaming.phases import run_job

SPLIT_SIZE = "mapreduce.input.fileinputformat.split.maxsize"
COMPARATOR = "-Dmapreduce.job.output.key.comparator.class=KeyFieldBasedComparator"
PARTITIONER = "-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"


def stream(engine, source, output, *flags):
    """Run a job, and return its report."""
    flags = ["-input", source, "-output", output, *flags]
    return run_job(job_of(list(map(str, flags))), engine, options_of()).report


def parts_in(folder):
    """Return the content of each part file of a complete output."""
    assert (folder / "_SUCCESS").read_bytes() == b""
    return [path.read_bytes() for path in sorted(folder.glob("part-*"))]
