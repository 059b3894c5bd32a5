"""General advice on code that does not compile, for refusals that bring none of their own.

Advice is looked up by key, never by a refusal's message. A key is one of:

    TOPIC       a word that the refusal gives, such as "member", or the name of a syntax node
    TOPIC:TYPE  a topic with the type of an operand; `*` is any topic, and any part of an operand
    NAME()      a callee that has no overload, or the package of such a function

The empty key is the last resort. Each piece of advice, here or in a refusal's own `advice`, has a
case in tests/data/advice.txt that follows it.
"""

from __future__ import annotations

from collections.abc import Collection

from gpmr.model import types

_KEYS = {
    "use gpmr.counter(), or yield what you want to see": "print() logging()",
    "read the file before the job, or yield what you would write": "io.open() posix.open()",
    "only contextlib.suppress() compiles; read files before the job": "With",
    "use zlib.crc32() of its bytes, or the key itself": "hash() id() binascii.crc32()",
    "use hashlib's md5, sha1, sha256 or blake2b": "hashlib() blake2()",
    "make random.Random(seed) in the function, with a seed from the record, or call sample() on "
    "the dataset": "random() uuid() member:Random",
    "read the clock once before the job, into a variable": "time.time() datetime.now() "
    "datetime.utcnow() datetime.today() date.today() pandas.Timestamp.now()",
    "write sum(xs) / len(xs), or reduce with Mean or Variance": "statistics() math.fsum()",
    "use a dict": "collections.OrderedDict()",
    "use Decimal, or count in integers of the smallest unit": "fractions.Fraction()",
    "take the text apart with partition() or `re`": "urllib() csv() posixpath() ipaddress() "
    "strptime() pathlib.Path()",
    "change the characters that matter with translate() or replace()": "unicodedata()",
    "parse it with json.loads(), int() or float()": "eval() ast()",
    "gpmr.read_csv() gives the rows of delimited text": "csv.reader() csv.DictReader()",
    "use dataclasses.asdict()": "vars() dataclasses.fields()",
    "copy each part that you change, with its copy() or with copy.copy()": "copy.deepcopy()",
    "write it as a helper of your own, or apply it to the result afterwards": "call",
    "use a dataclass, or a class without __new__, __getattr__ or a library's base": "class",
    "define the class outside the function": "ClassDef",
    "keep it in an instance of your own class": "Attribute",
    "use a number, a date, a str, or a tuple or frozen dataclass of those": "key hash key:object",
    "use tuple() of it, or join it into a str": "key:list hash:list",
    "use tuple() of its sorted() items": "key:dict key:set key:frozenset key:Counter "
    "key:defaultdict hash:dict hash:set",
    "give numbers, strings, dates, or containers or dataclasses of those": "value",
    "make an array of it with numpy.array()": "array:list",
    "before the job, make a dict or an array of it": "*:Series *:DataFrame",
    "keep side data in numbers, strings, dates, arrays, or containers or dataclasses of those": (
        "side_data *:object"
    ),
    "spell it out with those in docs/subset.md": "member",
    "convert a value to a type that fits, as int(), str() or list() does": "types",
    "keep tuples flat, or collect the items in a list": "changing_type",
    "docs/subset.md lists what compiles": "",
}
_ADVICE = {key: advice for advice, keys in _KEYS.items() for key in keys.split(" ")}


def lookup(topic: str, operands: Collection[types.Type]) -> str:
    """Return the most specific advice for a topic and the types of the operands."""
    keys = [f"{topic}:{_name(type_)}" for type_ in operands]
    keys += [f"*:{_name(part)}" for type_ in operands for part in types.within(type_)]
    return next(filter(None, map(_ADVICE.get, [*keys, topic, ""])))


def topic_of_call(callee: object) -> str:
    """Return the topic for a call to something that does not compile."""
    # Leading underscores go, so that a C accelerator such as `_csv` counts as its library.
    package = str(getattr(callee, "__module__", None) or "builtins").lstrip("_").partition(".")[0]
    key = f"{package}.{getattr(callee, '__qualname__', '')}()".removeprefix("builtins.")
    is_class = isinstance(callee, type) and callee.__name__[:1].isupper()  # unlike `slice`
    return next(filter(_ADVICE.get, [key, "class" if is_class else f"{package}()"]), "call")


def is_about_a_callee(topic: str) -> bool:
    """Return whether a topic is one that `topic_of_call` gives."""
    return topic in ("call", "class") or topic.endswith("()")


def _name(type_: types.Type) -> str:
    """Return a type's name, without its items' types or the article of a captured object."""
    return str(type_).removeprefix("a ").partition("[")[0]
