"""What is learnt is remembered, and a store in any condition never stops a launch."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import sim
from autolaunch.core.events import Warned
from autolaunch.host import namespaces
from autolaunch.state import history, records
from harness import cli

SECRET = "k3y-0f-the-server"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "xdg-state/autolaunch"


def only_record(store):
    (path,) = records.paths(store)
    return path


def test_second_start_of_a_repaired_command_takes_one_launch(rig, once):
    machine = rig(sim.case_a)
    first, second = once(machine), once(machine)
    assert (first.ready()["attempt"], second.ready()["attempt"]) == (2, 1)
    assert first.ready()["command"] == second.ready()["command"]
    assert "reduced: KV cache memory" in second.said
    assert cli("forget", *machine.command(), env=machine.env).stdout.startswith("forgot 1 ")
    assert once(machine).ready()["attempt"] == 2


def test_failed_attempt_is_not_repeated_after_a_kill(rig, start, once):
    machine = rig(sim.case_a, faults=[sim.hang("weights", launch=2)])
    run = start(machine.command(), machine.env)
    run.wait_for("phase", len(run.wait_for("launch", 2) and run.events("phase")) + 1)
    run.stop(signal.SIGKILL)
    machine.change(faults=[])
    assert once(machine, options=["--wait-for-gpu", "20"]).causes == []


def test_old_failure_alone_never_refuses_a_launch(rig, once):
    machine = rig(gpus=["H100"], hidden_weights_gib=70)
    assert once(machine).code == 78
    machine.change(hidden_weights_gib=0)
    assert once(machine).code == 0


def test_upgrade_is_planned_afresh_and_a_changed_context_is_announced(rig, once):
    old, new = rig(sim.case_b, version="0.35.0"), rig(sim.case_b, version="0.32.0", non_torch_gib=1)
    before = once(old).ready()["context"]
    run = once(new, command=old.command())
    assert run.ready()["context"] < before and not run.events("remembered")
    assert f"was {before:,} last time" in run.said


def test_co_tenants_concession_is_not_kept_and_it_never_shrinks_a_verified_context(rig, once):
    machine = rig(sim.case_b)
    machine.hold(0, 2)
    crowded = once(machine).ready()["context"]
    machine.release()
    alone = once(machine).ready()["context"]
    machine.hold(0, 3)
    refused = once(machine)
    assert crowded < 24_000 <= alone and refused.code == 75 and "served before" in refused.said
    assert once(machine, options=["--min-context", "2048"]).code == 0


def test_changed_options_are_planned_from_the_evidence(rig, once):
    machine = rig(gpus=["H100"])
    once(machine)
    assert once(machine, options=["--memory", "40GiB"]).ready()["attempt"] == 1
    assert machine.launches()[-1]["fraction"] < 0.51


def test_folder_copied_to_an_identical_node_works_there(rig, once, store, tmp_path):
    here, there = rig(sim.case_a), rig(sim.case_a)
    once(here)
    shutil.copytree(store, tmp_path / "copy")
    run = once(there, options=["--state-dir", tmp_path / "copy"], command=here.command())
    assert run.ready()["attempt"] == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "[" * 100_000,
        lambda text: text.replace('"fraction": 0.8', '"fraction": "--evil", "x": 0.8'),
    ],
)
def test_corrupt_record_is_set_aside(rig, once, store, damage):
    machine = rig(sim.case_a)
    once(machine)
    path = only_record(store)
    path.write_text(damaged := damage(path.read_text()))
    run = once(machine)
    assert run.ready()["attempt"] == 2 and "set aside" in run.said
    assert Path(f"{path}.corrupt").read_text() == damaged and records.load(path).context


def test_record_of_a_newer_format_is_left_alone(rig, once, store):
    machine = rig(gpus=["H100"])
    once(machine)
    only_record(store).write_text('{"format": 2}')
    assert "newer autolaunch" in once(machine).said
    assert only_record(store).read_text() == '{"format": 2}'


@pytest.mark.parametrize("folder", ["/proc/no/such/folder", "/dev/null"])
def test_store_that_cannot_be_written_costs_a_warning(rig, once, folder):
    run = once(rig(sim.case_a), options=["--state-dir", folder])
    assert run.code == 0 and run.said.count("nothing is remembered") == 1


def test_full_disk_costs_a_warning(rig, once, store):
    store.mkdir(parents=True)
    (store / "history.jsonl").symlink_to("/dev/full")
    run = once(rig(gpus=["H100"]))
    assert run.code == 0 and "No space left" in run.said


def test_cause_from_a_later_release_is_passed_over_and_the_rest_is_kept(tmp_path):
    text = Path(__file__).with_name("state-format-1.json").read_text()
    (tmp_path / "record.json").write_text(text.replace("oom_graph", "a_later_cause"))
    (verified,) = records.load(tmp_path / "record.json").attempts
    assert verified.changes == {"fraction": 0.89}


def test_format_1_still_opens():
    record = records.load(Path(__file__).with_name("state-format-1.json"))
    failed, verified = record.attempts
    assert (failed.failure.cause, failed.failure.phase) == ("oom_graph", "graph")
    assert (verified.changes, verified.verified, record.context) == (
        {"fraction": 0.89},
        True,
        202752,
    )


def test_status_shows_what_runs_what_is_remembered_and_what_went_wrong(rig, start):
    machine = rig(sim.case_a)
    run = start(machine.command(), machine.env)
    url = run.ready()["url"]
    status = json.loads(cli("status", "--json", env=machine.env).stdout)
    (server,), (known,) = status["running"], status["remembered"]
    assert (server["pid"], server["state"], server["url"]) == (run.process.pid, "serving", url)
    held = pytest.approx(machine.gpu_used_gib() * 2**30, rel=0.01)
    assert server["gpu_bytes"] == (held if namespaces.has_host_pids() else None)
    assert (known["context"], known["failures"]) == (202752, ["oom_graph"])
    run.stop(signal.SIGKILL)
    assert "running: nothing" in cli("status").stdout
    assert "failure oom_graph: out of memory in CUDA graph" in cli("status", "--history").stdout


def test_history_is_bounded(tmp_path):
    listener = history.History(tmp_path)
    for number in range(400):
        listener(Warned(f"{number:10000}"))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2.1 * 2**20
    numbers = [int(event["message"]) for event in history.events(tmp_path)]
    assert numbers == list(range(400 - len(numbers), 400)) and len(numbers) > 100


@pytest.mark.parametrize("given_in", ["flag", "config", "variable"])
def test_key_reaches_no_message_event_or_file(rig, once, store, tmp_path, given_in):
    oom = f"torch.OutOfMemoryError: CUDA out of memory. (request of {SECRET})"
    machine = rig(version="0.11.0", gpus=["H100"], faults=[sim.crash("graph", oom, launch=1)])
    (tmp_path / "c.yaml").write_text(f"api-key: {SECRET}\n")
    flags = {
        "flag": ["--api-key", SECRET],
        "config": ["--config", tmp_path / "c.yaml"],
        "variable": [],
    }
    if given_in == "variable":
        machine.env["VLLM_API_KEY"] = SECRET
    run = once(machine, *flags[given_in])
    assert run.ready()["verified"] and SECRET.encode() in run.out + run.err
    stored = "".join(path.read_text() for path in store.rglob("*") if path.is_file())
    assert "request of ***" in stored and SECRET not in stored + run.said + json.dumps(run.events())


def test_state_directory_of_systemd_is_the_default(rig, once, tmp_path):
    machine = rig(gpus=["H100"])
    machine.env["STATE_DIRECTORY"] = f"{tmp_path}/a{os.pathsep}{tmp_path}/b"
    once(machine)
    assert only_record(tmp_path / "a")
