"""Tells a ready server that is busy, idle or paused from one that is dead or frozen."""

from concurrent.futures import Future

from autolaunch.core import blocking, events
from autolaunch.core.failure import Failure
from autolaunch.probes.client import Answer
from autolaunch.process import progress
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.pauses import Pauses
from autolaunch.supervisor.pressure import Pressure
from autolaunch.supervisor.verify import Ready
from autolaunch.supervisor.vitals import Reader, Vitals

_INTERVAL_S, _INTERVAL_IN_DOUBT_S = 10, 0.5
_IDLE_CHECKS = 3
"""An idle server gets one short request after this many checks: only that shows a frozen core."""
_UNREADY_AFTER_S = 60


class Liveness:
    def __init__(self, launch: Launch, ready: Ready, tell: events.Listener) -> None:
        self._launch, self._ready, self._tell = launch, ready, tell
        self._pauses = Pauses(launch, ready.prober.endpoint)
        self._read, self._pressure = Reader(launch, ready.prober, self._pauses), Pressure(tell)
        self._timeout_s = launch.options.stall_timeout
        self._interval_s = min(_INTERVAL_S, self._timeout_s / 10)
        self._reading: Future[Vitals] | None = None
        self._canary: Future[Answer] | None = None
        self._verdict: tuple[Failure, Future[bool]] | None = None
        """A failure, and the last question that is asked before we act on it."""
        self._canary_failed = self._hanging = self._paused = self._said_spared = False
        self._next_verdict = 0.0
        self._last = Vitals(Answer(200))
        self._log_progress = launch.scanner.progress
        self._moved = self._waiting_since = self._checked = launch.control.now()
        self._bad_checks = 0
        self._cpu, self._stretch = (self._moved, 0.0), 1

    @property
    def in_doubt(self) -> bool:
        return self._launch.scanner.doomed or self._bad_checks > 0

    def step(self) -> Failure | None:
        """One look, which never blocks."""
        launch, now = self._launch, self._launch.control.now()
        if self._ready.check in ("port", "log", "nothing"):
            return None
        if self._canary and self._canary.done():
            answer, self._canary = self._canary.result(), None
            self._canary_failed = not (answer.ok or answer.declined)
            if not self._canary_failed:
                self._moved, self._verdict = now, None
                launch.answered()
                self._pauses.answered()
        if self._reading and self._reading.done():
            vitals, self._reading = self._reading.result(), None
            if failure := self._judge(vitals, now):
                return failure
        wait_s = min(self._interval_s, _INTERVAL_IN_DOUBT_S) if self.in_doubt else self._interval_s
        if self._reading is None and now >= self._checked + wait_s:
            self._checked, self._reading = now, blocking.in_background(self._read)
            self._reading.add_done_callback(lambda _: launch.control.wake())
        self._check_for_hang(now)
        launch.can_drain = not (self._hanging or self._paused)
        return self._confirmed(now)

    def _judge(self, vitals: Vitals, now: float) -> Failure | None:
        launch, doomed = self._launch, self._launch.scanner.doomed
        self._note_pause(vitals.paused)
        if vitals.paused or vitals.shared:
            self._leave_alone(vitals, now)
            return None
        can_ask = self._ready.check != "health" or bool(self._pauses.harmless_health)
        counted = self._note_progress(vitals, now, can_ask)
        if vitals.healthy and not can_ask:
            self._canary = None
            launch.answered()
        refused = not (vitals.healthy or vitals.health.timed_out or counted)
        self._bad_checks = self._bad_checks + 1 if refused else 0
        # SGLang also says 503 when it is only slow, so a second sign is needed.
        if refused and (doomed or (self._bad_checks > 2 and (self._canary_failed or not can_ask))):
            said = vitals.health.status or vitals.health.text
            failure = Failure("unknown", (f"its health endpoint gives {said}",))
            if doomed:
                return launch.diagnose(failure)
            self._suspect(failure, now)
        idle = now - self._moved >= _IDLE_CHECKS * self._interval_s
        if can_ask and self._canary is None and (idle or refused or doomed):
            self._send_canary(now)
        preempted = vitals.counters.get("preempted") or launch.scanner.launch.preemptions
        self._pressure.note(now, preempted, vitals.counters.get("running"))
        if vitals.headroom_bytes is not None:
            self._tell(events.Headroom(vitals.headroom_bytes))
        return None

    def _note_pause(self, paused: bool) -> None:
        if paused and not self._paused:
            self._tell(events.Paused())
        elif self._paused and not paused:
            self._tell(events.Resumed())
        self._paused = paused

    def _leave_alone(self, vitals: Vitals, now: float) -> None:
        self._canary = self._verdict = None
        self._canary_failed, self._bad_checks = False, 0
        self._moved, self._last = now, Vitals(Answer(200))
        if vitals.healthy:
            self._launch.answered()

    def _note_progress(self, vitals: Vitals, now: float, can_ask: bool) -> bool:
        """Returns whether its counters have moved."""
        scanner, before = self._launch.scanner, self._last.counters
        counted = bool(before and vitals.counters) and before["work"] != vitals.counters["work"]
        logged = scanner.progress != self._log_progress and not scanner.doomed
        self._log_progress = scanner.progress
        self._last = Vitals(vitals.health, vitals.counters or before)
        # Where there are counters they decide: a front end goes on logging over a frozen core.
        if counted or (logged and not vitals.counters) or (vitals.healthy and not can_ask):
            self._moved = now
        # On a CPU one prefill step can take minutes, and no counter moves until it ends.
        then, cpu_s = self._cpu
        self._stretch = progress.stretch(vitals.cpu_s - cpu_s, now - then)
        if self._moved > then:
            self._cpu = (now, vitals.cpu_s)
        return counted

    def _send_canary(self, now: float) -> None:
        if not self._canary_failed:
            self._waiting_since = now
        prober, timeout_s = self._ready.prober, 2 * self._timeout_s
        if self._pauses.forbids_requests(sleep_is_counted="asleep" in self._last.counters):
            self._canary = blocking.in_background(lambda: self._pauses.heartbeat(timeout_s))
        else:
            self._canary = blocking.in_background(lambda: prober.send("Hello", timeout_s))

    def _check_for_hang(self, now: float) -> None:
        if self._canary is not None or self._canary_failed:
            still_s = now - max(self._moved, self._waiting_since)
        else:
            silent = self._ready.check == "health" and not self._last.healthy
            still_s = now - self._moved if silent else 0
        counted_s = still_s / self._stretch
        unready_s = min(_UNREADY_AFTER_S - _IDLE_CHECKS * self._interval_s, self._timeout_s / 2)
        if (hanging := counted_s > unready_s) != self._hanging:
            self._hanging = hanging
            self._tell((events.Hanging if hanging else events.Recovered)(round(now - self._moved)))
        if counted_s > self._timeout_s:
            line = f"no request was answered, and nothing moved, for {still_s:.0f} s"
            self._suspect(Failure("hang", (line,)), now)

    def _suspect(self, failure: Failure, now: float) -> None:
        if self._verdict is None and now >= self._next_verdict:
            self._verdict = (failure, blocking.in_background(self._pauses.may_explain_silence))
            self._verdict[1].add_done_callback(lambda _: self._launch.control.wake())

    def _confirmed(self, now: float) -> Failure | None:
        if self._verdict is None or not self._verdict[1].done():
            return None
        (failure, explained), self._verdict = self._verdict, None
        if not explained.result():
            return self._launch.diagnose(failure)
        self._next_verdict = now + self._timeout_s
        if not (self._pauses.paused or self._said_spared):
            self._said_spared = True
            self._tell(
                events.Warned(
                    "requests wait although the engine's scheduler answers. "
                    "It may be paused or have released its memory, so it is not restarted"
                )
            )
        return None
