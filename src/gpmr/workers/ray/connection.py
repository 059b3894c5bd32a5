"""Joining a cluster that is already running, with whatever authentication Ray is set up for."""

from __future__ import annotations

import logging
import re
import socket
import threading
from typing import Any

from gpmr.model.errors import DeviceError, UsageError

# How long to wait for the head node to accept a connection.
_CONNECT_TIMEOUT_SECONDS = 10.0
_lock = threading.Lock()
_users = 0
"""How many engines use a connection that gpmr made. One that the user made is left alone."""


def join(address: Any) -> bool:
    """Connect to the cluster unless the program has. Return whether `leave` must follow."""
    global _users
    if not isinstance(address, str) or not re.fullmatch(r"auto|[^/\s]+:\d{1,5}", address):
        raise UsageError(
            f'cluster must be "auto" or the head\'s "host:port", not {address!r}. '
            "The program runs on one of the cluster's nodes; Ray Client will not do"
        )
    try:
        import ray
    except ImportError:
        raise UsageError(
            "a cluster needs Ray; in gpmr's folder, run `pip install '.[ray]'`"
        ) from None
    with _lock:
        if ray.is_initialized() and not _users:
            return False
        if not ray.is_initialized():
            try:
                _check_reachable(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except Exception as error:
                ray.shutdown()
                reason = str(error).partition(". ")[0]
                raise DeviceError(
                    f"cannot join the Ray cluster {address}: {reason}. gpmr starts none; "
                    "`ray start --head` does"
                ) from error
        _users += 1
        return True


def leave() -> None:
    """Release one engine's use of the connection, and disconnect after the last."""
    global _users
    import ray

    with _lock:
        _users -= 1
        if not _users:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail quickly if nothing listens at the address, where Ray would go on trying for minutes."""
    if address != "auto":
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_SECONDS).close()
