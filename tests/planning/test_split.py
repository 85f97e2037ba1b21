"""`autolaunch split`, and whether the simulated engines serve what it has promised."""

import dataclasses
import json
import os
import random
import shlex

import pytest

import gguf_files
import sharing
import sim
from autolaunch.api import reading
from autolaunch.api.split import split
from autolaunch.core.options import Options
from autolaunch.core.units import GIB
from autolaunch.planning import planner
from harness import cli
from sim import in_process
from sim.checkpoints import write_checkpoint


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    long = dataclasses.replace(sim.MODELS["Qwen3-8B"], context=131072)
    named = {**sim.MODELS, "long": long, "embedder": sharing.EMBEDDER}
    for name, model in named.items():
        write_checkpoint(folder / name, model)
    gguf_files.large(folder / "chat.gguf", 5)
    return folder


@pytest.fixture
def divide(models, monkeypatch):
    monkeypatch.chdir(models)
    return lambda *commands, gpu="L40S": split(commands, os.environ, Options(), gpu)


def gib(data):
    return [float(server["memory"].removesuffix("G")) for server in data["servers"]]


def contexts(data):
    return [server["context"] for server in data["servers"]]


def test_an_embedder_gets_what_it_needs_and_the_chat_model_the_rest(divide):
    small, large = (
        divide("vllm serve Qwen3-8B", "vllm serve embedder", gpu=gpu) for gpu in ("L40S", "H100")
    )
    assert small["fits"] and contexts(small) == contexts(large) == [40960, 8192]
    chat_gains, embedder_gains = (b - a for a, b in zip(gib(small), gib(large), strict=True))
    assert gib(small)[1] > 2 and embedder_gains < chat_gains / 10
    assert small["gpu"]["total_gib"] - 1.2 < sum(gib(small)) <= small["gpu"]["total_gib"] - 1


def test_a_context_that_was_left_out_is_cut_and_written_and_one_that_was_set_is_not(divide):
    data = divide("vllm serve long", "vllm serve long --max-model-len 16384")
    assert data["fits"] and contexts(data)[1] == 16384 and 2048 <= contexts(data)[0] < 131072
    assert data["servers"][0]["command"][-2:] == ["--max-model-len", str(contexts(data)[0])]
    assert divide(*["vllm serve long --max-model-len 131072"] * 2)["fits"] is False


def test_what_a_low_fraction_cannot_use_goes_to_the_other_server(divide):
    data = divide("vllm serve tiny --gpu-memory-utilization 0.1", "vllm serve Qwen3-8B")
    assert data["fits"] and gib(data)[0] < 5.5 and gib(data)[1] > 37
    data = divide("vllm serve Qwen3-8B --gpu-memory-utilization 0.1", "vllm serve tiny")
    assert data["fits"] is False and data["notes"][0].startswith("command 1: ")


def test_the_four_engines_share_a_card_and_each_gets_a_port(divide):
    data = divide(
        "python -m sglang.launch_server --model-path tiny",
        "trtllm-serve tiny",
        "llama-server -m chat.gguf -c 8192",
        "vllm serve tiny",
        "vllm serve tiny --port 8001",
    )
    assert data["fits"] and contexts(data) == [8192] * 5 and 6 < gib(data)[2] < 9
    assert data["servers"][3]["command"][-2:] == ["--port", "8002"]


def test_shares_never_exceed_the_card(divide):
    rng, verdicts = random.Random(0), set()
    for _ in range(12):
        names = rng.choices(["Qwen3-8B", "long", "tiny", "embedder", "32B"], k=rng.randint(2, 4))
        data = divide(*(f"vllm serve {name}" for name in names), gpu=rng.choice(["L4", "H100"]))
        assert data["fits"] == (sum(gib(data)) <= data["gpu"]["free_gib"] - 1)
        verdicts.add(data["fits"])
    assert verdicts == {True, False}


@pytest.mark.parametrize("gpu", ["L40S", "H100", "H200"])
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_each_share_holds_its_context_whether_it_starts_first_or_last(divide, engine, gpu):
    head = {"vllm": "vllm serve", "sglang": "python -m sglang.launch_server --model-path"}[engine]
    version, tried = sim.rig.DEFAULT_VERSIONS[engine], 0
    for names in (["Qwen3-8B", "tiny"], ["Qwen3-8B"] * 2, ["32B", "tiny"], ["32B", "Qwen3-8B"]):
        options = Options(engine_version=version)
        data = split([f"{head} {name}" for name in names], os.environ, options, gpu)
        for name, server, share in zip(names, data["servers"], gib(data), strict=True):
            for held in (0, sum(gib(data)) - share) if data["fits"] else ():
                options = Options(engine_version=version, memory=server["memory"])
                known = reading.read(server["command"], os.environ, options, gpu).known
                (card,) = known.inputs.placement.cards
                free = card.total_bytes - int(held * GIB)
                known.read_machine([dataclasses.replace(card, free_bytes=free)])
                argv = known.workload.edited(planner.plan(known.inputs, ()).edits).command.argv
                scenario = sim.Scenario(version, "", sim.MODELS[name])
                flags = argv[argv.index(name) + 1 :]
                launch = in_process.Machine(engine, scenario, [gpu], [held], flags).launch()
                assert launch.answers(min(server["context"], 8192)), (names, held)
                assert launch.facts["pool_tokens"] >= server["context"], (names, held)
                assert launch.ledger.used(0) / GIB - held < share + 0.5, (names, held)
                tried += 1
    assert tried


def test_the_bar_and_the_lines_are_printed_without_secrets(models):
    chat = "vllm serve Qwen3-8B --api-key s3cr3t-s3cr3t"
    done = cli("split", "--gpu", "L40S", chat, "vllm serve embedder", cwd=models)
    (bar,) = (line.strip(" []") for line in done.stdout.splitlines() if line.startswith("  ["))
    assert done.returncode == 0 and len(bar) == 72 and set(bar) == set("12.")
    assert done.stdout.splitlines()[-1].endswith("G vllm serve embedder --port 8001")
    assert "s3cr3t" not in done.stdout and '"$API_KEY"' in done.stdout


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["vllm serve 70B", "vllm serve tiny"], 1, "they do not fit"),
        (["vllm serve ./absent", "vllm serve tiny"], 75, "command 1: the model cannot be sized"),
        (["vllm serve tiny"], 2, "at least two"),
        (["vllm", "serve", "tiny", "--port", "1"], 2, "in quotes"),
        (["vllm serve tiny", "vllm serve 'tiny"], 2, "command 2: the command's quote"),
    ],
)
def test_exit_codes(models, words, code, said):
    done = cli("split", "--gpu", "L40S", *words, cwd=models)
    assert done.returncode == code and said in done.stdout + done.stderr


def test_the_printed_lines_serve_their_contexts_in_one_launch_in_either_order(rig, start):
    chat = rig(engine="sglang", gpus=["L40S"])
    rigs = [chat, rig(beside=chat), rig(beside=chat, model=sharing.EMBEDDER, task="embed")]
    chat.hold(0, 1)
    commands = [shlex.join(one.command()) for one in rigs]
    env = {**chat.env, "PATH": f"{chat.env['PATH']}:{rigs[1].venv / 'bin'}"}
    data = json.loads(cli("split", "--json", *commands, env=env).stdout)
    assert data["fits"] and contexts(data)[0] < 40960
    for boot, order in enumerate((1, -1), 1):  # the second one remembers the first
        runs = []
        for one, server in list(zip(rigs, data["servers"], strict=True))[::order]:
            runs.append(start(shlex.split(server["command_line"])[1:], one.env))
            assert runs[-1].ready()["context"] == server["context"]
            assert len(one.launches()) == boot
        for run in reversed(runs):
            run.stop()
