"""The state is private, and what the first release stored is still used."""

import json
import os
import stat
import subprocess

import pytest

import sim
from autolaunch.core.options import Options
from autolaunch.discovery.workload import read_inputs
from autolaunch.host import cards
from autolaunch.planning.evidence import Attempt
from autolaunch.state import first_release, privacy, records
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.remembering import Remembered
from harness import ROOT, cli

FIRST_RELEASE = "b722a8c"
COMMAND = ["vllm", "serve", "org/model"]
VERIFIED = Attempt({"fraction": 0.8}, verified=True, context=4096)
# The first release masked the first of these in part, and the others not at all.
SECRETS = ["redis://:a@LEAK/LEAK@host", "https://host/m?sig=LEAK", '{"accessToken": "LEAK"}']


@pytest.fixture
def store(tmp_path):
    return tmp_path / "xdg-state/autolaunch"


@pytest.fixture
def run_first_release(start, tmp_path):
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "autolaunch", "profiles"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {FIRST_RELEASE}")
    (source := tmp_path / "first-release").mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)

    def run(command, env):
        started = start(["--once", *command], env, cwd=source, umask=0o022)
        assert started.wait() == 0
        return started

    return run


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def memory_of(command=COMMAND, env=None, warn=pytest.fail, **keywords):
    known = Knowledge(read_inputs(command, env or dict(os.environ), Options()), Options())
    return Remembered(known, warn, **keywords), known


@pytest.mark.parametrize("secrets", [[], SECRETS], ids=["same digest", "other digest"])
def test_record_of_the_first_release_is_used(rig, once, run_first_release, store, secrets):
    machine = rig(sim.case_a)
    command = machine.command(*(word for one in secrets for word in ("--served-model-name", one)))
    if secrets:  # this changes the digest of the configuration too
        command += ["--download-dir", "s3://user:LEAK/LEAK@host"]
    before = run_first_release(command, machine.env).ready()
    (path,) = records.paths(store)
    old = records.load(path)
    assert (before["attempt"], old.masking, modes(store)) == (2, 1, {0o644, 0o755})
    assert ("LEAK" in path.read_text()) == bool(secrets)
    shown = cli("status", "--json", "--history").stdout
    assert "LEAK" not in shown and json.loads(shown)["remembered"][0]["context"] == old.context

    after = once(machine, command=command).ready()
    assert (after["attempt"], after["context"]) == (1, before["context"])
    (new_path,) = records.paths(store)
    new = records.load(new_path)
    assert (new.limits_digest, new.attempts[0]) == (old.limits_digest, old.attempts[0])
    assert (new_path == path) == (not secrets) and "LEAK" not in new_path.read_text()
    assert modes(store) == {0o600, 0o700}


def test_forget_finds_a_record_under_its_first_name(rig, run_first_release):
    machine = rig(gpus=["H100"])
    command = machine.command("--served-model-name", *SECRETS)
    run_first_release(command, machine.env)
    assert cli("forget", *machine.command(), env=machine.env).stdout.startswith("forgot 0 ")
    assert cli("forget", *command, env=machine.env).stdout.startswith("forgot 1 ")


def test_new_state_is_private_and_the_event_file_is_not(rig, start, store):
    machine = rig(gpus=["H100"])
    run = start(machine.command(), machine.env, umask=0o022)
    run.ready()
    run.stop()
    assert modes(store) == {0o600, 0o700}
    assert modes(run.folder / "events") == {0o644}
    history = json.loads(cli("status", "--json", "--history").stdout)["history"]
    assert history == [
        json.loads(line) for line in (store / "history.jsonl").read_text().splitlines()
    ]


def test_folder_with_files_of_the_user_keeps_its_mode(tmp_path):
    for name in ("notes.txt", "history.jsonl"):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(0o644)
    tmp_path.chmod(0o755)
    privacy.tighten(tmp_path)
    assert modes(tmp_path / "history.jsonl") == {0o600}
    assert modes(tmp_path) == {0o755, 0o644, 0o600}


def test_read_only_memory_changes_no_file(store):
    memory_of(read_only=True)[0].keep([VERIFIED], VERIFIED)
    assert not store.exists()
    memory_of()[0].keep([VERIFIED], VERIFIED)
    memory, _ = memory_of(read_only=True)
    memory.recall()
    assert memory.record.context == 4096
    records.paths(store)[0].write_text("damaged")
    before, warnings = contents(store), []
    memory_of(warn=warnings.append, read_only=True)[0].recall()
    assert contents(store) == before and "is passed over" in warnings[0]


def test_pinned_setup_outlasts_a_change_to_the_inputs():
    memory, known = memory_of()
    memory.pin_setup()
    known.read_machine(cards.lookup("L4"))
    memory.keep([VERIFIED], VERIFIED)
    memory, _ = memory_of()
    memory.recall()
    assert memory.record.context == 4096


@pytest.mark.parametrize("step", ["pin_setup", "recall", "keep"])
def test_error_of_our_own_only_warns(step, monkeypatch):
    warnings = []
    memory, _ = memory_of(warn=warnings.append)
    monkeypatch.setattr(first_release, "knew", lambda *_: 1 / 0)
    getattr(memory, step)(*([[VERIFIED]] if step == "keep" else []))
    assert len(warnings) == 1 and "ZeroDivisionError" in warnings[0]
