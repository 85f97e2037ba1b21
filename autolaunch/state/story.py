"""Works out from the history what has happened to each server since it was last started on purpose.

A server is a command on a host. Its story goes on when a service manager starts a new autolaunch
after a failure, and ends only with a stop that was asked for.
"""

import contextlib
import datetime
import socket
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Event = Mapping[str, Any]


@dataclass
class Story:
    host: Any = None
    command: Any = None
    pid: int | None = None
    """That of its autolaunch, while this is alive."""
    last_time: str = ""
    is_stopped: bool = False
    restarts: int = 0
    failures: list[Event] = field(default_factory=list)
    reduced: list[dict[str, Any]] = field(default_factory=list)
    gave_up: Event | None = None
    has_served: bool = False
    _ended_downtime_s: float = 0
    _down_since: float | None = None
    _is_restarting: bool = False

    def downtime_s(self, now: float) -> int:
        """The first start is no downtime."""
        return round(self._ended_downtime_s + max(0, now - (self._down_since or now)))

    def add(self, event: Event) -> None:
        time = datetime.datetime.fromisoformat(event["time"]).timestamp()
        self.last_time = event["time"]
        match event["event"]:
            case "stopped":
                self.is_stopped = True
            case "start":
                self.gave_up = None
                self._goes_down(time)  # the last autolaunch may have been killed without a word
            case "hanging":
                self._goes_down(time - float(event["still_s"]))
            case "failure":
                self.failures.append(event)
                self._goes_down(time)
            case "gave_up":
                self.gave_up = event
            case "launch" if self._is_restarting:
                self.restarts, self._is_restarting = self.restarts + 1, False
            case "recovered":
                self._comes_up(time)
            case "ready":
                self._comes_up(time)
                self.has_served = True
                self.reduced = [self._dated(one, event["time"]) for one in event.get("reduced", ())]

    def _goes_down(self, time: float) -> None:
        if self.has_served and self._down_since is None:
            self._down_since, self._is_restarting = time, True

    def _comes_up(self, time: float) -> None:
        self._ended_downtime_s += max(0, time - (self._down_since or time))
        self._down_since, self._is_restarting = None, False

    def _dated(self, reduction: Event, time: str) -> dict[str, Any]:
        new = {key: reduction[key] for key in ("flag", "from", "to")}
        return next(
            (old for old in self.reduced if new.items() <= old.items()), new | {"since": time}
        )


def stories(events: Iterable[Event], running: Collection[int]) -> list[Story]:
    """`running` has the pids of this host's autolaunch processes that are alive."""
    runs = _runs(events)
    last_run = {_writer(run[0]): run for run in runs}
    alive = {id(last_run.get(f"{socket.gethostname()} {pid}")): pid for pid in running}
    found: list[Story] = []
    for run in runs:
        first = run[0]
        host, command = first.get("host"), first.get("command")
        same = [one for one in found if (one.host, one.command) == (host, command)]
        # Another copy of the command may run beside this one, and has a story of its own.
        ended = [one for one in same if not one.pid and one.last_time <= str(first["time"])]
        if ended and not ended[-1].is_stopped:
            story = ended[-1]
        else:
            # A run without its start has been cut by the history's rotation, so it has served.
            story = Story(host, command, has_served=first["event"] != "start")
            story.reduced = ended[-1].reduced if ended else []
            found = [*(one for one in found if not ended or one is not ended[-1]), story]
        for event in run:
            with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):  # damaged
                story.add(event)
        story.pid = alive.get(id(run))
    return found


def _runs(events: Iterable[Event]) -> list[list[Event]]:
    """Groups the events by the autolaunch that wrote them. A container's always has one pid."""
    runs: list[list[Event]] = []
    latest: dict[str, list[Event]] = {}
    for event in events:
        writer = _writer(event)
        if event["event"] == "start" or writer not in latest:
            runs.append([])
            latest[writer] = runs[-1]
        latest[writer].append(event)
    return runs


def _writer(event: Event) -> str:
    return f"{event.get('host')} {event.get('supervisor')}"
