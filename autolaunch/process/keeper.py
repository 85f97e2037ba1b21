"""The keeper is the engine's parent and subreaper. It kills the tree when the supervisor exits.

It runs under `python -I -S`, in a session of its own. Descriptor 0 is a socket to the supervisor,
which first sends the command as a line of JSON. After that, any byte asks for a scan of the tree's
files, and the end of the stream kills the tree. The keeper sends these lines of JSON back:
`["started", pid]`, `["error", text]`, `["exit", status]`, `["file", path, inode]` and `["clean"]`.
"""

import contextlib
import json
import os
import select
import signal
import time
from typing import Any

from autolaunch.process import procfs
from autolaunch.process.leftovers import SHM, Leftovers

_CHANNEL = 0
_BURST_S = 30
_REQUESTED = 0.0
_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}


def main() -> None:
    # Our path may contain the engine's name, and `pkill -9 -f vllm` must not kill the keeper too.
    procfs.rename(b"engine-keeper")
    procfs.become_subreaper()
    wakeup = _discard_signals()
    with open(_CHANNEL, "rb", closefd=False) as channel:
        line = channel.readline()
    if not line.endswith(b"\n"):
        return
    order = json.loads(line)
    keeper = _Keeper(Leftovers(order["socket"]))
    try:
        keeper.keep(order, wakeup)
    finally:
        keeper.end_tree()


def _discard_signals() -> int:
    """Turns every signal into a byte on the returned pipe. SGLang sends SIGQUIT to its parent."""
    read_end, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for signum in _CATCHABLE - _FAULTS:
        signal.signal(signum, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    procfs.signal_on_parent_death(signal.SIGCHLD)
    return read_end


def _send(*message: object) -> None:
    with contextlib.suppress(OSError):
        os.write(_CHANNEL, json.dumps(message).encode() + b"\n")


class _Keeper:
    def __init__(self, leftovers: Leftovers) -> None:
        self._leftovers = leftovers
        self._engine: int | None = None

    def keep(self, order: dict[str, Any], wakeup: int) -> None:
        new_files = procfs.watch_new_files(SHM)
        with procfs.children_are_killed_first(order["first_victim"]):
            if not self._spawn(order["argv"], order["env"]):
                return
        started = next_scan = time.monotonic()
        earliest_scan = started - _BURST_S
        # A child forked by the supervisor can hold the channel open, so the parent is watched too.
        while os.getppid() == order["supervisor"]:
            now = time.monotonic()
            if now >= next_scan:
                if self._leftovers.has_new_files() or next_scan == _REQUESTED:
                    self._scan()
                # New files are scanned at once, since the process that made them may die soon.
                # On average, scanning takes at most a twentieth of a core.
                earliest_scan = max(earliest_scan, now - _BURST_S) + 20 * (time.monotonic() - now)
                next_scan = max(earliest_scan, now + min(0.1 + (now - started) / 4, 60))
            sources = [_CHANNEL, wakeup, *([] if new_files is None else [new_files])]
            for fd in select.select(sources, [], [], max(0, next_scan - time.monotonic()))[0]:
                try:
                    if not os.read(fd, 65536):
                        return
                except ConnectionError:
                    return
                if fd != wakeup:
                    next_scan = _REQUESTED if fd == _CHANNEL else min(next_scan, earliest_scan)
            self._reap()

    def end_tree(self) -> None:
        try:
            self._scan()
        finally:
            self._kill_all()
        self._leftovers.remove()
        _send("clean")

    def _spawn(self, argv: list[str], env: dict[str, str]) -> bool:
        try:
            self._engine = os.posix_spawnp(
                argv[0],
                argv,
                env,
                file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
                setpgroup=0,
                setsigdef=_CATCHABLE,
                setsigmask=[],
            )
        except (OSError, ValueError) as error:
            _send("error", getattr(error, "strerror", None) or str(error))
            return False
        _send("started", self._engine)
        return True

    def _scan(self) -> None:
        for path, inode in self._leftovers.note(procfs.descendants(os.getpid())).items():
            _send("file", path, inode)

    def _kill_all(self) -> None:
        """Kills our children until none is left. Their children become ours as they die.

        A child's pid and group cannot be reused before we reap it, so no other process is hit.
        """
        me, pause_s = os.getpid(), 0.002
        while self._reap():
            for pid in (pid for pid, parent in procfs.parents().items() if parent == me):
                with contextlib.suppress(OSError):
                    group = os.getpgid(pid)
                    os.kill(pid, signal.SIGKILL)
                    if group != me:
                        os.killpg(group, signal.SIGKILL)
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.3, 0.5)

    def _reap(self) -> bool:
        """Reaps the children that have exited, and returns whether any is still running."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._engine:
                    self._engine = None
                    _send("exit", os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return False
        return True
