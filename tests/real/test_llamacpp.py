"""The real llama-server, on a model of 1.4 MB and under a limit of 1 GiB."""

import json
import re
import time

import pytest

import autolaunch
import gguf_files
from harness import AUTOLAUNCH, complete, eventually
from real.engines import installed
from sim.rig import free_port

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
BOUNDED = ["prlimit", f"--data={1 << 30}", *AUTOLAUNCH]


@pytest.fixture
def serve(start, tmp_path):
    def begin(*flags, options=(), model=None, prefix=(), port=None):
        model = model or gguf_files.tiny(tmp_path / "tiny.gguf", context_length=1 << 21)
        command = [*prefix, installed("llamacpp-cpu") / "bin/llama-server", "-m", model]
        # Sampled at random, its bytes are not always UTF-8, and a test's own request then gets 500.
        command += ["--host", "127.0.0.1", "--port", port or free_port(), "--temp", "0", *flags]
        return start([*options, *command], program=BOUNDED)

    return begin


@pytest.mark.parametrize("flags", [["-c", 1 << 21], [], ["-c", 1 << 21, "-np", 4]], ids=str)
def test_context_too_large_for_the_limit_ends_in_a_completion(serve, flags):
    run = serve(*flags)
    ready = run.ready()
    assert (run.causes, ready["attempt"]) == (["oom_kv_alloc"], 2)
    assert 1 << 16 < ready["context"] < 1 << 19 and "reduced: context" in run.said
    assert complete(ready["url"])["usage"]["completion_tokens"] == 8
    assert run.stop() == 0


def test_observed_command_fails_as_it_does_raw_and_the_repair_is_told(serve):
    run = serve("-c", 1 << 21, "--device", "none", options=["--observe"])
    assert run.wait() != 0 and len(run.events("launch")) == 1
    assert "would have changed the command: --ctx-size" in run.said
    assert run.events("launch")[0]["changes"] == []


def test_second_start_takes_one_launch(serve):
    port = free_port()
    for causes in (["oom_kv_alloc"], []):
        run = serve(options=["--once"], port=port)
        assert (run.wait(), run.causes) == (0, causes)


def test_compute_buffer_that_does_not_fit_costs_the_batch_and_not_the_context(serve):
    run = serve("-c", 300_032, options=["--once"])
    assert (run.wait(), run.causes, run.ready()["context"]) == (0, ["oom_graph"], 300_032)
    assert run.ready()["concessions"] == ["prefill batch: 128 of 512 tokens"]
    assert "out of memory for the compute buffer" in run.said


@pytest.mark.parametrize(
    ("flags", "causes"),
    [
        ("-c 2097152 -np 4", ["oom_kv_alloc"] * 2),
        ("-c 2097152 --device none", ["oom_kv_alloc"]),
        ("-c 300032", ["oom_graph"]),
    ],
)
def test_crash_whose_log_is_lost_is_repaired_from_the_estimate(serve, flags, causes):
    run = serve(*flags.split(), "--log-disable", options=["--once", "--no-preflight"])
    assert (run.wait(), run.causes) == (0, causes)
    assert "inferred from a crash: about" in run.said and "1.0 GiB free" in run.said


def test_crash_that_memory_does_not_explain_is_retried_unchanged(serve):
    run = serve("-c", 4096, "-ctv", "q8_0", "-fa", "off", "--log-disable")
    assert (run.wait(), run.causes) == (75, ["unknown"] * 3)
    assert run.said.count("unchanged") == 2 and "--log-disable hides" in run.said


def test_command_for_the_cpu_is_sized_before_its_first_launch(serve):
    run = serve(
        "--device", "none", prefix=["env", "LLAMA_ARG_CTX_SIZE=2097152"], options=["--once"]
    )
    assert (run.wait(), run.causes) == (0, [])
    assert 1 << 16 < run.ready()["context"] < 1 << 19


@pytest.mark.parametrize(("options", "flags"), [([], []), (["--no-preflight"], ["--log-disable"])])
@pytest.mark.parametrize("kept_bytes", [-1000, 700_000, 2000])
def test_truncated_file_ends_with_69_and_no_relaunch(serve, tmp_path, options, flags, kept_bytes):
    """Also when its last lines are lost, as they can be at its exit."""
    model = gguf_files.tiny(tmp_path / "cut.gguf")
    model.write_bytes(model.read_bytes()[:kept_bytes])
    run = serve("-c", 4096, *flags, model=model, options=options)
    assert (run.wait(), run.events("gave_up")[0]["cause"]) == (69, "model_load")
    assert len(run.events("launch")) <= 1


@pytest.mark.parametrize(
    "flags",
    [
        "-c 8192",
        "-c 1000 -np 3",
        "-c 8192 -np 4 -kvu",
        "-c 8192 -ctk q8_0 -ctv q4_0 -fa on",
        "-c 32768",
        "-np 4",
    ],
)
def test_planned_cache_and_context_are_those_that_it_logs(serve, tmp_path, flags):
    keys = {"context_length": 16384, "block_count": 3, "attention.head_count_kv": 1}
    model = gguf_files.tiny(tmp_path / "m.gguf", **keys)
    plan = autolaunch.plan(f"llama-server -m {model} {flags}", gpu="L4")
    run = serve(*flags.split(), "-lv", 4, model=model, options=["--once"])
    assert (run.wait(), run.ready()["context"]) == (0, plan.context)
    logged = re.findall(r"KV buffer size = +([\d.]+) MiB", run.err.decode(errors="replace"))
    planned_mib = plan.kv_tokens * plan.kv_bytes_per_token / 2**20
    assert float(logged[-1]) == pytest.approx(planned_mib, abs=0.006)


def test_falling_back_to_the_cpu_is_announced(serve):
    run = serve("-c", 4096, "-ngl", 99, options=["--once"])
    assert run.wait() == 0 and "runs on the CPU" in run.ready()["concessions"][0]


def test_it_is_verified_over_a_socket_behind_a_prefix_with_a_key_from_a_file(serve, tmp_path):
    (tmp_path / "keys").write_text("k3y-0f-ours\n")
    flags = [
        "--host",
        tmp_path / "s.sock",
        "--api-prefix",
        "/x",
        "--api-key-file",
        tmp_path / "keys",
    ]
    run = serve("-c", 4096, *flags, options=["--once"])
    assert (run.wait(), run.ready()["verified"], run.ready()["context"]) == (0, True, 4096)
    assert "k3y-0f-ours" not in run.said + json.dumps(run.events())


def test_least_concurrency_gets_slots_with_pools_of_their_own(serve):
    run = serve("-c", 8192, options=["--once", "--min-concurrency", 2])
    assert (run.wait(), run.ready()["attempt"], run.ready()["context"]) == (0, 1, 4096)


def test_long_generation_in_the_only_slot_is_no_hang(serve):
    run = serve("-c", 1 << 16, "-np", 1, "-t", 1, "-n", -1, options=["--stall-timeout", 2])
    with pytest.raises(TimeoutError):
        complete(run.ready()["url"], timeout_s=6, tokens=60_000)
    assert (run.stop(), run.causes) == (0, [])


def test_joined_value_is_rejected_by_the_engine_and_explained(serve):
    run = serve("--ctx-size=4096")
    assert (run.wait(), run.causes) == (78, ["bad_arguments"]) and "two words" in run.said


@pytest.mark.parametrize("flags", [[], ["--log-disable"]], ids=str)
def test_server_on_another_port_than_we_assume_is_found(start, tmp_path, flags):
    """A script adds the port where we cannot read it, as a preset or a new default does."""
    assumed, port, script = free_port(), free_port(), tmp_path / "llama-server"
    real = installed("llamacpp-cpu") / "bin/llama-server"
    script.write_text(f'#!/bin/sh\nexec {real} "$@" --port {port}\n')
    script.chmod(0o755)
    model = gguf_files.tiny(tmp_path / "tiny.gguf")
    command = [script, "-m", model, "-c", 4096, "--temp", 0, "--host", "127.0.0.1", *flags]
    run = start([*command, "--port", assumed], program=BOUNDED)
    ready = run.ready()
    assert (ready["url"], ready["verified"]) == (f"http://127.0.0.1:{port}", True)
    assert complete(ready["url"])["choices"] and (run.stop(), run.causes) == (0, [])


def test_output_that_is_not_utf_8_fails_no_probe(serve):
    """The model's weights are 0, so with a temperature it samples every byte equally often."""
    options = ["--probe", "prefill", "--stall-timeout", 2]
    run = serve("-c", 4096, "--temp", 1, "--top-k", 0, "--no-slots", options=options)
    ready = run.ready()
    eventually(lambda: run.err.count(b"Failed to parse input") >= 4, timeout_s=100)
    assert run.events("hanging") == []
    assert (ready["check"], run.stop(), run.causes) == ("prefill", 0, [])


def test_two_servers_share_a_port_with_reuse_port(serve):
    port, runs = free_port(), []
    for verified in (True, False):
        runs.append(serve("-c", 4096, "--reuse-port", port=port, options=["--stall-timeout", 2]))
        assert runs[-1].ready()["verified"] == verified
    time.sleep(6)
    assert complete(runs[1].ready()["url"])["choices"]
    assert [(run.stop(), run.causes) for run in runs] == [(0, []), (0, [])]


def test_server_that_sleeps_when_idle_is_not_kept_awake(serve):
    run = serve("-c", 4096, "--sleep-idle-seconds", 2, options=["--stall-timeout", 2])
    run.ready()
    eventually(lambda: b"entering sleeping state" in run.err)
    time.sleep(4)
    assert b"exiting sleeping state" not in run.err
    assert (run.stop(), run.causes) == (0, [])
