"""The wheel, built as pip would from the source archive, and installed away from the checkout."""

import os
import subprocess
import sys
import tarfile

import pytest

pytestmark = pytest.mark.wheel
JOB = """
import gpmr

def words(line):
    for word in line.split():
        yield word, 1

with gpmr.Engine("cpu") as engine:
    counts = gpmr.read_text("a.txt").map(words).reduce(gpmr.Sum()).run(engine, strict=True)
counts.report.save("run.html")
print(gpmr.__file__, counts.to_dict(), counts.report.interpreted)
"""


def build(kind, project, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder / kind]
    subprocess.run(command, cwd=project, check=True)
    [built] = (folder / kind).iterdir()
    return built


def files_in(package):
    found = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in found if path.is_file()}


def test_the_wheel_has_every_file_and_compiles_a_job(pytestconfig, tmp_path, write):
    pytest.importorskip("hatchling")
    with tarfile.open(build("sdist", pytestconfig.rootpath, tmp_path)) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    wheel = build("wheel", next((tmp_path / "unpacked").iterdir()), tmp_path)
    site = tmp_path / "site"
    options = ["--no-deps", "--no-index", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    assert files_in(site / "gpmr") == files_in(pytestconfig.rootpath / "src" / "gpmr")

    def output(*command):
        settings = os.environ | {"PYTHONPATH": str(site), "GPMR_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True)

    write("b é b\n", "a.txt")
    expected = f"{site / 'gpmr' / '__init__.py'} {{'b': 2, 'é': 1}} 0\n"
    assert output(sys.executable, write(JOB, "job.py")) == expected
    assert (site / "gpmr/results/page.css").read_text() in (tmp_path / "run.html").read_text()
    assert output(site / "bin" / "gpmr", "wordcount", "a.txt") == "b\t2\né\t1\n"
