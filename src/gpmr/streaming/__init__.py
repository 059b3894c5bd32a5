"""Hadoop Streaming: jobs whose mapper and reducer are other programs, which talk over pipes."""
