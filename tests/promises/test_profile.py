"""The second promise: every key of a profile of format 1 still loads, and takes effect."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import sim
from harness import cli

PROFILE = Path(__file__).with_name("profile.yaml")
OOM = "ArenaError: arena is exhausted"
REFUSED = "OSError: weights server refused"
CAUSE_OF_LOG = {
    "the ring buffer is too small": "shm",
    REFUSED: "model_load",
    "OSError: weights server is gone": "model_load",
    "OSError: lease expired 7": "model_load",
    "OSError: lease expired today": "unknown",
    "OSError: lease expired 7, and was renewed": "unknown",
    "OSError: shard is missing": "model_load",
    "a shard is missing": "none",
    "WARNING: index is stale": "model_load",
    "WARNING: weights server refused": "none",
    "OSError: peer went away": "nccl",
    f"OSError: peer went away\n{REFUSED}": "model_load",
    "the reactor has stopped": "unknown",
    "site launcher stops\nthe reactor has stopped": "none",
    "OSError: telemetry is off": "none",
    "falling back to the slow path\nTraceback (most recent call last):\nKeyError: 1": "none",
    f"{REFUSED}\ncarrying on regardless": "none",
    f"client wrote: {REFUSED}": "none",
    f"{REFUSED}\nsite launcher starts\nthe ring buffer is too small": "shm",
    f"step init\n{OOM}": "free_memory_short",
    f"step weights\n{OOM}": "oom_weights",
    f"step profile\n{OOM}": "oom_profile",
    f"step kv_alloc\n{OOM}": "oom_kv_alloc",
    f"step graph\n{OOM}": "oom_graph",
    f"step graph\nstep ready\n{OOM}": "oom_serving",
    f'step weights\n  File "site.py", line 1, in capture_for_site\n{OOM}': "oom_graph",
}


def diagnoses(logs, engine="vllm"):
    script = (
        "import autolaunch, json, sys\n"
        "found = [autolaunch.diagnose(log, engine=sys.argv[1]) for log in sys.argv[2:]]\n"
        "print(json.dumps([[d.cause, d.summary, d.evidence, d.advice] for d in found]))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", script, engine, *logs]))


@pytest.fixture(autouse=True)
def named_by_its_variable(clean_environment, monkeypatch):
    monkeypatch.setenv("AUTOLAUNCH_PROFILE", str(PROFILE))


def test_messages_decide_the_cause():
    causes = [cause for cause, *_ in diagnoses(CAUSE_OF_LOG)]
    assert dict(zip(CAUSE_OF_LOG, causes, strict=True)) == CAUSE_OF_LOG


def test_advice_measurements_and_wrappers():
    too_long = "ValueError: User-specified max_model_len (9000) is greater than the derived"
    refused, limit, wrapped = diagnoses(
        [
            REFUSED,
            f"site limit is 777\n{too_long} max_model_len",
            "RuntimeError: see the error above\nKeyError: 'root'",
        ]
    )
    assert "Renew the lease, or lower --max-model-len" in refused[3]
    assert "777" in limit[1] and "Ask the site's operator." in limit[3]
    assert wrapped[2][0] == "KeyError: 'root'"


@pytest.mark.parametrize("engine", ["sglang", "llamacpp", "trtllm"])
def test_each_engine_has_its_own_section(engine):
    assert diagnoses(["site compiler is missing"], engine)[0][0] == "toolchain"


def test_flags_defaults_features_and_cards(rig):
    model = rig().model

    def plan(version, *flags):
        options = ["--gpu", "X24 Pro", "--engine-version", version]
        return json.loads(cli("plan", "--json", *options, "vllm", "serve", model, *flags).stdout)

    old, new = plan("0.33.0"), plan("0.37.0")
    assert (old["asked"]["port"], new["asked"]["port"]) == (8000, 8036)
    assert new["memory_gib"]["total"] == 22.5
    assert "--max-model-len" in old["command"] and "--context-window" in new["command"]
    assert "auto" not in old["command"]
    written_out = plan("0.37.0", "--gpu-memory-utilization=0.95", "--max-num-batched-tokens=16384")
    assert new["as_given"]["kv_tokens"] == written_out["as_given"]["kv_tokens"]


def test_transient_error_is_retried_and_lever_is_pulled(rig, once):
    faults = [
        sim.crash("weights", "OSError: mirror is busy", launch=1),
        sim.crash("profile", "ArenaError: too many slots", launch=2),
    ]
    run = once(rig(gpus=["H100"], faults=faults))
    assert (run.code, run.causes) == (0, ["model_load", "oom_profile"])
    _, retried, repaired = ([c["flag"] for c in e["changes"]] for e in run.events("launch"))
    assert not retried and "--max-num-seqs" in repaired


def test_repeated_line_is_no_progress(rig, start):
    machine = rig(gpus=["H100"])
    (machine.venv / "bin/vllm").write_text(
        "#!/bin/sh\nwhile :; do echo still waiting for the lease; sleep 0.3; done\n"
    )
    options = ["--stall-timeout", "1.5", "--max-attempts", "1"]
    assert start([*options, *machine.command()], machine.env).wait_for("failure")["cause"] == "hang"
