"""One attempt while it runs: its processes, its output, and what that output has said."""

import contextlib
import functools
import signal
import threading
from dataclasses import replace
from types import TracebackType
from typing import Any

import psutil

from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.discovery import config_file
from autolaunch.engines import recognise
from autolaunch.engines.workload import Workload
from autolaunch.host import ports
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from autolaunch.probes.description import Description
from autolaunch.process.control import Control
from autolaunch.process.relay import Console, Relay
from autolaunch.process.tree import Tree
from autolaunch.supervisor import lost_lines
from autolaunch.supervisor.backlog import Backlog
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.step import Step

NOT_INSTALLED = "The engine is not installed here. Activate its environment, or give its full path."
_SILENT_DEATHS: dict[int, str] = {signal.SIGILL: "unsupported", signal.SIGBUS: "shm"}
_GRACE_AFTER_FAILURE_S = 0.2
# Without --stop-timeout, an engine that finishes its requests first is left to the service manager,
# which ends us and so the engine. This bounds the wait where there is no manager.
_LONGEST_DRAIN_S = 3600.0
_QUIET_S, _LONGEST_READ_ON_S = 0.4, 2.0


class Launch:
    def __init__(self, known: Knowledge, plan: Plan, console: Console, control: Control) -> None:
        self.known, self.options, self.plan, self.control = known, known.options, plan, control
        self._files = contextlib.ExitStack()
        self.console, self.began_s = console, control.now()
        self.edited = known.workload.edited(plan.edits)
        self.command = self._files.enter_context(config_file.with_private_copy(self.edited)).command
        self.endpoint = known.workload.endpoint
        self.attempt = Attempt(
            plan.changes, device=known.inputs.placement.device, repairs=known.inputs.repairs
        )
        self.description = Description()
        self.stages_s: dict[str, float] = {}
        self.read_ahead_bytes = 0
        self.survivors: list[int] = []
        self.can_drain = True
        """While the server is paused or answers nothing, its requests would never end."""
        self.scanner = Scanner(known.workload.profile.name)
        self._lock = threading.Lock()
        self._listening = True
        self._backlog = Backlog()
        self.warn = lambda message: console.say(f"warning: {message}")
        self._reading = Step("reading the engine's output", self.warn)
        self._engine: list[psutil.Process] = []
        self._relay = Relay(console, self._observe)
        argv, env = list(self.command.argv), {"PYTHONUNBUFFERED": "1", **self.command.outer_env}
        shares_memory = known.inputs.shares_host_memory
        self.tree = Tree(argv, env, self._relay, control, self.endpoint.socket_path, shares_memory)
        known.has_launched = True

    def __enter__(self) -> "Launch":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._listening = False  # errors that our stop causes are no evidence
        with contextlib.suppress(Exception):  # the tree's first process is then signalled instead
            self.find_engine()
        self.survivors = self.tree.stop(self._engine, self.grace_s)
        self._files.close()
        self._relay.finish(self.control)
        self.settle(self.attempt.context)

    @property
    def workload(self) -> Workload:
        return self.known.workload

    @property
    def grace_s(self) -> float:
        if self.attempt.failure:
            return _GRACE_AFTER_FAILURE_S
        drains = self.workload.profile.data.get("drains_without_limit") and self.can_drain
        serves_clients = self.attempt.verified and self.control.stopping
        if drains and serves_clients and self.options.stop_timeout is None:
            return _LONGEST_DRAIN_S
        return self.known.service.grace_s

    @property
    def may_share_port(self) -> bool:
        return self.endpoint.shares_port or "port" in self.options.ignored

    def quiet_s(self) -> float:
        return self._relay.quiet_s()

    def listeners(self) -> tuple[set[int | None], set[int | None]]:
        """Returns the pids of our tree that listen at the endpoint, and all others that do."""
        from autolaunch.probes import client  # imported late, so that the engine starts first

        found = ports.listeners(self.endpoint) if client.is_open(self.endpoint) else set()
        ours = found and found & {process.pid for process in self.tree.processes()}
        return ours, found - ours

    def engine_processes(self, with_children: bool = False) -> list[psutil.Process]:
        """Returns the engine's own process and, if asked, the copies of it that it started."""
        top = self._engine or [p for p in self.tree.processes() if p.pid == self.tree.pid]
        found = list(top)
        for process in top if with_children else ():
            with contextlib.suppress(psutil.Error):
                children = process.children(recursive=True)
                found += [child for child in children if self._is_engine(child.cmdline())]
        return found

    def logged_cause(self) -> bool:
        """Returns whether the log shows a failure since the server last answered."""
        with self._lock:
            self._read_backlog()
            return self.scanner.failure() is not None

    def measured(self) -> Measurements:
        """The log outranks the server, which still tells what the log level hides."""
        context = self.description.context
        told = {"advertised_context": context} if context else {}
        with self._lock:
            return Measurements.of(
                {**told, **self.description.measured, **self.scanner.launch.measured}
            )

    def record(self, **facts: Any) -> Attempt:
        measured = self.measured()
        with self._lock:
            self.attempt = replace(self.attempt, measured=measured, **facts)
            return self.attempt

    def settle(self, context: int | None) -> Attempt:
        """Takes in what the engine has logged, and the context that it serves."""
        attempt = self.record(context=context)
        self.known.learn(self.scanner.launch.version or self.description.version, attempt.measured)
        return attempt

    def find_engine(self) -> None:
        """Finds the engine's own process, which may be behind a prefix and may rename itself."""
        if not any(process.is_running() for process in self._engine):
            self._engine = self.tree.find(self._is_engine)
            # Behind `uv run` or `conda run`, its environment shows only now.
            for process in self._engine[:1] if self.workload.python is None else ():
                with contextlib.suppress(psutil.Error, IndexError):
                    self.known.read_installation(process.cmdline()[0], process.environ())

    def answered(self) -> None:
        with self._lock:
            self._read_backlog()
            self.scanner.serving()

    def catch_up(self) -> None:
        """Scans the output that has been put aside while the engine serves."""
        with self._lock:
            self._read_backlog()

    def diagnose(self, otherwise: Failure | None = None) -> Failure:
        """Reads on until the cause is complete and the output falls quiet, and names it."""
        found = Step("diagnosing this failure", self.warn).run(lambda: self._diagnose(otherwise))
        return found or otherwise or Failure("unknown", tuple(filter(None, [self._ending()])))

    def listen_again(self) -> None:
        """Undoes `diagnose`, for an engine that is left running in spite of it."""
        with self._lock:
            self._listening, phase = True, self.scanner.launch.phase
            self.scanner.serving()
            self.scanner.launch.phase = phase

    def _is_engine(self, argv: list[str]) -> bool:
        return recognise.is_engine_itself(argv, self.workload.profile.name)

    def _diagnose(self, otherwise: Failure | None) -> Failure:
        started, control = self.control.now(), self.control

        def complete() -> bool:
            with self._lock:
                self._read_backlog()
                found = self.scanner.failure()
            settled = self._relay.quiet_s() > _QUIET_S and control.now() - started > _QUIET_S
            named = self.tree.ended or otherwise or (found and found.cause != "unknown")
            return self._relay.ended or bool(settled and named) or control.stopping

        control.wait_until(complete, _LONGEST_READ_ON_S)
        with self._lock:
            self._listening = False
            self._read_backlog()
            self.scanner.end()
            found = self.scanner.failure()
            if found and found.cause != "unknown":
                return found
            phase, tail = self.scanner.launch.phase, self.scanner.tail()
        if otherwise and not (found and self.scanner.doomed):
            return replace(otherwise, phase=phase, lines=otherwise.lines or tail)
        return self._from_exit(found, phase, tail)

    def _from_exit(
        self, found: Failure | None, phase: str | None, tail: tuple[str, ...]
    ) -> Failure:
        tree = self.tree
        if tree.exec_error:
            line = f"cannot run {self.command.argv[0]}: {tree.exec_error}"
            return Failure("toolchain", (line,), advice=NOT_INSTALLED)
        if tree.exit_status in (126, 127) and phase is None:  # from a prefix that cannot run it
            return Failure("toolchain", tail, advice=NOT_INSTALLED)
        if tree.exit_status in (-signal.SIGKILL, 128 + signal.SIGKILL) and found is None:
            return Failure(
                "host_oom", ("the engine was ended by SIGKILL, and logged no error",), phase
            )
        if (model := self.workload.model).damaged and model.unknown and phase != "serving":
            return Failure("model_load", (model.unknown,), phase)  # its own words were lost
        cause = "unknown" if found else _SILENT_DEATHS.get(-(tree.exit_status or 0), "unknown")
        said = dict.fromkeys([self.scanner.launch.sign, *(found.lines if found else ())])
        first = [line for line in said if line and line not in tail]
        failure = Failure(cause, (*first, *tail, *filter(None, [self._ending()])), phase)
        cut_short = self.workload.adapter.loses_last_lines and found is None and phase != "serving"
        if cut_short and cause == "unknown":
            self.settle(None)
            memory = self.known.inputs.memory
            return lost_lines.explain(failure, memory, self.plan.changes, tree.exit_status)
        return failure

    def _ending(self) -> str | None:
        status = self.tree.exit_status
        if status is None:
            return "its keeper was killed" if self.tree.ended else None
        if status < 0:
            return f"it was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"it exited with status {status}"

    def _observe(self, stream: int, data: bytes) -> None:
        with self._lock:
            if self._listening and (self._backlog.add(stream, data) or not self.attempt.verified):
                self._read_backlog()

    def _read_backlog(self) -> None:
        before = (self.scanner.launch.phase, self.scanner.doomed)
        for stream, data in self._backlog.take():
            self._reading.run(functools.partial(self.scanner.feed, stream, data))
            if self._reading.off:
                self.scanner.progress += len(data)  # or an engine that writes would seem silent
        if before != (self.scanner.launch.phase, self.scanner.doomed):
            self.control.wake()
