"""A result as a read-only mapping, whose hash table lies where the result does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpmr.devices.memory import side_data, sorting
from gpmr.devices.memory.host import HOST, moved_block
from gpmr.devices.memory.native import NativeSpace
from gpmr.model.data import blocks, hash_index
from gpmr.model.data.blocks import Block
from gpmr.model.data.side import LookupTable, TableEntry
from gpmr.results import export
from gpmr.tasks.base.block_store import Blocks


class ResultLookup(LookupTable):
    """The mapping of `Result.lookup`. CPython reads a dict, which is made when first needed."""

    def __init__(self, computed: Blocks) -> None:
        self._computed = computed
        self._dict: dict[Any, Any] | None = None
        pairs = [blocks.of_pairs(*computed.lists)] if computed.lists else computed.blocks
        pairs = list(filter(len, pairs))
        self._entry = TableEntry([one.keys for one in pairs], [one.values for one in pairs])

    def check_keys(self) -> None:
        """Raise `UsageError` if a key repeats. Building the table mostly shows that none does."""
        space, entry = self._computed.space, self._entry
        is_native = entry.has_cells and all(map(hash_index.can_hash, entry.key_types))
        if is_native and isinstance(space, NativeSpace):
            with space.activate():
                entry.placed[space], may_repeat = side_data.build_table(space, entry)
                if not may_repeat or sorting.are_distinct(space, space.concat(entry.keys)):
                    return
        self._as_dict()

    def __getitem__(self, key: Any) -> Any:
        return self._as_dict()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._as_dict())

    def __len__(self) -> int:
        return self._computed.count

    def __repr__(self) -> str:
        return f"<Lookup: {len(self):,} keys>"

    def __reduce__(self) -> tuple[Any, ...]:
        space, entry = self._computed.space, self._entry
        with space.activate():
            pairs = map(Block, entry.keys, entry.values)
            return _unpickled, ([moved_block(block, space.to_host) for block in pairs],)

    def _as_dict(self) -> dict[Any, Any]:
        if self._dict is None:
            self._dict = export.to_dict(self._computed)
        return self._dict


def _unpickled(pairs: list[Block]) -> ResultLookup:
    return ResultLookup(Blocks(HOST, pairs))
