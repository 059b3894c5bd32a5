"""The mappers of the steps that compute summaries (api/steps/summaries.py). All are compiled.

A *check* returns an item as it is, or raises if a fold might not treat it as a built-in does.
"""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any

from gpmr.model.intrinsics import across, each, labelled
from gpmr.model.summarising import sketches

Pair = tuple[Any, Any]
Function = Callable[..., Any]


class Kind(Enum):
    """What is wanted of some items."""

    SUM = auto()
    LEAST = auto()
    GREATEST = auto()
    DISTINCT = auto()
    """The number of different ones."""
    COUNTS = auto()
    """A list of `(first position, item, count)` for the different ones, in order."""


def check_for(kind: Kind, example: Any) -> Function:
    """Return the check of a summary's items, given one of them."""
    if kind in (Kind.SUM, Kind.DISTINCT):
        return _number if kind is Kind.SUM else partial(_leaves, _member)
    # Of equal items Python keeps the first, and a fold any. So equal ones must not differ at all.
    if type(example) is tuple:
        return partial(_items, tuple(check_for(kind, item) for item in example))
    if type(example) not in (bool, int, float, str, bytes, datetime.date):
        return _refused
    check = _float if type(example) is float else partial(_of_class, type(example))
    return partial(_or_none, check) if kind is Kind.COUNTS else check


def _number(item: Any) -> Any:
    return (
        item if type(item) is int or type(item) is float or type(item) is bool else _refused(item)
    )


def _leaves(check: Function, item: Any) -> Any:
    return each(check, item)


def _member(item: Any) -> Any:
    """Check an item of a set, in which a NaN equals only itself."""
    if isinstance(item, float):
        return _refused(item) if math.isnan(item) else item
    is_key = item is None or isinstance(item, (int, str, bytes, datetime.date))
    return item if is_key else _refused(item)


def _items(checks: tuple[Function, ...], item: Any) -> Any:
    if type(item) is not tuple or len(item) != len(checks):
        return _refused(item)
    return across(lambda check, part: check(part), checks, item)


def _of_class(class_: type, item: Any) -> Any:
    return item if type(item) is class_ else _refused(item)


def _float(item: Any) -> Any:
    if type(item) is not float or math.isnan(item) or (item == 0 and math.copysign(1, item) < 0):
        return _refused(item)
    return item


def _or_none(check: Function, item: Any) -> Any:
    return None if item is None else check(item)


def _refused(item: Any) -> Any:
    raise ValueError("a fold may not give what the reducer would")


def checked(item_of: Function, check: Function, value: Any) -> Any:
    """Return a tuple of a value's checked item, or an empty one if it has none."""
    found = item_of(value)
    return (check(found[0]),) if found else ()


def unless_none(value: Any) -> Any:
    """Return a tuple of a value, or an empty one for None, which folds skip."""
    return () if value is None else (value,)


def terms(items_of: tuple[Function, ...], pair: Pair) -> Pair:
    """Map a pair to a term of each of some sums."""
    return pair[0], across(lambda item_of: _item_or(0, item_of(pair[1])), items_of)


def item(item_of: Function, pair: Pair) -> Pair:
    """Map a pair to its item, or to None."""
    return pair[0], _item_or(None, item_of(pair[1]))


def _item_or(default: Any, found: Any) -> Any:
    return found[0] if found else default


def by_item(item_of: Function, pair: Pair) -> Pair:
    """Move a pair's item into its key, so that one key's items spread over the whole shuffle."""
    return (pair[0], item_of(pair[1])), None


def one_item(pair: Pair) -> Pair:
    """Map a key from `by_item` to its own key, and its number of items."""
    return pair[0][0], len(pair[0][1])


def position_by_item(item_of: Function, pair: Pair) -> Pair:
    """Do as `by_item` does for a value that is numbered, and keep the number."""
    return (pair[0], item_of(pair[1][1])), pair[1][0]


def entry(pair: Pair) -> Pair:
    """Map a key from `position_by_item`, with its first position and count, to an entry or None."""
    (key, found), (first, count) = pair
    return key, (first, found[0], count) if found else None


def by_register(bits: int, pair: Pair) -> Pair:
    """Map a pair to the register of its key's sketch, and the rank that its value has there."""
    register, rank = (0, 0) if pair[1] is None else sketches.placed(pair[1], bits)
    return (pair[0], register), rank


def register_terms(pair: Pair) -> Pair:
    """Map a register with its greatest rank to its key, and its terms of the sketch's sums."""
    return pair[0][0], sketches.terms(pair[1])


def estimated(bits: int, pair: Pair) -> Pair:
    """Map a key with those sums to its estimate."""
    return pair[0], sketches.estimate(pair[1], bits)


def itself(whole: Any) -> Any:
    return whole


def part(first: Function, index: int, whole: Any) -> Any:
    """Return an item of the tuple that `first` finds in some joined results."""
    return first(whole)[index]


def composed(second: Function, first: Function, whole: Any) -> Any:
    return second(first(whole))


def named(names: tuple[str, ...], first: Function, whole: Any) -> Any:
    """Return the tuple that `first` finds in some joined results, as a dict."""
    return labelled(names, first(whole))


def paired(key: Any, result: Any) -> Pair:
    return key, result


def gathered(getters: tuple[Function, ...], whole: Any) -> Any:
    """Return a tuple of what each function finds in some joined results."""
    return across(lambda get: get(whole), getters)


def reduced(rest: Function, results_of: Function, key: Any, values: Any) -> Any:
    """Reduce a key whose one value is its joined results."""
    return rest(key, results_of(values[0]))
