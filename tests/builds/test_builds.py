"""The build cache, the headers and NVRTC."""

import re
from importlib import resources

import pytest

import gpmr
from gpmr.builds import cache, toolchains
from gpmr.compiler.program import compile_folding
from gpmr.model.plan import Udf
from gpmr.model.sources import Lines


@pytest.mark.parametrize(
    ("capability", "start"), [(75, b"\x7fELF"), (90, b"\x7fELF"), (999, b"//")]
)
def test_nvrtc_builds_for_old_current_and_future_gpus(capability, start):
    pytest.importorskip("cupy")
    step = Udf(lambda line: (line.lower(), float(line)), gpmr.Mean())
    built = toolchains.build_for_cuda(
        compile_folding(step, Lines()).with_entry("PLATFORM/map.h"), capability
    ).read_bytes()
    assert built.startswith(start)
    assert b"gpmr_map" in built


def test_a_translation_is_used_again_only_where_it_fits(compiled):
    def scaled(factor, offset=1):
        return lambda n, offset=offset: n * factor + offset

    def job(first, second):
        return gpmr.from_items([3]).map(lambda n: (first(n), second(n))).run(compiled, strict=True)

    one = scaled(2)
    cases = [(one, one), (scaled(2), scaled(5)), (scaled(4, 9), scaled(7)), (scaled(0.5), abs)]
    for first, second in cases * 2:
        assert repr(job(first, second).to_dict()) == repr({first(3): second(3)})


def test_the_cache_builds_once_and_keeps_no_half_file(tmp_path, monkeypatch):
    def failing(path):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setenv("GPMR_CACHE_DIR", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        cache.get_or_build(["a"], ".so", failing)
    assert list(cache.folder().iterdir()) == []
    cache.get_or_build(["a"], ".so", lambda path: path.write_text("whole"))
    assert cache.get_or_build(["a"], ".so", failing).read_text() == "whole"


@pytest.mark.parametrize("suffix", [".so", ".cubin", ".ptx", ".h"])
@pytest.mark.parametrize("left", [b"", b"who", b"wh\0le", None])
def test_a_damaged_file_in_the_cache_is_built_again(tmp_path, monkeypatch, suffix, left):
    def fetch():
        return cache.get_or_build(["a"], suffix, lambda path: path.write_bytes(b"whole"))

    monkeypatch.setenv("GPMR_CACHE_DIR", str(tmp_path))
    for path in list(fetch().parent.iterdir()):
        path.unlink() if left is None else path.write_bytes(left)
        assert fetch().read_bytes() == b"whole"


def test_a_cache_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("GPMR_CACHE_DIR", str(tmp_path))
    private = cache.folder()
    assert private.stat().st_mode & 0o777 == 0o700
    private.chmod(0o777)
    assert tmp_path not in cache.folder().parents


def test_any_headers_can_be_in_one_program():
    folder = resources.files("gpmr.kernels")
    names = [
        path.relative_to(folder).as_posix()
        for subject in ("runtime", "str", "datetime", "formats", "map")
        for path in sorted((folder / subject).glob("*.h"))
        if path.name != "no_inline.h" and not re.search(r"\bJob\b", path.read_text())
    ]
    assert "str/regex.h" in names
    source = "\n".join(f'#include "{name}"' for name in names)
    assert toolchains.build_for_cpu(source, toolchains.cpu_compiler()).exists()
