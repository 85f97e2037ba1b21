"""Real vLLM and real SGLang, one at a time."""

import json
import signal

import pytest

from harness import cli, complete
from real.engines import MODEL, sglang, share, vllm

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
START_S = 900


def completes(ready):
    return complete(ready["url"], "The capital of France is", MODEL)["choices"][0]["text"]


def test_model_on_the_hub_is_sized_without_a_download(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    plan = json.loads(cli("plan", "--json", "--gpu", "L4", "vllm", "serve", MODEL).stdout)
    assert (plan["kv_bytes_per_token"], plan["memory_gib"]["weights"]) == (23040, 0.25)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_vllm_context_above_the_model_is_read_from_its_error(supervise):
    run = supervise(
        vllm("--kv-cache-memory-bytes", "256M", "--max-model-len=32k"), "--no-preflight"
    )
    ready = run.ready(START_S)
    assert (run.causes, ready["attempt"], ready["context"]) == (["context_exceeds_model"], 2, 8192)
    assert "Paris" in completes(ready)
    assert run.stop() == 0


def test_vllm_context_too_long_for_the_pool(supervise):
    # 16 MiB hold five blocks of 128 tokens, and vLLM keeps one. A CPU fills so few in seconds.
    options = ["--no-preflight", "--min-context", "256", "--probe", "full"]
    run = supervise(vllm("--kv-cache-memory-bytes", "16M"), *options)
    ready = run.ready(START_S)
    assert ready["check"] == "full"
    assert (run.causes, ready["attempt"], ready["context"]) == (["context_exceeds_kv"], 2, 512)
    assert "Paris" in completes(ready)
    assert run.stop(signal.SIGKILL) == -9


def test_vllm_first_launch_is_planned_and_verified_over_a_socket_with_a_key(supervise, tmp_path):
    flags = [
        "--kv-cache-memory-bytes",
        "64M",
        "--max-model-len",
        "32768",
        "--api-key",
        "k3y-0f-ours",
    ]
    run = supervise(vllm(*flags, "--uds", tmp_path / "s"), "--once")
    ready = run.ready(START_S)
    assert (ready["attempt"], ready["context"], ready["verified"]) == (1, 2688, True)
    assert run.wait() == 0 and "k3y-0f-ours" not in run.said and not (tmp_path / "s").exists()


def test_vllm_embedding_model(supervise):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    run = supervise(vllm("--kv-cache-memory-bytes", "64M", model=model), "--once")
    ready = run.ready(START_S)
    assert (ready["attempt"], ready["verified"], ready["concessions"]) == (1, True, [])
    assert run.wait() == 0


def test_sglang_context_above_the_model_is_read_from_its_error(supervise):
    flags = ["--mem-fraction-static", share(1.4), "--context-length", "32768"]
    run = supervise(sglang(*flags), "--no-preflight", "--probe", "prefill")
    ready = run.ready(START_S)
    assert ready["check"] == "prefill"
    assert (run.causes, ready["attempt"], ready["context"]) == (["context_exceeds_model"], 2, 8192)
    assert "Paris" in completes(ready)
    assert run.stop(signal.SIGINT) == 0


@pytest.mark.parametrize(
    ("engine", "flag"),
    [
        # In CI, test_recovery.py begins with the same failure of vLLM.
        pytest.param(vllm, "--gpu-memory-utilization", marks=pytest.mark.slow),
        (sglang, "--mem-fraction-static"),
    ],
)
def test_real_out_of_memory_is_repaired_by_a_lower_fraction(supervise, engine, flag):
    run = supervise(engine(flag, share(7.1)))
    ready = run.ready(START_S)
    (change,) = run.events("launch")[-1]["changes"]
    assert (run.causes, ready["context"]) == (["oom_kv_alloc"], 8192)
    assert change["flag"] == flag and change["to"] < change["from"]
    assert "Paris" in completes(ready)
    assert run.stop(signal.SIGHUP) == 0


@pytest.mark.parametrize("engine", [vllm, sglang])
def test_missing_model(supervise, engine):
    run = supervise(engine(model="/no/such/model"))
    assert (run.wait(START_S), run.causes) == (69, ["model_load"])


@pytest.mark.parametrize("engine", [vllm, sglang])
def test_bad_flag(supervise, engine):
    run = supervise(engine("--no-such-flag"))
    assert (run.wait(START_S), run.causes) == (78, ["bad_arguments"])
