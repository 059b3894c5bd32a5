"""Every limit on trying again. An error in the user's function is never retried.

Retries nest, cheapest first: a web request, then a read, then a distributed task, then the whole
step. Each level takes over only what the one below cannot repeat or has given up on.
docs/clusters.md describes them for users. Pauses are in seconds, and there is one for each retry.
"""

# Reading

WEB_PAUSES = (0.1, 0.4, 1.6)
"""Before a request is sent again to a web server that answered 429 or a transient 5xx."""
MAX_WEB_PAUSE = 60
"""The longest `Retry-After` that is honoured, so that a server cannot stall a job for hours."""
READ_PAUSES = (0.05, 0.25, 1.0)
"""Before a task reads a split again after a `TransientError`. Short, as its lane is idle."""

# Steps, which can start again only if their input can be read twice

STEP_PAUSES = (0.1, 1.0)
"""After a `TransientError` that no read or task has retried, such as one in listing the input."""
MAX_STEP_BACKOFFS = 4
"""After memory ran out. Each back-off level quarters the buffers, so four leave 1/256 of them."""

# Tasks of a distributed run

MAX_TASK_READ_RETRIES = 3
"""After a task's reads have used up `READ_PAUSES`. Another worker may reach the file."""
MAX_TASK_BACKOFFS = 2
"""After a task ran out of memory. Its splits keep their size, which only a new step can shrink."""
MAX_TASK_INPUT_LOSSES = 20
"""After a task's input was lost with another worker. Many, since the task is not at fault."""
MAX_GATHER_ATTEMPTS = 20
"""To fetch a result to the driver while its holders are being lost. Many, for the same reason."""

# Lost workers

SUSPECT_TASK_DEATHS = 2
"""Workers lost under one task before its input is suspected, since one loss may be chance.

The task is then split up, and run in Python worker processes that can find the fatal record.
"""
MAX_TASK_DEATHS = 5
"""Workers lost under one task before it fails, so that it cannot take down a whole cluster."""
MAX_WORKER_STARTS = 3
"""Failed starts in a row, after which a cluster's worker is not replaced."""

# Python worker processes

FATAL_RECORD_DEATHS = 2
"""Deaths on one record before it is taken for the cause, since one death may be chance."""
MAX_UNEXPLAINED_DEATHS = 4
"""Deaths on one split that no fatal record explains, as when memory is short, before it fails."""
