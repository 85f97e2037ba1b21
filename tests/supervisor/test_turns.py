"""Servers that share a simulated card start one at a time."""

import os
import signal
import sys

import pytest

import sharing
import sim
from harness import eventually

MEMORY = ("27G", "4G", "12G")
IMPATIENT = """
import sys
from autolaunch import cli
from autolaunch.supervisor import turns
turns.{} = 2
sys.exit(cli.main())
"""


def impatient(constant):
    return [sys.executable, "-c", IMPATIENT.format(constant)]


def begin(start, machine, *options, command=None, **keywords):
    """Each server has a state folder of its own, as each systemd unit does."""
    argv = ["--state-dir", machine.state / "own", *options, *(command or machine.command())]
    return start(argv, machine.env, **keywords)


def in_phase(machine, phase):
    return eventually(lambda: [one for one in machine.launches() if one["phase"] == phase])


@pytest.fixture
def stuck(rig, start):
    """Starts a server that never gets past its weights, and returns it and a rig beside it."""

    def make(*options, model="Qwen3-8B"):
        first = rig(gpus=["L40S"], model="tiny", faults=[sim.hang("weights")], release_s=0.5)
        holder = begin(start, first, *options)
        in_phase(first, "weights")
        return holder, rig(beside=first, model=model)

    return make


def waiting(run):
    eventually(lambda: "for a turn on GPU 0" in run.said)
    return run


def test_three_servers_started_at_once_each_serve_their_context_in_one_launch(rig, start):
    rigs = sharing.three_rigs(rig, loading_s=(1, 0.3, 0.3))
    runs = [begin(start, one, "--memory", size) for one, size in zip(rigs, MEMORY, strict=True)]
    assert tuple(run.ready()["context"] for run in runs) == sharing.CONTEXTS
    assert [len(one.launches()) for one in rigs] == [1, 1, 1]
    turns = sorted((run.events("launch")[0]["time"], run.ready()["time"]) for run in runs)
    assert all(turns[at][1] <= turns[at + 1][0] for at in (0, 1))


def test_a_profile_pays_for_what_another_process_allocates_meanwhile(rig, start):
    """This is what turns prevent. The other process here is no server of ours."""
    machine = rig(gpus=["L40S"], faults=[sim.slow("weights", 1, "none")])
    run = begin(start, machine, "--memory", MEMORY[0])
    in_phase(machine, "weights")
    machine.hold(0, 6)
    failure = run.wait_for("failure")
    assert failure["cause"] == "context_exceeds_kv"
    assert failure["measured"]["fits_context"] < sharing.CONTEXTS[0] * 0.75


def test_the_wait_names_the_holder_and_is_no_hang_and_ends_when_the_holder_is_killed(stuck, start):
    holder, second = stuck()
    run = waiting(begin(start, second, "--stall-timeout", "5", "--start-timeout", "60"))
    assert f"pid {holder.process.pid}) is starting" in run.said
    assert second.launches() == []
    holder.process.kill()
    assert run.ready()["context"] == 40960
    assert second.launches()[0]["used_gib_at_start"] == [0]
    assert "warning" not in run.said


def test_a_frozen_holder_is_passed_and_its_planned_memory_is_left_alone(stuck, start):
    holder, second = stuck("--memory", "10G")
    holder.process.send_signal(signal.SIGSTOP)
    run = begin(start, second, program=impatient("FROZEN_S"))
    run.ready()
    assert "has been frozen" in run.said and "added to --reserve" in run.said
    assert len(second.launches()) == 1
    assert 30 < second.gpu_used_gib() < 44.42 - 9
    holder.close()
    run.stop()
    assert begin(start, second).ready()["concessions"] == []


def test_a_slow_holder_is_passed_and_its_reservation_never_costs_a_launch(stuck, start):
    _, second = stuck()
    run = begin(start, second, program=impatient("LONGEST_WAIT_S"))
    assert run.ready()["context"] == 40960
    assert "is not ready after 2 s" in run.said and "this one needs it too" in run.said


def test_a_server_that_waits_for_memory_holds_up_nobody(rig, start):
    large = rig(gpus=["L40S"])
    large.hold(0, 35)
    run = begin(start, large, "--wait-for-gpu", "100")
    eventually(lambda: "waiting up to 100 s" in run.said)
    small = begin(start, rig(beside=large, model="tiny"), "--memory", "6G", "--once")
    assert small.wait() == 0 and "warning" not in small.said
    large.release()
    assert run.ready()["context"] == 40960


def test_a_server_that_dies_beside_another_starts_again_as_it_was(rig, start):
    chat, embedder, _ = sharing.three_rigs(rig)
    run = begin(start, chat, "--memory", MEMORY[0])
    run.ready()
    begin(start, embedder, "--memory", MEMORY[1]).ready()
    os.kill(chat.launches()[0]["pids"]["core"], signal.SIGKILL)
    assert run.wait_for("ready", 2)["context"] == 40960
    assert "warning" not in run.said


def test_a_stop_ends_the_wait_without_a_launch(stuck, start):
    _, second = stuck()
    assert waiting(begin(start, second)).stop() == 0
    assert second.launches() == []


def test_containers_that_share_only_a_state_folder_take_turns(rig, start, tmp_path):
    first = rig(faults=[sim.hang("weights")])
    second = rig(beside=first)
    second.env["AUTOLAUNCH_LOCK_DIR"] = str(second.state)
    start(["--state-dir", tmp_path / "volume", *first.command()], first.env)
    in_phase(first, "weights")
    waiting(start(["--state-dir", tmp_path / "volume", *second.command()], second.env))


def test_neither_observe_nor_a_server_on_another_card_waits(rig, start):
    first = rig(gpus=["L40S"] * 2, model="tiny", faults=[sim.hang("weights")])
    begin(start, first)
    in_phase(first, "weights")
    observed, elsewhere = (rig(beside=first, model="tiny") for _ in range(2))
    elsewhere.env["CUDA_VISIBLE_DEVICES"] = "1"
    for run in [begin(start, observed, "--observe"), begin(start, elsewhere)]:
        run.ready()
        assert "turn" not in run.said


def test_a_lock_that_cannot_be_taken_costs_one_warning(rig, once, tmp_path):
    machine = rig(model="tiny")
    machine.env["AUTOLAUNCH_LOCK_DIR"] = str(tmp_path / "absent")
    run = once(machine)
    assert run.code == 0
    assert run.said.count("warning: cannot take a lock") == 1
