"""The functions of `os.path` that only work on text, for POSIX paths that are `str`."""

from __future__ import annotations

import posixpath

from gpmr.compiler.lib.text.str_arguments import overload_for_str
from gpmr.compiler.prelude.basics import require


@overload_for_str(posixpath.basename)
def _basename(p: str) -> str:
    return p.rpartition("/")[2]


@overload_for_str(posixpath.dirname)
def _dirname(p: str) -> str:
    folder = p.removesuffix(_basename(p))
    return folder.rstrip("/") or folder


@overload_for_str(posixpath.split)
def _split(p: str) -> tuple[str, str]:
    return _dirname(p), _basename(p)


@overload_for_str(posixpath.splitext)
def _splitext(p: str) -> tuple[str, str]:
    stem, _, ending = _basename(p).lstrip(".").rpartition(".")
    if not stem:
        return p, ""
    root = p.removesuffix(ending).removesuffix(".")
    return root, p.removeprefix(root)


@overload_for_str(posixpath.splitdrive)
def _splitdrive(p: str) -> tuple[str, str]:
    return "", p


@overload_for_str(posixpath.isabs)
def _isabs(s: str) -> bool:
    return s.startswith("/")


@overload_for_str(posixpath.normcase)
def _normcase(s: str) -> str:
    return s


@overload_for_str(posixpath.join)
def _join(a: str, *p: str) -> str:
    joined = a
    for part in p:
        if _isabs(part) or not joined:
            joined = part
        else:
            joined = f"{joined}{'' if joined.endswith('/') else '/'}{part}"
    return joined


@overload_for_str(posixpath.normpath)
def _normpath(path: str) -> str:
    require("\0" not in path)  # at which early releases of Python 3.11 cut the path
    root = _splitroot(path)[1]
    names: list[str] = []
    for name in path.split("/"):
        if name == ".." and names and names[-1] != "..":
            names.pop()
        elif name not in ("", ".") and not (name == ".." and root):
            names.append(name)
    return root + "/".join(names) or "."


def _splitroot(p: str) -> tuple[str, str, str]:
    """Stand in for `splitroot`. POSIX keeps two leading slashes apart from one, but not three."""
    has_two = p.startswith("//") and not p.startswith("///")
    root = "//" if has_two else "/" if _isabs(p) else ""
    return "", root, p.removeprefix(root)


if hasattr(posixpath, "splitroot"):  # from Python 3.12
    overload_for_str(posixpath.splitroot)(_splitroot)
