"""The folds that keep a small state. Their methods are compiled like any user's helper.

A fold lifts a value to a state, adds more values to it, merges the states of neighbouring values,
and finishes the last state. A state of None stands for no values, which is how the built-in folds
skip None. compiler/job/folds.py gives those that are `_in_any_order` a second form, which atomics
can update.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from gpmr.model import counter_sums, moments
from gpmr.model.data import exact_sums
from gpmr.model.errors import UsageError
from gpmr.model.intrinsics import (
    across,
    added,
    each,
    greatest,
    labelled,
    least,
    own,
    plain,
    quotient,
    widened,
)


class Reducer(ABC):
    """The base of all folds. Its methods are private because its subclasses are public."""

    _in_any_order = True
    """Whether the result is the same in any order of the values, so that atomics can fold them."""
    _needs_all = False
    """Whether the state holds all the values, so that folding early would save nothing."""
    _needs_sorting = False
    """Whether `_of` needs the values in sorted order."""
    _number_is_result = False
    """Whether a state that is a number needs no finishing."""
    _functions: tuple[Callable[..., Any], ...] = ()
    """The user's functions that it calls."""

    @abstractmethod
    def _lift(self, value: Any) -> Any:
        """Return the state of one value."""

    @abstractmethod
    def _merge(self, a: Any, b: Any) -> Any:
        """Return the state of the values of `a` followed by those of `b`."""

    def _start(self) -> Any:
        """Return the state of no values."""
        return None

    def _add(self, state: Any, value: Any) -> Any:
        """Return the state with one more value after those that it has."""
        return self._merge(state, self._lift(value))

    def _finish(self, state: Any) -> Any:
        """Return the result that a state stands for."""
        return state

    def _finish_all(self, states: list[Any]) -> list[Any]:
        """Finish many keys' states on the host, in bulk where their types allow."""
        if self._number_is_result and set(map(type, states)) <= {int, float}:
            return states
        return [plain(self._finish(state)) for state in states]

    def _shown(self, state: Any) -> Any:
        """Return what a scan's `emit` is given for a state."""
        return self._finish(state)

    def _state_of(self, values: Sequence[Any]) -> Any:
        """Return the state of one or more values."""
        state = self._lift(values[0])
        for position in range(1, len(values)):
            state = self._add(state, values[position])
        return state

    def _merged(self, states: Sequence[Any]) -> Any:
        """Merge one or more neighbouring states."""
        state = states[0]
        for position in range(1, len(states)):
            state = self._merge(state, states[position])
        return state

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        """Return one key's result. `ordered` is `values`, sorted if the fold `_needs_sorting`."""
        return self._finish(self._state_of(values))

    def _for_counters(self) -> Reducer:
        """Return the fold for values that hold `Counter`s, which may be this one."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Count(Reducer):
    """A fold that gives the number of values, None included.

    Example:
        >>> pairs = gpmr.from_items([("a", 5), ("a", None), ("b", 7)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Count()).run().to_dict()
        {'a': 2, 'b': 1}
    """

    def _start(self) -> Any:
        return 0

    def _lift(self, value: Any) -> Any:
        return 1

    def _merge(self, a: Any, b: Any) -> Any:
        return added(a, b)

    def _state_of(self, values: Sequence[Any]) -> Any:
        return len(values)

    def _finish_all(self, states: list[Any]) -> list[Any]:
        return states


class Sum(Reducer):
    """A fold that gives the sum of the values that are not None, or 0 if all are.

    Values are numbers or timedeltas, or tuples or arrays that are added element by element.
    Integers never wrap and decimals are not rounded. Floats are added in float64 in any order, so
    the last bits of their sum can vary. In `reduce`, `Counter`s are added as by
    `sum(counters, Counter())` in input order. Any other value is an error.

    Args:
        exact: Whether to add floats without rounding, and round the total once, as `math.fsum`
            does. The result then has the same bits on any device and in any order. Ints beside
            floats also count in full. A total of zero is 0.0, and one too large for a float is
            infinite. It is NaN if a value is, or if there are infinities of both signs. Each float
            of a key's sum takes 280 bytes. `Counter`s and complex numbers are an error.

    Raises:
        UsageError: `exact` is not True or False.

    Example:
        >>> pairs = gpmr.from_items([("a", (1, 0.5)), ("a", (2, 0.25))]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Sum()).run().to_dict()
        {'a': (3, 0.75)}
        >>> terms = gpmr.from_items([1e100, 1.0, -1e100]).map(lambda x: ("a", x))
        >>> terms.reduce(gpmr.Sum(exact=True)).run().to_dict()
        {'a': 1.0}
    """

    def __init__(self, *, exact: bool = False) -> None:
        _make_exact_if(exact, self, Sum, ExactSum)

    def _lift(self, value: Any) -> Any:
        return widened(value)

    def _merge(self, a: Any, b: Any) -> Any:
        return added(a, b)

    def _finish(self, state: Any) -> Any:
        return each(_or_zero, state)

    def _finish_all(self, states: list[Any]) -> list[Any]:
        are_tuples = set(map(type, states)) == {tuple}
        if set(map(type, chain(*states) if are_tuples else states)) <= {int, float, np.ndarray}:
            return states
        return super()._finish_all(states)

    def _for_counters(self) -> Reducer:
        return _SumInOrder()


class ExactSum(Sum):
    """`Sum(exact=True)`. Its state is two trees: the sums of all but floats, and those of floats.

    It is a class of its own because compiled code reads an attribute only at run time.
    """

    def _start(self) -> Any:
        return None, None

    def _lift(self, value: Any) -> Any:
        return _with_value((None, None), value)

    def _add(self, state: Any, value: Any) -> Any:
        return _with_value(state, value)

    def _merge(self, a: Any, b: Any) -> Any:
        return b if a is None else _merged_exactly(a, b)

    def _finish(self, state: Any) -> Any:
        return each(_or_zero, each(_rounded, state[0], state[1]))

    def _finish_all(self, states: list[Any]) -> list[Any]:
        return _rounded_in_bulk(states) or Reducer._finish_all(self, states)

    def _for_counters(self) -> Reducer:
        return self

    def __repr__(self) -> str:
        return "Sum(exact=True)"


class _SumInOrder(Reducer):
    """`Sum` for values that hold `Counter`s, whose order decides that of the result's items."""

    _in_any_order = False

    def _lift(self, value: Any) -> Any:
        return each(counter_sums.lifted, value)

    def _merge(self, a: Any, b: Any) -> Any:
        return each(counter_sums.merged, a, b)

    def _finish(self, state: Any) -> Any:
        return each(counter_sums.finished, state)

    def __repr__(self) -> str:
        return "Sum()"


class Mean(Reducer):
    """A fold that gives the mean of the values that are not None, or None if all are.

    It takes the same values as `Sum`, and works element by element on tuples and arrays.

    Args:
        exact: Whether to divide the total that `Sum(exact=True)` gives, so that the mean of floats
            is `math.fsum(values) / len(values)` on any device and in any order.

    Raises:
        UsageError: `exact` is not True or False.

    Example:
        >>> pairs = gpmr.from_items([("a", 1), ("a", None), ("a", 2)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Mean()).run().to_dict()
        {'a': 1.5}
    """

    def __init__(self, *, exact: bool = False) -> None:
        _make_exact_if(exact, self, Mean, ExactMean)

    def _start(self) -> Any:
        return None, None

    def _lift(self, value: Any) -> Any:
        return widened(value), each(_one, value)

    def _merge(self, a: Any, b: Any) -> Any:
        return added(a, b)

    def _finish(self, state: Any) -> Any:
        return each(_mean, state[0], state[1])

    def _finish_all(self, states: list[Any]) -> list[Any]:
        if all(type(total) in (int, float) for total, _ in states):
            return [total / count for total, count in states]
        if all(type(count) is int for _, count in states):  # no tuples, and no key without values
            return [quotient(total, count) for total, count in states]
        return super()._finish_all(states)


class ExactMean(Mean):
    """`Mean(exact=True)`. Its state is that of an `ExactSum`, and the counts."""

    def _start(self) -> Any:
        return (None, None), None

    def _lift(self, value: Any) -> Any:
        return _with_value((None, None), value), each(_one, value)

    def _add(self, state: Any, value: Any) -> Any:
        return _with_value(state[0], value), added(state[1], each(_one, value))

    def _merge(self, a: Any, b: Any) -> Any:
        return b if a is None else (_merged_exactly(a[0], b[0]), added(a[1], b[1]))

    def _finish(self, state: Any) -> Any:
        return each(_mean, each(_rounded, state[0][0], state[0][1]), state[1])

    def _finish_all(self, states: list[Any]) -> list[Any]:
        if totals := _rounded_in_bulk([total for total, _ in states]):
            return [total / count for total, (_, count) in zip(totals, states, strict=True)]
        return Reducer._finish_all(self, states)

    def __repr__(self) -> str:
        return "Mean(exact=True)"


class Variance(Reducer):
    """A fold that gives the sample variance of the values that are not None, as a float.

    The divisor is one less than their number, and the result is None if there are fewer than two.
    It works element by element on tuples and arrays of numbers. The last bits can vary.

    Example:
        >>> pairs = gpmr.from_items([("a", 1), ("a", 3), ("b", 5)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Variance()).run().to_dict()
        {'a': 2.0, 'b': None}
    """

    def _lift(self, value: Any) -> Any:
        return each(moments.lifted, widened(value))

    def _merge(self, a: Any, b: Any) -> Any:
        return each(moments.pooled, a, b)

    def _finish(self, state: Any) -> Any:
        return each(moments.variance, state)


class Min(Reducer):
    """A fold that gives the least of the values that are not None, or None if all are.

    Values are compared as Python does, and the result is NaN if any is NaN. Values that cannot be
    compared are an error.

    Example:
        >>> pairs = gpmr.from_items([("a", 3), ("a", None), ("a", 1)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Min()).run().to_dict()
        {'a': 1}
    """

    _number_is_result = True

    def _lift(self, value: Any) -> Any:
        return plain(value)

    def _merge(self, a: Any, b: Any) -> Any:
        return least(a, b)


class Max(Reducer):
    """A fold that gives the greatest of the values that are not None, or None if all are.

    Values are compared as Python does, and the result is NaN if any is NaN. Values that cannot be
    compared are an error.

    Example:
        >>> pairs = gpmr.from_items([("a", 3), ("a", None), ("a", 1)]).map(lambda pair: pair)
        >>> pairs.reduce(gpmr.Max()).run().to_dict()
        {'a': 3}
    """

    _number_is_result = True

    def _lift(self, value: Any) -> Any:
        return plain(value)

    def _merge(self, a: Any, b: Any) -> Any:
        return greatest(a, b)


class Fold(Reducer):
    """A fold of your own: `finish(add(add(start, first), second))`, and so on in input order.

    To run in parallel, the values are cut into ranges. Each is folded from `start`, and `merge`
    joins the states of neighbouring ranges. Values that are None are skipped.

    Args:
        start: The state of no values. Merging it with any state must leave that state as it is.
        add: `add(state, value)` returns the state with one more value.
        merge: `merge(a, b)` returns the state of the values of `a` followed by those of `b`. It
            must be associative, but need not be commutative.
        finish: `finish(state)` returns the result. By default the result is the state itself.

    Raises:
        UsageError: `start` is a function, another argument is not one, or `merge(start, start)`
            differs from `start`.

    Example:
        >>> product = gpmr.Fold(1, lambda total, n: total * n, lambda a, b: a * b)
        >>> gpmr.from_items([2, 3, 4]).map(lambda n: (n % 2, n)).reduce(product).run().to_dict()
        {0: 8, 1: 3}
    """

    _in_any_order = False

    def __init__(
        self,
        start: Any,
        add: Callable[[Any, Any], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] | None = None,
    ) -> None:
        if callable(start):
            raise UsageError("Fold() takes a value as `start`, such as 0, not a function")
        for name, function in (("add", add), ("merge", merge), ("finish", finish or plain)):
            if not callable(function):
                raise UsageError(f"Fold() takes a function as `{name}`, not {function!r}")
        self._first = own(start)
        self._functions = add, merge, finish or plain
        if not self._is_neutral():
            raise UsageError(
                f"Fold() needs a `start` that changes nothing, but merge({start!r}, {start!r}) "
                "differs from it; put the offset in `finish`"
            )

    def _is_neutral(self) -> bool:
        """Return False if merging `start` with itself is seen to change it."""
        try:
            twice = self._merge(self._start(), self._start())
            return bool(np.all((twice == self._first) | (twice != twice)))
        except Exception:  # such a state has no equality, or `merge` expects values in it
            return True

    def _start(self) -> Any:
        return own(self._first)

    def _lift(self, value: Any) -> Any:
        return self._add(self._start(), value)

    def _add(self, state: Any, value: Any) -> Any:
        if value is None:
            return state
        return self._functions[0](state, value)

    def _merge(self, a: Any, b: Any) -> Any:
        return self._functions[1](a, b)

    def _finish(self, state: Any) -> Any:
        return self._functions[2](state)

    def _shown(self, state: Any) -> Any:
        return state

    def __repr__(self) -> str:
        return f"Fold({getattr(self._functions[0], '__name__', '...')})"


class Several(Reducer):
    """A tuple of folds, each of which sees the whole value."""

    def __init__(self, parts: tuple[Reducer, ...]) -> None:
        self.parts = parts
        self._in_any_order = all(part._in_any_order for part in parts)
        self._needs_all = any(part._needs_all for part in parts)
        self._needs_sorting = any(part._needs_sorting for part in parts)

    def _start(self) -> Any:
        return across(lambda part: part._start(), self.parts)

    def _lift(self, value: Any) -> Any:
        return across(lambda part: part._lift(value), self.parts)

    def _add(self, state: Any, value: Any) -> Any:
        return across(lambda part, x: part._add(x, value), self.parts, state)

    def _merge(self, a: Any, b: Any) -> Any:
        if a is None:
            return b
        return across(lambda part, x, y: part._merge(x, y), self.parts, a, b)

    def _finish(self, state: Any) -> Any:
        return across(lambda part, x: part._finish(x), self.parts, state)

    def _finish_all(self, states: list[Any]) -> list[Any]:
        parts = enumerate(self.parts)
        columns = [part._finish_all([state[at] for state in states]) for at, part in parts]
        return list(zip(*columns, strict=True))

    def _shown(self, state: Any) -> Any:
        return across(lambda part, x: part._shown(x), self.parts, state)

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return across(lambda part: part._of(values, ordered), self.parts)

    def _for_counters(self) -> Reducer:
        parts = tuple(part._for_counters() for part in self.parts)
        return self if parts == self.parts else self._with_parts(parts)

    def _with_parts(self, parts: tuple[Reducer, ...]) -> Several:
        return Several(parts)

    def __repr__(self) -> str:
        return repr(self.parts)


class Labelled(Several):
    """A dict of folds, whose results are a dict with the same keys."""

    def __init__(self, parts: tuple[Reducer, ...], names: tuple[str, ...]) -> None:
        super().__init__(parts)
        self.names = names

    def _finish(self, state: Any) -> Any:
        return labelled(self.names, Several._finish(self, state))

    def _finish_all(self, states: list[Any]) -> list[Any]:
        return [labelled(self.names, results) for results in super()._finish_all(states)]

    def _shown(self, state: Any) -> Any:
        return labelled(self.names, Several._shown(self, state))

    def _of(self, values: Sequence[Any], ordered: Sequence[Any]) -> Any:
        return labelled(self.names, Several._of(self, values, ordered))

    def _with_parts(self, parts: tuple[Reducer, ...]) -> Several:
        return Labelled(parts, self.names)

    def __repr__(self) -> str:
        return repr(labelled(self.names, self.parts))


def as_reducer(given: object, call: str = "reduce()") -> Reducer:
    """Return a fold, or a tuple or dict of them, as one. The `UsageError` names `call`."""
    if isinstance(given, Reducer):
        return given
    if isinstance(given, tuple) and given:
        return Several(tuple(as_reducer(part, call) for part in given))
    if isinstance(given, dict) and given and all(type(name) is str for name in given):
        return Labelled(tuple(as_reducer(part, call) for part in given.values()), tuple(given))
    if isinstance(given, type) and issubclass(given, Reducer):
        raise UsageError(f"{call} takes a fold, not its class: write {given.__name__}()")
    also = ", or a function of a key and its values" if call == "reduce()" else ""
    several = "a tuple of folds, a dict of them by name"
    raise UsageError(f"{call} takes Sum() or another fold, {several}{also}, not {given!r}")


def parts_of(reducer: Reducer) -> list[Reducer]:
    """Return the single folds within a fold, with nested tuples flattened."""
    if isinstance(reducer, Several):
        return [inner for part in reducer.parts for inner in parts_of(part)]
    return [reducer]


def _make_exact_if(exact: object, fold: Reducer, plain_class: type, exact_class: type) -> None:
    """Give a new fold its exact class. A `__new__` would also get a subclass's own arguments."""
    name = plain_class.__name__
    if not isinstance(exact, bool | np.bool_):
        raise UsageError(f"{name}() takes True or False as `exact`, not {exact!r}")
    if exact:
        if type(fold) is not plain_class:
            raise UsageError(f"a subclass of {name} cannot be exact")
        fold.__class__ = exact_class


def _with_value(state: Any, value: Any) -> Any:
    """Return the state of an `ExactSum` with one more value."""
    return added(state[0], each(_unless_float, value)), each(_with_if_float, state[1], value)


def _merged_exactly(a: Any, b: Any) -> Any:
    return added(a[0], b[0]), each(exact_sums.merged, a[1], b[1])


def _unless_float(number: Any) -> Any:
    return None if exact_sums.is_float(number) else widened(number)


def _with_if_float(total: Any, number: Any) -> Any:
    return exact_sums.with_float(total, number) if exact_sums.is_float(number) else total


def _rounded(rest: Any, floats: Any) -> Any:
    return rest if floats is None else exact_sums.rounded(floats, rest)


def _rounded_in_bulk(states: list[Any]) -> list[float]:
    """Return the totals of many `ExactSum` states if all have only floats, or else []."""
    sums = [floats for rest, floats in states if rest is None and getattr(floats, "ndim", 0) == 1]
    return exact_sums.rounded(np.array(sums)).tolist() if 0 < len(sums) == len(states) else []


def _or_zero(total: Any) -> Any:
    return 0 if total is None else total


def _one(number: Any) -> int | None:
    return None if number is None else 1


def _mean(total: Any, count: Any) -> Any:
    if total is None or count is None:
        return None
    return quotient(total, count)
