import contextlib
import datetime
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.engines import command_text
from autolaunch.host import gpus, namespaces
from autolaunch.messages import status_text
from autolaunch.state import history, location, privacy, records, story
from autolaunch.state.schema import Record

_FAILURES_LISTED = 20
_DOWN_IS_SHOWN_FOR = datetime.timedelta(days=7)
_PRIVATE = "state is private to its owner, so run `autolaunch status` as that user or as root"


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "status",
        "autolaunch status [--json] [--history] [--state-dir DIR]",
        "Show the servers that run under autolaunch, each with its restarts, downtime,\n"
        "failures and reductions, and the settings remembered from earlier starts.\n"
        "Without --state-dir, the servers of generated systemd units are shown too.",
    )
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument(
        "--history", action="store_true", help="list the recorded starts, failures and stops"
    )
    arguments.add_options(["state_dir"])
    parsed = arguments.parse(words)
    chosen = parser.value(parsed, "state_dir", str)
    own = location.folder(chosen)
    parts = [_read(own)]
    for folder in [] if chosen else location.of_units():
        try:
            parts += [] if folder == own else [_read(folder)]
        except UsageError as error:
            output.complain(f"warning: a service is left out: {error}")
    data: dict[str, Any] = {"state_dir": str(own)}
    data |= {key: [entry for part in parts for entry in part[key]] for key in parts[0]}
    events = sorted(data.pop("history"), key=lambda event: str(event["time"]))
    failures = [event for event in events if event["event"] in ("failure", "gave_up")]
    data["failures"] = failures[-_FAILURES_LISTED:]
    # The first release stored secrets that it did not recognise.
    data = command_text.scrubbed(data | ({"history": events} if parsed.history else {}))
    if parsed.json:
        output.show_json(data)
    elif parsed.history:
        output.show(*[*map(status_text.event_line, data["history"])] or [f"no history in {own}"])
    else:
        output.show(*status_text.overview(data))
    return Exit.OK


def _read(folder: Path) -> dict[str, list[dict[str, Any]]]:
    unreadable = privacy.unreadable(folder)
    if folder in unreadable:
        raise UsageError(f"cannot read {folder}: {_PRIVATE}")
    try:
        events, running = list(history.events(folder)), _with_memory(history.running(folder))
        remembered = [_summary(record) for record in records.readable(folder)]
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from None
    if unreadable:
        if not (events or running or remembered):
            raise UsageError(f"cannot read {unreadable[0]}: {_PRIVATE}")
        others = f" and {len(unreadable) - 1} more" if unreadable[1:] else ""
        output.complain(f"warning: {unreadable[0]}{others} cannot be read: {_PRIVATE}")
    for event in events:
        if event["event"] in ("failure", "gave_up"):
            event["log"] = _saved_output(folder, event.get("log"))
    recently = datetime.datetime.now(datetime.timezone.utc) - _DOWN_IS_SHOWN_FOR
    stories = story.stories(events, [server["pid"] for server in running])
    told, where = {one.pid: one for one in stories}, {"state_dir": str(folder)}
    return {
        "running": [one | _told(told.get(one["pid"], story.Story())) | where for one in running],
        "down": [
            {"command": one.command, "gave_up": one.gave_up} | _told(one) | where
            for one in stories
            if one.gave_up and one.has_served and one.last_time > recently.isoformat()
        ],
        "remembered": [record | where for record in remembered],
        "history": events,
    }


def _saved_output(folder: Path, written_as: object) -> str | None:
    """A container that shares the folder knew it by another path."""
    path = folder.absolute() / "logs" / os.path.basename(str(written_as))
    return str(path) if os.path.isfile(path) else None


def _told(one: story.Story) -> dict[str, Any]:
    return {
        "restarts": one.restarts,
        "downtime_s": one.downtime_s(time.time()),
        "reduced": one.reduced,
        "causes": [str(event.get("cause")) for event in one.failures],
        "failures": one.failures[-_FAILURES_LISTED:],
    }


def _with_memory(servers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    cards = (gpus.installed() or []) if servers else []
    for server in servers:
        resident, pids = 0, set()
        with contextlib.suppress(psutil.Error):
            for process in psutil.Process(server["pid"]).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    resident += process.memory_info().rss
                    pids.add(process.pid)
        held = [held for card in cards for pid, held in card.holders if pid in pids]
        known = held and namespaces.has_host_pids()
        server |= {"host_bytes": resident, "gpu_bytes": sum(held) if known else None}
    return servers


def _summary(record: Record) -> dict[str, Any]:
    last = next((attempt for attempt in reversed(record.attempts) if attempt.verified), None)
    sizes = dict(last.repairs.choice.sizes) if last and last.repairs.choice else {}
    return {
        "command": list(record.command),
        "engine_version": record.engine_version,
        "devices": record.setup.get("devices"),
        "context": record.context,
        "changes": {**sizes, **last.changes} if last else None,
        "failures": [attempt.failure.cause for attempt in record.attempts if attempt.failure],
    }
