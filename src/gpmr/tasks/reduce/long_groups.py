"""Runs a function on groups of any length. One thread takes a group, and a GPU's is a slow one.

So beside a GPU, the cores take the few longest groups while it runs the rest. A *huge* group, which
cannot be sorted at once, is gathered in a memory-mapped spill file. A core then reads its values
as it goes, and so does CPython if the group is handed back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpmr.devices.base.launch import CompiledDevice
from gpmr.devices.memory.block_source import GroupChunk, HugeGroup, LazyValues
from gpmr.devices.memory.host import HOST, MemorySpace
from gpmr.devices.memory.native import NativeSpace
from gpmr.devices.python.interpreter import LoopOutput
from gpmr.io.fs.spill import SpillFile
from gpmr.model import types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Column, Groups
from gpmr.model.errors import DeviceError
from gpmr.model.sources import GroupRows
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner

_IS_LONG = "the cores finish it sooner, as its values are many or long"
_MIN_LONG_WORDS = 1 << 16  # a GPU's thread takes fewer in less time than the cores' build
# The time that a GPU's thread takes for a value, and that copying it to the host does, if a core
# takes 1.
_GPU_SLOWNESS, _COPY_COST = 30, 0.2


class GroupRunner:
    """A UDF of a key and its values, on the context's device and on the cores. Lanes share it."""

    def __init__(
        self, context: TaskContext, make: Callable[[TaskContext], UdfRunner], *, reads_keys: bool
    ) -> None:
        """Take the function that makes the UDF's runner for a context."""
        self._context = context
        self._make = make
        self._reads_keys = reads_keys
        self._own = make(context)

    def __call__(self, groups: Groups) -> Iterator[LoopOutput]:
        """Yield the pairs of some groups, in order."""
        long, done = self._for_cores(groups), 0
        threads = min(len(long), self._context.resources.python.lanes)
        shares = [
            self._context.executor.alongside(partial(self._run_on_cores, groups, long[at::threads]))
            for at in range(threads)
        ]
        for number, row in enumerate([*long, len(groups)]):
            yield from self._run(self._own, self._context.space, groups.slice(done, row), done)
            if number < len(long):
                outputs, error = shares[number % threads].result()[number // threads]
                yield from outputs
                if error:
                    raise error
            done = row + 1

    def huge(self, key: Any, orders: list[list[Column]]) -> Iterator[LoopOutput]:
        """Yield the pairs of one key, given its stored values in one order or in two."""
        space, keys = self._context.space, blocks.of_keys([key])
        lazy = (key, *(LazyValues(space, columns) for columns in orders))
        key_types = keys.types if self._reads_keys else (types.NONE,)
        layout = GroupRows(key_types, HOST.joint_form(orders[0]).types, len(orders) > 1)
        runner = self._on_cores
        if runner is None or not runner.program(layout):
            return self._own.run_huge_group(HugeGroup(HOST, 0, lazy))
        mapped = _MappedSpace(self._context.spill_file())
        values, *ordered = (mapped.concat(columns) for columns in orders)
        groups = Groups(keys, np.array([0, values.count]), values, *ordered)
        return runner.run_huge_group(HugeGroup(HOST, 0, lazy, groups, layout))

    @property
    def _cores(self) -> CompiledDevice | None:
        device = self._context.device
        is_cpu = isinstance(device, CompiledDevice) and device.tier == "cpu"
        return device if is_cpu else self._context.resources.cores  # type: ignore[return-value]

    @cached_property
    def _on_cores(self) -> UdfRunner | None:
        """The runner for compiled code on the cores, or None if they can build none."""
        if (cores := self._cores) is None or cores is self._context.device:
            return self._own if cores else None
        try:
            cores.space.longest(np.arange(2))
        except DeviceError:  # a GPU needs no working C++ compiler
            return None
        return self._make(self._context.on_cores(_IS_LONG))

    def _for_cores(self, groups: Groups) -> list[int]:
        """Return the groups that a GPU should leave to the cores, in order."""
        context, space, cores = self._context, self._context.space, self._context.resources.cores
        count = groups.values.count
        words = max(count, groups.values.nbytes // 8)  # a value may be a long list
        if not (cores and isinstance(space, NativeSpace)) or words < _MIN_LONG_WORDS:
            return []
        rows, sizes = space.long_groups(groups.starts, -(-_MIN_LONG_WORDS * count // words))
        layout = GroupChunk(space, 0, groups, self._reads_keys).layout
        if not len(rows) or not self._own.program(layout) or not self._on_cores:
            return []
        sizes = sizes[order := np.argsort(-sizes, kind="stable")]
        totals, lanes = np.cumsum(sizes), context.memory_budget(cores).lanes
        on_cores = np.maximum(sizes[0], totals / lanes) + _COPY_COST * totals
        seconds = np.append(0, on_cores) + _GPU_SLOWNESS * np.append(sizes, 0)
        return sorted(rows[order[: seconds.argmin()]].tolist())

    def _run_on_cores(
        self, groups: Groups, rows: list[int]
    ) -> list[tuple[list[LoopOutput], Exception | None]]:
        """Return each group's pairs. An error ends the list, and must wait for earlier groups'."""
        space, runner, found = self._context.space, self._on_cores, []
        assert runner is not None
        for row in rows:
            with space.activate():
                (part,) = GroupChunk(space, 0, groups.slice(row, row + 1)).parts(1)
            try:
                found.append((list(self._run(runner, HOST, part.groups, row)), None))
            except Exception as error:
                return [*found, ([], error)]
        return list(found)

    def _run(
        self, runner: UdfRunner, space: MemorySpace, groups: Groups, first: int
    ) -> Iterator[LoopOutput]:
        for output in runner(GroupChunk(space, 0, groups, self._reads_keys)):
            yield LoopOutput(output.block, None if output.owners is None else output.owners + first)


class _MappedSpace(MemorySpace):
    """Host memory that lies in a spill file, so that the system can page it out."""

    def __init__(self, file: SpillFile) -> None:
        self._file = file

    def empty(self, count: int, dtype: Any) -> Any:
        return self._file.mapped(count * np.dtype(dtype).itemsize).view(dtype)
