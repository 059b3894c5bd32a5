"""Which task runs next. A state machine that does no I/O."""
