"""The kernels make the same arrays from rows as each convention makes from their objects."""

import json
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpmr
from gpmr.devices.memory.buffers import BufferPool
from gpmr.devices.memory.host import HOST, moved_block
from gpmr.driver.run import LocalResult
from gpmr.io.write import cell_types, columns
from gpmr.io.write.cell_types import PAIRS, RECORDS, VERSION_1
from gpmr.io.write.parquet import writer
from gpmr.io.write.row_batches import UnwritableCell
from gpmr.model.data import blocks, keys, rows
from gpmr.model.stored.documents import JsonType
from gpmr.results import record_tables, tables
from gpmr.results.arrow import conversion, passes
from gpmr.tasks.base.block_store import Blocks
from tests.helpers import cells


@pytest.fixture(scope="module")
def space(compiled_device):
    """Provide a device's memory space, in which even the smallest blocks go through the kernels."""
    with pytest.MonkeyPatch.context() as changes:
        changes.setattr(passes, "_MIN_BYTES_FOR_BUILD", 0)
        changes.setattr(passes, "_PART_BYTES", 4096)
        if compiled_device == "cuda":
            from gpmr.devices.cuda import memory

            yield memory.space_of(0)
        else:
            yield HOST


def outcome(convert, *arguments):
    """Return the types and cells of the arrays that a function makes, or None if it refuses."""
    try:
        arrays = convert(*arguments)
    except UnwritableCell:
        return None
    for array in arrays:
        array.validate(full=True)
    return [(array.type, repr(array.to_pylist())) for array in arrays]


def check_against_objects(space, block):
    with space.activate():
        on_host = moved_block(block, space.to_host)
    pairs = on_host.keys.to_keys(), on_host.values.to_list()
    outline = tables.outline_of(Blocks(space, [block]))
    assert outline.example == conversion.example_of_objects(*pairs)
    for convention in (PAIRS, VERSION_1):
        expected = outcome(conversion.columns_of_objects, outline, convention, *pairs)
        assert outcome(conversion.columns, space, block, outline, convention) == expected
    expected = outcome(conversion.sides_of_objects, RECORDS, *pairs)
    assert outcome(conversion.sides, space, block, RECORDS) == expected
    with patch.object(passes, "_MIN_BYTES_FOR_BUILD", 2**62):
        expected = outcome(file_columns, space, block)
    assert outcome(file_columns, space, block) == expected


def file_columns(space, block):
    try:
        return record_tables.batch_for_file(space, block, None, BufferPool()).columns
    except gpmr.UsageError:  # a key and a value have a field of the same name
        return []


def of_values(values):
    return blocks.of_pairs([None] * len(values), values)


def forbid_objects(monkeypatch):
    def refuse(*arguments):
        raise AssertionError("rows became Python objects")

    monkeypatch.setattr(rows._Unpacker, "unpack", refuse)
    monkeypatch.setattr(JsonType, "from_heap", refuse)


@settings(max_examples=2 * settings().max_examples)
@given(st.data(), cells.KEY_KINDS, cells.VALUE_KINDS)
def test_rows_of_any_type(space, data, key_kind, value_kind):
    pairs = data.draw(st.lists(st.tuples(key_kind, value_kind), min_size=2, max_size=6))
    pairs *= data.draw(st.sampled_from([1, 13]))
    block = blocks.of_pairs([keys.canonical(key) for key, _ in pairs], [v for _, v in pairs])
    check_against_objects(space, block.slice(data.draw(st.integers(0, 1)), len(block)))


def keyless(row):
    return None, row


def documents(engine, path, lines, mapper=keyless):
    path.write_text("".join(f"{line}\n" for line in lines))
    return gpmr.read_jsonl(path).map(mapper).run(engine)._computed


@pytest.mark.one_worker
@given(st.data(), cells.json_kinds(), st.booleans())
def test_json_of_any_shape(space, compiled, tmp_path, data, kind, escapes):
    found = data.draw(st.lists(kind, min_size=1, max_size=6)) * data.draw(st.sampled_from([1, 13]))
    lines = [json.dumps(one, ensure_ascii=escapes) for one in found]
    for block in documents(compiled, tmp_path / "in.jsonl", lines).blocks:
        check_against_objects(space, block)


MOMENT = datetime(2026, 1, 2, tzinfo=UTC)
COMPILED_VALUES = [
    [date(2026, 1, 2), None],
    [None, MOMENT],
    [Decimal("1.5"), Decimal("-2E+3"), Decimal("0." + "9" * 38)],
    [1, 0.5, None],
    [[], ["", "é" * 40], None, [None]],
    [[[1.5], []], [[2.5] * 70]],
    [[(1, 2)], [(3, 4.5), None]],
    [np.arange(3, dtype="int16"), np.arange(5, dtype="int16")],
    [{"a": 1, "b": 2}, {"c": 3}, {}],
    [Counter("aab"), Counter()],
    [{"n": 1}, {"n": 2, "x": 0.5}, {"n": 3, "y": 1, "x": None}],
    [cells.Box(cells.Colour.RED, cells.Point(1, 2)), cells.Box(None, cells.Point(3, 4))],
    [("a",), ("a", 1, (True, b"x")), None],
]


@pytest.mark.parametrize("values", COMPILED_VALUES)
def test_no_row_of_a_compiled_type_becomes_an_object(space, monkeypatch, tmp_path, values):
    block = blocks.of_pairs([("k",) * (n % 5) for n in range(len(values) * 40)], values * 40)
    check_against_objects(space, block)
    forbid_objects(monkeypatch)
    result = gpmr.Result(LocalResult(computed := Blocks(space, [block])), None)
    result.write(tmp_path / "out.parquet")
    assert pa.table(result) == result.to_arrow()
    assert len(record_tables.table(computed, lambda: None)) == len(block)
    assert len(file_columns(space, block)[0]) == len(block)


def test_threads_share_a_few_huge_cells_among_many_empty_ones(space):
    sizes = [0] * 300 + [20_000, 0, 3] + [0] * 300 + [7001]
    values = [(list(range(n)), "é" * n, [str(i) for i in range(n)]) for n in sizes]
    arrays = conversion.columns(
        space, block := of_values(values), tables.outline_of(Blocks(space, [block])), PAIRS
    )
    assert list(zip(*(array.to_pylist() for array in arrays), strict=True)) == values


def test_sets_are_sorted_without_objects(space, monkeypatch):
    block = of_values([{"n": {9, n, -n}, "s": [set("bé" * n), None]} for n in range(3)]).slice(0, 2)
    forbid_objects(monkeypatch)
    assert [array.to_pylist() for array in file_columns(space, block)] == [
        [[0, 9], [-1, 1, 9]],
        [[[], None], [["b", "é"], None]],
    ]


def test_only_the_column_that_needs_objects_gets_them(space, monkeypatch):
    block = of_values([cells.Box(n, [{n, 1.5}, None]) for n in range(3)]).slice(1, 3)
    unpacked, unpack = [], rows.unpack_parts
    monkeypatch.setattr(rows, "unpack", None)
    monkeypatch.setattr(
        rows, "unpack_parts", lambda *a, **k: unpacked.append(unpack(*a, **k)) or unpacked[-1]
    )
    assert [array.to_pylist() for array in file_columns(space, block)] == [
        [1, 2],
        [[[1, 1.5], None], [[1.5, 2], None]],
    ]
    assert unpacked == [[{1, 1.5}, None, {1.5, 2}, None]]


def stamped(row):
    row["day"] = date(2026, 1, 1 + row["n"]) if row["n"] else None
    row["more"] = [Decimal(row["n"]) / 4]
    return row["n"], [row]


@pytest.mark.one_worker
def test_json_stays_on_the_device(space, compiled, monkeypatch, tmp_path):
    wide = {f"key {n}": n for n in range(700)}
    lines = [
        '{ "n" : 0, "s": "replaced", "s": "a\\n\\ud83d\\ude00", "x": [ [ ] , [1e2, -0] ] }',
        json.dumps({"n": 1, "s": None, "wide": wide, "x": [[-(2**63) // 2**11]] * 300}),
    ]
    for mapper in (keyless, stamped):
        computed = documents(compiled, tmp_path / "in.jsonl", lines, mapper)
        with patch.object(passes, "_MIN_BYTES_FOR_BUILD", 2**62):
            expected = record_tables.table(computed, lambda: None)
        with monkeypatch.context() as changes:
            forbid_objects(changes)
            assert record_tables.table(computed, lambda: None) == expected


@pytest.mark.one_worker
def test_a_string_with_escapes_is_written_at_any_place_and_nothing_beyond(
    space, compiled, tmp_path
):
    """The first column's strings fill its buffer, after which comes the second's."""
    found = [{"a": "x" * size + "\n", "b": f"{size:032}"} for size in (2, 28, 0, 30) * 64]
    computed = documents(compiled, tmp_path / "in.jsonl", map(json.dumps, found))
    assert record_tables.table(computed, lambda: None).to_pylist() == found


@pytest.mark.one_worker
@pytest.mark.parametrize(
    "line",
    [
        '{"a": 1, "a": 2}',
        '{"é": 1, "\\u00e9": 2}',
        '{"a": 9223372036854775808}',
        '{"a": 5e-324}',
        '{"a": "\\ud800"}',
        "[1, 2]",
        pytest.param('{"a": ' + "[" * 60 + "]" * 60 + "}", id="deep"),
    ],
)
def test_json_that_the_kernels_leave_to_cpython(space, compiled, tmp_path, line):
    for block in documents(compiled, tmp_path / "in.jsonl", [line, '{"a": null}']).blocks:
        check_against_objects(space, block)


def test_pieces_get_the_types_of_the_whole(space, monkeypatch, tmp_path):
    monkeypatch.setattr(conversion, "_MIN_PIECE_BYTES", 500)
    monkeypatch.setattr(writer, "_ROW_GROUP_BYTES", 500)
    early = [(None, [], Decimal("1.5"), 1)] * 40
    late = [(MOMENT, [b"x"], Decimal("-100.25"), 0.5, "last")] * 40
    parts = [of_values(early), of_values(early + late)]
    result = gpmr.Result(LocalResult(Blocks(space, parts)), None)
    found = columns.flatten([None] * 120, early * 2 + late, None)
    expected = pa.table({name: cell_types.inferred_array(own) for name, own in found.items()})
    assert result.to_arrow() == pa.table(result) == expected
    result.write(path := tmp_path / "out.parquet")
    assert pq.read_table(path) == expected and pq.ParquetFile(path).num_row_groups > 2
