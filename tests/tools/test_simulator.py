"""The simulator itself: raw commands behave as in the incidents that they stand for."""

import contextlib
import http.client
import json
import os
import signal
import ssl
import subprocess
import sys
import time

import pytest
import trustme

import sim

VLLM = ["0.8.5", "0.11.0", "0.17.1", "0.30.0", "0.32.0", "0.35.0"]
SGLANG = ["0.4.10", "0.5.5", "0.5.10", "0.5.23", "1.0.1"]
READ_NVML = """
import json, pynvml as nv
nv.nvmlInit()
card, split = nv.nvmlDeviceGetHandleByIndex(0), nv.nvmlDeviceGetHandleByIndex(1)
memory = nv.nvmlDeviceGetMemoryInfo(card, version=nv.nvmlMemory_v2)
instance = nv.nvmlDeviceGetMigDeviceHandleByIndex(split, 1)
print(json.dumps({
    "name": nv.nvmlDeviceGetName(card),
    "bus": nv.nvmlDeviceGetPciInfo(card).busId,
    "usable": round((memory.total - memory.reserved) / 2**30, 2),
    "used": memory.used / 2**30,
    "v1_counts_reserved": nv.nvmlDeviceGetMemoryInfo(card).used == memory.used + memory.reserved,
    "pids": [process.pid for process in nv.nvmlDeviceGetComputeRunningProcesses(card)],
    "mig": [nv.nvmlDeviceGetUUID(instance), nv.nvmlDeviceGetMemoryInfo(instance).total / 2**30],
}))
"""


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run(rig, *extra):
    return subprocess.run(
        rig.command(*extra), env=rig.env, capture_output=True, text=True, timeout=20, check=False
    )


def ask(rig, path, body=None, headers=(), tls=None):
    """The status, or None without an answer."""
    if tls:
        connection = http.client.HTTPSConnection("127.0.0.1", rig.port, timeout=20, context=tls)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", rig.port, timeout=20)
    with contextlib.closing(connection), contextlib.suppress(OSError):
        connection.request(
            "POST" if body else "GET", path, body and json.dumps(body), dict(headers)
        )
        return connection.getresponse().status
    return None


def complete(rig, tokens):
    return ask(rig, "/v1/completions", {"prompt": [1] * tokens, "max_tokens": 1})


@contextlib.contextmanager
def serving(rig, *extra, tls=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(rig.command(*extra), env=rig.env, **quiet) as engine:
        try:
            wait_until(lambda: engine.poll() is not None or ask(rig, "/health", tls=tls) == 200)
            assert engine.poll() is None, rig.launches()[-1]
            yield engine
        finally:
            engine.terminate()


@pytest.mark.parametrize(
    ("engine", "version"), [("vllm", v) for v in VLLM] + [("sglang", v) for v in SGLANG]
)
def test_every_version_serves_and_stops_cleanly(tmp_path, engine, version):
    with sim.Rig(tmp_path, engine, version, gpus=["H100"] * 2) as rig:
        with serving(rig, "--tensor-parallel-size", "2") as process:
            assert complete(rig, 10_000) == 200
        assert process.returncode == 0
        assert rig.launches()[0]["outcome"] == "stopped"
        assert (rig.survivors(), rig.shm_files(), rig.gpu_used_gib()) == ([], [], 0)


def test_case_a_fails_in_capture_and_serves_at_a_lower_fraction(tmp_path):
    with sim.case_a(tmp_path) as rig:
        result = run(rig)
        assert result.returncode == -signal.SIGKILL
        assert "Tried to allocate 694.00 MiB" in result.stderr
        assert "94.97 GiB of which 247.44 MiB is free" in result.stderr
        assert rig.launches()[0]["cause"] == "oom_graph"
        for fraction, status in [("0.91", None), ("0.90", 200), ("0.88", 200)]:
            with serving(rig, "--mem-fraction-static", fraction):
                assert complete(rig, 8192) == status


def test_case_b_needs_a_shorter_context(tmp_path):
    with sim.case_b(tmp_path) as rig:
        assert "max seq len (40960), (5.62 GiB KV cache is needed" in run(rig).stdout
        with serving(rig, "--max_model_len=8K"):
            assert rig.launches()[1]["pool_tokens"] == 24_096


def test_sglang_starts_with_a_pool_below_its_context(tmp_path):
    with sim.Rig(tmp_path, "sglang") as rig, serving(rig, "--mem-frac", "0.85"):
        assert rig.launches()[0]["pool_tokens"] == 24_094
        assert (complete(rig, 24_000), complete(rig, 25_000)) == (200, 400)


def test_case_c_dies_on_a_long_prompt(tmp_path):
    with sim.case_c(tmp_path) as rig:
        with serving(rig) as engine:
            assert (complete(rig, 100), complete(rig, 9000)) == (200, 500)
            assert engine.wait(20) == 0
        assert rig.launches()[0]["cause"] == "oom_serving"
        with serving(rig, "--gpu-memory-utilization", "0.88", "--max-num-batched-tokens", "4096"):
            assert complete(rig, 16_000) == 200


@pytest.mark.parametrize(
    ("cause", "options", "flags"),
    [
        ("context_exceeds_model", {}, "--max-model-len 64k"),
        ("no_kv_memory", {}, "--gpu-memory-utilization 0.7"),
        ("free_memory_short", {}, "--gpu-memory-utilization 1.0"),
        ("oom_weights", {"model": "32B"}, ""),
        ("oom_profile", {}, "--max-num-batched-tokens 80000"),
        ("oom_kv_alloc", {"hidden_gib": 4}, "--max-model-len 8192"),
        ("oom_graph", {"hidden_graph_gib": 4}, "--max-model-len 8192"),
        ("seqs_exceed_cache", {"mamba_state_mib": 50}, "--max-model-len 8192"),
        ("bad_arguments", {}, "--max-num-batched-tokens 64 --max-num-seqs 128"),
        ("bad_arguments", {"version": "0.11.0"}, "--max-model-len auto"),
        ("no_device", {"gpus": []}, ""),
        ("killed", {"faults": [sim.die("weights")]}, ""),
        ("no_kv_memory", {"engine": "sglang"}, "--mem-fraction-static 0.6"),
        ("oom_serving", {"engine": "sglang", "model": "tiny", "hidden_request_gib": 9}, ""),
        ("bad_arguments", {"engine": "sglang"}, "--cuda-graph-max-bs 8"),
    ],
)
def test_start_up_failures(tmp_path, cause, options, flags):
    with sim.Rig(tmp_path, **options) as rig:
        assert run(rig, *flags.split()).returncode != 0
        assert rig.launches()[0]["cause"] == cause


def test_a_fault_strikes_only_its_launch(tmp_path):
    with sim.Rig(tmp_path, model="tiny", faults=[sim.die("serving", after_s=0.5, launch=1)]) as rig:
        assert run(rig).returncode == 0
        with serving(rig):
            assert [launch["cause"] for launch in rig.launches()] == ["killed", None]


def test_tls_and_api_key_from_a_config_file(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    pem, config = tmp_path / "server.pem", tmp_path / "engine.yaml"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    config.write_text(f"ssl_certfile: {pem}\nssl-keyfile: {pem}\napi-key: open-sesame\n")
    with sim.Rig(tmp_path, model="tiny") as rig, serving(rig, "--config", config, tls=tls):
        assert ask(rig, "/v1/models", tls=tls) == 401
        key = {"Authorization": "Bearer open-sesame"}
        assert ask(rig, "/v1/models", headers=key, tls=tls) == 200


def test_nvml_sees_cards_instances_and_the_engine(tmp_path):
    split = sim.Card(**vars(sim.CARDS["H100"]) | {"mig_gib": (39.25, 19.5)})
    with sim.Rig(tmp_path, gpus=["L4", split], model="tiny") as rig, serving(rig):
        seen = json.loads(subprocess.check_output([sys.executable, "-c", READ_NVML], env=rig.env))
        assert seen == {
            "name": "NVIDIA L4",
            "bus": "00000000:10:00.0",
            "usable": 22.03,
            "used": rig.gpu_used_gib(0),
            "v1_counts_reserved": True,
            "pids": [rig.launches()[0]["pids"]["rank0"]],
            "mig": [rig.uuids[3], 19.5],
        }


def test_nvml_fails_without_gpus(tmp_path):
    env = sim.Rig(tmp_path, gpus=[]).env
    result = subprocess.run(
        [sys.executable, "-c", READ_NVML], env=env, capture_output=True, check=False
    )
    assert b"NVMLError_DriverNotLoaded" in result.stderr


def test_memory_comes_back_slowly_after_sigkill(tmp_path):
    with sim.Rig(tmp_path, model="tiny", release_s=2) as rig:
        with serving(rig):
            for pid in rig.survivors():
                os.kill(pid, signal.SIGKILL)
        run(rig)
        assert rig.launches()[1]["cause"] == "free_memory_short"
        assert len(rig.shm_files()) == 1
        wait_until(lambda: rig.gpu_used_gib() == 0)
        with serving(rig):
            assert complete(rig, 1) == 200
