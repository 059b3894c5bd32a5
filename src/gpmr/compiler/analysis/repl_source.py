"""Texts that a function may have come from, where Python kept no source for it.

These are only guesses: `source.py` accepts one if it compiles to the function's own bytecode.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from types import CodeType

from gpmr.model.support import syntax

_LONGEST = 500  # lines in a statement


def texts_for(code: CodeType) -> Iterator[str]:
    """Yield the guesses, the likeliest first."""
    # From later releases of 3.13 on, linecache keeps a prompt's statements by their code.
    if lines_of := getattr(linecache, "_getlines_from_code", None):
        yield "".join(lines_of(code))
    if code.co_filename == "<stdin>":
        yield from _typed(code)
    elif code.co_filename in ("<timed exec>", "<timed eval>"):
        yield from _timed()


def _typed(code: CodeType) -> Iterator[str]:
    """Before Python 3.13, a statement at the prompt is left only in the line editor's history."""
    if (readline := sys.modules.get("readline")) is None:
        return
    count = readline.get_current_history_length()
    lines = [f"{readline.get_history_item(n + 1) or ''}\n" for n in range(count)]
    marks = ("lambda",) if code.co_name == "<lambda>" else (code.co_name, "@")
    for start in reversed(range(count - code.co_firstlineno + 1)):
        if any(mark in lines[start + code.co_firstlineno - 1] for mark in marks):
            yield _first_statement(lines[start : start + _LONGEST])


def _first_statement(lines: list[str]) -> str:
    for end, following in enumerate([*lines[1:], "end"], 1):
        goes_on = following.startswith((" ", "\t", "#", "else:", "elif ", "except", "finally:"))
        if not goes_on and _parsed(text := "".join(lines[:end])):
            return text
    return ""


def _timed() -> Iterator[str]:
    """IPython turns `%time` and `%%time` into a call, with the code as its last argument."""
    if "IPython" not in sys.modules or (shell := sys.modules["IPython"].get_ipython()) is None:
        return
    for cell in reversed(shell.history_manager.input_hist_parsed):
        if "_magic('time'" in cell and (tree := _parsed(cell)):
            for node in ast.walk(tree):
                match node:
                    case ast.Call(args=[ast.Constant("time"), *_, ast.Constant(str(text))]):
                        yield shell.transform_cell(text)


def _parsed(text: str) -> ast.Module | None:
    try:
        return syntax.parse(text)
    except (SyntaxError, ValueError):
        return None
