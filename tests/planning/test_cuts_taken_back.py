"""A reduction does not outlive its reason."""

import json
from dataclasses import replace

import pytest

import sim
from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.core.units import GIB, MIB
from autolaunch.planning import crashes, planner
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from knowing import known_of
from sim.checkpoints import write_checkpoint

DAY_S = 24 * 3600
LEAK = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB. "
    "GPU 0 has a total capacity of 79.19 GiB of which 41.00 MiB is free."
)
HEADS = {
    "vllm": (["vllm", "serve"], "0.32.0"),
    "sglang": (["python", "-m", "sglang.launch_server", "--model-path"], "1.0.1"),
    "trtllm": (["trtllm-serve"], "1.2.1"),
}


@pytest.fixture(params=HEADS)
def inputs(request, tmp_path):
    write_checkpoint(tmp_path / "model", sim.MODELS["Qwen3-8B"])
    head, version = HEADS[request.param]
    return known_of(
        [*head, f"{tmp_path}/model"], {"PATH": ""}, "H100", engine_version=version
    ).inputs


def run(inputs, errors, cause="oom_serving", verified=True):
    """Fails one attempt with each pair of tried and free bytes, and returns every decision."""
    evidence, decisions = [], [planner.plan(inputs, [])]
    for tried, left in errors:
        if not isinstance(decisions[-1], Plan):
            break
        log, phase = (
            Measurements(tried_bytes=tried, left_bytes=left),
            "serving" if verified else None,
        )
        attempt = Attempt(decisions[-1].changes, log, inputs.placement.device, context=40960)
        evidence.append(replace(attempt, failure=Failure(cause, phase=phase), verified=verified))
        decisions.append(planner.plan(inputs, evidence))
    return evidence, [one.changes if isinstance(one, Plan) else None for one in decisions]


def test_leak_is_cut_for_once_and_that_cut_is_taken_back(inputs):
    errors = [
        (tried * MIB, left * MIB) for tried, left in ((896, 300), (20, 3), (448, 170), (2, 1))
    ]
    evidence, (given, cut, *later) = run(inputs, errors)
    assert cut["fraction"] and later == [given] * 3
    for known in (evidence[:2], evidence):
        assert planner.resume(inputs, known, True)[1].changes == given


def test_cut_that_left_more_room_at_the_next_crash_is_deepened(inputs):
    _, (_, first, second) = run(inputs, [(12 * GIB, GIB), (12 * GIB, 9 * GIB)])
    assert second["fraction"] < first["fraction"]


def test_real_peak_is_still_repaired_after_a_leak(inputs):
    _, (given, _, back, cut) = run(inputs, [(20 * MIB, MIB), (20 * MIB, MIB), (9 * GIB, GIB)])
    assert back == given and cut["fraction"]


def test_only_the_cut_that_changed_nothing_is_taken_back(inputs):
    _, (given, helped, futile, back) = run(inputs, [(9 * GIB, GIB), *[(20 * MIB, MIB)] * 2])
    assert given != helped != futile and back == helped


def test_failure_at_the_start_that_no_cut_moves_gets_each_cut_once(inputs):
    _, decisions = run(inputs, [(2 * GIB, GIB)] * 8, "oom_graph", verified=False)
    cuts = [changes for changes in decisions[1:] if changes]
    assert decisions[-1] is None and len(cuts) <= 4
    fraction, graphs, eager = cuts[:3]
    assert all(later.get("fraction", 1) > fraction["fraction"] for later in cuts[1:])
    assert graphs["graph_size"] and eager["eager"] and "graph_size" not in eager


def test_cuts_stay_until_the_last_crash_is_old(inputs):
    evidence, (given, _, cut) = run(inputs, [(12 * GIB, GIB), (12 * GIB, 9 * GIB)])
    evidence = [replace(evidence[0], time=0), replace(evidence[1], time=20 * DAY_S)]
    evidence.append(replace(evidence[1], changes=cut, failure=None, measured=Measurements()))
    for day, expected in ((26, cut), (28, given)):
        left = crashes.without_old_cuts(evidence, day * DAY_S)
        assert planner.resume(inputs, left, True)[1].changes == expected


def test_server_that_leaks_ends_up_with_the_settings_that_it_began_with(rig, start):
    machine = rig(gpus=["H100"], faults=[sim.crash("serving", LEAK, launch=[1, 2], after_s=3)])
    server = start(machine.command(), machine.env)
    served = server.wait_for("ready", 3)
    first, second, third = machine.launches()
    assert second["fraction"] < first["fraction"] and third["argv"] == first["argv"]
    assert served["concessions"] == [] and "a leak in the engine" in server.said


def test_old_cut_is_tried_without_at_a_later_start(rig, start, once, tmp_path):
    machine = rig(gpus=["H100"], faults=[sim.crash("serving", LEAK, launch=1, after_s=3)])
    server = start(machine.command(), machine.env)
    server.wait_for("ready", 2)
    server.stop()
    assert once(machine).ready()["concessions"]
    (path,) = tmp_path.glob("xdg-state/autolaunch/settings/*.json")
    record = json.loads(path.read_text())
    record["attempts"][0]["time"] -= 8 * DAY_S
    path.write_text(json.dumps(record))
    later = once(machine)
    assert later.ready()["concessions"] == [] and "over 7 days old" in later.said
    assert not any(one["failure"] for one in json.loads(path.read_text())["attempts"])
