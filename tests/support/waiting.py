"""Helpers that poll for a condition set by another thread or process, and reserve ports."""

import asyncio
import inspect
import secrets
import socket
import time
from collections import deque
from contextlib import ExitStack, suppress

TIMEOUT_SECONDS = 30

_reserved_sockets = deque(maxlen=50)


def reserve_port():
    """Return a TCP port that stays free before its server starts and while the server is down.

    The port is below the ephemeral range. Parallel tests lock it by binding the same UDP port number.
    """
    while True:
        address = ("127.0.0.1", 20_000 + secrets.randbelow(12_000))
        with suppress(OSError), ExitStack() as cleanup, socket.socket() as probe:
            (lock_socket := cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(address)
            probe.bind(address)
            if len(_reserved_sockets) == _reserved_sockets.maxlen:
                _reserved_sockets[0].close()
            _reserved_sockets.append(lock_socket)
            cleanup.pop_all()
            return address[1]


def wait_until(predicate, seconds=TIMEOUT_SECONDS):
    """Return the first truthy result of `predicate`, or fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"Still false: {inspect.getsource(predicate).strip()}"
        time.sleep(0.02)
    return result


async def async_wait_until(predicate, seconds=TIMEOUT_SECONDS):
    """`wait_until` for async tests. `predicate` runs on a thread, so it may query the database."""
    return await asyncio.to_thread(wait_until, predicate, seconds)
