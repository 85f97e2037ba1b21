"""The user's command is read as the engine reads it, and survives our edits whole."""

import json
import shlex
import subprocess

import pytest

import autolaunch
import published
from autolaunch import profiles
from autolaunch.core.hardware import Placement
from autolaunch.core.options import Options
from autolaunch.discovery.workload import read_command
from autolaunch.engines import command_text
from harness import cli, records, shared

# Their `gpus` comes from a manifest, from srun or from the host, as each one's note says.
GPUS_NOT_IN_THE_COMMAND = ("vllm-lws-ray", "trtllm-llmapi-launch", "llama-cpu-moe-ctx0")


def read(line, version=None, env=None):
    return read_command(shlex.split(line), env or {}, Options(engine_version=version))


def reductions(plan):
    """Some of the published commands were written for older releases, and are migrated."""
    return [one["reason"] for one in plan.changes if " is rejected by " not in one["reason"]]


def published_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for record in records("commands/commands.jsonl"):
        for name, text in record.get("files", {}).items():
            (tmp_path / name).write_text(text)
        if record["engine"] in profiles.engine_names():
            yield record


def test_every_published_command_is_understood(tmp_path, monkeypatch):
    for record in published_commands(tmp_path, monkeypatch):
        plan = autolaunch.plan(record["argv"], gpu="16xH200")
        means = dict(record["means"])
        if record["id"] in GPUS_NOT_IN_THE_COMMAND:
            means["gpus"] = plan.asked["gpus"]
        assert (plan.engine, plan.asked) == (record["engine"], means), record["id"]
        assert plan.fits is not False and reductions(plan) == [], record["id"]
        assert "example-key" not in json.dumps(plan.as_json())


def test_offload_quantization_on_load_and_several_nodes_are_not_refused_or_changed(
    tmp_path, monkeypatch
):
    heavy = published.model_folder(shared("measurements"), "Qwen/Qwen3-32B", tmp_path)
    wanted = {
        "vllm-qlora-two-adapters",
        "vllm-conda-rerank",
        "vllm-dp-offload",
        "sglang-ktransformers",
    }
    wanted |= {
        "vllm-kimi-dp-head",
        "vllm-kimi-dp-headless",
        "sglang-k8s-rank1",
        "vllm-repeated-context",
    }
    for record in published_commands(tmp_path, monkeypatch):
        if record["id"] in wanted:
            wanted.remove(record["id"])
            argv = [heavy if word == record["means"]["model"] else word for word in record["argv"]]
            plan = autolaunch.plan(argv, gpu="8xT4", engine_version=None)
            assert plan.cause is None, record["id"]
            assert reductions(plan) in ([], ["which is the model's limit"]), record["id"]
    assert not wanted


@pytest.mark.parametrize(
    ("line", "typed"),
    [
        ("vllm serve m --max_model_len=32k", {"context": 32000}),
        ("vllm serve m --max-model-len 32K", {"context": 32768}),
        ("vllm serve m --max-model 1.5k --gpu-mem .5", {"context": 1500, "fraction": 0.5}),
        ("vllm serve m --max-model-len 1 --max-model-len -1", {"context": -1}),
        ("vllm serve m --device-memory-utilization 0.4 -tp=2", {"fraction": 0.4, "tp": 2}),
        ("vllm serve --port 1 --model=m", {"port": 1}),
        ("vllm serve --enforce-eager m --no-enforce-eager", {"eager": False}),
        ("vllm serve --foo bar --port 1 m", {"port": 1}),
        ("vllm serve --foo bar m", {}),
        ("vllm serve m --tokenizer-mode x --max-num 3 --config_format hf", {"config_format": "hf"}),
        ("python3 -u -X dev /src/vllm/entrypoints/openai/api_server.py --model m", {}),
        ("uv run -m sglang.launch_server --model m --context-len 32Ki", {"context": 32768}),
        ("sglang serve m --mem-frac=0.7 --tp 2 --dp 2", {"fraction": 0.7, "tp": 2, "dp": 2}),
        ("sglang serve m --context_length 5 --chunked-prefill-size -1", {"batch_tokens": -1}),
    ],
)
def test_spellings(line, typed):
    assert read(line).arguments.values == {"model": "m", **typed}


@pytest.mark.parametrize(
    ("line", "version", "changes", "edited"),
    [
        (
            "vllm serve m --gpu_mem=.9 --x y",
            None,
            {"fraction": 0.8},
            "vllm serve m --gpu_mem=0.8 --x y",
        ),
        (
            "vllm serve m --lora-modules a=b c=d",
            "0.30.0",
            {"context": -1},
            "+ --max-model-len auto",
        ),
        ("vllm serve m", "0.11.0", {"graph_size": 8}, "+ --cuda-graph-sizes 8"),
        ("sglang serve m", "0.5.13", {"graph_size": 8}, "+ --cuda-graph-max-bs 8"),
        ("sglang serve m", "0.5.14", {"graph_size": 8}, "+ --cuda-graph-max-bs-decode 8"),
        (
            "sglang serve m",
            "0.5.10",
            {"eager": True},
            "+ --disable-cuda-graph --disable-piecewise-cuda-graph",
        ),
        ("env MAX_JOBS=9 vllm serve m", None, {"compile_jobs": 2}, "env MAX_JOBS=2 vllm serve m"),
    ],
)
def test_edits(line, version, changes, edited):
    assert shlex.join(read(line, version).with_settings(changes).command.argv) == edited.replace(
        "+", line
    )


def test_unknown_version_gets_only_flags_that_every_version_has():
    workload = read("vllm serve m")
    assert not workload.adapter.memory_model(workload, Placement()).fits_context_itself
    assert [
        read("sglang serve m --port 1").can_write(key)
        for key in ("graph_size", "eager", "fraction")
    ] == [False, False, True]


def test_command_line_outranks_the_config_file_and_a_joined_config_is_not_read(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "\ufeffmodel: a\r\nport: 5\r\nmax-model-len: 8K\r\nenforce-eager: true\r\n"
    )
    typed = read(f"env -C {tmp_path} vllm serve b --port 6 --config c.yaml").arguments.values
    assert (typed["model"], typed["port"], typed["context"], typed["eager"]) == ("b", 6, 8192, True)
    joined = read(f"vllm serve b --config={tmp_path}/c.yaml")
    assert "port" not in joined.arguments.values and "ignores" in joined.arguments.notes[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("api-key: s3cret: x", "line 1"),
        ("- a", "flag: value"),
        ("a: " + "[" * 200_000, "nesting"),
        ("#" * 2_000_000, "larger than"),
        (None, "No such file"),
    ],
    ids=range(5),
)
def test_config_file_that_cannot_be_read_is_named(tmp_path, text, said):
    if text:
        (tmp_path / "c.yaml").write_text(text)
    done = cli("vllm", "serve", "m", "--config", tmp_path / "c.yaml")
    assert done.returncode == 78 and said in done.stderr and "s3cret" not in done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "no command"),
        (["./start.sh", "--port", "1"], "no known engine"),
        (["vllm", "chat"], "no known engine"),
        (["bash", "-c", "cd /x && A=1 vllm serve m"], "'cd /x && A=1 autolaunch vllm serve m'"),
        (["srun", "-N1", "python", "-m", "sglang.launch_server"], "srun -N1 autolaunch python -m"),
        (["sh", "-c", "vllm serve m --api-key s3cret"], '"$API_KEY"'),
        (["A=1", "vllm", "serve", "m"], "autolaunch env A=1 vllm"),
        (["--port", "1", "vllm", "serve", "m"], "--port is not an option"),
        (["--min-context", "x", "vllm", "serve", "m"], "--min-context wants"),
        (["--max-attempts", "0", "vllm", "serve", "m"], "1 or more"),
        (["--stall-timeout", "nan", "vllm", "serve", "m"], "--stall-timeout"),
        (["--profile", "--", "vllm", "serve", "m"], "--profile wants a value"),
        (["--allow", "all", "vllm", "serve", "m"], "more-memory"),
        (["--pin", "context-length", "vllm", "serve", "m"], "max-model-len"),
        (["--events", "/no/such/folder/e", "vllm", "serve", "m"], "No such file"),
    ],
)
def test_wrong_use_exits_2_and_says_what_to_do(words, said):
    done = cli(*words)
    assert done.returncode == 2 and said in done.stderr and "s3cret" not in done.stderr
    assert all(line.startswith("autolaunch: ") for line in done.stderr.splitlines())


def test_options_come_from_variables_and_flags_outrank_them(monkeypatch):
    monkeypatch.setenv("AUTOLAUNCH_MIN_CONTEXT", "lots")
    assert "AUTOLAUNCH_MIN_CONTEXT" in cli("plan", "vllm", "serve", "m").stderr
    assert cli("plan", "--min-context", "8K", "--gpu", "L4", "vllm", "serve", "m").returncode == 75


def test_engine_option_names_a_program_that_takes_its_flags():
    plan = autolaunch.plan("python my_server.py --model m --port 9", engine="vllm", gpu="L4")
    assert (plan.asked["model"], plan.asked["port"]) == ("m", 9)


def test_pasted_text_gives_back_every_word():
    words = [
        "a b",
        "",
        "$(id)",
        "it's",
        "x\ny\x1b",
        "é",
        '{"token": "t0k"}',
        "--hf-token=t0k",
        "s3://u:pw@h/m",
    ]
    line = command_text.pasteable(["printf", "%s\\0", *words])
    variables = {name: value for value, name in command_text.secrets(words).items()}
    printed = subprocess.check_output(["bash", "-c", line], env=variables).decode()
    assert printed.split("\0")[:-1] == words
    assert line.isprintable() and "t0k" not in line and "pw" not in line


@pytest.mark.parametrize(
    "word",
    [
        "https://h/v1?a=1&api_key=SEKRET&b=2",
        "--endpoint=https://h/?token=SEKRET",
        '{"api_keys": ["SEKRET", "SEKRET2"]}',
        "{'password': 'SEKRET'}",
        "--env=HF_TOKEN=SEKRET",
        'export HF_TOKEN="SEKRET"; vllm serve m --api-key SEKRET2|tee log &',
    ],
)
def test_secret_inside_a_word_is_hidden_and_the_rest_survives(word):
    hidden = command_text.secrets([word])
    line = command_text.pasteable(["printf", "%s", word])
    variables = {name: value for value, name in hidden.items()}
    assert "SEKRET" not in line and set(hidden) <= {"SEKRET", "SEKRET2"}
    assert subprocess.check_output(["bash", "-c", line], env=variables).decode() == word


def test_what_only_looks_like_a_secret_is_kept():
    words = ['{"eos_token": "</s>", "classifier_from_token": ["no"]}', "--hf-token", "t", "model"]
    assert list(command_text.secrets([*words, "--max-total-tokens", "5"])) == ["t"]
    assert read("vllm serve --hf-token t model").arguments.values["model"] == "model"
    assert read("vllm serve model --hf-token --port 1").arguments.invalid == []


def test_usage_error_repeats_no_key():
    assert "SEKRET" not in cli("status", "vllm", "serve", "m", "--api-key", "SEKRET").stderr
