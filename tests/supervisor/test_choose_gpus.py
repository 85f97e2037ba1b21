"""--choose-gpus from end to end, and the advice that names idle GPUs without it."""

import json
import re
import shlex

import pytest

import sim
from harness import cli, eventually
from sim.rig import free_port

CHOOSE = ["--choose-gpus"]


def devices(machine):
    return [launch["devices"][: launch["ranks"]] for launch in machine.launches()]


@pytest.mark.timeout(300)
def test_eight_at_once_take_one_card_each_and_a_ninth_gets_none(rig, start):
    machine = rig(gpus=["H100"] * 8)
    commands = [machine.command("--port", free_port()) for _ in range(9)]
    servers = [start([*CHOOSE, *command], machine.env) for command in commands[:8]]
    assert [server.ready(timeout_s=180)["attempt"] for server in servers] == [1] * 8
    assert sorted(devices(machine)) == [[card] for card in range(8)]
    ninth = start([*CHOOSE, *commands[8]], machine.env)
    assert ninth.wait() == 75 and "has GPU 7" in ninth.said and len(machine.launches()) == 8
    assert [server.stop() for server in servers] == [0] * 8


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_large_model_goes_to_idle_cards_as_planned(rig, once, engine):
    machine = rig(engine=engine, gpus=["L40S"] * 4, model="32B")
    machine.hold(0, 40)
    planned = json.loads(cli("plan", "--json", *CHOOSE, *machine.command(), env=machine.env).stdout)
    served = once(machine, options=CHOOSE).ready()
    assert (served["attempt"], served["context"]) == (1, 40960)
    assert served["command_line"] == planned["command_line"]
    assert [gpu["index"] for gpu in planned["gpus"]] == [1, 2]
    assert served["command_line"].startswith("CUDA_VISIBLE_DEVICES=1,2 ")


def test_pipeline_that_the_engine_rejects_gives_way_to_tensor_parallelism(rig, once):
    machine = rig(gpus=["H100"] * 4, model="70B", rejected_flags=["--pipeline-parallel-size"])
    run = once(machine, options=CHOOSE)
    assert run.events("launch")[0]["command_line"].endswith("--pipeline-parallel-size 3")
    assert run.ready()["command_line"].endswith("--tensor-parallel-size 4")


def test_measured_shortfall_widens_and_the_next_start_remembers_that(rig, once):
    machine = rig(gpus=["L40S"] * 4, hidden_weights_gib=21)
    first = once(machine, options=CHOOSE)
    assert devices(machine) == [[0], [0, 1]] and first.ready()["concessions"] == []
    assert "did not help" not in first.said
    assert "as remembered" in once(machine, options=CHOOSE).said
    machine.hold(1, 30)
    once(machine, options=CHOOSE)
    assert devices(machine)[2:] == [[0, 1], [0, 2]]


def test_cut_for_one_card_is_not_replayed_on_two(rig, once):
    machine = rig(gpus=["L4"] * 2, version="0.11.0")
    machine.hold(1, 10)
    crowded = once(machine, options=CHOOSE)
    assert crowded.ready()["context"] < 40960 and "hold 10.0 GiB of GPU 1" in crowded.said
    machine.release()
    served = once(machine, options=CHOOSE).ready()
    assert (served["attempt"], served["context"], served["concessions"]) == (1, 40960, [])


def test_ranks_that_cannot_talk_fall_back_to_the_card_that_served(rig, once):
    error = "RuntimeError: NCCL error: unhandled system error"
    faults = [sim.crash("init", error, rank=1)]
    machine = rig(gpus=["L40S"] * 4, hidden_weights_gib=21, faults=faults)
    assert "NCCL" not in once(machine, options=CHOOSE).ready()["command_line"]
    counts = [len(cards) for cards in devices(machine)]
    assert (counts[0], max(counts), counts[-1]) == (1, 2, 1)
    assert once(machine, options=CHOOSE).ready()["attempt"] == 1


@pytest.mark.parametrize("xid", [79, 95])
def test_hardware_fault_moves_the_server_until_no_card_is_spare(rig, start, xid):
    machine = rig(gpus=["H100"] * 2)
    server = start([*CHOOSE, *machine.command()], machine.env)
    server.ready()
    machine.xid(0, xid)
    server.wait_for("ready", 2)
    machine.xid(1, xid)
    assert server.wait() == 74 and devices(machine) == [[0], [1]]


def test_server_waits_for_a_card_to_become_idle(rig, start):
    machine = rig(gpus=["H100"] * 2)
    machine.hold(0, 20)
    machine.hold(1, 20)
    server = start(["--once", "--wait-for-gpu", 60, *CHOOSE, *machine.command()], machine.env)
    eventually(lambda: "too few GPUs are idle" in server.said)
    machine.hold(1, 0)
    assert server.wait() == 0 and devices(machine) == [[1]]


def test_failure_names_idle_cards_with_a_line_that_works(rig, once):
    machine = rig(gpus=["H100"] * 8, model="70B", args=["--max-model-len", "8192"])
    machine.hold(0, 40)
    failed = once(machine)
    assert failed.code in (75, 78) and "GPUs 1 and 2 are idle" in failed.said
    line = re.search(r"or run: (.*)", failed.said)[1]
    assert line.startswith("CUDA_VISIBLE_DEVICES=1,2 ") and line.endswith("-parallel-size 2")
    assert once(machine, command=["env", *shlex.split(line)]).ready()["concessions"] == []


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_server_beside_another_process_says_what_that_has_left(rig, once, engine):
    machine = rig(engine=engine, gpus=["H100"] * 2)
    machine.hold(0, 40)
    said = once(machine).said
    assert re.search(r"they have [\d.]+ [GM]iB of room left. --reserve", said)
    assert "GPU 1 is idle" in said and devices(machine) == [[0]]
    planned = cli("plan", "--json", *machine.command(), env=machine.env).stdout
    assert "CUDA_VISIBLE_DEVICES=1 " in planned and "--reserve" in planned


def test_server_that_lacks_nothing_gets_no_advice(rig, once):
    assert "idle" not in once(rig(gpus=["H100"] * 2)).said


def test_bare_sglang_command_keeps_its_recipe_on_the_chosen_cards(rig):
    machine = rig(engine="sglang", gpus=["H100"] * 3)
    machine.change(recipe=f"sglang serve --model-path {machine.model} --tp-size 2")
    machine.hold(0, 40)
    planned = cli("plan", "--json", *CHOOSE, "sglang", "serve", machine.model, env=machine.env)
    line = json.loads(planned.stdout)["command_line"]
    assert line.startswith("CUDA_VISIBLE_DEVICES=1,2 ") and "--tp-size 2" in line


def test_plan_chooses_among_cards_that_are_not_here(rig):
    command = rig(model="70B").command("--max-model-len", 8192)
    planned = json.loads(cli("plan", "--json", "--gpu", "8xH100", *CHOOSE, *command).stdout)
    assert planned["fits"] and [gpu["index"] for gpu in planned["gpus"]] == [0, 1]


def test_unit_chooses_at_each_start(rig):
    machine = rig(gpus=["H100"] * 2)
    unit = cli("unit", *CHOOSE, *machine.command(), env=machine.env).stdout
    assert " run --choose-gpus -- " in unit and "VISIBLE_DEVICES" not in unit
