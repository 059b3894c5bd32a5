"""The scheduler: state machines that decide which task runs next, and do no I/O."""
