"""`plan` gives the verdict that `run` acts on; and --ignore overrides a check in both."""

import json
import socket

import pytest

import sim
from harness import cli


def plan(machine, *flags, options=()):
    return json.loads(
        cli("plan", "--json", *options, *machine.command(*flags), env=machine.env).stdout
    )


def test_check_that_refuses_a_launch_is_the_plans_verdict(rig, once):
    machine = rig(gpus=["T4"], model="tiny")
    planned, run = plan(machine, "--dtype", "bfloat16"), once(machine, "--dtype", "bfloat16")
    assert (planned["fits"], planned["cause"]) == (False, run.events("gave_up")[0]["cause"])
    assert "--ignore capability" in run.said and "--ignore capability" in str(planned["notes"])
    absent = plan(machine, "--dtype", "bfloat16", options=["--gpu", "T4"])
    assert absent["cause"] == planned["cause"] == "unsupported"


def test_ignored_check_only_warns(rig, once):
    machine, options = rig(gpus=["T4"], model="tiny"), ["--ignore", "capability"]
    run = once(machine, "--dtype", "bfloat16", options=options)
    assert run.events("launch") and "warning: Tesla T4 has compute capability" in run.said
    assert plan(machine, "--dtype", "bfloat16", options=options)["fits"]
    doctor = ["doctor", *machine.command("--dtype", "bfloat16")]
    assert cli(*doctor, env=machine.env).returncode == 1
    assert cli(*doctor, env=machine.env | {"AUTOLAUNCH_IGNORE": "capability"}).returncode == 0


def test_card_with_a_fault_can_be_used_on_request(rig, once):
    machine = rig(gpus=["H100"])
    machine.remap_failed(0)
    assert (once(machine).code, once(machine, options=["--ignore", "health"]).code) == (74, 0)


def test_name_of_no_check_is_an_error():
    done = cli("--ignore", "ecc", "vllm", "serve", "m")
    assert done.returncode == 2 and "health" in done.stderr


def test_port_in_use_is_the_plans_verdict(rig):
    machine = rig(gpus=["H100"])
    with socket.create_server(("127.0.0.1", machine.port)):
        assert plan(machine)["cause"] == "port_in_use"
        assert plan(machine, options=["--gpu", "H100"])["fits"]


def test_remembered_settings_are_planned_and_left_untouched(rig, once, tmp_path):
    machine = rig(sim.case_a)
    assert plan(machine)["changes"] == []
    served = once(machine).ready()
    stored = {path: path.read_bytes() for path in tmp_path.glob("xdg-state/**/*.json")}
    planned = plan(machine)
    assert (planned["fits"], planned["command"]) == (True, served["command"])
    assert planned["context"] == served["context"]
    assert stored and stored == {path: path.read_bytes() for path in stored}


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_kv_cache_a_little_smaller_than_last_time_still_serves(rig, once, engine):
    machine = rig(engine=engine)
    before = once(machine).ready()["context"]
    machine.change(hidden_weights_gib=0.05)
    run = once(machine)
    assert (run.code, run.causes) == (0, []) and 0.95 * before < run.ready()["context"] < before
    assert machine.launches()[-1]["graph_size"] == machine.launches()[0]["graph_size"]


def test_service_link_of_kubernetes_is_not_our_option(rig, once):
    machine = rig(gpus=["H100"])
    machine.env["AUTOLAUNCH_STATUS_PORT"] = "tcp://10.0.0.7:9000"
    assert once(machine).code == 0
