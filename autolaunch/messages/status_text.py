"""Puts the data of `status` into words. Any field may be missing from a damaged file."""

import collections
import datetime
from collections.abc import Iterator, Mapping
from typing import Any

from autolaunch.core.units import size
from autolaunch.messages.words import count

Data = Mapping[str, Any]
_FAILURES_SHOWN = 5


def overview(data: Data) -> Iterator[str]:
    yield "running" + ("" if data["running"] else ": nothing")
    for server in data["running"]:
        facts = [f"pid {server['pid']}: {server.get('state')} since {_local(server.get('since'))}"]
        if server.get("state") in ("serving", "hanging"):
            facts += [f"at {server.get('url')}", f"context {server.get('context')}"]
        memory = {"on GPUs": server["gpu_bytes"], "of RAM": server["host_bytes"]}
        facts += [f"{size(used)} {where}" for where, used in memory.items() if used]
        yield f"  {', '.join(facts)}"
        yield from _story(server)
    if data["down"]:
        yield "down"
    for server in data["down"]:
        end = server["gave_up"]
        yield f"  autolaunch exited at {_local(end['time'])}: {end.get('summary')}"
        yield from _story(server)
        yield f"    what to do: {end.get('advice')}"
    yield from _remembered(data)
    servers = [*data["running"], *data["down"]]
    told = [event for one in servers for event in (*one["failures"], one.get("gave_up"))]
    outputs = {event["log"] for event in told if event} - {None}  # an exit repeats its failure
    if others := [e for e in data["failures"] if e not in told and e["log"] not in outputs]:
        yield f"{'other' if servers else 'last'} failures (--history lists all of them)"
        for event in others[-_FAILURES_SHOWN:]:
            yield f"  {event_line(event)}"
            yield from [f"    output: {event['log']}"] if event["log"] else []


def _story(server: Data) -> Iterator[str]:
    yield f"    {_words(server.get('command'))}"
    down_s = server["downtime_s"]
    downtime = f"down for {_duration(down_s)} in all" if down_s else "no downtime"
    yield f"    {count(server['restarts'], 'restart')}, {downtime}"
    for one in server["reduced"]:
        old, new = _value(one["from"], "not set"), _value(one["to"], "removed")
        yield f"    reduced since {_local(one['since'])}: {one['flag']} {old} -> {new}"
    if causes := collections.Counter[str](server["causes"]).most_common():
        yield f"    failures: {', '.join(f'{times} x {cause}' for cause, times in causes)}"
    for event in server["failures"]:
        when = "while serving" if event.get("while_serving") else "while starting"
        yield f"      {_local(event['time'])} {when}: {event.get('summary')}"
        yield from [f"        output: {event['log']}"] if event["log"] else []


def _remembered(data: Data) -> Iterator[str]:
    if not data["remembered"]:
        yield f"remembered in {data['state_dir']}: nothing"
    folder = None
    for record in data["remembered"]:
        if folder != (folder := record["state_dir"]):
            yield f"remembered in {folder}"
        result = "not verified yet"
        if (changes := record["changes"]) is not None:
            listed = (f"{key} {'auto' if value == -1 else value}" for key, value in changes.items())
            result = f"context {record['context']}, with {', '.join(listed) or 'no change'}"
        yield f"  {_words(record['command'])}"
        version = record["engine_version"] or "unknown version"
        yield f"    {version} on {_devices(record['devices'])}: {result}"


def _value(value: object, missing: str) -> str:
    return {"None": missing, "True": "on", "False": "off"}.get(str(value), str(value))


def _duration(seconds: int) -> str:
    parts = {"h": seconds // 3600, "min": seconds // 60 % 60, "s": seconds % 60}
    return " ".join(f"{number} {unit}" for unit, number in parts.items() if number)


def event_line(event: Mapping[str, Any]) -> str:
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
