"""A Streaming job, and how it is made from Hadoop's flags."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum

from gpmr.model.errors import UsageError
from gpmr.model.support.frozen import frozen
from gpmr.streaming import shipping
from gpmr.streaming.inputs import InputFormat, local_path
from gpmr.streaming.jobconf import JobConf
from gpmr.streaming.keys import FieldCut, KeyRules, is_class
from gpmr.streaming.shipping import ShippedFile

_SWITCHES = ("lazyOutput", "verbose", "background", "debug")
_LISTS = ("input", "file", "cacheFile", "cacheArchive")  # each takes all words up to the next flag
_REPEATED = ("D", "jobconf", "cmdenv", "files", "archives", "libjars")
_SINGLE = (
    *("output", "mapper", "combiner", "reducer", "numReduceTasks", "partitioner", "inputformat"),
    *("outputformat", "io", "fs", "dfs", "jt", "mapdebug", "reducedebug"),
)
_REFUSED = {
    "conf": "give its properties with -D",
    "additionalconfspec": "give its properties with -D",
    "inputreader": "records are lines",
}
_CODECS = {"GzipCodec": "gz", "BZip2Codec": "bz2", "ZStandardCodec": "zst"}
_CODEC = "mapreduce.output.fileoutputformat.compress.codec"
_MAX_REDUCES = 100_000  # so that part files sort by their names
_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_JAVA_CLASS = re.compile(r"(org|com)(\.[a-z_0-9]+)+\.[A-Z][\w$]*")


class BuiltIn(Enum):
    """A mapper, combiner or reducer that is not a command."""

    IDENTITY = "identity"
    AGGREGATE = "aggregate"


Operator = tuple[str, ...] | BuiltIn
"""The words of a command, or what stands in its place."""


@frozen
class StreamingJob:
    """All that the flags say. It travels to the workers."""

    inputs: list[str]
    output: str
    mapper: tuple[str, ...]
    combiner: Operator
    reducer: Operator
    reduces: int
    input_format: InputFormat
    rules: KeyRules
    reducer_separator: bytes
    """What is between key and value in the lines that a combiner or a reducer reads."""
    reducer_cut: FieldCut
    """Where the key ends in the lines that they write."""
    output_separator: bytes
    codec: str
    """The ending of compressed part files, such as "gz", or else empty."""
    is_lazy: bool
    """Whether empty part files are left out."""
    may_fail: bool
    """Whether any exit status counts as success."""
    conf: JobConf
    environment: dict[str, str]
    """The variables of `-cmdenv`."""
    files: list[ShippedFile]

    def title(self) -> str:
        """Return its name in the report."""
        used: list[Operator] = [self.mapper, self.reducer] if self.reduces else [self.mapper]
        return " → ".join(op.value if isinstance(op, BuiltIn) else " ".join(op) for op in used)

    def warnings(self) -> list[str]:
        """Return what is likely to be a mistake in it, though Hadoop would run it the same way."""
        found = self.rules.unused_options(self.conf) if self.reduces else []
        separators = self.rules.end.separator, self.rules.field_separator, self.reducer_separator
        if rb"\t" in (*separators, self.reducer_cut.separator, self.output_separator):
            found.append(r"the separator \t is a backslash and a t; a tab is the default")
        return found


def job_of(arguments: Sequence[str]) -> StreamingJob:
    """Return the job that Hadoop's flags describe.

    Raises:
        UsageError: A flag is wrong, or would change the answer and is not supported.
        InputError: A file to ship is missing.
    """
    flags = _parse(arguments)

    def value(name: str, default: str = "") -> str:
        return flags[name][0] if flags[name] else default

    for name in ("input", "output"):
        if not value(name):
            raise UsageError(f"-{name} is missing; see `gpmr streaming --help`")
    settings = [_assignment(name, text) for name in ("D", "jobconf") for text in flags[name]]
    settings += [("mapreduce.job.reduces", text) for text in flags["numReduceTasks"]]
    conf = JobConf(settings)
    reduces = 0 if value("reducer") == "NONE" else conf.number("mapreduce.job.reduces", 1)
    if reduces > _MAX_REDUCES:
        raise conf.error("mapreduce.job.reduces", f"must be at most {_MAX_REDUCES:,}")
    input_class = value("inputformat", conf.text("mapred.input.format.class", "TextInputFormat"))
    output_class = value("outputformat", conf.text("mapred.output.format.class"))
    mapper = _operator("mapper", value("mapper"))
    _check_formats(conf, input_class, output_class, mapper)
    for name, allowed in (("io", "text"), ("fs", "local|file:/*"), ("dfs", "local|file:/*")):
        if flags[name] and not re.fullmatch(allowed, value(name)):
            raise UsageError(f"-{name} {value(name)} is not supported; leave it out")
    reducer = _operator("reducer", value("reducer") * bool(reduces))
    combiner = _operator("combiner", value("combiner") * bool(reduces))
    if combiner is BuiltIn.AGGREGATE and reducer is not combiner:
        raise UsageError("-combiner aggregate needs -reducer aggregate")
    combiner = reducer if reducer is BuiltIn.AGGREGATE else combiner
    files = _shipped(flags, [op for op in (mapper, combiner, reducer) if isinstance(op, tuple)])
    return StreamingJob(
        flags["input"],
        local_path(value("output")),
        _as_shipped(mapper if isinstance(mapper, tuple) else ("cat",), files),
        _as_shipped(combiner, files) if isinstance(combiner, tuple) else combiner,
        _as_shipped(reducer, files) if isinstance(reducer, tuple) else reducer,
        reduces,
        InputFormat.of(conf, by_lines=is_class(input_class, "NLineInputFormat")),
        KeyRules.of(conf, value("partitioner", conf.text("mapred.partitioner.class"))),
        conf.separator("stream.reduce.input.field.separator", may_be_empty=True),
        FieldCut.of(conf, "reduce"),
        conf.separator("mapreduce.output.textoutputformat.separator", may_be_empty=True),
        _codec(conf),
        bool(flags["lazyOutput"]),
        not conf.is_true("stream.non.zero.exit.is.failure", True),
        conf,
        dict(_assignment("cmdenv", text) for text in flags["cmdenv"]),
        files,
    )


def words_of(command: str) -> tuple[str, ...]:
    """Split a command as Hadoop does: at spaces and quotes, with no escapes and no empty word."""
    return tuple(filter(None, map("".join, _WORD.findall(command))))


def _parse(arguments: Sequence[str]) -> defaultdict[str, list[str]]:
    """Return the values of each flag, by its name without the dash."""
    flags, rest = defaultdict[str, list[str]](list), list(reversed(arguments))
    while rest:
        word = rest.pop()
        if word.startswith("-D") and word != "-D":
            rest.append(word[2:])
            word = "-D"
        if not word.startswith("-"):
            raise UsageError(
                f"{word!r} follows no flag; put quotes around a command of several words"
            )
        if (name := word.removeprefix("-").removeprefix("-")) in _REFUSED:
            raise UsageError(f"{word} is not supported: {_REFUSED[name]}")
        if name not in (*_SWITCHES, *_LISTS, *_REPEATED, *_SINGLE):
            raise UsageError(f"there is no flag {word}; see `gpmr streaming --help`")
        if name in _SINGLE and flags[name]:
            raise UsageError(f"{word} is given twice")
        if name not in _SWITCHES and (not rest or _is_flag(rest[-1])):
            raise UsageError(f"{word} needs a value")
        flags[name].append("" if name in _SWITCHES else rest.pop())
        while name in _LISTS and rest and not _is_flag(rest[-1]):
            flags[name].append(rest.pop())
    return flags


def _is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]", word))


def _assignment(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise UsageError(f"-{flag} takes NAME=VALUE, not {text!r}")
    return name.strip(), value


def _operator(role: str, command: str) -> Operator:
    """Return what `-mapper`, `-combiner` or `-reducer` names. It is empty if it was not given."""
    if not command or is_class(
        command, "IdentityMapper" if role == "mapper" else "IdentityReducer"
    ):
        return BuiltIn.IDENTITY
    is_aggregate = command.lower() == "aggregate" or is_class(command, "ValueAggregator[A-Za-z]+er")
    if is_aggregate and role != "mapper":
        return BuiltIn.AGGREGATE
    if _JAVA_CLASS.fullmatch(command) or not (words := words_of(command)):
        raise UsageError(
            f"-{role} must be a command, and not {command!r}; gpmr runs no Java classes"
        )
    return words


def _check_formats(conf: JobConf, input_class: str, output_class: str, mapper: Operator) -> None:
    """Raise `UsageError` unless the files hold lines, which Hadoop would give as gpmr does."""
    if output_class and not is_class(output_class, "TextOutputFormat"):
        raise UsageError(f"-outputformat {output_class} is not supported; only TextOutputFormat is")
    ignores_key = "stream.map.input.ignoreKey"
    if is_class(input_class, "KeyValueTextInputFormat"):
        if conf.is_true(ignores_key, False):
            raise conf.error(ignores_key, "is not supported here: have the mapper drop the keys")
        if conf.text(name := "stream.map.input.field.separator", "\t") != "\t":
            raise conf.error(name, "is not supported here: have the mapper split its lines")
    elif not is_class(input_class, "(Text|NLine)InputFormat"):
        raise UsageError(
            f"-inputformat {input_class} is not supported; only TextInputFormat, "
            "KeyValueTextInputFormat and NLineInputFormat are"
        )
    elif mapper is BuiltIn.IDENTITY:
        raise UsageError(
            "without a command as -mapper, Hadoop's keys would be the lines' offsets, which is not "
            "supported; say -mapper cat to pass the lines on"
        )
    elif is_class(input_class, "TextInputFormat") and not conf.is_true(ignores_key, True):
        raise conf.error(ignores_key, "is not supported: mappers get lines without their offsets")


def _codec(conf: JobConf) -> str:
    if not conf.is_true("mapreduce.output.fileoutputformat.compress", False):
        return ""
    for name, ending in _CODECS.items():
        if is_class(conf.text(_CODEC, "GzipCodec"), name):
            return ending
    raise conf.error(_CODEC, f"is not supported; only {', '.join(_CODECS)} are")


def _shipped(flags: dict[str, list[str]], commands: list[tuple[str, ...]]) -> list[ShippedFile]:
    """Return the files to ship. If there are any, so are those that the commands' words name."""

    def named() -> Iterator[ShippedFile]:
        for flag in ("files", "file", "cacheFile", "archives", "cacheArchive"):
            for text in flags[flag]:
                for one in [text] if os.path.lexists(text) else filter(None, text.split(",")):
                    yield from shipping.files_of(f"-{flag}", one, is_archive="rchive" in flag)

    files = shipping.distinct(named())
    tops = {file.name.partition("/")[0] for file in files}
    for word in sorted({os.path.normpath(word) for words in commands for word in words}):
        if tops and word.partition("/")[0] not in (*tops, "", "..") and os.path.isfile(word):
            files.append(ShippedFile(word, os.path.abspath(word)))
    return files


def _as_shipped(words: tuple[str, ...], files: list[ShippedFile]) -> tuple[str, ...]:
    """Return a command that runs the shipped copy of its program, if there is one."""
    program, *rest = words
    by_path = {file.path: file.name for file in files if "/" in program}
    names = {file.name for file in files}
    name = os.path.normpath(program)
    name = name if name in names else by_path.get(os.path.abspath(program), "")
    return (f"./{name}", *rest) if name else words
