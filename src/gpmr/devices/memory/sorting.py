"""A stable sort for every type of key, built on CuPy's or NumPy's sort of plain integers.

Keys that are one number of a narrow enough range are sorted in one call, or not at all if they are
in order. Any others are encoded. A core has one kernel for those, and a GPU
sorts them in rounds. A tie is a set of rows whose keys are equal so far. For every row that is
still tied with a different key, a round packs into one integer the number of its tie, the next bits
in which that tie's keys differ, and the row's own index. So a shared prefix costs nothing, and
neither do repeats of a key.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, chain
from typing import Any

import numpy as np

from gpmr.devices.memory.host import MemorySpace
from gpmr.devices.memory.native import NativeSpace
from gpmr.model import stored, types
from gpmr.model.data import blocks, encoding, keys, rows
from gpmr.model.data.blocks import Block, Column, Groups

# As in kernels/shuffle/encoding.h.
_TOKENS = {"None": 1, "bool": 2, "int": 2, "float": 3, "str": 4, "bytes": 5, "odd key": 8}
_TOKENS |= {kind: type_.sort_token for kind, type_ in stored.KEYS.items()}
_END, _OPEN, _CLOSE, _LITERAL = 0, 6, 7, 256
_EACH, _NEXT, _ONE_OF, _SKIP = range(15, 19)
_NUMBERS = types.BOOL, types.INT, types.FLOAT, *stored.KEYS.values()


@dataclass
class _Sorted:
    """The outcome of a sort, whose parts are computed only when they are asked for."""

    order: Any
    """The rows' indices in key order. It is None if it was not asked for, or is the identity."""
    starts: Callable[[], Any]
    """Returns the offset of each distinct key in that order, followed by the number of rows."""
    keys_at: Callable[[Any], Column] | None = None
    """If set, returns the sorted keys at some places, or all for None, without using `order`."""
    firsts: Any = None
    """If set, the first row of each distinct key, which `order` is then not needed for."""


def sort(space: MemorySpace, block: Block) -> Block:
    """Return a block's pairs in key order, with equal keys in their input order."""
    needs_order = _varies(block.values) or not _is_number(block.keys)
    found = _sorted(space, block.keys, wants_order=needs_order)
    return Block(_keys(space, block.keys, found, None), _reordered(space, block.values, found))


def group(space: MemorySpace, block: Block) -> Groups:
    """Sort a block and group its pairs by key. A group's key is the first of its equals."""
    found = _sorted(space, block.keys, wants_order=_varies(block.values))
    starts = found.starts()
    if found.firsts is None:
        distinct = _keys(space, block.keys, found, starts[:-1])
    else:
        distinct = space.take(block.keys, found.firsts)
    return Groups(distinct, starts, _reordered(space, block.values, found))


def firsts(space: MemorySpace, block: Block) -> Block:
    """Return the first pair of each key, in key order."""
    found = _sorted(space, block.keys, wants_order=True)
    heads = found.starts()[:-1]
    chosen = heads if found.order is None else space.pick(found.order, heads)
    return Block(space.take(block.keys, chosen), space.take(block.values, chosen))


def are_distinct(space: MemorySpace, column: Column) -> bool:
    """Return whether no two of a column's keys are equal."""
    return len(_sorted(space, column, wants_order=False).starts()) == column.count + 1


def opposite(space: MemorySpace, column: Column) -> Column:
    """Return keys of type bytes that sort in the opposite order: the encodings' complements."""
    if not isinstance(space, NativeSpace):
        return blocks.of_values([encoding.inverted(encoding.encode(k)) for k in column.to_keys()])
    kernels = KeyKernels(space, space.concat([column]))
    offsets, words = kernels.code_offsets()
    offsets += space.xp.arange(column.count + 1)  # for each row's fixed word
    data = space.empty(words + column.count, np.uint64)
    out = Column((types.BYTES,), column.count, data, offsets=offsets)
    kernels.run("WriteOpposites", out)
    return out


def order(space: MemorySpace, column: Column) -> Any:
    """Return the indices that sort a column of keys."""
    found = _sorted(space, column, wants_order=True).order
    return space.xp.arange(column.count) if found is None else found


def find(space: MemorySpace, column: Column, cuts: Sequence[tuple[Any, bool]]) -> list[int]:
    """Return the place of each cut, a pair `(key, after)`, in a sorted column.

    That is the number of keys before `key`, and with `after` also of those equal to it.
    """
    return find_encoded(space, column, [(encoding.encode(key), after) for key, after in cuts])


def find_encoded(
    space: MemorySpace, column: Column, cuts: Sequence[tuple[bytes, bool]]
) -> list[int]:
    """Do as `find` does, for encoded keys. A prefix will do for a cut that is not `after`."""

    def code_at(row: int) -> bytes:
        return encoding.encode(column.slice(row, row + 1).to_keys()[0])

    if not (cuts and isinstance(space, NativeSpace)):
        return [
            (bisect_right if after else bisect_left)(range(column.count), code, key=code_at)
            for code, after in cuts
        ]
    codes = [code for code, _ in cuts]
    starts = accumulate(map(len, codes), initial=24 * len(cuts))
    table = [(at, len(code), cut[1]) for at, code, cut in zip(starts, codes, cuts, strict=False)]
    sought = space.copy(b"".join([np.array(table, np.int64).tobytes(), *codes]))
    out = space.empty(len(cuts), np.int64)
    KeyKernels(space, column).run("FindKeys", column.count, sought, out, count=len(cuts))
    return list(space.to_host(out).tolist())


def hashes(space: MemorySpace, column: Column, shards: int) -> Any:
    """Return each key's hash modulo `shards`, on the host."""
    if not isinstance(space, NativeSpace):
        return np.array([encoding.hash_of(key) % shards for key in column.to_keys()], np.int64)
    out = space.empty(column.count, np.int64)
    KeyKernels(space, column).run("HashKeys", shards, out)
    return space.to_host(out)


def _varies(column: Column) -> bool:
    """Return whether a column's rows may differ from each other."""
    return not column.is_constant or column.tags is not None


def _is_number(column: Column) -> bool:
    """Return whether each key is one word that sorts as a number."""
    return len(column.types) == 1 and column.types[0] in _NUMBERS and column.stride == 1


def _reordered(space: MemorySpace, column: Column, found: _Sorted) -> Column:
    return column if found.order is None else space.take(column, found.order)


def _keys(space: MemorySpace, column: Column, found: _Sorted, places: Any) -> Column:
    """Return the sorted keys at some places, or all of them for None."""
    if found.keys_at:
        return found.keys_at(places)
    if places is None:
        return _reordered(space, column, found)
    return space.take(column, places if found.order is None else space.pick(found.order, places))


def _sorted(space: MemorySpace, column: Column, *, wants_order: bool) -> _Sorted:
    if column.count < 2 or not _varies(column):
        return _all_equal(space, column.count)
    if not isinstance(space, NativeSpace):
        return _in_python(column.to_keys())
    found = _by_number(space, column, wants_order) if _is_number(column) else None
    is_on_a_core = space.runs_in_order and column.count < 2**31
    return found or (
        _on_a_core(space, column, wants_order) if is_on_a_core else _by_code(space, column)
    )


def _all_equal(space: MemorySpace, count: int) -> _Sorted:
    return _Sorted(None, lambda: space.to_device(np.array([0, count][: 1 + (count > 0)])))


def _in_python(cells: list[Any]) -> _Sorted:
    rank = keys.order_for(cells)
    ranks = list(map(rank, cells)) if rank else cells
    found = sorted(range(len(ranks)), key=ranks.__getitem__)
    changes = (at for at in range(1, len(found)) if ranks[found[at]] != ranks[found[at - 1]])
    return _Sorted(np.array(found), lambda: np.array([0, *changes, len(found)]))


def _by_number(space: NativeSpace, column: Column, wants_order: bool) -> _Sorted | None:
    """Sort keys of one number, or return None if their range and index need over 64 bits."""
    count, is_float = column.count, column.types[0] == types.FLOAT
    least, greatest, is_in_order = space.ranks(column.data, is_float=is_float)
    if least == greatest:
        return _all_equal(space, count)

    def heads() -> Any:
        space.run("MarkHeads", count, column.data, is_float, marks := space.empty(count, np.uint8))
        return space.find_byte(marks, count)

    if is_in_order:
        return _Sorted(None, heads)
    index_bits = (count - 1).bit_length() if wants_order else 0
    if (bits := (greatest - least).bit_length() + index_bits) > 64:
        return None
    array = space.empty(count, np.uint64 if bits > 32 else np.uint32)
    digits = array, bits > 32, index_bits
    space.run("NumbersToDigits", count, column.data, is_float, least, digits)
    array.sort()

    def starts() -> Any:
        space.run("ReadDigits", count, digits, None, heads := space.empty(count, np.uint8))
        return space.find_byte(heads, count)

    def keys_at(places: Any) -> Column:
        out = space.empty(count if places is None else len(places), np.uint64)
        space.run("DigitsToNumbers", len(out), digits, places, least, is_float, out)
        return replace(column, count=len(out), data=out)

    found = space.empty(count, np.int64) if wants_order else None
    space.run("ReadDigits", count * wants_order, digits, found, None)
    return _Sorted(found, starts, keys_at)


def _on_a_core(space: NativeSpace, column: Column, wants_order: bool) -> _Sorted:
    """Group and sort any keys with the one kernel of kernels/cpu/grouping.h."""
    count, kernels = column.count, KeyKernels(space, column, "cpu/grouping.h", stand_alone=True)
    order = space.empty(count, np.int64) if wants_order else None
    starts, firsts = space.empty(count + 1, np.int64), space.empty(count, np.int64)
    sizes = 8 * (count + 1), 4 * count, 4 * count, 32 * count
    outcome = np.array([len(column.data) + count, 0])
    while not outcome[1]:
        words, *work = space.workspace(8 * int(outcome[0]), *sizes)
        arguments = words, int(outcome[0]), *work, order, starts, firsts, outcome
        kernels.run("GroupKeys", count, *arguments, count=1)
    groups = int(outcome[1])
    if groups == 1:
        return _all_equal(space, count)
    return _Sorted(order, lambda: starts[: groups + 1], firsts=firsts[:groups])


def _by_code(space: NativeSpace, column: Column) -> _Sorted:
    """Sort any keys by their encodings, in the rounds that the module's docstring describes."""
    total = count = column.count
    codes = codes_of(space, column, stand_alone=True)
    found = heads = members = places = ties = None
    tie_count = 1
    while True:
        depths = space.zeros(tie_count, np.uint64)
        space.run("FindDepths", count, codes, members, ties, depths)
        if ties is not None:
            flags = space.empty(count, np.uint8)
            space.run("MarkOpen", count, codes, members, ties, depths, flags)
            kept = space.find_byte(flags, count)[:-1]
            if (count := len(kept)) == 0:
                return _Sorted(found, partial(space.find_byte, heads, total))
            members, ties = space.pick(members, kept), space.pick(ties, kept)
            places = kept if places is None else space.pick(places, kept)
        elif space.last(depths):
            found, heads = space.empty(total, np.int64), space.empty(total, np.uint8)
        else:
            return _all_equal(space, total)
        index_bits = (count - 1).bit_length()
        code_bits = 64 - index_bits - (tie_count - 1).bit_length()
        digits = (array := space.empty(count, np.uint64)), True, index_bits
        space.run("CodesToDigits", count, codes, members, ties, depths, code_bits, digits)
        array.sort()
        settled, ties = space.empty(count, np.int64), space.empty(count, np.int64)
        space.run("SettleDigits", count, digits, members, places, settled, ties, found, heads)
        space.accumulate(ties)
        members, tie_count = settled, space.last(ties)


def codes_of(
    space: NativeSpace, column: Column, *, stand_alone: bool = False, shared: bool = False
) -> Column:
    """Return the keys' encodings, which may be shorter if they are to meet no other column's."""
    kernels = KeyKernels(space, column, stand_alone=stand_alone, shared=shared)
    offsets, stride = None, rows.width(column.types[0])
    words = column.count * stride
    if not kernels.one_type or rows.has_heap(column.types[0]):
        (offsets, words), stride = kernels.code_offsets(), 0
    codes = Column((), column.count, space.empty(words, np.uint64), stride, offsets)
    kernels.run("WriteCodes", codes)
    return codes


@cache
def _has_short_code(shape: types.Type) -> bool:
    """Return whether keys that all have this type can leave out what tells types apart."""
    if isinstance(shape, types.Sequence | types.Union):
        return False
    if isinstance(shape, types.Tuple):
        return all(map(_has_short_code, shape.items))
    return (
        not shape.sort_data() if isinstance(shape, types.StoredScalar) else shape != types.ODD_KEY
    )


class KeyKernels:
    """The kernels of a header whose first argument is a column of keys, which they encode.

    If they are `shared`, they run as by `NativeSpace.run_shared`.
    """

    def __init__(
        self,
        space: NativeSpace,
        column: Column,
        header: str = "",
        *,
        stand_alone: bool = False,
        shared: bool = False,
    ) -> None:
        self._space, self._count, self._shared = space, column.count, shared
        self.one_type = stand_alone and len(column.types) == 1 and _has_short_code(column.types[0])
        """Whether the encodings are the shorter ones, which may meet no other column's."""
        self._keys = column, space.constant(_token_table(column.types)), self.one_type
        own = sorted(_headers(column.types))
        source = "".join(f'#include "{name}"\n' for name in [*own, header or "shuffle/sorting.h"])
        self._module = space.load(source) if own or header else None

    def run(self, name: str, *arguments: Any, count: int | None = None) -> None:
        """Launch a kernel, by default with an item for each key."""
        count = self._count if count is None else count
        run = self._space.run_shared if self._shared else self._space.run
        run(name, count, self._keys, *arguments, module=self._module)

    def code_offsets(self) -> tuple[Any, int]:
        """Return the word at which each key's encoding would start in a column, and their total."""
        return self._space.sums(
            "CodeSizes", self._count, self._keys, module=self._module, shared=self._shared
        )


@cache
def _headers(shapes: tuple[types.Type, ...]) -> set[str]:
    own = {shape.sort_header for shape in shapes if isinstance(shape, types.StoredScalar)}
    return own.union(*(_headers(types.parts_of(shape)) for shape in shapes)) - {""}


@cache
def _token_table(shapes: tuple[types.Type, ...]) -> bytes:
    """Return where each type's tokens start, followed by the tokens."""
    lists = [[*_tokens(shape), _END] for shape in shapes]
    starts = len(lists) + np.cumsum([0, *map(len, lists[:-1])])
    return np.concatenate([starts, *lists]).astype(np.uint32).tobytes()


def _tokens(shape: types.Type) -> Iterator[int]:
    if isinstance(shape, types.Sequence):
        item = list(_tokens(shape.element))
        yield from [_EACH, len(item), *item, _NEXT, len(item)]
    elif isinstance(shape, types.Union):
        yield from _union_tokens(shape)
    elif isinstance(shape, types.Tuple):
        yield from _tuple_tokens(shape)
    else:
        yield _TOKENS[types.kind_of(shape)]
        if isinstance(shape, types.StoredScalar):
            yield from np.frombuffer(shape.sort_data(), np.uint32).tolist()


def _tuple_tokens(shape: types.Tuple) -> list[int]:
    inner = [token for item in shape.items for token in _tokens(item)]
    if not isinstance(names := types.key_names(shape), types.Fields):
        return [_OPEN, *inner, _CLOSE]
    if names.record.is_its_field:
        return inner
    return [*(_LITERAL + byte for byte in encoding.record_prefix(names)), *inner, _CLOSE]


def _union_tokens(shape: types.Union) -> list[int]:
    """Return a table of jumps, and then each member's tokens with a jump to the end."""
    branches: list[list[int]] = []
    for member in reversed(shape.members):
        padding = rows.width(shape) - 1 - rows.width(member)
        branches.insert(0, [*_tokens(member), _SKIP, padding, sum(map(len, branches))])
    jumps = accumulate(map(len, branches[:-1]), initial=len(branches))
    return [_ONE_OF, *jumps, *chain(*branches)]
