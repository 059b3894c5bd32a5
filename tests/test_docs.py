"""The documentation's samples run, and compile."""

import re
import runpy
from pathlib import Path

import pytest

import gpmr

ROOT = Path(__file__).parent.parent
SAMPLES = {
    f"{page.stem}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(name, write, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = runpy.run_path(str(write(SAMPLES[name], "sample.py")))
    jobs = [thing for thing in names.values() if isinstance(thing, gpmr.Pairs)]
    assert jobs
    assert all(len(result := job.run()) and not result.report.interpreted for job in jobs)
