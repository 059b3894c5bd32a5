"""Reads the fields of query strings."""

from __future__ import annotations

from typing import Any
from urllib import parse

from gpmr.compiler.lib.text.str_arguments import overload_for_str
from gpmr.compiler.prelude.basics import require


@overload_for_str(parse.parse_qsl)
def _parse_qsl(
    qs: str,
    keep_blank_values: object = False,
    strict_parsing: object = False,
    encoding: str = "utf-8",
    errors: str = "replace",
    max_num_fields: int | None = None,
    separator: str = "&",
) -> list[tuple[str, str]]:
    require(separator)
    pairs: list[tuple[str, str]] = []
    if not qs:
        require(max_num_fields is None or max_num_fields >= 0)  # where versions of Python differ
        return pairs
    if max_num_fields is not None and qs.count(separator) + 1 > max_num_fields:
        raise ValueError
    for field in qs.split(separator):
        name, equals, value = field.partition("=")
        if strict_parsing and not equals:
            raise ValueError
        if value or (field and keep_blank_values):
            name = parse.unquote_plus(name, encoding, errors)
            pairs.append((name, parse.unquote_plus(value, encoding, errors)))
    return pairs


@overload_for_str(parse.parse_qs)
def _parse_qs(
    qs: str,
    keep_blank_values: Any = False,
    strict_parsing: Any = False,
    encoding: str = "utf-8",
    errors: str = "replace",
    max_num_fields: int | None = None,
    separator: str = "&",
) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in parse.parse_qsl(
        qs, keep_blank_values, strict_parsing, encoding, errors, max_num_fields, separator
    ):
        values.setdefault(name, []).append(value)
    return values
