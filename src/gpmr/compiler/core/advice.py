"""How to rewrite what does not compile, where the place that refuses it does not say."""

from __future__ import annotations

import re

_BY_REFUSAL = {
    r"^recursion": "use a loop, with a list as its stack",
    r"^a call to (print|logging\.|open\b)": "use gpmr.counter(), or yield what you want to see",
    r"^a call to (hash|id|crc32|openssl_\w+)\b": (
        "compute a number from the text with ord(), or use the key itself"
    ),
    r"^a call to (random\.|numpy\.random)|of a (Random|Generator)$": (
        "functions must be deterministic; see gpmr.Sample"
    ),
    r"^a call to (now|utcnow|today|time)$": "read the clock once before the job, into a variable",
    r"^a call to pow$": "write x ** y",
    r"\ba (Series|DataFrame)\b": "before the job, make a dict or an array of it",
    r"^list where an array": "on a list, use sum(), len(), min() or max()",
    r"^a call to (statistics\.|fsum)": "write sum(xs) / len(xs), or reduce with Mean or Variance",
    r"^a call to (deque|OrderedDict)": "use a list or a dict",
    r"^a call to (Decimal|Fraction)": "count in integers of the smallest unit",
    r"^a call to (urllib\.|csv\.|_?strptime|posixpath\.|Path$|ipaddress\.)": (
        "take the text apart with partition() or `re`"
    ),
    r"^a call to (reader|DictReader)$": "gpmr.read_csv() gives the rows of delimited text",
    r"^a call to [A-Z]|^assignment to an attribute|^`class`": "use a tuple or a named tuple",
    r"^a call to": "write it as a helper of your own, or apply it to the result afterwards",
    r"^(a )?(dict|set|frozenset|Counter|defaultdict) in a value": (
        "give a tuple, or sorted() of its items"
    ),
    r"^list in a (key|set)": "use tuple() of it, or join it into a str",
    r"^\w+ in a key": "use a number, a date, a str or a tuple of those",
    r"^the format": "",
    r"\bobject\b|as side data$": (
        "keep side data in numbers, strings, tuples, lists, arrays, and sets and dicts of those"
    ),
    r"^`match`": "use `if` and `elif`",
    r"^`with`": "only contextlib.suppress() compiles; read files before the job",
    r"\*\*": "name each argument",
    r"keeps? changing (its|their) type": "keep tuples flat, or collect the items in a list",
    r"^keys of more than": "convert the key's items with str(), int() or float()",
    r"^an integer past 64 bits": "use a float, or a smaller constant",
    r"whose source|^the job|;": "",
    r"^the (method|attribute)": "spell it out with those in docs/subset.md",
    r"": "docs/subset.md lists what compiles",
}


def for_refusal(what: str) -> str:
    return next(advice for pattern, advice in _BY_REFUSAL.items() if re.search(pattern, what))
