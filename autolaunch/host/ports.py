"""Finds the processes that listen on a port or a Unix socket."""

import contextlib
import errno
import os
import socket
import struct

import psutil

from autolaunch.core.settings import Endpoint

_EVERYWHERE = ("", "0.0.0.0", "::")


def is_taken(endpoint: Endpoint) -> bool:
    """Tries to bind the port, because old vLLM would silently share it with a stale server."""
    if endpoint.interface == "nothing":
        return False
    if endpoint.socket_path:
        return os.path.lexists(endpoint.socket_path)
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # With this the bind fails only if the port's holder has not agreed to share it.
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, endpoint.shares_port)
            trial.bind((endpoint.host, endpoint.port))
    except (OSError, OverflowError, TypeError, ValueError) as error:
        return getattr(error, "errno", None) == errno.EADDRINUSE
    return False


def listeners(endpoint: Endpoint) -> set[int | None]:
    """Returns the pids that would accept a connection. None stands for another user's process."""
    if endpoint.socket_path:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as client:
            client.settimeout(1)
            client.connect(endpoint.socket_path)
            credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return {struct.unpack("3i", credentials)[0]}
        return set()
    try:
        found = socket.getaddrinfo(endpoint.address, endpoint.port, type=socket.SOCK_STREAM)
    except (OSError, OverflowError, ValueError):
        return set()
    addresses = {entry[4][0] for entry in found}
    wildcards = {"::" if ":" in str(address) else "0.0.0.0" for address in addresses}
    on_port = [
        (entry.laddr.ip, entry.pid)
        for entry in psutil.net_connections("tcp")
        if entry.status == psutil.CONN_LISTEN and entry.laddr and entry.laddr.port == endpoint.port
    ]
    # The kernel prefers the most specific address.
    for tier in (addresses, wildcards, _EVERYWHERE):
        if pids := {pid for address, pid in on_port if address in tier}:
            return pids
    return set()


def held_by(process: psutil.Process, unix: bool = False) -> list[tuple[str, int] | str]:
    """Lists the hosts and ports that a process listens on, then optionally its Unix sockets."""
    found: list[tuple[str, int] | str] = []
    with contextlib.suppress(psutil.Error):
        sockets = process.net_connections("tcp")
        found += sorted(
            (one.laddr.ip, one.laddr.port) for one in sockets if one.status == psutil.CONN_LISTEN
        )
        for one in process.net_connections("unix") if unix else ():
            if one.laddr and not str(one.laddr).startswith("@"):
                found.append(os.path.join(process.cwd(), str(one.laddr)))
    return found


def describe(endpoint: Endpoint, pids: set[int | None]) -> str:
    where = endpoint.socket_path or f"port {endpoint.port}"
    for pid in filter(None, pids):
        with contextlib.suppress(psutil.Error):
            return f"{where} is held by pid {pid} ({psutil.Process(pid).name()})"
    if endpoint.socket_path and not pids:
        return f"{where} exists, and nothing listens on it: remove it"
    return f"{where} is held by another process"
