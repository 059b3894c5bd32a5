"""What a line's key is, and which parts of it choose the line's partition and its order."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpmr.model.errors import UsageError
from gpmr.model.support.frozen import frozen
from gpmr.streaming.jobconf import JobConf

_COMPARATOR = "mapreduce.job.output.key.comparator.class"
_COMPARED = "mapreduce.partition.keycomparator.options"
_HASHED = "mapreduce.partition.keypartitioner.options"
_HASHED_FIELDS = "num.key.fields.for.partition"
_NUMBER = "([0-9]{1,9})"
_POSITION = rf"{_NUMBER}(?:\.{_NUMBER})?([nr]*)"
_OPTION = re.compile(rf"\s*(?:-k\s*{_POSITION}(?:,{_POSITION})?|-(nr|n|r))(?:\s+|$)")


class KeyPart(NamedTuple):
    """A part of a key, as `sort -k` names it. Numbers count from 1, and 0 means "to the end"."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    is_numeric: bool = False
    is_reversed: bool = False


class FieldCut(NamedTuple):
    """The end of a line's key: the `fields`-th separator, or the end of a line that has fewer."""

    separator: bytes = b"\t"
    fields: int = 1

    @staticmethod
    def of(conf: JobConf, command: str) -> FieldCut:
        """Return the cut in the lines that the command "map" or "reduce" writes."""
        fields = conf.number(f"stream.num.{command}.output.key.fields", 1)
        return FieldCut(conf.separator(f"stream.{command}.output.field.separator"), max(1, fields))

    def key_of(self, line: bytes) -> bytes:
        """Return the line's key."""
        return self.separator.join(line.split(self.separator, self.fields)[: self.fields])


@frozen
class KeyRules:
    """How the mapper's lines are partitioned and sorted. kernels/cpu/streaming/keys.h does that."""

    end: FieldCut
    field_separator: bytes = b"\t"
    """What is between the fields of a key, for `compared` and `hashed`."""
    compared: tuple[KeyPart, ...] = ()
    hashed: tuple[KeyPart, ...] | None = None
    """The parts that KeyFieldBasedPartitioner hashes, or None for the default partitioner."""

    @staticmethod
    def of(conf: JobConf, partitioner: str) -> KeyRules:
        """Return the rules of a job with this `-partitioner`, which may be empty."""
        compared, hashed = tuple[KeyPart, ...](), None
        if is_class(conf.text(_COMPARATOR), "KeyFieldBasedComparator"):
            compared = _parts(conf, _COMPARED)
        elif conf.text(_COMPARATOR, "org.apache.hadoop.io.Text$Comparator") != (
            "org.apache.hadoop.io.Text$Comparator"
        ):
            raise conf.error(_COMPARATOR, "is not supported; only KeyFieldBasedComparator is")
        if is_class(partitioner, "KeyFieldBasedPartitioner"):
            fields = conf.number(_HASHED_FIELDS, 0)
            hashed = (KeyPart(last_field=min(fields, 1 << 30)),) * bool(fields)
            hashed = hashed if _HASHED_FIELDS in conf else _parts(conf, _HASHED)
        elif partitioner and not is_class(partitioner, "HashPartitioner"):
            raise UsageError(
                f"-partitioner {partitioner} is not supported; "
                "only HashPartitioner and KeyFieldBasedPartitioner are"
            )
        separator = conf.separator("mapreduce.map.output.key.field.separator")
        return KeyRules(FieldCut.of(conf, "map"), separator, compared, hashed)

    def unused_options(self, conf: JobConf) -> list[str]:
        """Return a warning for each option that lacks its class. Hadoop ignores those too."""
        found = []
        if conf.text(_COMPARED).strip() and not self.compared:
            found.append(
                f"{_COMPARED} does nothing without -D {_COMPARATOR}=KeyFieldBasedComparator"
            )
        if self.hashed is None:
            unused = (name for name in (_HASHED, _HASHED_FIELDS) if name in conf)
            found += (
                f"{n} does nothing without -partitioner KeyFieldBasedPartitioner" for n in unused
            )
        return found


def is_class(given: str, name: str) -> bool:
    """Return whether a text names one of Hadoop's classes, with or without its package."""
    return bool(re.fullmatch(rf"(org\.apache\.hadoop\.[a-z.]+\.)?{name}", given.strip()))


def _parts(conf: JobConf, name: str) -> tuple[KeyPart, ...]:
    """Parse options such as `-k1,1 -k2,2nr`. `-n` and `-r` apply to parts without letters."""
    text, at = conf.text(name).strip(), 0
    found, common = list[tuple[KeyPart, str]](), ""
    while at < len(text):
        if not (match := _OPTION.match(text, at)) or 0 in (int(n or 1) for n in match.group(1, 2)):
            raise conf.error(name, "must be made of -n, -r and keys such as -k2,2nr or -k1.3,1.5")
        at, common = match.end(), common + (match[7] or "")
        if match[1]:
            numbers = int(match[1]), int(match[2] or 1), int(match[4] or 0), int(match[5] or 0)
            found.append((KeyPart(*numbers), match[3] + (match[6] or "")))
    return tuple(
        part._replace(is_numeric="n" in (own or common), is_reversed="r" in (own or common))
        for part, own in found or [(KeyPart(), "")] * bool(text)
    )
