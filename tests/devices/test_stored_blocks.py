"""Reading slices of many stored blocks in one call."""

import numpy as np
import pytest

from gpmr.devices.memory import stored_blocks
from gpmr.devices.memory.host import HOST
from gpmr.devices.memory.stored_blocks import Whereabouts
from gpmr.io.fs.spill import SpillFile
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.tasks.base.block_store import BlockStore

KEYS = {
    "bytes": lambda n: n % 200 - 100,
    "shorts": lambda n: 30_000 - n * 97,
    "ints": lambda n: -(n << 20),
    "words": lambda n: n << 40,
    "texts": lambda n: "k" * (n % 30),
    "several types": lambda n: (n, "k" * (n % 20), None)[n % 3],
}


def stored(key, file, count=8):
    """Return blocks that do not start at their arrays' start, the first few of them in memory."""
    whole = [
        Block(blocks.of_keys([key(n) for n in range(at, at + 90)]), blocks.constant("same", 90))
        for at in range(0, 3 * count, 3)
    ]
    store = BlockStore(HOST, (0, 2 * whole[0].nbytes), file, lambda metrics: None)
    return [store.keep(block.slice(5, 90)) for block in whole]


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_the_rows_come_in_order_from_memory_and_disk(key):
    kept = stored(key, file := SpillFile(None))
    rows = [(0, 85), (3, 4), (84, 85), (7, 7), (10, 60), (0, 1), (40, 85), (2, 30)]
    places = [Whereabouts.of(block) for block in kept]
    assert file.size and len({place.form for place in places}) == 1

    found = stored_blocks.gather(kept[0], places, rows)
    expected = [key(3 * at + 5 + n) for at, span in enumerate(rows) for n in range(*span)]
    assert found.keys.to_list() == expected
    assert found.values.to_list() == ["same"] * len(expected)


@pytest.mark.parametrize("name", ["shorts", "texts"])
def test_a_file_that_has_been_emptied_gives_nothing(name):
    kept = stored(KEYS[name], file := SpillFile(None), 20)
    file.discard()
    assert stored_blocks.gather(kept[0], list(map(Whereabouts.of, kept)), [(1, 9)] * 20) is None


def test_an_array_with_gaps_is_left_to_numpy():
    numbers = blocks.of_values(list(range(4)))
    spaced = blocks.Column(numbers.types, 4, np.arange(8, dtype=np.uint64)[::2], 1)
    assert Whereabouts.of(Block(numbers, spaced)) is None
