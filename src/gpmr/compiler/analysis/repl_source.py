"""Guesses the source of a function that was defined in a REPL, where Python kept none.

`source.py` accepts a guess only if it compiles to the function's own bytecode.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from types import CodeType

from gpmr.model.support import syntax

_MAX_STATEMENT_LINES = 500  # longer ones are not found; it bounds the time spent parsing


def texts_for(code: CodeType) -> Iterator[str]:
    """Yield the texts that a code object may have been compiled from, the likeliest first."""
    # From later releases of Python 3.13 on, linecache keeps REPL statements by their code object.
    if lines_of := getattr(linecache, "_getlines_from_code", None):
        yield "".join(lines_of(code))
    if code.co_filename == "<stdin>":
        yield from _from_readline_history(code)
    elif code.co_filename in ("<timed exec>", "<timed eval>"):
        yield from _from_time_magics()


def _from_readline_history(code: CodeType) -> Iterator[str]:
    """Yield statements from the line editor's history, the only record before Python 3.13."""
    if (readline := sys.modules.get("readline")) is None:
        return
    count = readline.get_current_history_length()
    lines = [f"{readline.get_history_item(n + 1) or ''}\n" for n in range(count)]
    hints = ("lambda",) if code.co_name == "<lambda>" else (code.co_name, "@")
    for start in reversed(range(count - code.co_firstlineno + 1)):
        if any(hint in lines[start + code.co_firstlineno - 1] for hint in hints):
            yield _first_statement(lines[start : start + _MAX_STATEMENT_LINES])


def _first_statement(lines: list[str]) -> str:
    """Return the first complete top-level statement of the lines, or "" if there is none."""
    for end, following in enumerate([*lines[1:], "end"], 1):
        continues = following.startswith((" ", "\t", "#", "else:", "elif ", "except", "finally:"))
        if not continues and _try_parse(text := "".join(lines[:end])):
            return text
    return ""


def _from_time_magics() -> Iterator[str]:
    """Yield the code of each `%time` and `%%time` in IPython's history, the latest first.

    IPython turns either into a call that has the code as its last argument.
    """
    if "IPython" not in sys.modules or (shell := sys.modules["IPython"].get_ipython()) is None:
        return
    for cell in reversed(shell.history_manager.input_hist_parsed):
        if "_magic('time'" in cell and (tree := _try_parse(cell)):
            for node in ast.walk(tree):
                match node:
                    case ast.Call(args=[ast.Constant("time"), *_, ast.Constant(str(text))]):
                        yield shell.transform_cell(text)


def _try_parse(text: str) -> ast.Module | None:
    try:
        return syntax.parse(text)
    except (SyntaxError, ValueError):
        return None
