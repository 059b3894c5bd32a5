"""General advice on code that does not compile, for refusals that bring none of their own.

Advice is looked up by key, never by a refusal's message. A key is one of:

    TOPIC       a word that the refusal gives, such as "member", or the name of a syntax node
    TOPIC:TYPE  a topic with the type of an operand; `*` is any topic, and any part of an operand
    NAME()      a callee that has no overload, or the package of such a function
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from gpmr.model import types

_KEYS = {
    "use gpmr.counter(), or yield what you want to see": "print() io.open() posix.open() logging()",
    "use zlib.crc32() of its bytes, or the key itself": "hash() id() binascii.crc32() hashlib()",
    "functions must be deterministic; see gpmr.Sample": "random() member:Random",
    "read the clock once before the job, into a variable": "time.time() datetime.now() "
    "datetime.utcnow() datetime.today() date.today() pandas.Timestamp.now()",
    "write x ** y": "pow() operator.pow()",
    "write sum(xs) / len(xs), or reduce with Mean or Variance": "statistics() math.fsum()",
    "use a list or a dict": "collections.deque() collections.OrderedDict()",
    "count in integers of the smallest unit": "decimal.Decimal() fractions.Fraction()",
    "take the text apart with partition() or `re`": "urllib() csv() posixpath() ipaddress() "
    "strptime() time.strptime() pathlib.Path()",
    "gpmr.read_csv() gives the rows of delimited text": "csv.reader() csv.DictReader()",
    "write it as a helper of your own, or apply it to the result afterwards": "call",
    "use a tuple or a named tuple": "class ClassDef Attribute",
    "use `if` and `elif`": "Match",
    "only contextlib.suppress() compiles; read files before the job": "With",
    "give a tuple, or sorted() of its items": "value:dict value:set value:frozenset value:Counter "
    "value:defaultdict",
    "use a number, a date, a str or a tuple of those": "key:dict key:set key:frozenset key:Counter "
    "key:defaultdict key:object key:time key:timezone",
    "use tuple() of it, or join it into a str": "key:list hash:list",
    "on a list, use sum(), len(), min() or max()": "array:list",
    "before the job, make a dict or an array of it": "*:Series *:DataFrame",
    "keep side data in numbers, strings, tuples, lists, arrays, and sets and dicts of those": (
        "side_data *:object"
    ),
    "spell it out with those in docs/subset.md": "member",
    "keep tuples flat, or collect the items in a list": "changing_type",
}
_ADVICE = {key: advice for advice, keys in _KEYS.items() for key in keys.split()}


def lookup(topic: str, operands: Collection[types.Type]) -> str:
    """Return the most specific advice for a topic and the types of the operands."""
    keys = [f"{topic}:{_name(type_)}" for type_ in operands]
    keys += [f"*:{_name(type_)}" for type_ in _within(operands)]
    return next(
        filter(None, map(_ADVICE.get, [*keys, topic])), "docs/subset.md lists what compiles"
    )


def topic_of_call(callee: object) -> str:
    """Return the topic for a call to something that does not compile."""
    # Leading underscores go, so that a C accelerator such as `_csv` counts as its library.
    package = str(getattr(callee, "__module__", None) or "builtins").lstrip("_").partition(".")[0]
    key = f"{package}.{getattr(callee, '__qualname__', '')}()".removeprefix("builtins.")
    is_class = isinstance(callee, type) and callee.__name__[:1].isupper()  # unlike `slice`
    return next(filter(_ADVICE.get, [key, "class" if is_class else f"{package}()"]), "call")


def _name(type_: types.Type) -> str:
    """Return a type's name, without the article that messages give a captured object's class."""
    return str(type_).removeprefix("a ")


def _within(operands: Iterable[types.Type]) -> Iterator[types.Type]:
    """Yield the types, and all those that they are made of."""
    for type_ in operands:
        parts = [type_.element] if isinstance(type_, types.Sequence) else types.parts_of(type_)
        yield from (type_, *_within(parts))
