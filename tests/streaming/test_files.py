"""What mappers read, the files and variables that commands find, and the output folder."""

import bz2
import gzip
import os
import shutil
import zipfile
from pathlib import Path

import pytest

import gpmr
from gpmr.streaming import inputs, shipping
from tests.streaming.running import SPLIT_SIZE, stream

MAP_ONLY = "-numReduceTasks", 0


def write(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("size", [1, 5, 100])
@pytest.mark.parametrize(
    ("text", "given"),
    [
        (b"a\n\nlonger line\nb", b"a\n\nlonger line\nb\n"),
        (b"\xef\xbb\xbfab\r\nc\rd\r\r\n\xff\0\r", b"ab\nc\rd\r\n\xff\0\r\n"),
        (b"old\rmac\r", b"old\nmac\n"),
    ],
)
def test_mappers_get_each_line_once_with_a_newline(run, monkeypatch, size, text, given):
    monkeypatch.setattr(inputs, "_READ_BYTES", 3)
    assert b"".join(run(text, *MAP_ONLY, f"-D{SPLIT_SIZE}={size}")) == given
    assert run.report.records == given.count(b"\n")


def test_a_newline_as_the_delimiter_keeps_every_byte(run):
    text = b"\xff\xfea\r\nb\r\n"
    assert run(text, *MAP_ONLY, "-Dtextinputformat.record.delimiter=\n") == [text]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a\n".encode("utf-16"), "UTF-16"),
        (b"PAR1\x15" + bytes(50), "Parquet"),
        (gzip.compress(b"a\n" * 1000)[:-9], "cut short"),
    ],
)
def test_input_without_lines_is_an_error(run, text, complaint):
    with pytest.raises(gpmr.InputError, match=complaint):
        run(text, f"-D{SPLIT_SIZE}=20")
    assert os.listdir() == ["input"]


def test_each_file_has_its_own_mapper_which_knows_its_name(run, tmp_path):
    names = ["in/a b;$(x).txt", "in/b.gz", "in/empty", "c1", "c2", "d,e"]
    for name in (*names, "in/_SUCCESS", "in/.crc"):
        text = b"" if "empty" in name else b"header\n" + b"row\n" * 100
        write(name, gzip.compress(text) if "gz" in name else text)
    script = """'test "$map_input_file" = "$mapreduce_map_input_file" && echo "$map_input_file"'"""
    more = "-input", f"file:{tmp_path}/c{{1,[2]}}", "d,e", *MAP_ONLY
    parts = run("in", *more, "-mapper", f"sh -c {script}")
    assert parts == [f"{tmp_path / name}\n".encode() for name in names]
    assert run("in,c?", "-mapper", "tail -n +2", "-reducer", "uniq -c")[0].split() == [
        b"400",
        b"row",
    ]


def test_the_splits_go_by_the_input_and_the_properties(run, monkeypatch):
    def mappers(source, *flags):
        return len(run(source, *MAP_ONLY, "-mapper", "true", *flags))

    monkeypatch.setattr(inputs, "_MIN_SPLIT_BYTES", 1000)
    text = os.urandom(2000).hex("\n", 5).encode()
    assert mappers(text) == 5
    assert mappers(text, "-Dmapreduce.job.maps=1") == mappers(gzip.compress(text)) == 1
    assert mappers(text, "-Dmapred.map.tasks=9", "-Dmapred.min.split.size=2500") == 2


def test_several_mappers_may_share_a_compressed_file(run):
    write("in/a.gz", gzip.compress(b"a\r\nb\na long line\nc\nd"))
    write("in/b.bz2", bz2.compress(b"e\n"))
    flags = "-Dgpmr.split.compressed=true", f"-D{SPLIT_SIZE}=5"
    assert run("in", *flags, *MAP_ONLY) == [b"a\nb\n", b"a long line\nc\nd\n", b"e\n"]
    assert run("in", *flags, "-mapper", "printenv mapred_task_partition") == [b"0\n1\n2\n"]
    with pytest.raises(gpmr.Error, match=r"a\.gz, lines 3 to 5: the mapper"):
        run("in", *flags, "-mapper", "grep b")


def test_a_mapper_for_every_few_lines(run):
    flags = "-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat", *MAP_ONLY
    assert run(b"a\r\n\nbc", *flags) == [b"0\ta\n", b"3\t\n", b"4\tbc\n"]
    more = "-Dmapreduce.input.lineinputformat.linespermap=2", "-Dstream.map.input.ignoreKey=true"
    assert run(b"a\nb\nc\n", *flags, *more) == [b"a\nb\n", b"c\n"]


def test_keys_and_values_need_no_mapper(run):
    flags = "-inputformat", "KeyValueTextInputFormat", "-mapper", "IdentityMapper"
    reducer = "org.apache.hadoop.mapred.lib.IdentityReducer"
    assert run(b"b\t1\na\t2\n", *flags, "-reducer", reducer) == [b"a\t2\nb\t1\n"]


def test_the_variables_of_a_reducer(run, monkeypatch):
    monkeypatch.setenv("OUTER", "kept")
    flags = "-cmdenv", "A=b c=d", "-D", "my.own-name=1", "-jobconf", "mapred.reduce.tasks=2"
    _, part = run(b"b\n", *flags, "-reducer", "env")
    found = dict(line.partition("=")[::2] for line in part.decode().splitlines())
    expected = {"A": "b c=d", "my_own_name": "1", "OUTER": "kept", "mapred_task_is_map": "false"}
    expected |= {"mapreduce_task_partition": "1", "mapreduce_job_reduces": "2"}
    assert expected.items() <= found.items()
    assert found["mapred_task_id"].endswith("_r_000001_0") and "map_input_file" not in found


def test_only_an_only_reducer_runs_without_input(run):
    assert run(b"", "-reducer", "wc -l")[0].split() == [b"0"]
    assert run(b"b\n", "-reducer", "echo ran", "-numReduceTasks", 2) == [b"", b"ran\n"]
    assert run(b"b\n", "-lazyOutput", "-numReduceTasks", 2) == [b"b\n"]


@pytest.mark.parametrize("copied", [0, 1000])
def test_shipped_files_and_archives(run, tmp_path, monkeypatch, copied):
    monkeypatch.setattr(shipping, "_MAX_COPIED_BYTES", copied)
    for name in ("far/a", "far/b", "lib/deep/c", "packed/d", "unnamed"):
        write(name, name.encode() + b"\n")
    shutil.make_archive("e", "gztar", "packed")
    with zipfile.ZipFile("f.jar", "w") as archive:
        archive.writestr("g", "zipped\n")
    flags = "-files", "far/a#other,lib", "-file", "far/b", "-archives", "e.tar.gz#e,f.jar"
    parts = run(b"", *flags, "-mapper", "cat other b lib/deep/c e/d f.jar/g unnamed", *MAP_ONLY)
    assert parts == [b"far/a\nfar/b\nlib/deep/c\npacked/d\nzipped\nunnamed\n"]


@pytest.mark.parametrize("name", ["script.sh", "./script.sh", "src/script.sh", "{}/src/script.sh"])
def test_a_shipped_script_need_not_be_executable_and_has_its_own_folder(run, tmp_path, name):
    write("src/script.sh", b"#!/bin/sh\nmkdir mine && cat\n")
    os.mkdir("spill")
    flags = "-file", "src/script.sh", "-mapper", name.format(tmp_path), f"-D{SPLIT_SIZE}=2"
    with gpmr.Engine("cpu", spill_dir="spill") as engine:
        assert run(b"b\na\n", *flags, engine=engine) == [b"a\nb\n"]
    assert not (
        os.access("src/script.sh", os.X_OK) or os.path.exists("mine") or os.listdir("spill")
    )


def test_without_shipping_commands_run_in_the_current_folder(run):
    write("my-mapper", b"#!/bin/sh\ncat cat\n")
    write("cat", b"data\n")
    with pytest.raises(gpmr.Error, match="chmod"):
        run(b"", "-mapper", "my-mapper")
    os.chmod("my-mapper", 0o755)
    os.rename("my-mapper", "false")
    assert run(b"", "-mapper", "false", "-reducer", "cat") == [b"data\n"]


@pytest.mark.parametrize(("codec", "module"), [("GzipCodec", gzip), ("BZip2Codec", bz2)])
def test_compressed_output(run, codec, module):
    flags = "-Dmapred.output.compress=true", f"-Dmapred.output.compression.codec={codec}"
    parts = run(b"b\n", *flags, "-numReduceTasks", 2)
    assert all(parts) and list(map(module.decompress, parts)) == [b"", b"b\n"]
    assert (run.output / f"part-00001.{module.__name__[:2]}{'2' * (module is bz2)}").exists()


def test_a_command_may_write_files_of_its_own(run):
    script = """sh -c 'mkdir "$mapreduce_task_output_dir/x"; cat > "$mapred_work_output_dir/x/y"'"""
    assert run(b"a\n", "-reducer", script) == [b""]
    assert (run.output / "x/y").read_bytes() == b"a\n"


def test_an_output_that_exists_is_left_alone(cores, tmp_path):
    write(source := tmp_path / "in", b"a\n")
    stream(cores, source, output := tmp_path / "new/out", "-mapper", "cat")
    with pytest.raises(gpmr.OutputError, match="exists"):
        stream(cores, source, output, "-mapper", "echo b")
    assert os.listdir(output.parent) == ["out"]
    assert sorted(os.listdir(output)) == ["_SUCCESS", "part-00000"]
    assert (output / "part-00000").read_bytes() == b"a\n"
