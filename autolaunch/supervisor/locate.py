"""Finds a server that listens at another address than its command line suggests.

A preset, a config file or a new default can move it. An engine also listens for its own ranks, and
a stray connection can break their rendezvous. So a socket counts as the server only if the log has
announced HTTP on it, or if the engine's profile says that it listens for nothing else.
"""

from collections.abc import Iterator, Sequence

import psutil

from autolaunch.core.settings import Endpoint
from autolaunch.host import ports
from autolaunch.supervisor.launch import Launch


def server(launch: Launch, in_any_process: bool) -> Endpoint | None:
    """`in_any_process` is a last resort: a router's workers announce their ports before it does."""
    if launch.workload.profile.data.get("listens_only_for_http"):
        processes = launch.engine_processes(with_children=True)
        return next(_endpoints(launch, processes, unix=True), None)
    if not (announced := launch.scanner.launch.announced):
        return None
    processes = launch.tree.processes() if in_any_process else launch.engine_processes()
    return next((one for one in _endpoints(launch, processes) if one.port in announced), None)


def unannounced(launch: Launch) -> Endpoint | None:
    """Returns a port that may be the server's. It may be a rank's, so send nothing to it."""
    guessed = launch.workload.flags.port is None and launch.workload.flags.socket is None
    if not guessed or launch.scanner.launch.phase not in (None, "http", "serving"):
        return None
    return next(_endpoints(launch, launch.engine_processes()), None)


def _endpoints(
    launch: Launch, processes: Sequence[psutil.Process], unix: bool = False
) -> Iterator[Endpoint]:
    assumed, announced = launch.endpoint, launch.scanner.launch.announced
    for address in (one for process in processes for one in ports.held_by(process, unix)):
        if isinstance(address, str):
            yield assumed._replace(socket_path=address)
        else:
            host, port = address
            tls = announced.get(port, assumed.tls)
            yield assumed._replace(host=host, port=port, socket_path=None, tls=tls)
