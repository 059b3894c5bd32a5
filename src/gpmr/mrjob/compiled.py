"""The compiled forms of intrinsics.py, and of the functions of mrjob that a task calls."""

from __future__ import annotations

import json
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import field
from functools import partial
from typing import Any

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import SimpleJSONProtocol, SimpleJSONValueProtocol, StandardJSONProtocol

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Emitter, LazyIterable
from gpmr.compiler.core.registry import Passing, overload, overload_in_python
from gpmr.compiler.core.values import (
    NONE,
    Unsupported,
    Value,
    constant_of,
    integer,
    static,
    tuple_of,
)
from gpmr.compiler.frontend import fusion  # noqa: F401  # for the stand-ins of keys
from gpmr.compiler.job.captures import CapturedObject
from gpmr.compiler.lib import iterators
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.objects.instances import InstanceImpl
from gpmr.compiler.lib.objects.members import UNSET
from gpmr.compiler.ops import iteration
from gpmr.model import intrinsics as fold_intrinsics
from gpmr.model import types
from gpmr.model.counters import counter
from gpmr.model.stored.documents import JsonType
from gpmr.model.support.frozen import frozen
from gpmr.mrjob import intrinsics, methods
from gpmr.mrjob.environment import INPUT_FILE, TaskEnvironment

_PLAIN_KEYS = types.NONE, types.INT, types.FLOAT, types.STR
_SCALARS = *_PLAIN_KEYS, types.BOOL


# A task's instance of the job


@frozen
class _JobImpl(InstanceImpl):
    """A task's job: a variable for each attribute that the task changes, and else side data."""

    path: Any
    """The `AccessPath` of the instance that the task starts from."""
    variables: tuple[tuple[str, str], ...]
    held: Any = field(compare=False)
    cpp, words = "bool", 1

    @property
    def python_class(self) -> type:
        return type(self.held)

    def __str__(self) -> str:
        return f"a {self.python_class.__name__}"

    def names(self, value: Value) -> Sequence[str]:
        raise Unsupported(f"all the attributes of {self} at once", advice="")

    def own(self, e: Emitter, value: Value, name: str) -> Value:
        if variable := dict(self.variables).get(name):
            e.access(Use.READ, variable)
            return e.read(variable)
        is_own = constant_of(e.capture(_has_own, self.held, name, self.path), name)
        return e.capture(getattr, self.held, name, self.path) if is_own else UNSET

    def store(self, e: Emitter, value: Value, name: str, item: Value) -> None:
        if not (variable := dict(self.variables).get(name)):
            what = f"assignment to `{name}` of {self} outside its methods"
            raise Unsupported(what, advice="")
        e.access(Use.WRITE, variable)
        e.assign(variable, item)


def _has_own(job: Any, name: str) -> bool:
    return name in vars(job)


def _class_of(job: Any, _: None) -> type:
    return type(job)


def _job(e: Emitter, task: Value, /) -> Value:
    assert isinstance(task.obj, CapturedObject)
    if (held := task.obj.held.job) is None:
        raise Unsupported(
            "a job whose constructor makes what cannot be pickled",
            advice="",
        )
    path, variables = task.obj.path.attribute("job"), {}
    e.capture(_class_of, held, None, path)  # which a later run must then have too
    copied, scratch = (constant_of(e.attribute(task, name), name) for name in ("copied", "scratch"))
    where = e.where
    for name in (*copied, *scratch):
        e.where, first = (where, name), UNSET
        if name in copied and constant_of(e.capture(hasattr, held, name, path), name):
            first = e.call(static(fold_intrinsics.own), e.capture(getattr, held, name, path))
        variables[name] = e.name("v")
        e.access(Use.CREATE, variables[name])
        e.assign(variables[name], first)
    e.where = where
    return Value(types.Custom(_JobImpl(path, tuple(variables.items()), held)), "true")


overload(intrinsics.job_for_record)(_job)
overload(intrinsics.job_for_partition)(_job)


@overload(methods.through_step, Passing.RAW)
def _through_step(e: Emitter, /, *arguments: Value) -> Value:
    what = "a step's function that is no method of the job, but changes it"
    raise Unsupported(what, advice="")


@frozen
class _Given(LazyIterable):
    """The pairs that a method gives: none for None, and else the items of its result."""

    function: Value
    arguments: tuple[Value, ...]

    def each(self, e: Emitter, body: Body) -> None:
        def of_member(result: Value) -> None:
            if result.kind != "None":
                iteration.each(e, result, body)

        e.call_each(lambda result: e.dispatch(of_member, result), self.function, *self.arguments)


@overload(intrinsics.pairs_from, Passing.RAW)
def _pairs_from(e: Emitter, function: Value, /, *arguments: Value) -> Value:
    return static(_Given(function, arguments))


@overload_in_python(intrinsics.values_in)
def _values_in(pairs: Iterable[Any]) -> Iterator[Any]:
    return iter([value for _, value in pairs])  # which, unlike a generator, can be kept


# Counters, status and settings


@overload(MRJob.increment_counter)
def _increment_counter(
    e: Emitter, self: Value, group: Value, counter: Value, amount: Value | None = None
) -> None:
    if amount and amount.type not in (types.INT, types.BOOL):
        e.hand_back("a counter's amount is no int")
    if group.known and counter.known:
        name = e.text(_counter_name(group.known(), counter.known()))
    else:
        name = e.call(static(_counter_name), group, counter)
    e.call(static(_COUNT), name, *filter(None, [amount]))


_COUNT = counter


def _counter_name(group: Any, name: Any) -> str:
    return f"{str(group).replace(',', ';').lstrip()},{str(name).replace(',', ';')}"


@overload(MRJob.set_status, Passing.RAW)
def _set_status(e: Emitter, self: Value, msg: Value) -> None:
    return None


def _surroundings(e: Emitter) -> dict[str, Value]:
    """Return the environment and the input file of the task that is being translated."""
    found: dict[str, Value] = e.sites.at((e, "task"), dict)
    return found


@overload(intrinsics.within, Passing.RAW)
def _within(
    e: Emitter, environment: Value, file: Value, function: Value, /, *arguments: Value
) -> Value:
    _surroundings(e).update(environment=environment, file=file)
    return e.call(function, *arguments)


@overload(jobconf_from_env, Passing.RAW)
def _jobconf_from_env(e: Emitter, variable: Value, default: Value = NONE) -> Value:
    name, task = constant_of(variable, "a setting's name"), _surroundings(e)
    if not (task and isinstance(name, str)):
        raise Unsupported("this call to jobconf_from_env()", advice="")
    if name.replace(".", "_") in INPUT_FILE:
        found = task["file"]
    else:
        environment = task["environment"].obj
        assert isinstance(environment, CapturedObject)
        found = e.capture(_setting, environment.held, name, environment.path)
    return e.dispatch(lambda one: default if one.kind == "None" else one, found)


def _setting(environment: TaskEnvironment, name: str) -> Any:
    with TaskEnvironment(environment.variables).entered():
        return jobconf_from_env(name)


# Keys and values


@overload_in_python(intrinsics.stored_pairs)
def _stored_pairs(protocol: Any, is_json: bool, pairs: Iterable[Any]) -> Iterator[Any]:
    for key, value in pairs:  # a row is a copy, and a later change hands the record back
        yield intrinsics.stored_key(protocol, is_json, key), value


@overload_in_python(intrinsics.stored_terms)
def _stored_terms(protocol: Any, is_json: bool, pairs: Iterable[Any]) -> Iterator[Any]:
    for key, value in pairs:
        yield intrinsics.stored_key(protocol, is_json, key), _term(value)


def _term(value: Any) -> Any:
    return 0 + value


@overload(_term, Passing.RAW)
def _term_of(e: Emitter, value: Value, /) -> Value:
    """Leave an int as it is, so that a constant stays one."""
    return value if value.type == types.INT else e.call(static(operator.add), integer(0), value)


overload(intrinsics.detached, Passing.RAW)(lambda e, value: value)


class _ReadList(lists.ListLiteral):
    """A list that a tuple has become. If it is stored, that may be in a list made at one place."""

    def materialize(self, emitter: Emitter) -> Value:
        made = lists.new(emitter, self.items.type)
        for item in self.items.parts:
            lists.append(emitter, made, item)
        return made


def _each_converted(e: Emitter, items: Value, convert: Callable[[Value], Value]) -> Value:
    """Return a new list with a conversion of each item of a list or a tuple."""
    where = e.where

    def at_site(site: Hashable, item: Value) -> Value:
        e.where = where, site
        converted = e.materialize(convert(item))
        e.where = where
        return converted

    if (written := iteration.written(items)) is not None:
        return static(_ReadList(tuple_of(map(at_site, range(len(written)), written))))
    made = lists.new(e, items.type)
    iteration.each(e, items, lambda item: lists.append(e, made, at_site(items.type, item)))
    e.carry_on()
    return made


def _as_tuple(e: Emitter, items: Value) -> Value:
    written = iteration.written(items)
    return lists.view(e, items, "tuple") if written is None else tuple_of(written)


def _is_json_already(type_: types.Type) -> bool:
    """Return whether JSON gives a value of a stored type back as it is."""
    if isinstance(type_, types.Sequence):
        return type_.kind == "list" and _is_json_already(type_.element)
    if isinstance(type_, types.Union):
        return all(map(_is_json_already, type_.members))
    return type_ in (*_SCALARS, types.NEVER) or isinstance(type_, JsonType)


@overload(intrinsics.as_json, Passing.RAW)
def _as_json(e: Emitter, protocol: Value, value: Value, /) -> Value:
    held = getattr(protocol.obj or type_impls.of(protocol), "held", None)
    has_named_lists = type(held) is StandardJSONProtocol  # simplejson makes them objects

    def plain(one: Value) -> Value:
        class_ = type_impls.own_class(one) or object
        if _is_json_already(one.type):
            return one
        if class_ in (list, tuple) or (has_named_lists and issubclass(class_, tuple)):
            return _each_converted(e, one, partial(_as_json, e, protocol))
        if class_ in (dict, defaultdict, Counter):
            return e.call(static(_json_object), protocol, one)
        e.hand_back(f"JSON may change a {one.type}")

    return value if _is_json_already(value.type) else e.dispatch(plain, value)


def _json_object(protocol: Any, entries: dict[Any, Any]) -> dict[str, Any]:
    return {_json_name(key): intrinsics.as_json(protocol, value) for key, value in entries.items()}


def _json_name(key: Any) -> str:
    if type(key) is not str and type(key) is not int:
        raise TypeError  # and so CPython decides
    return str(key)


# mrjob prefers simplejson if that is installed. What `as_json` passes, it spells as `json` does.


@overload_in_python(SimpleJSONProtocol._dumps)
def _simple_dumps(protocol: Any, value: Any) -> bytes:
    return json.dumps(intrinsics.as_json(protocol, value), allow_nan=False).encode()


@overload_in_python(SimpleJSONProtocol._loads)
def _simple_loads(protocol: Any, text: bytes) -> Any:
    return json.loads(text.decode())


@overload_in_python(SimpleJSONValueProtocol.write)
def _simple_write(protocol: Any, key: Any, value: Any) -> bytes:
    return _simple_dumps(protocol, value)


@overload_in_python(SimpleJSONValueProtocol.read)
def _simple_read(protocol: Any, line: bytes) -> tuple[None, Any]:
    return None, _simple_loads(protocol, line)


@overload(intrinsics.json_values, Passing.RAW)
def _json_values(e: Emitter, protocol: Value, values: Value, /) -> Value:
    assert isinstance(values.type, types.Sequence)
    if _is_json_already(values.type.element):
        return e.call(static(iter), values)
    return iterators.converted(values, _JsonOf(protocol))


@frozen
class _JsonOf:
    """The conversion of each of a key's values."""

    protocol: Value

    def __call__(self, e: Emitter, value: Value) -> Value:
        return _as_json(e, self.protocol, value)


@overload(intrinsics.stored_key, Passing.RAW)
def _stored_key(e: Emitter, protocol: Value, is_json: Value, key: Value, /) -> Value:
    sequences = (list, tuple) if constant_of(is_json, "a protocol") else (tuple,)

    def plain(one: Value) -> Value:
        if one.type == types.BOOL:
            return e.either(
                one.code, partial(e.text, intrinsics.TRUE), partial(e.text, intrinsics.FALSE)
            )
        if type_impls.class_of(one) in (type(None), int, float, str):
            return one
        if one.type == types.BYTES and list not in sequences:
            return e.call(static(_marked), one)
        is_named = bool(getattr(one.type, "names", ()))
        if type_impls.own_class(one) not in sequences or is_named or isinstance(one.type, JsonType):
            e.hand_back(f"a key has a {one.type}, which only its protocol can write")
        return _as_tuple(e, _each_converted(e, one, partial(_stored_key, e, protocol, is_json)))

    return e.dispatch(plain, key)


def _marked(key: bytes) -> bytes:
    return intrinsics.BYTES + key


@overload(intrinsics.key_from, Passing.RAW)
def _key_from(e: Emitter, protocol: Value, is_json: Value, key: Value, /) -> Value:
    has_lists = constant_of(is_json, "a protocol")

    def plain(one: Value) -> Value:
        if one.type == types.BYTES:
            return e.call(static(_bool_from if has_lists else _unmarked), one)
        if type_impls.class_of(one) is not tuple:
            return one
        items = _each_converted(e, one, partial(_key_from, e, protocol, is_json))
        return items if has_lists else _as_tuple(e, items)

    return e.dispatch(plain, key)


def _bool_from(key: bytes) -> bool:
    if len(key) > 1:
        raise ValueError  # and so the protocol reads it, in CPython
    return key == intrinsics.TRUE


def _unmarked(key: bytes) -> bytes | bool:
    return key[1:] if key.startswith(intrinsics.BYTES) else _bool_from(key)
