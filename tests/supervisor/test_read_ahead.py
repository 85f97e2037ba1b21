"""Which files are read ahead, how much of them, and when the reading stops."""

import json
import os
import sys
from dataclasses import replace

import psutil
import pytest

from autolaunch.core.hardware import Gpu, Machine
from autolaunch.core.options import Options
from autolaunch.core.units import GIB, MIB
from autolaunch.discovery.workload import read_inputs
from autolaunch.host import memory
from autolaunch.supervisor import read_ahead
from harness import alive, eventually
from toy_engine import Toy


def write_model(folder, names, size=MIB):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    for name in names:
        (folder / name).write_bytes(b"\1" * size)
    return folder


def inputs_of(*command, env=None):
    return read_inputs(list(map(str, command)), env or {}, Options())


def names(*command, env=None):
    return [
        path.name for path in read_ahead.weights_in_order(inputs_of(*command, env=env).workload)
    ]


def finished(inputs):
    reading, before = read_ahead.ReadAhead(inputs), set(psutil.Process().children())
    reading.start()
    eventually(lambda: not any(map(alive, set(psutil.Process().children()) - before)))
    return reading


@pytest.fixture
def host(monkeypatch):
    def give(total_gib, available_gib, whole_gib=None):
        sizes = (int(total_gib * GIB), int(available_gib * GIB))
        monkeypatch.setattr(memory, "total_and_available", lambda: sizes)
        monkeypatch.setattr(memory, "of_whole_host", lambda: ((whole_gib or total_gib) * GIB, 0))

    give(100, 100)
    return give


def test_shards_come_in_the_engines_order_and_the_draft_after_them(tmp_path):
    shards = ["model-2.safetensors", "model-10.safetensors"]
    model = write_model(tmp_path / "model", [*shards, "pytorch_model.bin", "optimizer.pt"])
    draft = json.dumps({"model": str(write_model(tmp_path / "draft", ["model.safetensors"]))})
    found = names("vllm", "serve", model, "--speculative-config", draft)
    assert found == [*shards, "model.safetensors"]


def test_each_engine_gets_the_copy_that_it_loads(tmp_path):
    model = write_model(tmp_path / "model", ["consolidated.safetensors", "model.safetensors"])
    assert names("vllm", "serve", model) == ["consolidated.safetensors"]
    assert names("vllm", "serve", model, "--load-format", "hf") == ["model.safetensors"]
    assert names("sglang", "serve", "--model-path", model) == ["model.safetensors"]


def test_model_is_found_in_the_hubs_cache_and_a_missing_one_is_no_error(tmp_path):
    write_model(tmp_path / "models--org--name/snapshots/main", ["model.safetensors"])
    env = {"HF_HUB_CACHE": str(tmp_path)}
    assert names("vllm", "serve", "org/name", env=env) == ["model.safetensors"]
    assert names("vllm", "serve", "org/other", env=env) == []


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--load-format {one}" for one in ("dummy", "fastsafetensors", "instanttensor", "new")),
        "--nnodes 2 --pipeline-parallel-size 2",
    ],
)
def test_nothing_is_read_that_the_engine_may_not_take_from_the_cache(tmp_path, flags):
    model = write_model(tmp_path / "model", ["model.safetensors"])
    assert names("vllm", "serve", model, *flags.split()) == []


def test_room_leaves_memory_for_each_rank_and_some_to_spare(host):
    host(100, 60)
    assert read_ahead.room_bytes(inputs_of("vllm", "serve", "m", "-tp", 4)) == 34 * GIB
    host(4, 4, whole_gib=100)
    assert read_ahead.room_bytes(inputs_of("vllm", "serve", "m")) < 0


def test_no_room_where_the_engine_counts_cached_files_as_used(host):
    card = Gpu(0, "NVIDIA GB10", 120 * GIB, 110 * GIB, unified=True)
    inputs = inputs_of("vllm", "serve", "m")
    assert read_ahead.room_bytes(replace(inputs, machine=Machine((card,)))) == 0
    on_cpu = inputs_of("sglang", "serve", "--model-path", "m", "--device", "cpu")
    assert read_ahead.room_bytes(on_cpu) > 0
    host(50, 50, whole_gib=100)
    assert read_ahead.room_bytes(on_cpu) == 0 < read_ahead.room_bytes(inputs)


def test_limit_of_a_nested_cgroup_v1_counts(tmp_path, monkeypatch):
    group = tmp_path / "memory/slurm/job"
    group.mkdir(parents=True)
    (group.parent / "memory.limit_in_bytes").write_text(str(GIB))
    (group.parent / "memory.usage_in_bytes").write_text(str(512 * MIB))
    (group.parent / "memory.stat").write_text(f"total_inactive_file {256 * MIB}\n")
    (tmp_path / "own").write_text("5:cpu:/other\n4:memory:/slurm/job\n0::/\n")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.total_and_available() == (GIB, 768 * MIB)


def test_reading_ends_where_the_room_does(tmp_path, monkeypatch):
    model = write_model(tmp_path / "model", ["a.safetensors", "b.safetensors"], 10 * MIB)
    monkeypatch.setattr(read_ahead, "room_bytes", lambda _: 13 * MIB)
    reading = finished(inputs_of("vllm", "serve", model))
    assert eventually(lambda: reading.read_bytes >= 13 * MIB) and reading.read_bytes == 13 * MIB


def test_holes_are_not_read(tmp_path, host):
    model = write_model(tmp_path / "model", ["a.safetensors"])
    os.truncate(model / "a.safetensors", GIB)
    reading = finished(inputs_of("vllm", "serve", model))
    assert MIB <= eventually(lambda: reading.read_bytes) < 8 * MIB


def test_reader_that_is_stuck_has_low_priority_and_is_ended(tmp_path, host, monkeypatch):
    os.mkfifo(stuck := tmp_path / "a.safetensors")  # opening it never returns
    monkeypatch.setattr(read_ahead, "weights_in_order", lambda _: [stuck])
    reading, before = read_ahead.ReadAhead(inputs_of("vllm", "serve", "m")), psutil.Process()
    others = set(before.children())
    reading.start()
    (reader,) = set(before.children()) - others
    eventually(lambda: reader.nice() == 19)
    assert reader.ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
    assert not reading.has_ended()
    reading.stop()
    eventually(reading.has_ended)
    assert not alive(reader)


def test_no_reader_starts_after_a_stop_during_the_search_for_files(tmp_path, host, monkeypatch):
    os.mkfifo(stuck := tmp_path / "a.safetensors")
    reading, before = read_ahead.ReadAhead(inputs_of("vllm", "serve", "m")), psutil.Process()
    monkeypatch.setattr(read_ahead, "weights_in_order", lambda _: reading.stop() or [stuck])
    others = set(before.children())
    reading.start()
    assert set(before.children()) <= others


def test_reader_is_ended_when_the_engine_begins_to_load(tmp_path, start):
    os.mkfifo(stuck := tmp_path / "a.safetensors")
    toy = Toy(
        tmp_path,
        f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.02)\n"
        "print('Starting to load model'); time.sleep(100)",
    )
    program = (
        "import sys; from autolaunch.supervisor import read_ahead as r; from autolaunch import cli;"
        f"r.weights_in_order = lambda _: [{str(stuck)!r}]; r.room_bytes = lambda _: 1;"
        "sys.exit(cli.main())"
    )
    run = start(toy.command, program=[sys.executable, "-c", program])
    toy.started(1)
    (reader,) = eventually(
        lambda: [p for p in run.descendants() if p.cmdline()[-1:] == [str(stuck)]]
    )
    (tmp_path / "go").touch()
    eventually(lambda: not alive(reader))
    assert toy.survivors() and run.stop() == 0


@pytest.mark.parametrize("options", [[], ["--no-read-ahead"], ["--observe"]], ids=str)
def test_weights_are_read_unless_an_option_forbids_it(tmp_path, start, options):
    if memory.total_and_available()[1] < 8 * GIB:
        pytest.skip("this machine has no memory to spare for read-ahead")
    model = write_model(tmp_path / "model", ["model.safetensors"], 2 * MIB)
    toy = Toy(tmp_path, "time.sleep(3); serve()")
    command = [str(model) if word == "toy" else word for word in toy.command]
    run = start(["--once", "--no-preflight", *options, *command])
    assert run.ready()["read_ahead_bytes"] == (0 if options else 2 * MIB)
