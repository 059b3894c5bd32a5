"""A job's properties, as `-D` sets them: their old names, their types, and their variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from gpmr.model.errors import UsageError

_OLD_NAMES = {
    "mapreduce.input.fileinputformat.inputdir": "mapred.input.dir",
    "mapreduce.input.fileinputformat.split.maxsize": "mapred.max.split.size",
    "mapreduce.input.fileinputformat.split.minsize": "mapred.min.split.size",
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator": (
        "key.value.separator.in.input.line"
    ),
    "mapreduce.input.lineinputformat.linespermap": "mapred.line.input.format.linespermap",
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.job.maps": "mapred.map.tasks",
    "mapreduce.job.name": "mapred.job.name",
    "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "mapreduce.job.reduces": "mapred.reduce.tasks",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.length": "map.input.length",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
    "mapreduce.map.speculative": "mapred.map.tasks.speculative.execution",
    "mapreduce.output.fileoutputformat.compress": "mapred.output.compress",
    "mapreduce.output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
    "mapreduce.output.fileoutputformat.outputdir": "mapred.output.dir",
    "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
    "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
    "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "mapreduce.reduce.speculative": "mapred.reduce.tasks.speculative.execution",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.task.output.dir": "mapred.work.output.dir",
    "mapreduce.task.partition": "mapred.task.partition",
}
_NEW_NAMES = {old: new for new, old in _OLD_NAMES.items()}

# Properties by which Hadoop would give another answer: a pattern of names, one of the values that
# change nothing, and what to do.
_UNSUPPORTED = (
    (r"stream\.(map|reduce)\.(in|out)put", "text", "commands read and write lines of text"),
    (r"stream\.(.*\.class|recordreader\..*)", None, "it needs Java"),
    (r"stream\.(.*\.streamprocessor|addenvironment)", None, "use -mapper, -reducer or -cmdenv"),
    (r"mapred\.(mapper|reducer|combiner|map\.runner)\.class", None, "it needs Java"),
    (
        r"mapreduce\.job\.(map|reduce|combine|partitioner|(in|out)putformat)\.class",
        None,
        "use a flag such as -partitioner",
    ),
    (
        r"mapreduce\.job\.output\.group\.comparator\.class|mapred\.output\.value\.groupfn\.class",
        None,
        "a command finds its own groups, so leave it out",
    ),
    (
        r"mapred\.(mapoutput|output)\.(key|value)\.class"
        r"|mapreduce\.(map|job)\.output\.(key|value)\.class",
        r"org\.apache\.hadoop\.io\.Text",
        "keys and values are text",
    ),
    (
        r"mapreduce\.job\.cache\.(files|archives)|mapred\.cache\.(files|archives)"
        r"|tmp(files|archives)",
        None,
        "use -files or -archives",
    ),
    (r"mapred\.((map|reduce)\.)?child\.env|mapreduce\.(map|reduce)\.env.*", None, "use -cmdenv"),
    (
        r"mapreduce\.(map|reduce)\.(failures\.maxpercent|skip\.max(records|groups))"
        r"|mapred\.(max\.(map|reduce)\.failures\.percent|skip\.(map|reduce)\.max\.skip\..*)",
        "0",
        "a command that fails ends the job",
    ),
    (
        r"mapreduce\.input\.linerecordreader\.line\.maxlength|mapred\.linerecordreader\.maxlength",
        None,
        "have the mapper skip long lines",
    ),
    (r"mapreduce\.input\.pathFilter\.class|mapred\.input\.pathFilter\.class", None, "use a glob"),
    (r"(mapreduce\.)?aggregate\.max\.num\.unique\.values", None, "all values are counted"),
    (r"textinputformat\.record\.delimiter", "\n", "records are lines"),
    (r"mapreduce\.input\.keyvalue.*\.separator", "\t", "have the mapper split its lines"),
)


class JobConf:
    """Properties by their current names. One that gpmr does not use only reaches the commands."""

    def __init__(self, settings: Iterable[tuple[str, str]]) -> None:
        """Raise `UsageError` for a property that would change the answer and is not supported."""
        self._values: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        for given, value in settings:
            name = _NEW_NAMES.get(given, given)
            self._values[name], self._spellings[name] = value, given
        for name, value in self._values.items():
            for names, harmless, advice in _UNSUPPORTED:
                if re.fullmatch(names, name) and not (harmless and re.fullmatch(harmless, value)):
                    raise self.error(name, f"is not supported: {advice}")

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str, default: str = "") -> str:
        """Return a property's value."""
        return self._values.get(name, default)

    def number(self, name: str, default: int, minimum: int = 0) -> int:
        """Return a property that is a whole number of at least `minimum`."""
        text = self.text(name, str(default)).strip()
        if not re.fullmatch(r"\+?[0-9]{1,19}", text) or int(text) < minimum:
            raise self.error(name, f"must be a whole number of at least {minimum}")
        return int(text)

    def is_true(self, name: str, default: bool) -> bool:
        """Return a property that is `true` or `false`."""
        if (text := self.text(name, str(default)).strip().lower()) not in ("true", "false"):
            raise self.error(name, "must be true or false")
        return text == "true"

    def separator(self, name: str, *, may_be_empty: bool = False) -> bytes:
        """Return a property that separates fields, and by default is a tab."""
        separator = os.fsencode(self.text(name, "\t"))
        if b"\n" in separator or not (separator or may_be_empty):
            raise self.error(name, "must be some text without a newline")
        return separator

    def error(self, name: str, problem: str) -> UsageError:
        """Return the error for a property, which names it as the user did."""
        return UsageError(f"{self._spellings.get(name, name)}={self.text(name)!r} {problem}")

    def variables(self) -> dict[str, str]:
        """Return the environment variables by which commands read the properties."""
        return as_variables(self._values)


def as_variables(properties: Mapping[str, object]) -> dict[str, str]:
    """Return a variable for each property, and one for its old name, as Hadoop spells them."""
    return {
        re.sub("[^0-9A-Za-z]", "_", spelling): str(value)
        for name, value in properties.items()
        for spelling in (name, _OLD_NAMES.get(name, name))
    }
