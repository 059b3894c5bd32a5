"""General advice on code that does not compile, for refusals that bring none of their own.

Advice is looked up by a refusal's topic and by its operands' types, never by its message. A topic
is the class of a syntax node, a callee's qualified name, or a word such as "key" or "member". Once
a function has an overload, no call to it is refused under its name, so its advice is not shown.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from types import FunctionType

from gpmr.model import types

_SIDE_DATA = (
    "keep side data in numbers, strings, tuples, lists, arrays, and sets and dicts of those"
)
_DETERMINISM = "functions must be deterministic; see gpmr.Sample"
_CLASSES = "use a tuple or a named tuple"
_CONTAINERS = "dict set frozenset Counter defaultdict".split()
_DIGESTS = "md5 sha1 sha224 sha256 sha384 sha512 sha3_224 sha3_256 sha3_384 sha3_512".split()
_DIGESTS += ["shake_128", "shake_256"]

_CALLEES = {
    "use gpmr.counter(), or yield what you want to see": "print io.open posix.open logging",
    "use zlib.crc32() of its bytes, or use the key itself": " ".join(
        ["hash id binascii.crc32", *(f"hashlib.openssl_{name}" for name in _DIGESTS)]
    ),
    _DETERMINISM: "random",
    "read the clock once before the job, into a variable": (
        "time.time datetime.now datetime.utcnow datetime.today date.today pandas.Timestamp.now"
    ),
    "write x ** y": "pow operator.pow",
    "write sum(xs) / len(xs), or reduce with Mean or Variance": "statistics math.fsum",
    "use a list or a dict": "collections.deque collections.OrderedDict",
    "count in integers of the smallest unit": "decimal.Decimal fractions.Fraction",
    "take the text apart with partition() or `re`": (
        "urllib csv posixpath ipaddress strptime time.strptime pathlib.Path"
    ),
    "gpmr.read_csv() gives the rows of delimited text": "csv.reader csv.DictReader",
}
"""The callees that each piece of advice is for. A package stands for its functions in Python."""

_ADVICE: dict[object, str] = {
    **{("callee", name): text for text, names in _CALLEES.items() for name in names.split()},
    # By topic and the name of an operand's type
    **{("value", name): "give a tuple, or sorted() of its items" for name in _CONTAINERS},
    **{
        ("key", name): "use a number, a date, a str or a tuple of those"
        for name in (*_CONTAINERS, "object", "time", "timezone")
    },
    **{(topic, "list"): "use tuple() of it, or join it into a str" for topic in ("key", "hash")},
    ("array", "list"): "on a list, use sum(), len(), min() or max()",
    ("member", "a Random"): _DETERMINISM,
    # By a type anywhere within the operands
    ("any", "a Series"): "before the job, make a dict or an array of it",
    ("any", "a DataFrame"): "before the job, make a dict or an array of it",
    ("any", "object"): _SIDE_DATA,
    # By topic alone
    **dict.fromkeys(("class", ast.ClassDef, ast.Attribute), _CLASSES),
    ast.Match: "use `if` and `elif`",
    ast.With: "only contextlib.suppress() compiles; read files before the job",
    "call": "write it as a helper of your own, or apply it to the result afterwards",
    "member": "spell it out with those in docs/subset.md",
    "side data": _SIDE_DATA,
    "unstable type": "keep tuples flat, or collect the items in a list",
    None: "docs/subset.md lists what compiles",
}


def lookup(topic: object, operands: Collection[types.Type]) -> str:
    """Return the most specific advice for a topic and the types of the operands."""
    keys: list[object] = [(topic, str(type_)) for type_ in operands]
    keys += [("any", str(type_)) for type_ in _within(operands)]
    return next(_ADVICE[key] for key in (*keys, topic, None) if key in _ADVICE)


def topic_of_call(callee: object) -> object:
    """Return the topic for a call to something that does not compile."""
    # Leading underscores go, so that a C accelerator such as `_csv` counts as its library.
    package = str(getattr(callee, "__module__", None) or "builtins").lstrip("_").partition(".")[0]
    name = str(getattr(callee, "__qualname__", ""))
    names = [f"{package}.{name}".removeprefix("builtins.")]
    names += [package] if isinstance(callee, FunctionType) else []
    is_class = isinstance(callee, type) and callee.__name__[:1].isupper()  # unlike `slice`
    known = (("callee", name) for name in names if ("callee", name) in _ADVICE)
    return next(known, "class" if is_class else "call")


def _within(operands: Iterable[types.Type]) -> Iterator[types.Type]:
    """Yield the types, and all those that they are made of."""
    for type_ in operands:
        yield type_
        yield from _within(
            [type_.element] if isinstance(type_, types.Sequence) else types.parts_of(type_)
        )
