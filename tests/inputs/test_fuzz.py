"""Damaged input goes through each parser and on to its use. It gives a result or a clear error.

FUZZ_CASES sets the number of cases for each parser, and FUZZ_FROM the seed of the first.
"""

import contextlib
import importlib
import io
import json
import os
import random
import re
import shutil
import struct
import traceback
from pathlib import Path

import psutil
import pytest
import yaml

import gguf_files
import mutation
from autolaunch import profiles
from autolaunch.core import blocking, text
from autolaunch.core.failure import InputError
from autolaunch.core.measurements import Measurements
from autolaunch.diagnosis import rules
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.discovery.config_file import with_private_copy
from autolaunch.doctor import model as doctor
from autolaunch.engines import command_text
from autolaunch.host import cards
from autolaunch.integrations.systemd.carried import Carried
from autolaunch.planning import planner
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from autolaunch.state import records
from harness import ROOT
from knowing import known_of
from sim.checkpoints import MODELS, write_checkpoint

FIRST = int(os.environ.get("FUZZ_FROM", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("FUZZ_CASES", 25)))
COMMANDS = {
    "vllm": ["vllm", "serve", "model"],
    "sglang": ["python", "-m", "sglang.launch_server", "--model-path", "model"],
    "trtllm": ["trtllm-serve", "model"],
    "llamacpp": ["llama-server", "-m", "model.gguf"],
}
LOGS = sorted((ROOT / "tests/diagnosis/logs").glob("*.log"))
# Whatever the source may look up in a model's config.
KEYS = sorted(
    {
        key
        for folder in ("models", "engines", "doctor")
        for path in (ROOT / "autolaunch" / folder).glob("*.py")
        for key in re.findall(r'"([a-z]+(?:[_.][a-zA-Z]+)+|dtype|architectures)"', path.read_text())
    }
)
ROPE = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
CONFIG_FILES = {
    "vllm": {"max-model-len": 8192, "enforce-eager": True, "hf-overrides": {"rope_scaling": ROPE}},
    "sglang": {"mem-fraction-static": 0.95, "tp": 1, "lora-paths": ["a", "b"]},
    "trtllm": {
        "kv_cache_config": {"free_gpu_memory_fraction": 0.9, "dtype": "auto", "max_tokens": 9000},
        "cuda_graph_config": {"max_batch_size": 64, "batch_sizes": [1, 2]},
        "enable_chunked_prefill": True,
        "max_seq_len": 8192,
        "backend": "pytorch",
    },
}
OWN_PROFILE = {
    "format": 1,
    "vllm": {
        "causes": {"oom": [{"text": ["Error"], "match": r"\w{1,9}", "advice": "Lower {seqs}."}]},
        "measurements": [{"text": "max model len", "match": r"(?P<version>len) (?P<context>\d+)"}],
        "phases": {"graph": ["Capturing"]},
        "advice": {"no_kv_memory": "Raise {fraction}."},
        "flags": {"context": {"names": ["--context-window >=0.30"]}},
        "defaults": {
            "fraction": [{"versions": ">=0.30", "card": "X", "min_gib": 1, "value": 0.95}],
            "seqs": [{"value": 64}],
            "host": [{"value": "localhost"}],
        },
        "features": {"extensible": ">=0.34 <0.37"},
    },
    "common": {"harmless": ["nothing to see"]},
    "cards": {"L4": {"gib": 22.5, "gb": 24, "capability": 8.9, "aliases": ["X"], "unified": False}},
}


def run(subcommand, *words):
    out = io.TextIOWrapper(io.BytesIO(), write_through=True)
    with contextlib.redirect_stdout(out):
        importlib.import_module(f"autolaunch.cli.{subcommand}").main(words)
    printed = out.buffer.getvalue().decode()
    assert all(text.printable(line) == line for line in printed.split("\n"))
    if "--json" in words:
        json.dumps(json.loads(printed), allow_nan=False)


def plan(rng, command):
    options = [["--json"], ["--allow=fp8-kv,fp8-weights"], ["--min-context=32K"], ["--memory=9G"]]
    chosen = [word for option in options if rng.random() < 0.3 for word in option]
    run("plan", "--gpu", rng.choice(("L4", "2xH100")), *chosen, "--", *command)


def known_for(command):
    return known_of(command, os.environ, "L4")


def replan(known, evidence):
    if isinstance(decision := planner.plan(known.inputs, evidence), Plan):
        with with_private_copy(known.workload.edited(decision.edits)) as edited:
            argv = edited.command.argv
            command_text.pasteable(argv)


def saved(rng, path, sample, keys=(), dump=json.dumps):
    if rng.random() < 0.7:
        path.write_text(dump(mutation.of_tree(rng, sample, keys)))
    elif rng.random() < 0.3:
        path.write_text(mutation.of_numbers(rng, dump(sample), 0.2))
    else:
        path.write_bytes(mutation.of_bytes(rng, dump(sample).encode()))


def logs(rng):
    sample, name = rng.choice(LOGS), rng.choice(list(COMMANDS))
    lines = sample.read_text().split("\n")
    for literal in rng.sample(sorted(rules.index(name)), rng.choice((0, 3, 30))):
        lines.insert(rng.randint(0, len(lines)), f"ValueError: {literal.decode()} 12.5 GiB")
    data = mutation.of_numbers(rng, "\n".join(lines), rng.choice((0.02, 0.2))).encode()
    Path("log").write_bytes(data := mutation.of_bytes(rng, data))
    run("diagnose", *["--json"] * rng.randrange(2), "log")

    known = known_for(COMMANDS[rng.choice((name, sample.name.partition("-")[0]))])
    scanner = Scanner(known.workload.profile.name)
    scanner.feed(0, data)
    scanner.end()
    measured = Measurements.of(scanner.launch.measured)
    known.learn(scanner.launch.version, measured)
    replan(known, [Attempt({}, measured, known.inputs.placement.device, scanner.failure())])


def command_lines(rng):
    name = rng.choice(list(COMMANDS))
    words, flags = list(COMMANDS[name]), list(profiles.engine(name).flags.values())
    for _ in range(rng.choice((1, 2, 5))):
        flag = rng.choice(flags)
        spelling = rng.choice([*flag.spellings, *flag.spellings, "--other"])
        spelling = rng.choice((*[spelling] * 5, spelling[:-2], f"{spelling}.{rng.choice(KEYS)}"))
        inner = {"model": "model", "method": "eagle", "rope_scaling": ROPE, "image": 1, **ROPE}
        value = rng.choice(
            (
                rng.choice(mutation.NUMBERS) + rng.choice(("", "", "k", "Gi")),
                rng.choice(mutation.TEXTS),
                rng.choice(("1", "2", "0.5", "8192", "fp8", "none", "model", "CUDA0,CUDA7")),
                json.dumps(mutation.of_tree(rng, inner, KEYS)),
            )
        )
        if flag.variable and rng.random() < 0.3:
            words[:0] = ["env", f"{flag.variable}={value}"]
        else:
            words += rng.choice(([spelling, value], [f"{spelling}={value}"], [spelling]))
    if rng.random() < 0.2:
        words.insert(rng.randint(0, len(words)), rng.choice([*mutation.TEXTS, "env", "sh", "-C"]))
    command_text.pasteable(words)
    plan(rng, words)
    known = known_for(words)
    assert known.workload.endpoint.url
    Carried(known.workload)


def own_options(rng):
    names = [
        "min-context",
        "min-concurrency",
        "pin",
        "memory",
        "reserve",
        "allow",
        "gpu",
        "weights",
    ]
    names += ["engine", "engine-version", "request-tokens", "stall-timeout", "profile"]
    values = rng.choice((mutation.NUMBERS, mutation.TEXTS, ["1", "20", "4096", "9" * 15]))
    value = rng.choice(values) + rng.choice(("", "", "GiB", "K", "xL4", ".1"))
    command = rng.choice([*COMMANDS.values(), []])
    run("plan", "--gpu=L4", "--json", f"--{rng.choice(names)}={value}", *command)


def engine_config_files(rng):
    name = rng.choice(list(CONFIG_FILES))
    keys = [s[2:] for flag in profiles.engine(name).flags.values() for s in flag.spellings]
    saved(rng, Path("c.yaml"), CONFIG_FILES[name], keys, yaml.safe_dump)
    command = [*COMMANDS[name], "--config", "c.yaml"]
    plan(rng, command)
    changes = {"fraction": 0.5, "seqs": 8, "eager": True}
    with with_private_copy(known_for(command).workload.with_settings(changes)):
        pass


def model_configs(rng):
    shutil.rmtree("damaged", ignore_errors=True)
    write_checkpoint(Path("damaged"), MODELS[rng.choice(("Qwen3-8B", "GLM-5-NVFP4"))])
    config = json.loads(Path("damaged/config.json").read_text())
    config |= rng.choice(
        (
            {"rope_scaling": ROPE},
            {"sliding_window": 1024, "layer_types": ["sliding_attention", "full_attention"]},
            {"full_attention_interval": 4, "mamba_d_state": 16, "num_experts": 8},
            {"text_config": {"num_hidden_layers": 4}, "vision_config": {"depth": 2}},
        )
    )
    saved(rng, Path("damaged/config.json"), config, KEYS)
    use_damaged_model(rng)


def safetensors_files(rng):
    shutil.rmtree("damaged", ignore_errors=True)
    write_checkpoint(Path("damaged"), MODELS["tiny"])
    config, index, shard = (next(Path("damaged").glob(g)) for g in ("c*", "*.index.*", "*ors"))
    config.write_text(config.read_text().replace("torch_dtype", "other"))
    if rng.random() < 0.5:
        saved(rng, index, json.loads(index.read_text()))
    else:
        saved(rng, shard, {"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
        header = shard.read_bytes()
        length = rng.choice((len(header), len(header), rng.getrandbits(rng.choice((8, 64)))))
        shard.write_bytes(struct.pack("<Q", length) + header + bytes(4))
    use_damaged_model(rng)


def use_damaged_model(rng):
    command = [*COMMANDS[rng.choice(("vllm", "sglang", "trtllm"))][:-1], "damaged"]
    plan(rng, command)
    known = known_for(command)
    [*doctor.files(known.workload), *doctor.tokenizer(known.workload)]


def gguf_headers(rng):
    keys = dict(gguf_files.QWEN3_8B)
    names = [*keys, *(key for key in KEYS if "." in key or "layers" in key or "interval" in key)]
    names += ["ssm.conv_kernel", "ssm.inner_size", "ssm.state_size", "vocab_size", "host_bytes"]
    for _ in range(rng.choice((0, 1, 3))):
        values = (
            0,
            1,
            7,
            2**32 - 1,
            0.5,
            float("nan"),
            True,
            "",
            [0],
            [1, 0],
            [1] * 5000,
            [0.5],
            ["a"],
        )
        keys[rng.choice(names)] = rng.choice(values)
    path = gguf_files.large(Path("damaged.gguf"), 5, keys, rng.choice(("qwen3", "gemma3")), vocab=3)
    if rng.random() < 0.5:
        with path.open("r+b") as file:
            head = mutation.of_bytes(rng, file.read(800))
            file.seek(0)
            file.write(head)
            file.truncate(rng.choice((len(head), path.stat().st_size)))
    command = ["llama-server", "-m", path.name, *["-c", "900000", "-ngl", "99"] * rng.randrange(2)]
    plan(rng, command)
    list(doctor.files(known_for(command).workload))


def own_profiles(rng):
    keys = [
        "unless",
        "raised",
        "lever",
        "min_tp",
        "crashes",
        "frames",
        "sglang",
        "port",
        "fraction",
    ]
    saved(rng, Path("own.yaml"), OWN_PROFILE, keys, yaml.safe_dump)
    try:
        run("diagnose", "--profile=own.yaml", str(rng.choice(LOGS)))
        run("plan", "--profile=own.yaml", "--gpu=L4", *COMMANDS["vllm"])
    finally:
        profiles.use([])
        rules.index.cache_clear()


def state_files(rng):
    record = json.loads((ROOT / "tests/state/state-format-1.json").read_text())
    event = {"time": "2026-01-01T00:00:00+00:00", "command": ["vllm"], "evidence": ["a"]}
    event |= {"event": rng.choice(("start", "ready", "failure")), "summary": "b", "context": 1}
    note = {"format": 1, "pid": os.getpid(), "started": psutil.Process().create_time()}
    note |= {"state": "serving", "since": event["time"], "command": ["vllm"], "context": 1}
    files = {"settings/a-b.json": record, "history.jsonl": event, "running/1.json": note}
    damaged = rng.choice([*files, "settings/a-b.json"])
    for name, sample in files.items():
        Path("state", name).parent.mkdir(parents=True, exist_ok=True)
        Path("state", name).write_text(json.dumps(sample))
    keys = ["context", "seqs", "batch_tokens", "graph_size", "pool_bytes", "eager", "gpu_layers"]
    saved(rng, Path("state", damaged), files[damaged], keys)
    run("status", "--state-dir=state", *(o for o in ("--json", "--history") if rng.random() < 0.5))
    for record in records.readable(Path("state")):
        known = known_for(COMMANDS["sglang"])
        known.read_machine(cards.lookup(rng.choice(("L4", "RTX PRO 6000"))))
        planner.resume(known.inputs, record.attempts, rng.random() < 0.5)
        replan(known, record.attempts)


PARSERS = [logs, command_lines, own_options, engine_config_files, model_configs, safetensors_files]
PARSERS += [gguf_headers, own_profiles, state_files]


@pytest.mark.timeout(120 + len(SEEDS))
@pytest.mark.parametrize("parser", PARSERS)
def test_damaged_input_gives_a_result_or_a_clear_error(parser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No word of a made-up command is ever run, and the hub is never asked.
    monkeypatch.setattr(blocking, "program", lambda *_, **__: None)
    write_checkpoint(Path("model"), MODELS["Qwen3-8B"])
    gguf_files.large(Path("model.gguf"), 5)
    crashes, results = {}, 0
    for seed in SEEDS:
        try:
            parser(random.Random(seed))
            results += 1
        except InputError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [
                f"{Path(f.filename).name}:{f.lineno}" for f in frames if ".venv" not in f.filename
            ]
            crashes.setdefault(ours[-1], f"FUZZ_FROM={seed} {ours[-4:]} {error!r:.120}")
    assert not crashes, "\n".join(crashes.values())
    assert results >= len(SEEDS) // 20, "nearly every case is refused, so little is reached"
