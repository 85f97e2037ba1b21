"""Provides the supervisor's clock, and waits that a request to stop can interrupt."""

import contextlib
import os
import queue
import time
from collections.abc import Callable

import tenacity

_MAX_WORK_BETWEEN_TICKS_S = 2.0


class Control:
    def __init__(self, adopts_orphans: bool = False) -> None:
        self.adopts_orphans = adopts_orphans
        self.stop_signal: int | None = None
        self.hurried = False
        # SimpleQueue.put is the one way to wake a thread that is safe inside a signal handler.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._awake_s, self._last_tick = 0.0, time.monotonic()
        self._paused_s = 0.0

    @property
    def stopping(self) -> bool:
        return self.stop_signal is not None

    def request_stop(self, signum: int, hurry: bool = False) -> None:
        self.hurried |= hurry
        self.stop_signal = self.stop_signal or signum
        self.wake()

    def wake(self) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)

    def now(self) -> float:
        """Returns the seconds that we have run, without any time suspended by Ctrl-Z."""
        tick = time.monotonic()
        self._awake_s += min(tick - self._last_tick, self._paused_s + _MAX_WORK_BETWEEN_TICKS_S)
        self._last_tick, self._paused_s = tick, 0.0
        return self._awake_s

    def pause(self, seconds: float) -> None:
        """Sleeps for this long, or until `wake` is called."""
        self._paused_s += seconds
        try:
            # After an earlier wake-up, Python 3.11's timed `get` waits forever if its time runs out
            # before it begins to wait, as when we are stopped there. This call clears that state.
            self._wakeups.get_nowait()
        except queue.Empty:
            with contextlib.suppress(queue.Empty):
                self._wakeups.get(timeout=seconds)
        if self.adopts_orphans:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass

    def wait_until(self, done: Callable[[], bool], timeout_s: float) -> bool:
        deadline = self.now() + timeout_s
        poll = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda result: not result),
            stop=lambda _: self.now() >= deadline,
            wait=tenacity.wait_exponential(multiplier=0.005, exp_base=1.5, max=0.05),
            sleep=self.pause,
            retry_error_callback=lambda _: False,
        )
        return poll(done)

    def back_off(self, failures: int) -> None:
        """Waits longer after each failure, with jitter so that servers do not retry together."""
        state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
        state.attempt_number = failures
        delay = tenacity.wait_exponential(multiplier=1, max=60) + tenacity.wait_random(0, 1)
        self.wait_until(lambda: self.stopping, delay(state))
