"""Delimited text as a dataset."""


def read_csv() -> None:
    raise NotImplementedError
