"""`autolaunch doctor` as a process, and the quick checks that run before a launch."""

import hashlib
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace

import pytest

from autolaunch.core.causes import CAUSES
from autolaunch.core.options import Options
from autolaunch.core.units import GIB, MIB
from autolaunch.doctor import checks, cuda, devices, examination, model, ranks, shards
from autolaunch.host import amd, gpus
from harness import cli, eventually
from knowing import known_of
from sim.nvml import use_in_process
from sim.rig import CO_TENANT_PID

OLD_DRIVER = ("550.54.14", 12040)
TINY_HEADER = b'{"w": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}}'
TINY_SHARD = len(TINY_HEADER).to_bytes(8, "little") + TINY_HEADER + b"data"


@pytest.fixture
def machine(rig, monkeypatch, tmp_path):
    monkeypatch.setattr(amd, "ROOT", tmp_path)
    monkeypatch.setattr(cuda, "_COMPAT_FOLDERS", str(tmp_path / "cuda*/compat"))

    def build(**keywords):
        made = rig(**{"model": "tiny", **keywords})
        made.env = {k: v for k, v in made.env.items() if not k.startswith(("NCCL_", "GLOO_"))}
        made.env["HF_HUB_CACHE"] = str(tmp_path / "hub")
        use_in_process(made, monkeypatch)
        return made

    return build


def inputs_on(made, *flags, command=None, **env):
    return known_of(command or made.command(*flags), {**made.env, **env}).inputs


def quick(made, *flags, **keywords):
    return summary(checks.quick(inputs_on(made, *flags, **keywords)))


def full(made, *flags, command=None, checksums=False, **env):
    argv = made.command(*flags) if command is None else command
    found = examination.examine(argv, {**made.env, **env}, Options(), checksums).findings
    return summary(one for one in found if one.check not in ("space", "shm"))


def summary(findings):
    found = [one for one in findings if one.level != "ok"]
    for one in found:
        assert one.fix and one.cause in CAUSES and "could not finish" not in one.message
    return [(one.level, one.check) for one in found]


def install_torch(made, cuda_version, folder=None):
    torch = (folder or next(made.venv.glob("lib/*/site-packages"))) / "torch"
    torch.mkdir(parents=True)
    (torch / "__init__.py").write_text("raise SystemExit('torch must not be imported')")
    (torch / "version.py").write_text(
        f"__version__ = '2.9.0'\ncuda: Optional[str] = {cuda_version!r}\nhip = None\n"
    )


def shard(made, number=0):
    return sorted(made.model.glob("*.safetensors"))[number]


def cached(made, tmp_path):
    """Puts a model of one shard into the hub's cache, and returns its command and its blob."""
    repository = tmp_path / "hub/models--org--name"
    snapshot, blob = repository / "snapshots/abc", repository / "blobs"
    for folder in (snapshot, blob, repository / "refs"):
        folder.mkdir(parents=True)
    (repository / "refs/main").write_text("abc")
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(made.model / name, snapshot)
    blob /= hashlib.sha256(TINY_SHARD).hexdigest()
    blob.write_bytes(TINY_SHARD)
    (snapshot / "model.safetensors").symlink_to(f"../../blobs/{blob.name}")
    return named(made, "org/name"), blob


def named(made, name):
    return [str(name) if word == str(made.model) else word for word in made.command()]


def test_sound_machine_passes_and_reads_at_80_columns(machine):
    made = machine(gpus=["RTXPRO6000"] * 3)
    install_torch(made, "12.8")
    made.hold(1, 3)
    made.no_peer_access()
    done = cli("doctor", *made.command("-tp", "2"), env=made.env)
    print(done.stdout)
    assert done.returncode == 0 and "No faults" in done.stdout
    assert f"pid {CO_TENANT_PID} (not visible from here) holds 3.0 GiB" in done.stdout
    assert "GPUs 0 and 1" in done.stdout and "built for CUDA 12.8" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert made.launches() == []


def test_fault_exits_1_and_json_names_its_cause(machine):
    made = machine(gpus=["H100", "H100"])
    made.xid(1, 79)
    done = cli("doctor", "--json", env=made.env)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False)
    assert [one["cause"] for one in report["findings"] if one["level"] == "fault"] == ["hardware"]
    assert [bool(card["error"]) for card in report["gpus"]] == [False, True]


@pytest.mark.parametrize("words", [["--checksums"], ["--bundle"], ["ls"], ["--bundle", "/"]])
def test_wrong_use_exits_2(machine, words):
    assert cli("doctor", *words, env=machine().env).returncode == 2


def test_unreadable_config_file_is_a_finding(machine):
    assert full(machine(), "--config", "absent.yaml") == [("fault", "command")]


def test_sound_command_has_nothing_to_say_and_starts_no_process(machine, monkeypatch):
    made = machine()
    install_torch(made, "12.8")
    inputs = inputs_on(made)
    monkeypatch.setattr(cuda.blocking, "program", None)
    assert checks.quick(inputs) == []


def test_empty_visible_devices_is_not_unset(machine):
    made = machine(gpus=["L4", "L4"])
    assert full(made) == []
    assert full(made, CUDA_VISIBLE_DEVICES="") == [("fault", "devices")]
    assert full(made, CUDA_VISIBLE_DEVICES="0,5") == [("warning", "devices")]
    assert full(made, "-tp", "4") == [("fault", "devices")]


def test_no_driver_is_a_fault_only_for_a_gpu_build(machine):
    assert full(machine(gpus=[])) == [("fault", "devices")]
    assert full(machine(gpus=[], metadata="0.32.0+cpu")) == []
    assert full(machine(gpus=[]), command=[]) == [("warning", "devices")]


def test_half_upgraded_driver_is_named(machine):
    made = machine()
    made.fail_driver("version mismatch")
    assert full(made) == [("fault", "driver")]


def test_wedged_driver_does_not_hang_the_other_checks(machine, monkeypatch):
    made = machine()
    os.truncate(shard(made), 1000)
    monkeypatch.setattr(gpus, "TIMEOUT_S", 0.05)
    threads = threading.active_count()
    with made.wedged():
        assert full(made) == [("fault", "driver"), ("fault", "model")]
    eventually(lambda: threading.active_count() <= threads)


def test_file_that_never_answers_does_not_hold_up_a_launch(machine, monkeypatch):
    made = machine()
    inputs, pipe = inputs_on(made), shard(made)
    pipe.unlink()
    os.mkfifo(pipe)
    monkeypatch.setattr(checks, "_QUICK_TIMEOUT_S", 0.5)
    assert ("warning", "model") in summary(checks.quick(inputs))
    pipe.open("wb").close()


def test_bug_in_a_check_does_not_stop_a_launch(machine, monkeypatch):
    monkeypatch.setattr(shards, "damage", None)
    assert [one.level for one in checks.quick(inputs_on(machine()))] == ["warning"]


def test_hardware_fault_blocks_only_the_command_that_uses_the_card(machine):
    made = machine(gpus=["H100", "H100"])
    made.ecc(0, aggregate=3)
    made.remap_failed(1)
    assert quick(made) == [] and full(made) == [("warning", "health")]
    assert quick(made, CUDA_VISIBLE_DEVICES="1") == [("fault", "health")]


def test_contained_error_from_before_the_start_does_not_block(machine):
    made = machine(gpus=["H100"])
    made.ecc(0, volatile=1)
    assert quick(made) == [] and full(made) == [("warning", "health")]


def test_xid_in_the_kernel_log_is_tied_to_its_card(machine, monkeypatch, tmp_path):
    machine(gpus=["H100", "H100"])
    (tmp_path / "kmsg").write_text(
        "4,9,1,-;NVRM: Xid (PCI:0000:11:00): 48, pid=7, name=python, An uncorrectable error\n" * 2
        + "4,9,1,-;NVRM: Xid (PCI:0000:99:00): 79, GPU has fallen off the bus.\n"
    )
    monkeypatch.setattr(devices, "KERNEL_LOG", tmp_path / "kmsg")
    monkeypatch.setattr(devices, "KERNEL_MODULE", tmp_path)
    (found,) = devices.past_xids(gpus.installed())
    assert found.level == "warning" and "GPU 1 reported Xid 48" in found.message


@pytest.mark.parametrize(
    ("built_for", "card", "expected"),
    [
        ("12.1", "L4", []),
        ("12.8", "L4", []),
        ("13.0", "L4", [("fault", "cuda")]),
        ("12.4", "RTXPRO6000", [("warning", "cuda")]),
        (None, "L4", [("warning", "cuda")]),
    ],
)
def test_only_a_newer_major_cuda_is_a_fault(machine, built_for, card, expected):
    made = machine(driver=OLD_DRIVER, gpus=[card])
    install_torch(made, built_for)
    assert quick(made) == full(made) == expected


def test_torch_that_is_shadowed_is_not_held_against_the_driver(machine, tmp_path):
    made = machine(driver=OLD_DRIVER)
    install_torch(made, "13.0")
    install_torch(made, "12.4", tmp_path / "own")
    assert quick(made, PYTHONPATH=str(tmp_path / "own")) == []


@pytest.mark.parametrize(("card", "warnings"), [("H100", 1), ("RTX4090", 2)])
def test_forward_compatibility_library_lifts_the_block(machine, tmp_path, card, warnings):
    made = machine(driver=OLD_DRIVER, gpus=[card])
    install_torch(made, "13.0")
    (tmp_path / "libcuda.so.580.65.06").touch()
    (tmp_path / "libcuda.so.1").symlink_to("libcuda.so.580.65.06")
    assert quick(made, LD_LIBRARY_PATH=str(tmp_path)) == [("warning", "cuda")] * warnings


def test_fp8_below_its_native_capability_is_no_fault(machine):
    assert quick(machine(gpus=["A100-80"]), "-q", "fp8") == [("warning", "capability")]
    assert quick(machine(gpus=["L4"]), "-q", "fp8") == []


def test_bfloat16_on_an_old_card_blocks_only_an_engine_that_refuses_it(machine, monkeypatch):
    falls_back = machine(gpus=["T4"], engine="sglang")
    assert quick(falls_back, "--dtype", "bfloat16") == [("warning", "capability")]
    made = machine(gpus=["T4"])
    monkeypatch.setitem(
        inputs_on(made).workload.profile.data["features"], "refuses_bfloat16", ">=0.8"
    )
    assert quick(made, "--dtype", "bfloat16") == [("fault", "capability")]
    assert quick(made) == [("warning", "capability")]
    assert quick(made, "--dtype", "half") == []


def test_small_shared_memory_matters_only_to_several_ranks(monkeypatch):
    small = shutil.disk_usage("/")._replace(free=64 * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: small)
    assert [one.cause for one in ranks.shared_memory(2)] == ["shm"]
    assert list(ranks.shared_memory(1)) == []


@pytest.mark.parametrize(
    ("wanted", "blocks"),
    [("l", False), ("absent9,lo", False), ("^absent9", False), ("=l", True), ("absent9", True)],
)
def test_nccl_interface_is_matched_as_nccl_matches_it(machine, wanted, blocks):
    made = machine(gpus=["L4", "L4"])
    assert (("fault", "nccl") in quick(made, "-tp", "2", NCCL_SOCKET_IFNAME=wanted)) == blocks
    assert quick(made, NCCL_SOCKET_IFNAME=wanted) == []


@pytest.mark.parametrize(
    "content",
    [
        TINY_SHARD[:-1],
        TINY_SHARD[:20],
        b"",
        b"version https://git-lfs.github.com/spec/v1\n",
        b"<html>Not found</html>",
        bytes(100),
        b"\2\0\0\0\0\0\0\0[]",
    ],
    ids=["short data", "short header", "empty", "pointer", "web page", "zeros", "no object"],
)
def test_damaged_shard_is_named(machine, content):
    made = machine()
    shard(made).write_bytes(content)
    (found,) = checks.quick(inputs_on(made))
    assert (found.level, found.cause) == ("fault", "model_load")
    assert shard(made).name in found.message


@pytest.mark.parametrize("indexed", [True, False])
def test_missing_shard_is_a_fault_unless_it_may_not_be_read(machine, indexed):
    made = machine(model="70B")
    shard(made, 1).unlink()
    if not indexed:
        (made.model / "model.safetensors.index.json").unlink()
    assert quick(made) == [("fault", "model")]
    assert quick(made, "--load-format", "dummy") == []
    assert quick(made, "--load-format", "sharded_state") == [("warning", "model")]


def test_missing_shard_of_the_draft_layer_does_not_block(machine):
    made = machine()
    index = made.model / "model.safetensors.index.json"
    listing = json.loads(index.read_text())
    listing["weight_map"]["model.layers.30.eh_proj.weight"] = "extra.safetensors"
    index.write_text(json.dumps(listing))
    assert quick(made) == [("warning", "model")]


def test_absent_folder_is_left_to_the_engine_and_an_empty_one_is_not(machine):
    made = machine()
    shutil.rmtree(made.model)
    assert quick(made) == [] and full(made) == [("fault", "model")]
    made.model.mkdir()
    assert quick(made) == [("fault", "model")]


def test_gguf_file_needs_its_other_parts_and_no_tokenizer(machine, tmp_path):
    made = machine()
    first = tmp_path / "m-00001-of-00002.gguf"
    first.write_bytes(b"GGUF\3\0\0\0")
    inputs = inputs_on(made, command=named(made, first))
    inputs = replace(inputs, given=replace(inputs.workload, python=None))
    assert summary(checks.quick(inputs)) == [("fault", "model")]
    shutil.copy(first, tmp_path / "m-00002-of-00002.gguf")
    assert checks.quick(inputs) == []


def test_missing_tokenizer_warns_unless_another_is_named(machine):
    made = machine()
    (made.model / "tokenizer.json").unlink()
    assert quick(made) == [("warning", "tokenizer")]
    assert quick(made, "--tokenizer", "org/other") == quick(made, "--skip-tokenizer-init") == []


def test_what_the_engine_will_download_never_blocks(machine, tmp_path):
    made = machine()
    command, blob = cached(made, tmp_path)
    inputs = inputs_on(made, command=command)
    blob.write_bytes(TINY_SHARD[:-1])
    assert summary(checks.quick(inputs)) == [("fault", "model")]
    del inputs.workload.command.env["HF_HUB_OFFLINE"]
    assert summary(checks.quick(inputs)) == [("warning", "model")]
    blob.unlink()
    assert checks.quick(inputs) == []
    huge = replace(inputs.workload.model, weights_bytes=10**9 * GIB)
    inputs = replace(inputs, given=replace(inputs.workload, model=huge))
    assert summary(checks.quick(inputs)) == [("warning", "disk")]
    assert [one.level for one in model.download_space(inputs.workload, "fault")] == ["fault"]


def test_flipped_byte_shows_only_in_the_checksum(machine, tmp_path):
    made = machine()
    command, blob = cached(made, tmp_path)
    assert full(made, command=command, checksums=True) == []
    blob.write_bytes(TINY_SHARD[:-1] + b"!")
    assert full(made, command=command) == []
    assert full(made, command=command, checksums=True) == [("fault", "checksums")]


def test_folder_is_checked_against_its_download_notes(machine):
    made = machine()
    shard(made).write_bytes(TINY_SHARD)
    assert full(made, checksums=True) == [("warning", "checksums")]
    note = made.model / f".cache/huggingface/download/{shard(made).name}.metadata"
    note.parent.mkdir(parents=True)
    by_git = subprocess.check_output(["git", "hash-object", shard(made)], text=True).strip()
    for digest, expected in ((by_git, []), ("0" * 64, [("fault", "checksums")])):
        note.write_text(f"abc\n{digest}\n1700000000.0\n")
        assert full(made, checksums=True) == expected


def test_taken_port_is_the_doctors_business_and_not_the_quick_checks(machine):
    made = machine()
    with socket.create_server(("127.0.0.1", made.port)):
        assert full(made) == [("fault", "port")] and quick(made) == []


def test_control_codes_in_a_name_stay_text(machine):
    made = machine()
    done = cli("doctor", *named(made, "/absent\x1b[2J\nok       forged"), env=made.env)
    assert done.returncode == 1 and r"\x1b[2J\nok" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_no_key_reaches_the_output_or_the_bundle(machine, tmp_path, form):
    made = machine()
    flag, filed, variable, odd = (f'{n}"é-s3cr3t' for n in ("flag", "file", "variable", "odd"))
    leak = f"{flag} {filed} {variable}"
    (tmp_path / "serve.yaml").write_text(json.dumps({"hf-token": filed}))
    state, archive = tmp_path / "state", tmp_path / "report.tar.gz"
    state.mkdir()
    (state / "history.jsonl").write_text(json.dumps({"lines": [leak]}) + f"\ntorn {leak}")
    (state / "history.jsonl.1").write_text('{"api_key": "older-s3cr3t", "event": "ready"}\n')
    archive.touch(0o644)
    env = {**made.env, "VLLM_API_KEY": variable, "VLLM_KEY_2": odd, "NCCL_DEBUG": leak}
    env |= {"CUDA_VISIBLE_DEVICES": leak, "HF_ENDPOINT": "http://me:s3cr3t@127.0.0.1", "MINE": odd}
    flags = ["--api-key", flag, "--config", tmp_path / "serve.yaml"]
    own = [*form, "--bundle", archive, "--state-dir", state]
    done = cli("doctor", *own, *made.command(*flags), env=env)
    with tarfile.open(archive) as opened:
        members = {one.name.split("/")[1]: opened.extractfile(one).read() for one in opened}
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert {"doctor.json", "config.json", "history.jsonl", "history.jsonl.1"} <= set(members)
    assert b"NCCL_DEBUG" in members["environment.json"] and b"ready" in members["history.jsonl.1"]
    assert "s3cr3t" not in f"{done.stdout}{done.stderr}{members}"


def test_launch_path_does_not_import_what_only_the_doctor_needs():
    code = "import sys, autolaunch.doctor.checks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tarfile", "huggingface_hub", "autolaunch.doctor.examination"} & set(loaded)
