"""Follows a start through its stages: it reads ahead, times them, and shows a quiet one.

Nothing here ends an attempt.
"""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import Future

import psutil

from autolaunch.core import blocking
from autolaunch.messages import words
from autolaunch.supervisor import compile_cache, downloads, timeline
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.read_ahead import ReadAhead
from autolaunch.supervisor.step import Step

_QUIET_S = 5
_READER_ENDS_WITHIN_S = 2
_LOOK_EVERY_S = _LONGEST_LOOK_S = 0.5


class Stages:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._began, self._timeline = time.time(), timeline.Timeline(launch.began_s)
        self._saw_phases = self._downloading = False
        self._next_look = 0.0
        self._last_time: Future[dict[str, float]] | None = None
        self._read_ahead = ReadAhead(launch.known.inputs)
        if not (launch.options.no_read_ahead or launch.options.observe):
            reading = Step("reading the weights ahead", launch.warn)
            blocking.in_background(lambda: reading.run(self._read_ahead.start))

    def follow(
        self, now: float, processes: Sequence[psutil.Process], probing: bool, waits_for_lock: bool
    ) -> None:
        phase = self._launch.scanner.launch.phase
        stage = "probe" if probing else timeline.stage_of(phase)
        # The web server has a logger of its own, so its lines show at any log level.
        self._saw_phases |= timeline.stage_of(phase) != "imports" and phase != "serving"
        if stage != "imports":
            self._read_ahead.stop()
        may_download = stage in ("imports", "weights")
        if now >= self._next_look:
            self._next_look = now + _LOOK_EVERY_S
            self._downloading = may_download and downloads.is_downloading(processes)
            self._show()
        downloading = may_download and (self._downloading or waits_for_lock)
        self._timeline.advance(now, "download" if downloading else stage)

    def finish(self, now: float) -> str | None:
        """Gives a ready attempt its figures. Returns a warning about its compile cache, if any."""
        launch, line = self._launch, self._timeline
        line.advance(now, line.stage)
        launch.stages_s = line.totals_s(launch.measured(), self._saw_phases)
        launch.read_ahead_bytes = self._read_ahead.read_bytes
        with contextlib.suppress(TimeoutError):
            return blocking.within(
                _LONGEST_LOOK_S,
                lambda: compile_cache.advice(launch.edited, launch.stages_s, self._began),
            )
        return None

    def close(self) -> None:
        self._read_ahead.stop()
        self._launch.console.show("")
        self._launch.control.wait_until(self._read_ahead.has_ended, _READER_ENDS_WITHIN_S)

    def _show(self) -> None:
        launch = self._launch
        if not launch.console.is_terminal or launch.quiet_s() < _QUIET_S:
            return
        if self._last_time is None:
            command_line = words.command_line(launch.edited)
            self._last_time = blocking.in_background(
                lambda: timeline.last_time(launch.known.state_folder, command_line)
            )
        stage, before = self._timeline.stage, self._last_time
        before_s = before.result().get(stage) if before.done() else None
        launch.console.show(words.stage_so_far(stage, self._timeline.spent_s[stage], before_s))
