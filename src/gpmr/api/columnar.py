"""Parquet files and Arrow data as datasets."""


def read_parquet() -> None:
    raise NotImplementedError


def from_arrow() -> None:
    raise NotImplementedError
