"""Ranks that Ray starts are outside our tree, and may be on nodes that we cannot read."""

import sim

ON_RAY = ["--distributed-executor-backend", "ray", "--max-model-len", "8192"]
STILL_HELD = (
    "ValueError: Free memory on device cuda:0 (9.1/44.42 GiB) on startup is less than desired GPU "
    "memory utilization (0.8, 35.54 GiB). Decrease GPU memory utilization or reduce GPU memory "
    "used by other processes."
)


def test_memory_that_our_last_workers_still_hold_costs_no_setting(rig, once):
    node = {"gpus": ["L40S"], "hidden_gib": 5}
    alone = once(rig(**node), *ON_RAY)
    late = once(rig(**node, faults=[sim.crash("init", STILL_HELD, launch=2)]), *ON_RAY)
    assert (alone.causes, late.causes) == (["oom_kv_alloc"], ["oom_kv_alloc", "free_memory_short"])
    assert late.ready()["pool_tokens"] == alone.ready()["pool_tokens"]


def test_neighbour_that_stays_on_a_worker_lowers_the_fraction(rig, once):
    machine = rig(gpus=["H100"])
    machine.hold(0, 30)
    run = once(machine, *ON_RAY)
    assert (run.causes, run.code) == (["free_memory_short"], 0)


def test_workers_that_load_weights_unseen_are_no_hang(rig, once):
    slow = {"faults": [sim.slow("weights", 5, progress="none")]}
    options = ["--stall-timeout", "3", "--max-attempts", "1"]
    assert once(rig(**slow), *ON_RAY, options=options).code == 0
    assert once(rig(**slow), options=options).causes == ["hang"]
