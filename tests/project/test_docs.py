"""The manual against the product: its samples run, its links resolve and its names exist.

A page's `python` blocks run in order and share their names, but one that starts with `# NAME.py`
is saved as that file. A `text` block right after one has its output, with `...` for any text. A
`console` block has commands after `$ `, and their output. An `sh` block installs or starts
something, so only its names are checked.
"""

import ast
import doctest
import inspect
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

import gpmr
from gpmr import apps
from gpmr.cli.main import app
from tests.helpers.paths import ROOT

PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.S | re.M)
COMMANDS = {name: app.get_command(None, name) for name in app.list_commands(None)}


def each_page(having=""):
    pages = sorted(page for page, text in PAGES.items() if having in text)
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def assert_shows(shown, printed):
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def run_python(code, names, path):
    path.write_text(code, "utf-8")
    try:
        exec(compile(code, path, "exec"), names)
    except gpmr.Error as error:
        print(f"{type(error).__name__}: {error}")


def run_shell(command):
    prelude = f'gpmr() {{ {shlex.quote(sys.executable)} -m gpmr "$@"; }}'
    done = subprocess.run(["bash", "-ec", f"{prelude}; {command}"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@each_page("```python")
def test_samples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """A sample that did not compile would warn, which fails a test."""
    monkeypatch.chdir(tmp_path)
    for name in ("LICENSE", "examples"):
        Path(name).symlink_to(ROOT / name)
    names = {"__name__": "__main__"}
    for number, (language, code, shown) in enumerate(BLOCK.findall(PAGES[page])):
        if language == "console":
            for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.M):
                assert_shows(output, run_shell(command))
        elif language == "python" and (file := re.match(r"# (\w+\.py)\n", code)):
            Path(file[1]).write_text(code, "utf-8")
        elif language == "python":
            run_python(code, names, tmp_path / f"sample_{number}.py")
            assert_shows(shown, capsys.readouterr().out)


@each_page("```")
def test_no_sample_escapes_the_tests(page):
    languages = {language for language, _, _ in BLOCK.findall(PAGES[page])}
    assert languages <= {"python", "console", "sh", ""}
    assert "python" in languages or "console" not in languages


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", PAGES[page]), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page()
def test_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", PAGES[page]))
    for link in re.findall(r"\]\((?!https:)([^)]*)\)", prose):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), link
        assert not anchor or anchors_of(target).count(anchor) == 1, link


def test_the_readme_lists_every_page_and_the_source_names_no_other():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert set(re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[ROOT / "README.md"], re.M)) == pages
    for path in [
        *ROOT.glob("src/**/*.py"),
        *ROOT.glob("src/**/*.h"),
        *ROOT.glob("benchmarks/**/*.py"),
    ]:
        assert set(re.findall(r"docs/\w+\.md", path.read_text("utf-8"))) <= pages, path


def test_targets_and_extras_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:`|^)make ([\w-]+)(?=`| +#| ARGS)", MANUAL, re.M)) == set(targets)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(re.findall(r'"\.\[(\w+)\]"', MANUAL)) <= set(project["optional-dependencies"])


def test_every_public_name_is_described():
    kinds = (gpmr.Result, gpmr.Engine, gpmr.Report)
    members = [name for kind in kinds for name in dir(kind) if not name.startswith("_")]
    described = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]*`", BLOCK.sub("", MANUAL)))))
    assert {*gpmr.__all__, *apps.__all__, *members} <= described


def test_signatures_are_the_real_ones():
    checked = 0
    for name, written in re.findall(r"`(?:\w+\.)?(\w+)\(([^`]*\*, [^`]*)\)`", MANUAL):
        owners = [owner for owner in (gpmr, gpmr.Result, gpmr.Report, apps) if name in dir(owner)]
        shown = ast.unparse(ast.parse(f"def f({written}): ...").body[0].args)
        assert shown in [plain_signature(getattr(owner, name)) for owner in owners]
        checked += 1
    assert checked > 10


def plain_signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))[1:-1]


def test_the_commands_and_their_options_are_those_described():
    text = PAGES[ROOT / "docs/commands.md"]
    assert set(re.findall(r"^\| `gpmr (\w+)", text, re.M)) == set(COMMANDS)
    options = [
        {*option.opts, *option.secondary_opts}
        for command in COMMANDS.values()
        for option in command.params
        if isinstance(option, click.Option)
    ]
    flags = set(re.findall(r"(?<=[ `\[])--?[a-z][a-z-]*", text))
    assert [spellings for spellings in options if not spellings & flags] == []
    assert {flag for flag in flags if flag.startswith("--")} <= set().union(*options)
