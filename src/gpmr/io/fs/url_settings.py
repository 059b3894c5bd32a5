"""fsspec's settings, such as an endpoint and its key, on their way from a driver to its workers.

Without them a worker would look for the same URL at another endpoint, or as nobody.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from gpmr.io.fs import remote

Settings = dict[str, str]
"""As JSON, by their protocol."""

_adopted: Settings = {}


def of(paths: Iterable[str]) -> Settings:
    """Only those that the paths need. A protocol's stay here if they hold more than plain data."""
    found: Settings = {}
    protocols = set[str]()
    for path in paths:
        with suppress(ImportError, ValueError):  # which the read will report
            protocols.update(remote.protocols(path) if "://" in path else [])
    for protocol in protocols:
        with suppress(TypeError, ValueError):
            if own := _configured(protocol):
                found[protocol] = json.dumps(own)
    return found


def adopt(settings: Settings) -> None:
    """In place of those adopted before. Where this node has its own for a protocol, they stay."""
    if settings == _adopted:
        return
    from fsspec.config import conf

    while _adopted:
        conf.pop(_adopted.popitem()[0], None)
    wanted = {protocol: text for protocol, text in settings.items() if not _configured(protocol)}
    conf.update({protocol: json.loads(text) for protocol, text in wanted.items()})
    _adopted.update(wanted)


def _configured(protocol: str) -> dict[str, object]:
    """Under any of its names."""
    from fsspec import config, get_filesystem_class

    try:
        return dict(config.apply_config(get_filesystem_class(protocol), {}))
    except (ImportError, ValueError):  # which the read will report
        return {}
