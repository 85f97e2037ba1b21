"""Counts where the time of an attempt's start goes."""

import collections
import contextlib
from pathlib import Path

from autolaunch.core.measurements import Measurements
from autolaunch.state import history

STAGES = ("download", "imports", "weights", "compile", "graphs", "warm_up", "other", "probe")
_STAGE_OF_PHASE = {
    None: "imports",
    "config": "imports",
    "init": "imports",
    "weights": "weights",
    "compile": "compile",
    "graph_trial": "graphs",
    "graph": "graphs",
}


def stage_of(phase: str | None) -> str:
    """The memory profile, the KV cache's allocation and the server's own start are warm-up."""
    return _STAGE_OF_PHASE.get(phase, "warm_up")


class Timeline:
    def __init__(self, now: float) -> None:
        self.stage, self._counted_until = "imports", now
        self.spent_s: dict[str, float] = collections.defaultdict(float)

    def advance(self, now: float, next_stage: str) -> None:
        self.spent_s[self.stage] += now - self._counted_until
        self.stage, self._counted_until = next_stage, now

    def totals_s(self, log: Measurements, saw_phases: bool) -> dict[str, float]:
        spent = collections.defaultdict(float, self.spent_s)
        # vLLM's first line about compiling comes late, but its last one gives the whole time.
        unseen_s = min(log.others.get("compile_s", 0) - spent["compile"], spent["warm_up"])
        if unseen_s > 0:
            spent["compile"] += unseen_s
            spent["warm_up"] -= unseen_s
        if not saw_phases:  # the log level hides the phases, so no stage can be told from another
            spent["other"] = spent.pop("imports", 0) + spent.pop("warm_up", 0)
        return {stage: round(spent[stage], 2) for stage in STAGES if round(spent[stage], 2)}


def last_time(state_folder: Path, command_line: str) -> dict[str, float]:
    """Returns the stages of this command's last start. It reads the history, so it can block."""
    found = {}
    with contextlib.suppress(OSError):
        for event in history.events(state_folder):
            if event.get("command_line") == command_line and type(event.get("stages_s")) is dict:
                found = event["stages_s"]
    return {stage: seconds for stage, seconds in found.items() if type(seconds) in (int, float)}
