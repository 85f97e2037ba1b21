import contextlib
import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import psutil

from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.core.units import size
from autolaunch.engines import command_text
from autolaunch.host import gpus, namespaces
from autolaunch.state import history, location, privacy, records
from autolaunch.state.schema import Record

_FAILURES_SHOWN = 5


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "status",
        "autolaunch status [--json] [--history] [--state-dir DIR]",
        "Show the servers that run under autolaunch, the settings that it remembers\n"
        "from earlier starts, and the latest failures.",
    )
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument(
        "--history", action="store_true", help="list the recorded starts, failures and stops"
    )
    arguments.add_options(["state_dir"])
    parsed = arguments.parse(words)
    folder = location.folder(parser.value(parsed, "state_dir", str))
    unreadable = privacy.unreadable(folder)
    advice = "state is private to its owner, so run `autolaunch status` as that user or as root"
    if folder in unreadable:
        raise UsageError(f"cannot read {folder}: {advice}")
    try:
        events = list(history.events(folder))
        failures = [event for event in events if event["event"] in ("failure", "gave_up")]
        data = {
            "state_dir": str(folder),
            "running": _with_memory(history.running(folder)),
            "remembered": [_summary(record) for record in records.readable(folder)],
            "failures": failures[-_FAILURES_SHOWN:],
        }
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from None
    if unreadable:
        if not (events or data["running"] or data["remembered"]):
            raise UsageError(f"cannot read {unreadable[0]}: {advice}")
        others = f" and {len(unreadable) - 1} more" if unreadable[1:] else ""
        output.complain(f"warning: {unreadable[0]}{others} cannot be read: {advice}")
    # The first release stored secrets that it did not recognise.
    data = command_text.scrubbed(data)
    events = command_text.scrubbed(events if parsed.history else [])
    if parsed.json:
        output.show_json(data | ({"history": events} if parsed.history else {}))
    elif parsed.history:
        output.show(*map(_event_line, events) if events else [f"no history in {folder}"])
    else:
        output.show(*_overview(data))
    return Exit.OK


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
    verified = [attempt for attempt in record.attempts if attempt.verified]
    return {
        "command": list(record.command),
        "engine_version": record.engine_version,
        "devices": record.setup.get("devices"),
        "context": record.context,
        "changes": dict(verified[-1].changes) if verified else None,
        "failures": [attempt.failure.cause for attempt in record.attempts if attempt.failure],
    }


def _overview(data: Mapping[str, Any]) -> Iterator[str]:
    yield "running" + ("" if data["running"] else ": nothing")
    for server in data["running"]:
        facts = [f"pid {server['pid']}: {server.get('state')} since {_local(server.get('since'))}"]
        if server.get("state") in ("serving", "hanging"):
            facts += [f"at {server.get('url')}", f"context {server.get('context')}"]
        memory = {"on GPUs": server["gpu_bytes"], "of RAM": server["host_bytes"]}
        facts += [f"{size(used)} {where}" for where, used in memory.items() if used]
        yield from (f"  {', '.join(facts)}", f"    {_words(server.get('command'))}")
    yield f"remembered in {data['state_dir']}" + ("" if data["remembered"] else ": nothing")
    for record in data["remembered"]:
        result = "not verified yet"
        if (changes := record["changes"]) is not None:
            listed = (f"{key} {'auto' if value == -1 else value}" for key, value in changes.items())
            result = f"context {record['context']}, with {', '.join(listed) or 'no change'}"
        yield f"  {_words(record['command'])}"
        version = record["engine_version"] or "unknown version"
        yield f"    {version} on {_devices(record['devices'])}: {result}"
    if data["failures"]:
        yield "last failures (--history lists all of them)"
        yield from (f"  {_event_line(event)}" for event in data["failures"])


def _event_line(event: Mapping[str, Any]) -> str:
    name, detail = event["event"], event.get("summary") or event.get("message") or ""
    if name in ("start", "launch"):
        detail = _words(event.get("command"))
    elif name == "ready":
        detail = f"{event.get('url')}, context {event.get('context')}"
    elif name in ("failure", "gave_up"):
        evidence = _words(event.get("evidence"))[:200]
        detail = f"{event.get('cause')}: {detail} | {evidence}".rstrip(" |")
    return f"{_local(event['time'])} [{event.get('supervisor')}] {name} {detail}".rstrip()


def _devices(names: object) -> str:
    return f"{len(names)} x {names[0]}" if isinstance(names, list) and names else "unknown devices"


def _words(items: object) -> str:
    return " ".join(map(str, items)) if isinstance(items, list) else ""


def _local(time: Any) -> str:
    try:
        return f"{datetime.datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
    except (TypeError, ValueError, OverflowError):
        return "?"
