"""Format 1 of a remembered record. It is written out, so that no change to a type can alter it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autolaunch import state
from autolaunch.core.causes import CAUSES
from autolaunch.core.edit import Cost
from autolaunch.core.failure import Failure
from autolaunch.core.fix import Fix
from autolaunch.core.hardware import Device
from autolaunch.core.measurements import Measurements
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.inputs import Limits
from autolaunch.planning.rewriting import Choice, Repairs

_CHANGES: dict[str, type] = {
    **dict.fromkeys(("context", "pool_bytes", "batch_tokens", "seqs", "graph_size"), int),
    **dict.fromkeys(("compile_jobs", "gpu_layers", "margin_mib"), int),
    **dict.fromkeys(("eager", "chunked_prefill", "split_pool"), bool),
    **dict.fromkeys(("kv_dtype", "quantization", "media"), str),
    "fraction": float,
}


@dataclass(frozen=True)
class Record:
    command: Sequence[str]
    """Its secrets are masked."""
    setup: Mapping[str, Any]
    """The evidence holds for this engine version, model revision, these GPUs and this driver."""
    attempts: Sequence[Attempt] = ()
    context: int | None = None
    """The context that was last verified."""
    limits_digest: str = ""
    engine_version: str | None = None
    time: float = 0
    masking: int = state.MASKING
    """This is 1 if the first release took the digests in `setup`."""


def digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=sorted)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def digest_of_limits(limits: Limits) -> str:
    """One more key here would change the digest in every stored record."""
    return digest(
        {
            "min_context": limits.min_context,
            "min_concurrency": limits.min_concurrency,
            "pinned": limits.pinned,
            "allowed": limits.allowed,
            "memory_bytes": limits.memory_bytes,
            "reserve_bytes": limits.reserve_bytes,
            "preflight": True,
        }
    )


def to_json(record: Record) -> dict[str, Any]:
    return {
        "command": record.command,
        "setup": record.setup,
        "attempts": [_attempt_to_json(attempt) for attempt in record.attempts],
        "context": record.context,
        "request": record.limits_digest,
        "engine_version": record.engine_version,
        "time": record.time,
        "masking": record.masking,
    }


def from_json(data: Mapping[str, Any]) -> Record:
    """Passes over keys and causes that this release does not know. Raises ValueError."""
    try:
        stored = _typed(float, data["time"])
        attempts = (_attempt_from_json(attempt, stored) for attempt in data["attempts"])
        return Record(
            [_typed(str, word) for word in data["command"]],
            _typed(dict, data["setup"]),
            [attempt for attempt in attempts if attempt.cause in (None, *CAUSES)],
            _optional(int, data["context"]),
            _typed(str, data["request"]),
            _optional(str, data["engine_version"]),
            stored,
            _typed(int, data.get("masking", 1)),
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is damaged ({error!r})") from None


def _attempt_to_json(attempt: Attempt) -> dict[str, Any]:
    device_keys = (
        "name",
        "total_bytes",
        "free_bytes",
        "capability",
        "is_cpu",
        "unified",
        "limit_bytes",
    )
    failure_keys = ("cause", "lines", "phase", "lever")
    choice = attempt.repairs.choice
    return {
        **({"placement": _choice_to_json(choice)} if choice else {}),
        **({"time": attempt.time} if attempt.time else {}),
        "changes": attempt.changes,
        "measured": attempt.measured.as_dict(),
        "device": attempt.device and {key: getattr(attempt.device, key) for key in device_keys},
        "failure": attempt.failure and {key: getattr(attempt.failure, key) for key in failure_keys},
        "verified": attempt.verified,
        "context": attempt.context,
        "migrates": attempt.repairs.migrates,
        "rejections": attempt.repairs.rejections,
        "fixes": [_fix_to_json(fix) for fix in attempt.repairs.fixes],
    }


def _attempt_from_json(data: Mapping[str, Any], stored: float) -> Attempt:
    """Earlier releases stored no time for a failure, so the record's own stands in for it."""
    failure, device = data["failure"], data["device"]
    return Attempt(
        {k: _typed(_CHANGES[k], value) for k, value in data["changes"].items() if k in _CHANGES},
        Measurements.of({name: _typed(float, value) for name, value in data["measured"].items()}),
        device
        and Device(
            _typed(str, device["name"]),
            max(_typed(int, device["total_bytes"]), 1),
            _typed(int, device["free_bytes"]),
            device["capability"]
            and (_typed(int, device["capability"][0]), _typed(int, device["capability"][1])),
            bool(device["is_cpu"]),
            bool(device["unified"]),
            _optional(int, device["limit_bytes"]),
        ),
        failure
        and Failure(
            _typed(str, failure["cause"]),
            _texts(failure["lines"]),
            _optional(str, failure["phase"]),
            lever=_optional(str, failure["lever"]),
        ),
        verified=bool(data["verified"]),
        context=_optional(int, data["context"]),
        repairs=Repairs(
            tuple(_texts(lines) for lines in data.get("rejections", ())),
            tuple(_fix_from_json(fix) for fix in data.get("fixes", ())),
            bool(data.get("migrates", True)),
            _choice_from_json(data["placement"]) if data.get("placement") else None,
        ),
        time=min(_typed(float, data.get("time", stored)), stored) if failure else 0,
    )


def _choice_to_json(choice: Choice) -> dict[str, Any]:
    """The variables are left out, since each start writes them for the machine as it is then."""
    return {"cards": choice.cards, "kinds": choice.kinds, "sizes": dict(choice.sizes)}


def _choice_from_json(data: Mapping[str, Any]) -> Choice:
    sizes = ((key, _typed(int, data["sizes"][key])) for key in ("tp", "pp") if key in data["sizes"])
    return Choice(_texts(data["cards"]), _texts(data["kinds"]), tuple(sizes))


def _fix_to_json(fix: Fix) -> dict[str, Any]:
    pairs = {"set": dict(fix.set), "append": dict(fix.append), "rename": dict(fix.rename)}
    return {
        **pairs,
        "remove": fix.remove,
        "cost": fix.cost.value,
        "why": fix.why,
        "allow": fix.allow,
    }


def _fix_from_json(data: Mapping[str, Any]) -> Fix:
    def pairs(key: str) -> Any:
        return tuple(
            (name, v if v is True and key == "set" else _typed(str, v))
            for name, v in data[key].items()
        )

    cost, why, allow = Cost(data["cost"]), _typed(str, data["why"]), _optional(str, data["allow"])
    return Fix(
        cost, why, pairs("set"), _texts(data["remove"]), pairs("append"), pairs("rename"), allow
    )


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(_typed(str, value) for value in _typed(list, values))


def _typed(kind: type, value: Any) -> Any:
    fits = isinstance(value, int | float) if kind is float else isinstance(value, kind)
    if not fits or (isinstance(value, int | float) and not abs(value) < 1 << 62):
        raise TypeError(f"{value!r:.40} is no {kind.__name__}")
    return value


def _optional(kind: type, value: Any) -> Any:
    return None if value is None else _typed(kind, value)
