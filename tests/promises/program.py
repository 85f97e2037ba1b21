"""A program written against the first release. It writes what it finds to facts.json."""

import json
import sys
from pathlib import Path

import autolaunch

logs, command = Path(sys.argv[1]), sys.argv[2:]
facts = [f"autolaunch.{name}" for name in autolaunch.__all__ if getattr(autolaunch, name)]


def attributes(label, result):
    for name in dir(result):
        if not name.startswith("_"):
            value = getattr(result, name)
            kind = "" if value is None else "method" if callable(value) else type(value).__name__
            facts.extend([f"{label}.{name}", f"{label}.{name}: {kind}"][: 1 + bool(kind)])


def raises(label, call):
    try:
        call()
    except Exception as error:
        if isinstance(error, autolaunch.LaunchError) and isinstance(error, RuntimeError):
            facts.append(f"{label} raises LaunchError {error.cause} {error.exit_code}")
        if isinstance(error, ValueError):
            facts.append(f"{label} raises ValueError")


every_option = {
    "min_context": 4096,
    "min_concurrency": 2,
    "pin": ["max-num-seqs"],
    "memory": 23 << 30,
    "reserve": "100MiB",
    "allow": "fp8-kv",
    "max_attempts": 4,
    "max_restarts": 0,
    "no_preflight": False,
    "stall_timeout": 60,
    "stop_timeout": 2.5,
    "wait_for_gpu": 0,
    "status_port": None,
    "probe": "request",
    "once": False,
    "engine": "vllm",
    "engine_version": "0.32.0",
    "events": "events.jsonl",
    "state_dir": "state",
    "termination_log": "termination-log",
}
attributes("plan()", autolaunch.plan(command=command, gpu="L4", request_tokens=512, **every_option))
quoted = autolaunch.plan('vllm serve "a b"')
facts.append(f"plan() of a string: {quoted.command[:3]}")

for path in sorted(logs.glob("*.log")):
    from_text = autolaunch.diagnose(path.read_text(errors="replace"))
    from_bytes = autolaunch.diagnose(log=path.read_bytes(), engine=from_text.engine)
    facts.append(f"diagnose() of {path.name}: {from_text.cause} {from_bytes.family}")
    attributes("diagnose()", from_text)
facts.append(f"diagnose() reads a string as text, not as a path: {autolaunch.diagnose('x').cause}")

with autolaunch.serve(command=command, **every_option) as server:
    attributes("serve()", server)
server.stop()
facts += [f"serve() writes {name}" for name in ("events.jsonl", "state") if Path(name).exists()]

raises("an unknown engine", lambda: autolaunch.plan(["true"]))
raises("an unknown card", lambda: autolaunch.plan(command, gpu="abacus"))
raises("a bad size", lambda: autolaunch.serve(command, memory="lots"))
raises("a bad number", lambda: autolaunch.plan(command, max_attempts=0))
raises("a bad engine name", lambda: autolaunch.diagnose("", engine="abacus"))
raises("too large", lambda: autolaunch.serve(command, min_context=40960, min_concurrency=9))
raises("plan() with no config file", lambda: autolaunch.plan([*command, "--config", "no.yaml"]))
raises("serve() with no config file", lambda: autolaunch.serve([*command, "--config", "no.yaml"]))
Path("facts.json").write_text(json.dumps(facts))
