"""`plan` takes what people have, and counts users as requests that run at once."""

import http.server
import json
import os
import threading

import pytest

import autolaunch
import sim
from harness import cli
from sim.checkpoints import write_checkpoint


@pytest.fixture
def model(tmp_path):
    write_checkpoint(tmp_path / "models/qwen", sim.MODELS["Qwen3-8B"])
    return str(tmp_path / "models/qwen")


def planned(model, *flags, gpu="H100", **options):
    return autolaunch.plan(["vllm", "serve", model, *flags], gpu=gpu, **options)


def test_model_alone_is_planned_for_the_engine_that_loads_it(model):
    assert autolaunch.plan(model, gpu="H100") == planned(model)
    assert autolaunch.plan(f"{model}/config.json", gpu="H100") == planned(model)
    assert autolaunch.plan(model, gpu="H100", engine="sglang").fits
    for given, command in {
        "https://huggingface.co/org/name": "vllm serve org/name",
        "org/name-GGUF:Q4_K_M": "llama-server -hf org/name-GGUF:Q4_K_M",
        "name.gguf": "llama-server -m name.gguf",
    }.items():
        assert autolaunch.plan(given, gpu="L4", no_preflight=True).command_line == command


def test_after_a_model_our_options_are_ours_and_the_rest_the_engines(model):
    done = cli("plan", model, "--gpu", "L4", "--max-model-len", "4096", "--json")
    assert json.loads(done.stdout)["command"] == ["vllm", "serve", model, "--max-model-len", "4096"]
    assert cli("plan", "--gpu", "L4", f"vllm serve {model}").returncode == 0


@pytest.mark.parametrize("command", ["python serve.py", "./start.sh", "vllm", "ls -l"])
def test_a_program_is_not_taken_for_a_model(command):
    with pytest.raises(ValueError, match="no known engine"):
        autolaunch.plan(command, gpu="L4")


@pytest.mark.parametrize(
    "rest",
    [
        "-v {models}:/m:ro vllm/vllm-openai:v0.32.0 --model /m/qwen",
        "--mount type=bind,src={models},dst=/m vllm/vllm-openai:v0.32.0 --model=/m/qwen",
        "-v {models}/qwen:/q --entrypoint sh vllm/vllm-openai:v0.32.0 -c 'id; vllm serve /q 2>&1'",
    ],
)
def test_docker_line_is_planned_and_given_back_with_its_changes(model, rest):
    line = f"docker run -e HF_TOKEN=hf_s3cretvalue {rest.format(models=os.path.dirname(model))}"
    plan, inside = (
        autolaunch.plan(line, gpu="L4"),
        planned(model, gpu="L4", engine_version="0.32.0"),
    )
    assert (plan.version, plan.kv_tokens, plan.changes) == (
        "0.32.0",
        inside.kv_tokens,
        inside.changes,
    )
    assert plan.command[:2] == ["docker", "run"] and "s3cret" not in json.dumps(plan.as_json())
    again = autolaunch.plan(plan.command_line, gpu="L4")
    assert again.fits and again.changes == [] and "--max-model-len auto" in plan.command_line


def test_docker_line_reads_the_mounted_hub_cache_and_the_named_gpu(rig, tmp_path):
    write_checkpoint(tmp_path / "hf/hub/models--org--name/snapshots/main", sim.MODELS["Qwen3-8B"])
    machine, image = rig(gpus=["H100", "L4"]), "vllm/vllm-openai:v0.32.0"
    line = f"docker run --gpus device=1 -v {tmp_path}/hf:/root/.cache/huggingface {image} org/name"
    plan = json.loads(cli("plan", "--json", *line.split(), env=machine.env).stdout)
    assert plan["fits"] and plan["memory_gib"]["total"] == 22.03


def test_card_without_a_count_stands_for_as_many_as_the_command_uses(model):
    assert planned(model, "-tp", "4") == planned(model, "-tp", "4", gpu="4xH100")
    assert len(planned(model, "-tp", "2", "-dp", "3").gpus) == 6
    assert planned(model, "-tp", "4", gpu="1xH100").cause == "no_device"


@pytest.mark.parametrize(
    ("spelling", "name", "count"),
    [
        ("24G", "24G", 1),
        ("2x 48 GB", "48G", 2),
        ("GB300", "GB300", 1),
        ("NVIDIA GeForce RTX 4070", "RTX 4070", 1),
        ("5070ti", "RTX 5070 Ti", 1),
        ("4090x2", "RTX 4090", 2),
        ("RTX 4060 Ti", "RTX 4060 Ti 16GB", 1),
        ("NVIDIA RTX PRO 4500 Blackwell", "RTX PRO 4500", 1),
        ("RTX PRO 5000 72GB", "RTX PRO 5000 72GB", 1),
        ("AMD Radeon RX 7900 XTX", "RX 7900 XTX", 1),
        ("7900XTX:2", "RX 7900 XTX", 2),
        ("AMD Radeon AI PRO R9700", "Radeon R9700", 1),
    ],
)
def test_current_cards_and_bare_sizes(model, spelling, name, count):
    gpus = planned(model, "-tp", str(count), gpu=spelling).gpus
    assert [gpu["name"] for gpu in gpus] == [name] * count


def test_bare_size_leaves_the_driver_its_reserve(model):
    bare, real = (planned(model, gpu=gpu).memory_gib["total"] for gpu in ("24G", "RTX 4090"))
    assert bare == pytest.approx(real, abs=0.1)


def test_estimate_comes_with_its_range(model):
    given = planned(model).as_given
    low, high = given["kv_tokens_range"]
    assert 0 < low < given["kv_tokens"] < high
    assert f"{low:,} to {high:,} tokens" in cli("plan", "--gpu", "H100", model).stdout


def test_cap_on_sequences_and_replicas_count_as_users(model):
    short = ("--max-model-len", "4096", "--max-num-seqs", "8")
    assert planned(model, *short).concurrency["full_length"] == 8
    assert planned(model, *short, "-dp", "3").concurrency["typical"] == 24
    assert planned(model, *short, "-dp", "3", min_concurrency=24).changes == []
    raised = planned(model, *short, min_concurrency=40)
    assert raised.fits and raised.command[-2:] == ["--max-num-seqs", "40"]
    refused = planned(model, *short, min_concurrency=40, pin="max-num-seqs")
    assert refused.fits is False and "lets only 8 run" in refused.notes[0]
    assert planned(model, *short, "--novel-flag", min_concurrency=40).fits is False


def test_raised_cap_on_sequences_reaches_the_engine(rig, once):
    machine = rig(gpus=["H100"], model="tiny")
    run = once(machine, "--max-num-seqs", "2", options=["--min-concurrency", "6"])
    assert run.code == 0 and [launch["seqs"] for launch in machine.launches()] == [6]


@pytest.mark.parametrize("flags", [[], ["--novel-flag"]])
def test_refusal_gives_what_is_needed_what_there_is_and_how_many_fit(model, flags):
    plan = planned(model, *flags, gpu="L40S", min_concurrency=40, min_context="16K")
    said, there = " ".join(plan.notes), plan.memory_gib["kv"]
    assert plan.fits is False and "40 requests of 16,384 tokens need 90." in said
    assert f"leaves {there:.1f} GiB, enough for {int(there / 2.26)}" in said


def test_savings_are_combined_where_neither_is_enough(tmp_path):
    write_checkpoint(tmp_path / "m", sim.MODELS["32B"])
    plan = planned(tmp_path / "m", gpu="H200", min_concurrency=40, min_context="16K")
    assert plan.options[0].startswith("--allow fp8-kv,fp8-weights")


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (401, "RepoNotFound", "check its name"),
        (403, "GatedRepo", "accept its terms"),
        (404, "RevisionNotFound", "--revision"),
        (429, "", "wait a few minutes"),
        (503, "", "try again later"),
    ],
)
def test_hubs_refusal_is_told_with_its_status_and_what_to_do(monkeypatch, status, code, advice):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr("autolaunch.models.files.TIMEOUT_S", 60)
        plan = autolaunch.plan("org/name", gpu="L4")
        hub.shutdown()
    assert plan.fits is None and f"HTTP {status}" in plan.notes[0] and advice in plan.notes[0]
