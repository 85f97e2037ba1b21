"""Distinguishes a ready server that is busy, idle or paused from one that is dead or frozen."""

from concurrent.futures import Future

from autolaunch.core import blocking, events
from autolaunch.core.failure import Failure
from autolaunch.probes.client import Answer
from autolaunch.process import progress
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.pauses import Pauses
from autolaunch.supervisor.verify import Ready
from autolaunch.supervisor.vitals import Reader, Vitals

_INTERVAL_S, _FAST_INTERVAL_S = 10, 0.5
_IDLE_CHECKS = 3
"""An idle server gets a short request after this many checks, to reveal a frozen core."""
_PREEMPTION_CHECKS = 6
"""Preemptions are reported once they have risen at this many checks in a row."""
_UNREADY_AFTER_S = 60


class Liveness:
    def __init__(self, launch: Launch, ready: Ready, emit: events.Listener) -> None:
        self._launch, self._ready, self._emit = launch, ready, emit
        self._pauses = Pauses(launch, ready.prober.endpoint)
        self._read = Reader(launch, ready.prober, self._pauses)
        self._preemptions: list[tuple[float, float]] = []
        self._timeout_s = launch.options.hang_timeout or launch.options.stall_timeout
        self._interval_s = min(_INTERVAL_S, self._timeout_s / 10)
        self._reading: Future[Vitals] | None = None
        self._request: Future[Answer] | None = None
        self._suspicion: tuple[Failure, Future[bool]] | None = None
        """This holds a suspected failure, and the pending check of whether a pause explains it."""
        self._request_failed = self._hanging = self._paused = self._warned_of_pause = False
        self._next_suspicion = 0.0
        self._last = Vitals(Answer(200))
        self._log_progress = launch.scanner.progress
        self._progressed_at = self._waiting_since = self._checked = launch.control.now()
        self._bad_checks = 0
        self._cpu, self._timeout_factor = (self._progressed_at, 0.0), 1

    @property
    def may_be_failing(self) -> bool:
        return self._launch.scanner.doomed or self._bad_checks > 0

    def step(self) -> Failure | None:
        """Collects finished checks and starts new ones. It never blocks."""
        launch, now = self._launch, self._launch.control.now()
        if self._ready.check in ("port", "log", "nothing"):
            return None
        if self._request and self._request.done():
            answer, self._request = self._request.result(), None
            self._request_failed = not (answer.ok or answer.declined)
            if not self._request_failed:
                self._progressed_at, self._suspicion = now, None
                launch.answered()
                self._pauses.answered()
        if self._reading and self._reading.done():
            vitals, self._reading = self._reading.result(), None
            if failure := self._judge(vitals, now):
                return failure
        wait_s = min(self._interval_s, _FAST_INTERVAL_S if self.may_be_failing else _INTERVAL_S)
        if self._reading is None and now >= self._checked + wait_s:
            self._checked = now
            self._reading = blocking.in_background(self._read, then=launch.control.wake)
        self._check_for_hang(now)
        launch.can_drain = not (self._hanging or self._paused)
        return self._confirmed(now)

    def _judge(self, vitals: Vitals, now: float) -> Failure | None:
        launch, doomed = self._launch, self._launch.scanner.doomed
        if vitals.paused != self._paused:
            self._paused = vitals.paused
            self._emit(events.Paused() if vitals.paused else events.Resumed())
        if vitals.paused or vitals.shared:
            self._reset(vitals, now)
            return None
        takes_requests = self._ready.check != "health" or bool(self._pauses.safe_health)
        has_worked = self._note_progress(vitals, now, takes_requests)
        if vitals.healthy and not takes_requests:
            self._request = None
            launch.answered()
        refused = not (vitals.healthy or vitals.health.timed_out or has_worked)
        self._bad_checks = self._bad_checks + 1 if refused else 0
        # SGLang also returns 503 when it is only slow, so a second sign is needed.
        is_confirmed = self._bad_checks > 2 and (self._request_failed or not takes_requests)
        if refused and (doomed or is_confirmed):
            status = vitals.health.status or vitals.health.text
            failure = Failure("unknown", (f"its health check returned {status}",))
            if doomed:
                return launch.diagnose(failure)
            self._suspect(failure, now)
        idle = now - self._progressed_at >= _IDLE_CHECKS * self._interval_s
        if takes_requests and self._request is None and (idle or refused or doomed):
            self._send_test_request(now)
        preempted = vitals.counters.get("preempted") or launch.scanner.launch.preemptions
        self._note_preemptions(now, preempted, vitals.counters.get("running"))
        if vitals.headroom_bytes is not None:
            self._emit(events.Headroom(vitals.headroom_bytes))
        return None

    def _note_preemptions(self, now: float, count: float, running: float | None) -> None:
        """A full KV cache causes no error, but requests are preempted and throughput collapses."""
        rising = self._preemptions
        if len(rising) > _PREEMPTION_CHECKS:
            return  # it is reported only once
        if rising and count <= rising[-1][1]:
            rising.clear()
        rising.append((now, count))
        if len(rising) > _PREEMPTION_CHECKS:
            start, first = rising[0]
            self._emit(events.Preemptions(int(count - first), round(now - start), running))

    def _reset(self, vitals: Vitals, now: float) -> None:
        self._request = self._suspicion = None
        self._request_failed, self._bad_checks = False, 0
        self._progressed_at, self._last = now, Vitals(Answer(200))
        if vitals.healthy:
            self._launch.answered()

    def _note_progress(self, vitals: Vitals, now: float, takes_requests: bool) -> bool:
        """Returns whether the engine's counters of work have changed."""
        scanner, before = self._launch.scanner, self._last.counters
        has_worked = bool(before and vitals.counters) and before["work"] != vitals.counters["work"]
        logged = scanner.progress != self._log_progress and not scanner.doomed
        self._log_progress = scanner.progress
        self._last = Vitals(vitals.health, vitals.counters or before)
        # Counters take priority over the log, which can continue while the core is frozen.
        if (
            has_worked
            or (logged and not vitals.counters)
            or (vitals.healthy and not takes_requests)
        ):
            self._progressed_at = now
        # On a CPU one prefill step can take minutes, and no counter changes until it ends.
        then, cpu_s = self._cpu
        self._timeout_factor = progress.timeout_factor(vitals.cpu_s - cpu_s, now - then)
        if self._progressed_at > then:
            self._cpu = (now, vitals.cpu_s)
        return has_worked

    def _send_test_request(self, now: float) -> None:
        if not self._request_failed:
            self._waiting_since = now
        prober, timeout_s = self._ready.prober, 2 * self._timeout_s
        if self._pauses.forbids_requests(sleep_is_counted="asleep" in self._last.counters):
            self._request = blocking.in_background(lambda: self._pauses.heartbeat(timeout_s))
        else:
            self._request = blocking.in_background(lambda: prober.send("Hello", timeout_s))

    def _check_for_hang(self, now: float) -> None:
        if self._request is not None or self._request_failed:
            still_s = now - max(self._progressed_at, self._waiting_since)
        else:
            silent = self._ready.check == "health" and not self._last.healthy
            still_s = now - self._progressed_at if silent else 0
        adjusted_s = still_s / self._timeout_factor
        unready_s = min(_UNREADY_AFTER_S - _IDLE_CHECKS * self._interval_s, self._timeout_s / 2)
        if (hanging := adjusted_s > unready_s) != self._hanging:
            self._hanging = hanging
            event = events.Hanging if hanging else events.Recovered
            self._emit(event(round(now - self._progressed_at)))
        if adjusted_s > self._timeout_s:
            line = f"the server answered no request and made no progress for {still_s:.0f} s"
            self._suspect(Failure("hang", (line,)), now)

    def _suspect(self, failure: Failure, now: float) -> None:
        if self._suspicion is None and now >= self._next_suspicion:
            check, wake = self._pauses.may_explain_silence, self._launch.control.wake
            self._suspicion = (failure, blocking.in_background(check, then=wake))

    def _confirmed(self, now: float) -> Failure | None:
        if self._suspicion is None or not self._suspicion[1].done():
            return None
        (failure, explained), self._suspicion = self._suspicion, None
        if not explained.result():
            return self._launch.diagnose(failure)
        self._next_suspicion = now + self._timeout_s
        if not (self._pauses.paused or self._warned_of_pause):
            self._warned_of_pause = True
            fact = "requests get no answer although the engine's scheduler responds"
            outcome = "It may be paused or have released its memory, so it is not restarted"
            self._emit(events.Warned(f"{fact}. {outcome}"))
        return None
