"""Uses autolaunch as another program would, and lists what that program could rely on.

Each function returns facts as lines of text. capture.py stores those of the first release, and
test_programs.py requires every one of them to hold still. A fact is a name, a type or an exit code,
and never a sentence or an estimate, since those may improve.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

import sim
from harness import ROOT, Run, cli, eventually
from sim.rig import free_port

COMMANDS = ("run", "plan", "diagnose", "doctor", "unit", "pack", "status", "forget")
LOGS = ROOT / "tests/diagnosis/logs"
# Programs compare the values of these fields, so their spelling is a fact too.
NAMED_VALUES = ("cause", "family", "engine", "level", "check", "state", "exit_code", "fits", "ok")


def fields(path, value):
    """The path and type of everything in a JSON value."""
    if isinstance(value, dict):
        return {fact for key, inner in value.items() for fact in fields(f"{path}.{key}", inner)}
    if isinstance(value, list):
        return {f"{path}: list"}.union(*(fields(f"{path}[]", inner) for inner in value))
    if path.rpartition(".")[2] in NAMED_VALUES:
        return {f"{path} = {json.dumps(value)}"}
    if value is None:
        return {path}
    kind = {bool: "boolean", str: "text"}.get(type(value), "number")
    return {path, f"{path}: {kind}"}


def json_of(label, *words, **keywords):
    done = cli(words[0], "--json", *words[1:], **keywords)
    return {f"{label} exits {done.returncode}", *fields(label, json.loads(done.stdout))}


def fields_of_events(label, events):
    return set().union(*(fields(f"{label}: {one['event']}", one) for one in events))


def in_parallel(function, items):
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(function, items))


def commands_and_their_options(folder):
    def listed(name):
        done = cli(name, "--help")
        options = re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", done.stdout)
        return {f"{name} --help exits {done.returncode}", *(f"{name} {one}" for one in options)}

    with sim.Rig(folder) as rig:
        uses = {
            "--version": ["--version"],
            "no command": [],
            "an unknown option": ["--no-such-option", *rig.command()],
            "a shell around the engine": ["sh", "-c", "vllm serve model"],
            "diagnose of no file": ["diagnose", folder / "absent"],
            "unit": ["unit", "--min-context", "8k", "--", *rig.command()],
            "forget": ["forget", "--state-dir", folder, *rig.command()],
            "forget --all": ["forget", "--all"],
            "status --history": ["status", "--history"],
        }
        codes = in_parallel(lambda words: cli(*words, env=rig.env).returncode, uses.values())
    exits = {f"{use} exits {code}" for use, code in zip(uses, codes, strict=True)}
    return exits.union(*in_parallel(listed, COMMANDS))


def options_as_flags_and_as_variables(folder):
    """The options that change no plan are used in the runs below."""
    good = {
        "min-context": "40K",
        "min-concurrency": "4",
        "pin": "max-model-len",
        "memory": "20GiB",
        "reserve": "3G",
        "no-preflight": None,
        "engine-version": "0.11.0",
        "gpu": "2xH100",
        "request-tokens": "1k",
        "weights": "12GB",
    }
    bad = ("allow", "max-attempts", "max-restarts", "stall-timeout", "stop-timeout")
    bad += ("wait-for-gpu", "probe", "engine")

    with sim.case_b(folder, args=["--max-model-len", "40960"]) as rig:

        def plan(*flags, **variables):
            env = {f"AUTOLAUNCH_{k.upper().replace('-', '_')}": v for k, v in variables.items()}
            done = cli("plan", "--json", *flags, *rig.command(), env=rig.env | env)
            return done.returncode, done.stdout

        def effect(name):
            if name in bad:
                return f"a bad variable for --{name} exits {plan(**{name: 'wrong'})[0]}"
            code, result = plan(**{name: good[name] or "1"})
            works = code != 2 and result != plain
            return f"the variable for --{name} {'changes' if works else 'does not change'} the plan"

        plain = plan()[1]
        as_flags = plan(*(f"--{k}={v}" if v else f"--{k}" for k, v in good.items()))
        alike = as_flags == plan(**{name: value or "1" for name, value in good.items()})
        every_choice = [
            *(f"--allow={one}" for one in ("more-memory", "fp8-kv", "fp8-weights", "fewer-media")),
            *(f"--probe={one}" for one in ("full", "prefill", "request", "health")),
            *("--max-attempts=2", "--max-restarts=0", "--stop-timeout=1.5", "--wait-for-gpu=0"),
        ]
        codes = [
            plan(*every_choice)[0],
            plan(allow="fp8-kv,more-memory", probe="full", engine="vllm")[0],
        ]
        facts = {f"valid values exit {codes}", f"flags and variables give the same plan: {alike}"}
        return {*facts, *in_parallel(effect, [*good, *bad])}


def plan_json(folder):
    with sim.case_b(folder, args=["--max-model-len", "40960"]) as rig:
        uses = {
            "changed": ["--", *rig.command()],
            "refused": ["--min-context", "40960", "--min-concurrency", "9", *rig.command()],
            "no estimate": ["vllm", "serve", "org/absent"],
            "weights alone": ["--weights", "15G"],
            "sglang": ["--gpu", "H100", "sglang", "serve", "--model-path", rig.model],
            "trtllm": ["--gpu", "H100", "trtllm-serve", rig.model],
            "llamacpp": ["llama-server", "-m", "absent.gguf"],
        }
        found = in_parallel(lambda use: json_of(use, "plan", *uses[use], env=rig.env), uses)
    whole = ("changed", "refused", "weights alone")
    return {
        fact
        for use, facts in zip(uses, found, strict=True)
        for fact in facts
        if use in whole or re.match(rf"{use}( exits|\.engine|\.fits)", fact)
    }


def diagnose_and_doctor_json(folder):
    failed = (LOGS / "vllm-context_exceeds_kv.log").read_bytes()
    facts = json_of("diagnose failed", "diagnose", "-", stdin=failed)
    facts |= json_of("diagnose healthy", "diagnose", "--engine=sglang", LOGS / "sglang-none.log")
    with sim.Rig(folder, gpus=["H100"]) as rig:
        rig.hold(0, 2)
        facts |= json_of("doctor", "doctor", *rig.command(), env=rig.env)
        rig.remap_failed(0)
        broken = json_of("broken", "doctor", env=rig.env)
    # These findings describe the machine that runs the tests.
    facts = {fact for fact in facts if not re.match(r"doctor\.findings\[\]\.(?!message)", fact)}
    return facts | {
        f"doctor of a {fact}"
        for fact in broken
        if re.search(r'exits|\.ok|\.fix|"(fault|health|hardware)"', fact)
    }


def get(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def routes(port):
    answers = {path: get(port, path) for path in ("/live", "/ready")}
    return {f"{path} answers {status} {body!r}" for path, (status, body) in answers.items()}


def metrics(port):
    return {
        f"{family.type} {sample.name} {json.dumps(sample.labels)}"
        for family in text_string_to_metric_families(get(port, "/metrics")[1])
        for sample in family.samples
    }


def a_servers_life(folder):
    """It is repaired, serves, freezes, recovers, dies, is restarted and is stopped."""
    port, state = free_port(), folder / "state"
    with sim.case_b(folder, preemptions_per_s=50) as rig:
        rig.hold(0, 1)
        rig.env |= {"AUTOLAUNCH_STATUS_PORT": str(port), "AUTOLAUNCH_STATE_DIR": str(state)}
        argv = ["--no-preflight", "--stall-timeout", "8", *rig.command()]
        with contextlib.closing(Run(folder / "run", argv, rig.env)) as run:
            run.ready()
            facts = routes(port) | metrics(port)
            run.wait_for("pressure")
            facts |= json_of("status", "status", "--state-dir", state, env=rig.env)
            core = rig.launches()[-1]["pids"]["core"]
            os.kill(core, signal.SIGSTOP)
            run.wait_for("hanging")
            facts |= routes(port)
            os.kill(core, signal.SIGCONT)
            run.wait_for("recovered")
            os.kill(core, signal.SIGKILL)
            run.wait_for("ready", 2)
            facts.add(f"SIGTERM exits {run.stop()}")
    facts.add(f"it prints the command that works: {'the command that works: ' in run.said}")
    facts |= fields_of_events("event", run.events())
    # A later release may find a cause where the first one found none.
    return facts - {'event: failure.cause = "unknown"', "event: failure.family = null"}


def ways_to_end(folder):
    def end(label, rig, *options, env=None, then=None):
        argv = ["run", "--once", *options, *rig.command()]
        with rig, contextlib.closing(Run(rig.state / "run", argv, rig.env | (env or {}))) as run:
            if then:
                then(run, rig)
            facts = {f"{label} exits {run.wait()}"}
        told = [e for e in run.events() if e["event"] in ("gave_up", "take_back", "stopped")]
        return facts | fields_of_events(label, told)

    def stop_in_the_repair(run, rig):
        run.wait_for("failure")
        run.stop()

    def stop_in_the_start(run, rig):
        eventually(rig.launches)
        run.stop(signal.SIGINT)

    def roomy(**scenario):
        return sim.Rig(folder, gpus=["H100"], **scenario)

    broken, log = roomy(), folder / "termination-log"
    broken.remap_failed(0)
    absent = roomy()
    (absent.venv / "bin/vllm").unlink()
    absent.env["PATH"] = str(absent.venv / "bin")
    crash = roomy(faults=[sim.crash("weights", "KeyError: 7")])
    overestimated = sim.Rig(folder, version="0.11.0", hidden_weights_gib=-3)
    ends = [
        lambda: end("too large", sim.case_b(folder), "--min-context=40960", "--min-concurrency=9"),
        lambda: end("bad flag", roomy(args=["--no-such-flag"])),
        lambda: end("broken card", broken, env={"AUTOLAUNCH_TERMINATION_LOG": str(log)}),
        lambda: end("no engine", absent),
        lambda: end("crash", crash, "--max-attempts", "1"),
        lambda: end("overestimated", overestimated),
        lambda: end("repair cut short", sim.case_a(folder, release_s=20), then=stop_in_the_repair),
        lambda: end("Ctrl-C", roomy(faults=[sim.hang("weights")]), then=stop_in_the_start),
    ]
    facts = set().union(*in_parallel(lambda one: one(), ends))
    return facts | {f"the termination log names the cause: {'hardware' in log.read_text()}"}


def python_program(folder):
    with sim.case_b(folder) as rig:
        program = [sys.executable, Path(__file__).with_name("program.py"), LOGS, *rig.command()]
        done = subprocess.run(program, env=rig.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(json.loads(Path("facts.json").read_text()))


PARTS = (
    commands_and_their_options,
    options_as_flags_and_as_variables,
    plan_json,
    diagnose_and_doctor_json,
    a_servers_life,
    ways_to_end,
    python_program,
)
