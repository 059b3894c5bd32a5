"""Checkpoints: the journal of finished tasks, and the fingerprint that identifies a job."""
