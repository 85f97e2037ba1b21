"""Watches an attempt until the server is ready, fails or hangs."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING

import psutil

from autolaunch.core import blocking
from autolaunch.core.failure import Failure
from autolaunch.process.progress import Progress
from autolaunch.supervisor.guards import Guards
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.step import Step
from autolaunch.supervisor.verify import Ready, Verifier, assume_ready

if TYPE_CHECKING:
    from autolaunch.supervisor.downloads import HeldLock
    from autolaunch.supervisor.stages import Stages

_POLL_S, _FIRST_POLL_S = 0.25, 0.01
# After an error that the engine may have caught, a stall this long shows that it did not.
_SUSPECT_STALL_S = 30
# A follower rank logs nothing when its start-up ends, so this much quiet counts as ready.
_FOLLOWER_QUIET_S = 10
_LOOK_FOR_LOCK_AFTER_S = 5
_TOO_SLOW = "Raise --start-timeout if the start needs longer, as it does to download or compile."
_LOCKED = "End the process that holds the lock, or let its download finish, and start again."
_BEFORE_WEIGHTS_ARE_LOADED = (None, "config", "init", "weights")
# A rank that has loaded its weights waits in one of these phases for the slowest node.
_WAITING_FOR_WEIGHTS = ("weights", "compile", "profile", "kv_alloc")


def watch(
    launch: Launch, guards: Guards, on_progress: Callable[[str | None], None]
) -> Ready | Failure | None:
    """Returns None if a stop is requested first."""
    with contextlib.closing(_Watch(launch, guards, on_progress)) as one:
        return one.run()


class _Watch:
    def __init__(
        self, launch: Launch, guards: Guards, on_progress: Callable[[str | None], None]
    ) -> None:
        self._launch, self._guards, self._on_progress = launch, guards, on_progress
        self._timeout_s = launch.options.stall_timeout
        self._verifying = Step("verifying the server", guards.warn)
        self._watching = Step("watching the start-up for hangs", guards.warn)
        self._verifier = self._verifying.run(lambda: Verifier(launch))
        self._phase: str | None = None
        self._phase_began = self._progressed_at = launch.control.now()
        self._progress = Progress(self._timeout_s, self._progressed_at)
        self._check: Future[Ready | Failure | None] | None = None
        self._final_check: Future[Ready | bool] | None = None
        self._next_check = self._next_sample = 0.0
        self._warned_of_wait = False
        self._began = self._phase_began
        self._processes: list[psutil.Process] = []
        self._looking = Step("looking for a download's lock", guards.warn)
        self._lock_search: Future[HeldLock | None] | None = None
        self._lock: HeldLock | None = None
        self._named_holders: set[str] = set()
        self._following = Step("timing the start or reading ahead", guards.warn)
        self._stages = self._following.run(lambda: _stages(launch))

    def close(self) -> None:
        if self._stages:
            Step("reading ahead", self._guards.warn).run(self._stages.close)

    def run(self) -> Ready | Failure | None:
        launch, control = self._launch, self._launch.control
        while not control.stopping:
            now = control.now()
            if failure := self._guards.check(launch):
                return failure
            if launch.tree.ended or launch.scanner.doomed:
                return launch.diagnose()
            if self._phase != (phase := launch.scanner.launch.phase):
                self._phase, self._phase_began = phase, now
                self._next_check = self._next_sample = 0
            self._following.run(self._follow_stages)
            if result := self._verify(now) or self._sample(now):
                return launch.diagnose(result) if isinstance(result, Failure) else self._up(result)
            if failure := self._past_start_timeout(now):
                return failure
            due_s = _POLL_S if self._check or self._verifying.off else self._next_check - now
            control.pause(max(0, min(due_s, self._timeout_s / 5)))
        return None

    def _follow_stages(self) -> None:
        probing = bool(self._verifier and self._verifier.probing)
        if self._stages:
            now = self._launch.control.now()
            self._stages.follow(now, self._processes, probing, self._lock is not None)

    def _up(self, ready: Ready) -> Ready:
        stages, now = self._stages, self._launch.control.now()
        return ready.warned(self._following.run(lambda: stages.finish(now)) if stages else None)

    def _past_start_timeout(self, now: float) -> Failure | None:
        """A long probe is not cut off here. It ends by itself when the time is up."""
        limit_s = self._launch.options.start_timeout
        is_loading = self._verifier and self._verifier.loading
        if limit_s is None or now < self._began + limit_s or is_loading:
            return None
        line = f"not ready after {limit_s:g} s, the --start-timeout{self._whereabouts()}"
        advice = _LOCKED if self._lock else _TOO_SLOW
        failure = self._launch.diagnose(Failure("hang", (line,), advice=advice))
        # It may only have been slow, which is no reason to try the fixes for a hang in this phase.
        return replace(failure, phase=None) if failure.cause == "hang" else failure

    def _verify(self, now: float) -> Ready | Failure | None:
        result = self._verifying.run(lambda: self._ask_verifier(now))
        if not self._verifying.off:
            return result
        # The verifier has a bug, so the log decides. If the log shows no phase, the timeout does.
        hidden = self._phase is None and now > self._phase_began + self._timeout_s
        up = self._phase in ("http", "serving") or hidden
        return assume_ready(self._launch, "log") if up else None

    def _ask_verifier(self, now: float) -> Ready | Failure | None:
        if self._check and self._check.done():
            # The port opens just after the ready line, so checks are frequent early in a phase.
            self._next_check = now + min(_FIRST_POLL_S + (now - self._phase_began) / 2, _POLL_S)
            check, self._check = self._check, None
            return check.result()
        if self._verifier and self._check is None and now >= self._next_check:
            self._check = blocking.in_background(self._verifier, then=self._launch.control.wake)
        return None

    def _sample(self, now: float) -> Ready | Failure | None:
        if now < self._next_sample:
            return None
        self._next_sample = now + min(1, self._timeout_s / 5)
        result = self._watching.run(lambda: self._judge_progress(now))
        if not self._watching.off:
            return result
        self._on_progress(self._phase)  # keeps systemd from timing the start out
        overdue = now > self._phase_began + self._timeout_s
        return assume_ready(self._launch, "nothing") if self._has_no_port and overdue else None

    def _judge_progress(self, now: float) -> Ready | Failure | None:
        launch, progress = self._launch, self._progress
        launch.find_engine()
        self._processes = launch.tree.processes()
        progress.sample(now, launch.scanner.progress, self._processes)
        self._looking.run(lambda: self._look_for_lock(now))
        if self._has_no_port and self._follower_is_up(now):
            return assume_ready(launch, "nothing")
        if progress.still_s(now) == 0:
            self._progressed_at, self._final_check = now, None
        if self._may_be_silent():
            self._warn_if_waiting_long(now)
            self._on_progress(self._phase)
            if not self._has_no_port:
                progress.reset(now)
            return None
        if self._progressed_at == now:
            self._on_progress(self._phase)
        if progress.stalled(now, _SUSPECT_STALL_S if launch.scanner.suspect else None):
            return self._judge_stall(now)
        return None

    def _look_for_lock(self, now: float) -> None:
        """An engine that waits for another process's download is not hung while that goes on."""
        from autolaunch.supervisor import downloads

        if self._phase not in _BEFORE_WEIGHTS_ARE_LOADED:
            self._lock = None
            return
        still_s = self._progress.still_s(now)
        if self._lock_search and self._lock_search.done():
            before, self._lock, self._lock_search = self._lock, self._lock_search.result(), None
            if before and before != self._lock:
                self._progress.reset(now)
            # A lock that changes hands during one look seems to have an unknown holder.
            holder = before and self._lock and before.holder == self._lock.holder and before.holder
            if holder and holder not in self._named_holders:
                self._named_holders.add(holder)
                self._guards.warn(f"the engine may be waiting, because {self._lock}")
        is_due = self._lock or still_s >= min(_LOOK_FOR_LOCK_AFTER_S, self._timeout_s / 5)
        if is_due and self._lock_search is None:
            workload, pids = self._launch.workload, {one.pid for one in self._processes}
            self._lock_search = blocking.in_background(lambda: downloads.held_lock(workload, pids))

    def _whereabouts(self) -> str:
        where = f", in the phase {self._phase}" if self._phase else ""
        return where + (f", while {self._lock}" if self._lock else "")

    @property
    def _has_no_port(self) -> bool:
        return self._launch.endpoint.interface == "nothing"

    def _follower_is_up(self, now: float) -> bool:
        if self._phase in ("config", "init") and self._others_may_be_working():
            return False  # it is waiting for the head node
        if self._phase in _BEFORE_WEIGHTS_ARE_LOADED:
            # Its log level may hide every later line.
            return self._progress.stalled(now)
        # A follower that logs every step of its work is never quiet.
        overdue = now > self._phase_began + self._timeout_s
        return self._progress.stalled(now, _FOLLOWER_QUIET_S) or overdue

    def _may_be_silent(self) -> bool:
        """Returns whether the engine may be waiting for other ranks, or for our test request."""
        workload = self._launch.workload
        if self._verifier is None or self._verifying.off or self._verifier.loading:
            return True
        if self._has_no_port or workload.flags.node_rank:
            return True  # a follower waits for the head node, which is where a hang shows
        is_waiting = workload.ranks.several_nodes and self._phase in _WAITING_FOR_WEIGHTS
        return is_waiting or self._others_may_be_working()

    def _others_may_be_working(self) -> bool:
        """Returns whether ranks that we cannot watch may be at work in this phase."""
        if self._launch.workload.ranks.several_nodes:
            return self._phase in (None, "config", "init")
        return self._phase == "weights" and self._launch.known.inputs.placement.has_ranks_elsewhere

    def _warn_if_waiting_long(self, now: float) -> None:
        several_nodes = self._launch.workload.ranks.several_nodes
        stalled_s = now - self._progressed_at
        if several_nodes and stalled_s > self._timeout_s and not self._warned_of_wait:
            self._warned_of_wait = True
            self._guards.warn(
                f"the engine has made no progress for {stalled_s:.0f} s. "
                "It may be waiting for another node, and is left running"
            )

    def _judge_stall(self, now: float) -> Ready | Failure | None:
        if self._final_check is None:
            assert self._verifier
            wake = self._launch.control.wake
            self._final_check = blocking.in_background(self._verifier.check_stall, then=wake)
        if not self._final_check.done():
            return None
        found, self._final_check = self._final_check.result(), None
        if isinstance(found, Ready):
            return found
        if found:
            self._progress.reset(now)
            return None
        where = self._whereabouts().removeprefix(",")
        lines = (
            *self._launch.scanner.tail()[-1:],
            f"no progress for {self._progress.still_s(now):.0f} s{where}",
        )
        return Failure("hang", lines, advice=_LOCKED if self._lock else None)


def _stages(launch: Launch) -> "Stages":
    from autolaunch.supervisor.stages import Stages  # imported only now that the engine runs

    return Stages(launch)
