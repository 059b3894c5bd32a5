"""The settings of the caller's process that can change what a function gives."""

from __future__ import annotations

import locale
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module, invalidate_caches
from operator import attrgetter
from typing import Any, NamedTuple, Self

from gpmr.closures import logs
from gpmr.model.support.frozen import frozen

_ENVIRONMENT_READERS = frozenset({"environ", "environb", "getenv", "expandvars"})
_OF_THE_NODE = ("RAY_", "CUDA_", "NVIDIA_", "LD_", "PYTHON")


class _Setting(NamedTuple):
    """State that a library keeps. Both functions take its module first."""

    module: str
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]


def _plain(module: str, getter: str, setter: str) -> _Setting:
    return _Setting(module, lambda m: getattr(m, getter)(), lambda m, v: getattr(m, setter)(v))


_SETTINGS = {
    "recursion limit": _plain("sys", "getrecursionlimit", "setrecursionlimit"),
    "digits of an int": _plain("sys", "get_int_max_str_digits", "set_int_max_str_digits"),
    "arguments": _Setting("sys", lambda m: list(m.argv), lambda m, v: setattr(m, "argv", list(v))),
    "decimal context": _plain("decimal", "getcontext", "setcontext"),
    "first weekday": _plain("calendar", "firstweekday", "setfirstweekday"),
    "longest CSV field": _plain("csv", "field_size_limit", "field_size_limit"),
    "socket timeout": _plain("socket", "getdefaulttimeout", "setdefaulttimeout"),
    "NumPy's errors": _Setting("numpy", lambda m: m.geterr(), lambda m, v: m.seterr(**v)),
    "NumPy's printing": _Setting(
        "numpy", lambda m: m.get_printoptions(), lambda m, v: m.set_printoptions(**v)
    ),
    "log levels": _Setting("logging", lambda m: logs.levels(), lambda m, v: logs.set_levels(v)),
}
# Several workers must not all draw the same numbers, so only a lone one is given these.
_GENERATORS = {
    "random": _plain("random", "getstate", "setstate"),
    "NumPy's random": _plain("numpy.random", "get_state", "set_state"),
}


@frozen
class ProcessState:
    """A process's folder, environment and interpreter settings, for a worker to adopt."""

    folder: str | None
    path: list[str] | None
    environment: dict[str, str]
    unset: frozenset[str] | None
    """The variables to remove; None for all those that are not in `environment`."""
    locale: str
    settings: dict[str, Any]
    filters: list[tuple[Any, ...]]
    """Of warnings, with each category by name, since its module may be slow to import."""

    @classmethod
    def capture(cls, *, generators: bool = False) -> Self:
        """Return this thread's view of the process, with the random `generators` if wanted."""
        wanted = (_SETTINGS | _GENERATORS if generators else _SETTINGS).items()
        settings = {n: s.get(sys.modules[s.module]) for n, s in wanted if s.module in sys.modules}
        known = (f for f in warnings.filters if isinstance(f[2], type))
        filters = [(*f[:2], attrgetter("__module__", "__name__")(f[2]), *f[3:]) for f in known]
        folder = None
        with suppress(FileNotFoundError):  # it was deleted
            folder = os.getcwd()
        names = locale.setlocale(locale.LC_ALL)
        return cls(folder, list(sys.path), dict(os.environ), None, names, settings, filters)

    def for_another_node(self, names: frozenset[str]) -> Self:
        """Return it without what describes this machine, for functions that use these `names`.

        The environment may hold secrets. So a node is sent only the time zone, unless the functions
        read the environment: then also what they name, and what the program has changed.
        """
        wanted = {"TZ"}
        if reads_environment(names):
            import psutil

            first, now = psutil.Process().environ(), self.environment
            changed = {name for name in (*first, *now) if first.get(name) != now.get(name)}
            wanted |= {name for name in names | changed if not name.startswith(_OF_THE_NODE)}
        sent = {name: value for name, value in self.environment.items() if name in wanted}
        unset = frozenset(wanted - sent.keys())
        return replace(self, folder=None, path=None, environment=sent, unset=unset)

    def for_entering(self) -> Self:
        """Return only what `enter` needs, which is plain data. The rest may hold users' code."""
        return replace(self, settings={}, filters=[])

    def enter(self) -> None:
        """Adopt what imports depend on: the folder, the search path and the environment."""
        if self.folder is not None:
            os.chdir(self.folder)
        if self.path is not None:
            sys.path[:] = self.path
        invalidate_caches()
        for name in os.environ.keys() - self.environment if self.unset is None else self.unset:
            os.environ.pop(name, None)
        os.environ.update(self.environment)
        time.tzset()
        with suppress(locale.Error):  # another node may not have it
            locale.setlocale(locale.LC_ALL, self.locale)
        warnings.resetwarnings()
        warnings.simplefilter("ignore")  # the caller has heard whatever an import has to say

    def configure(self) -> None:
        """Adopt the other settings, once the job's modules have been imported."""
        for name, value in self.settings.items():
            setting = _SETTINGS.get(name) or _GENERATORS[name]
            setting.set(import_module(setting.module), value)
        warnings.resetwarnings()
        for action, message, (module, name), *where in self.filters:
            if category := getattr(sys.modules.get(module), name, None):
                warnings.filters.append((action, message, category, *where))  # type: ignore[attr-defined]


def reads_environment(names: frozenset[str]) -> bool:
    """Return whether functions that use these names may read environment variables."""
    return not names.isdisjoint(_ENVIRONMENT_READERS)


def startup_variables() -> dict[str, str]:
    """Return the variables for the settings that a worker can take only as it starts.

    A process cannot pass on its own random hash seed. With a fixed one, `hash` at least gives the
    same in all workers, and in a job that is resumed.
    """
    seed = os.environ.get("PYTHONHASHSEED", "")
    return {
        "PYTHONHASHSEED": seed if seed.isdigit() else "0",
        "PYTHONOPTIMIZE": str(sys.flags.optimize),
        "PYTHONUTF8": str(sys.flags.utf8_mode),
    }
