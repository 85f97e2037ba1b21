"""Starts, tracks and stops the process tree of one attempt, from the supervisor's side."""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence

import psutil
import sh

from autolaunch.core.folders import IMPORT_ROOT
from autolaunch.process.control import Control
from autolaunch.process.leftovers import Leftovers
from autolaunch.process.relay import Relay

_START_KEEPER = (
    "import sys; sys.path.append(sys.argv[1]); from autolaunch.process.keeper import main; main()"
)
# Tearing down a process that maps hundreds of GB takes the kernel a while.
_KILL_WAIT_S = 60.0
_START_WAIT_S = 5.0


class Tree:
    """Spawns the keeper, which spawns the engine, and follows both until they are gone."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        relay: Relay,
        control: Control,
        socket_path: str | None = None,
        first_victim: bool = False,
    ) -> None:
        self.exit_status: int | None = None
        self.exec_error: str | None = None
        self.pid: int | None = None
        self._control = control
        self._clean = self._keeper_gone = False
        self._seen: set[psutil.Process] = set()
        self._seen_lock = threading.Lock()
        self._leftovers = Leftovers(socket_path)
        self._channel, keepers_end = socket.socketpair()
        with (
            open(keepers_end.detach(), "rb") as channel,
            open(relay.write_ends[0], "wb") as out,
            open(relay.write_ends[1], "wb") as err,
            warnings.catch_warnings(),
        ):
            # Python 3.12 warns about fork() with threads, but this child only calls exec.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._spawned = sh.Command(sys.executable)(
                *("-I", "-S", "-c", _START_KEEPER, IMPORT_ROOT),
                _in=channel,
                _out=out,
                _err=err,
                _env=dict(env),
                _bg=True,
                _bg_exc=False,
                _new_session=True,
                _tty_out=False,
                _close_fds=False,  # the user may have passed one on purpose: --chat-template <(...)
            )
        self._keeper = psutil.Process(self._spawned.pid)
        order = {
            "argv": argv,
            "env": dict(env),
            "socket": socket_path,
            "supervisor": os.getpid(),
            "first_victim": first_victim,
        }
        self._send(json.dumps(order).encode() + b"\n")
        threading.Thread(target=self._listen, name="keeper", daemon=True).start()

    @property
    def ended(self) -> bool:
        return self.exit_status is not None or self._keeper_gone

    def wait_until_started(self) -> None:
        self._control.wait_until(lambda: self.pid is not None or self.ended, _START_WAIT_S)

    def processes(self) -> list[psutil.Process]:
        """Returns the running processes of the tree, without the keeper."""
        return self._remember(_descendants([self._keeper]))

    def find(self, matches: Callable[[list[str]], bool]) -> list[psutil.Process]:
        """Returns the topmost matching processes. Orphans count only if no other one matches."""
        found = set()
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if matches(process.cmdline()):
                    found.add(process)
        attached, orphans = list[psutil.Process](), list[psutil.Process]()
        for process in found:
            with contextlib.suppress(psutil.Error):
                if found.isdisjoint(parents := process.parents()):
                    line = [one.pid for one in (process, *parents)]
                    (attached if self.pid in line else orphans).append(process)
        return attached or orphans

    def stop(self, engine: Sequence[psutil.Process], grace_s: float) -> list[int]:
        """Sends SIGTERM to the engine, then SIGKILL to all. Returns the pids that survived."""
        control = self._control
        self.wait_until_started()
        self._send(b"\n")
        members = self.processes()
        targets = list(filter(_alive, engine)) or [p for p in members if p.pid == self.pid]
        _signal(targets, signal.SIGTERM)
        _signal(members, signal.SIGCONT)
        control.wait_until(lambda: control.hurried or not any(map(_alive, targets)), grace_s)
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
        _signal([self._keeper], signal.SIGCONT)
        control.wait_until(lambda: self._keeper_gone, _KILL_WAIT_S)
        if self._keeper_gone and not self._clean:
            self._end_without_keeper()
        control.wait_until(lambda: not self._spawned.process.is_alive()[0], 1)
        self._channel.close()
        return sorted(process.pid for process in self.processes())

    def _remember(self, found: Iterable[psutil.Process]) -> list[psutil.Process]:
        with self._seen_lock:  # the probes call this from their own threads
            self._seen = set(filter(_alive, self._seen.union(found)))
            return list(self._seen)

    def _end_without_keeper(self) -> None:
        def all_killed() -> bool:
            orphans = self._orphans()
            members = self._remember(orphans)
            # Stopped processes cannot fork between the scan and the kill. The scan can miss one
            # that forks and exits, but its zombie names its group and keeps that id reserved.
            adopted = False
            for process in orphans if self._control.adopts_orphans else ():
                with contextlib.suppress(psutil.Error, OSError):
                    if process.ppid() == os.getpid():
                        adopted = True
                        os.killpg(os.getpgid(process.pid), signal.SIGSTOP)
            _signal(members, signal.SIGSTOP)
            everyone = self._remember(_descendants(members))
            self._leftovers.note(process.pid for process in everyone)
            _signal(everyone, signal.SIGKILL)
            return not (members or adopted)

        self._control.wait_until(all_killed, _KILL_WAIT_S)
        self._leftovers.remove()

    def _orphans(self) -> list[psutil.Process]:
        """Returns the processes in the dead keeper's session, and those that we adopted from it."""
        # As PID 1 we also adopt unrelated processes, so being our child proves nothing.
        adopting = self._control.adopts_orphans and os.getpid() != 1
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() < self._keeper.create_time():
                    continue
                session = os.getsid(process.pid)
                adopted = adopting and process.ppid() == os.getpid() and session != os.getsid(0)
                if adopted or (session == self._keeper.pid and not self._pid_reused()):
                    found.append(process)
        return found

    def _pid_reused(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._keeper.pid) != self._keeper
        return False

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            self._channel.sendall(data)

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._channel.makefile("rb") as lines:
            for line in lines:
                match json.loads(line):
                    case ["started", pid]:
                        self.pid = pid
                    case ["error", text]:
                        self.exec_error = text
                    case ["exit", status]:
                        self.exit_status = status
                    case ["file", path, inode]:
                        self._leftovers.adopt(path, inode)
                    case ["clean"]:
                        self._clean = True
                self._control.wake()
        self._keeper_gone = True
        self._control.wake()


def _descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += process.children(recursive=True)
    return found


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _signal(processes: Sequence[psutil.Process], signum: int) -> None:
    """psutil checks each process's start time first, so a reused pid is not hit."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(signum)
