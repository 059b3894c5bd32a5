"""The shape of the repository: small folders, one class for each name, and a true map of it."""

import ast
import re
from collections import Counter

from tests.helpers.paths import ROOT

SOURCE = ROOT / "src/gpmr"
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text("utf-8")
MAX_FILES = 20


def classes_in(path):
    tree = ast.parse(path.read_text("utf-8"))
    return [node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def test_no_folder_is_crowded():
    folders = Counter(
        path.parent
        for top in ("src", "tests", "benchmarks")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".py", ".h")
    )
    assert {folder: files for folder, files in folders.items() if files > MAX_FILES} == {}


def test_no_two_classes_share_a_name():
    names = Counter(name for path in SOURCE.rglob("*.py") for name in classes_in(path))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_architecture_page_names_real_files():
    paths = re.findall(r"`([a-z_]+/[a-z_/0-9]+(?:\.py|\.h|/))`", ARCHITECTURE)
    assert len(paths) > 50
    assert [
        path for path in paths if not ((SOURCE / path).exists() or (ROOT / path).exists())
    ] == []


def test_the_central_classes_are_where_the_page_says():
    rows = re.findall(r"^\| (`[A-Z].*?) \| `([\w/]+\.py)` \|", ARCHITECTURE, re.M)
    assert len(rows) > 10
    for names, path in rows:
        assert set(re.findall(r"\w+", names)) <= set(classes_in(SOURCE / path))
