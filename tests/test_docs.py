"""The documentation's samples run, and compile."""

import re
import runpy
from pathlib import Path

import pytest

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
    assert "gpmr" in names
