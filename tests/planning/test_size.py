"""`autolaunch size`: every row passes `plan`, and serves its load on the simulator."""

import json
import math
import random
import shlex

import pytest

import autolaunch
import gguf_files
import published
import sim
from benchmarks.launches import fleet
from harness import cli, records, shared
from published import write_model
from sim import in_process
from sim.checkpoints import write_checkpoint

CONTRACT = {"gpu", "count", "tensor_parallel", "replicas", "weights", "kv_cache", "users"}
CONTRACT |= {"decode_tokens_per_s_limit", "command"}
SIMULATED = {name: name for name in ("T4", "L4", "A10G", "L40S", "H100", "H200")}
SIMULATED |= {"RTX 4090": "RTX4090", "A100 80GB": "A100-80", "RTX PRO 6000": "RTXPRO6000"}
CARDS = [*SIMULATED, "B200", "GB300", "MI300X", "GB10", "RTX 4070", "24G"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for name, model in sim.MODELS.items():
        write_checkpoint(root / name, model)
    return root


def sized(model, *flags, engine="vllm", **options):
    return autolaunch.size([*published.HEADS[engine], model, *flags], **options)


def flag(row, name):
    return row["command"][row["command"].index(name) + 1] if name in row["command"] else None


def assert_passes_plan(row, users, tokens, **options):
    gpu, each = f"{row['count'] // row['servers']}x{row['gpu']}", math.ceil(users / row["servers"])
    plan = autolaunch.plan(
        row["command"], gpu=gpu, min_concurrency=each, request_tokens=tokens, **options
    )
    assert plan.fits and plan.changes == [] and plan.context >= tokens, (row, plan)
    assert users <= row["users"] <= plan.concurrency["typical"] * row["servers"], (row, plan)
    assert row["count"] == row["tensor_parallel"] * row["pipeline_parallel"] * row["replicas"]


@pytest.mark.parametrize("part", range(4))
def test_every_row_passes_plan(tmp_path, part):
    folders = [
        write_model(tmp_path / str(at), record["config"], record["weight_bytes"])
        for at, record in enumerate(records("measurements/modern.jsonl"))
    ] + [
        published.model_folder(shared("measurements"), folder.name, tmp_path)
        for folder in sorted(shared("measurements/models").iterdir())
    ]
    rng, rows, folders = random.Random(part), 0, folders[part::4]
    for folder in folders:
        users, tokens = round(10 ** rng.uniform(0, 3.5)), rng.choice([300, 2048, 16384, 32000])
        options = rng.choice([{}, {}, {"reserve": "3G"}, {"memory": "40G"}, {"pin": "tp"}])
        engine, gpus = rng.choice(list(published.HEADS)), rng.sample(CARDS, 3)
        found = sized(
            folder, engine=engine, users=users, request_tokens=tokens, gpu=gpus, **options
        )
        for row in found.setups:
            assert_passes_plan(row, users, tokens, **options)
        memory = [row["memory_gib"] for row in found.setups]
        assert memory == sorted(memory)
        rows += len(found.setups)
    assert rows >= 2 * len(folders)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_every_row_serves_its_load_on_the_simulator(tmp_path, engine):
    rng, version, rows = random.Random(3), sim.rig.DEFAULT_VERSIONS[engine], 0
    for model in fleet.MODELS:
        write_checkpoint(tmp_path / model.name, model)
        users, tokens = round(10 ** rng.uniform(0, 3)), rng.choice([512, 4096, 16384])
        load = {"users": users, "request_tokens": tokens, "engine_version": version}
        gpus = rng.sample(sorted(SIMULATED), 5)
        for row in sized(tmp_path / model.name, engine=engine, gpu=gpus, **load).setups:
            count, flags = (
                row["count"] // row["servers"],
                row["command"][len(published.HEADS[engine]) + 1 :],
            )
            scenario, card = sim.Scenario(version, "size", model), SIMULATED[row["gpu"]]
            launch = in_process.Machine(
                engine, scenario, [card] * count, [0] * count, flags
            ).launch()
            assert launch.answers(tokens - 1), (row, launch.cause)
            held = min(launch.facts["pool_tokens"] // tokens, launch.facts["seqs"])
            assert held * row["replicas"] >= users, (row, launch.facts)
            rows += 1
    assert rows > 4 * len(fleet.MODELS)


def test_no_row_could_do_with_fewer_gpus(models):
    load = {"users": 90, "request_tokens": 8192}
    for row in sized(models / "32B", gpu=["L40S", "H100", "H200"], **load).setups:
        is_plain = "fp8" not in (row["weights"], row["kv_cache"])
        for tp in (1, 2, 4, 8):
            for dp in range(1, (row["count"] - 1) // tp + 1):
                plan = autolaunch.plan(
                    [
                        "vllm",
                        "serve",
                        models / "32B",
                        "-tp",
                        tp,
                        "-dp",
                        dp,
                        "--max-model-len",
                        8192,
                    ],
                    gpu=row["gpu"],
                    min_concurrency=100,  # the margin of `size` is less than a tenth here
                    min_context=8192,
                    allow="" if is_plain else "fp8-kv,fp8-weights",
                )
                assert not plan.fits, (row, tp, dp)


def test_fp8_savings_are_combined_and_stand_beside_the_plain_setup(models):
    words = ["--users", "40", "--request-tokens", "16k", "--gpu", "H200", models / "32B"]
    done = cli("size", "--json", *words)
    least, plain = json.loads(done.stdout)["setups"]
    assert done.returncode == 0 and least.keys() >= CONTRACT
    assert [least[key] for key in ("count", "weights", "kv_cache")] == [1, "fp8", "fp8"]
    assert [plain[key] for key in ("count", "weights", "kv_cache")] == [2, "bf16", "bf16"]
    # A step reads 32 GB of weights, and 40 x 16,000 tokens of 128 KiB, at 4.8 TB/s.
    assert least["decode_tokens_per_s_limit"] == pytest.approx(4800 / (32 + 83.9), abs=2)
    python = autolaunch.size(models / "32B", users=40, request_tokens="16k", gpu="H200")
    assert python.as_json() == json.loads(done.stdout)


@pytest.mark.parametrize(
    ("name", "tp", "users", "tokens", "token_ms"),
    [  # on H200s, from the silicon sample of NVIDIA's ai-dynamo/aiconfigurator
        ("deepseek-ai/DeepSeek-R1", 8, 4, 5120, 7.11),
        ("deepseek-ai/DeepSeek-R1", 8, 64, 5120, 19.41),
        ("Qwen/Qwen3-235B-A22B-FP8", 2, 4, 1250, 16.0),
    ],
)
def test_decode_limit_is_above_published_speeds_and_near_them(
    tmp_path, name, tp, users, tokens, token_ms
):
    folder = published.model_folder(shared("measurements"), name, tmp_path)
    load = {"users": users, "request_tokens": tokens, "gpu": f"{tp}xH200", "pin": "tp,dp"}
    row = sized(folder, "-tp", tp, "--kv-cache-dtype", "fp8", **load).setups[0]
    assert 1 < row["decode_tokens_per_s_limit"] / (1000 / token_ms) < 10


def test_no_decode_limit_is_given_where_a_draft_can_beat_it(models):
    drafted = sized(models / "32B", "-sc", '{"method": "ngram"}', users=4, gpu="H200")
    assert drafted.setups[0]["decode_tokens_per_s_limit"] is None


def test_fp8_is_offered_only_where_it_saves_a_gpu_and_is_not_pinned(models):
    assert len(sized(models / "Qwen3-8B", users=4, gpu="H100").setups) == 1
    load = {"users": 40, "request_tokens": 16000, "gpu": "H200", "pin": "kv-cache-dtype"}
    assert {row["kv_cache"] for row in sized(models / "32B", **load).setups} == {"bf16"}


def test_cap_on_sequences_is_raised_or_else_met_with_replicas(models):
    load = {"users": 40, "gpu": "H100"}
    (raised,) = sized(models / "Qwen3-8B", "--max-num-seqs", "8", **load).setups
    assert (raised["count"], flag(raised, "--max-num-seqs")) == (1, "40")
    (kept,) = sized(models / "Qwen3-8B", "--max-num-seqs", "8", pin="max-num-seqs", **load).setups
    assert (kept["replicas"], flag(kept, "--data-parallel-size"), kept["users"]) == (5, "5", 40)


def test_bare_sglang_command_and_docker_line_are_sized(models):
    assert autolaunch.size(["sglang", "serve", models / "32B"], users=4, gpu="H100").fits
    line = f"docker run --gpus device=0 -v {models}:/m vllm/vllm-openai:v0.32.0 /m/70B"
    row = autolaunch.size(line, users=4, gpu="H100").setups[-1]
    assert row["command"][:8] == line.split() and "has to name" in row["warnings"][0]
    assert_passes_plan(row, 4, 2048)


@pytest.mark.parametrize(
    ("engine", "flags", "count"),
    [
        ("vllm", "-tp 2 -pp 2", 4),
        ("vllm", "-dp 4 -dpl 2", 4),
        ("sglang", "--tp-size 4 --attn-dp-size 4", 4),
    ],
)
def test_parallel_sizes_that_other_flags_depend_on_are_kept(models, engine, flags, count):
    (row,) = sized(models / "Qwen3-8B", *flags.split(), engine=engine, users=8, gpu="H100").setups
    assert flags in row["command_line"] and row["count"] == count
    assert_passes_plan(row, 8, 2048)


def test_load_beyond_one_machine_takes_copies_of_the_command(models):
    row = sized(models / "32B", users=100_000, gpu="H100").setups[-1]
    assert row["servers"] == row["replicas"] > 8 and flag(row, "--data-parallel-size") is None
    assert_passes_plan(row, 100_000, 2048)


def test_users_own_flags_stay_and_secrets_are_masked(models):
    flags = ["-tp", "8", "--max-model-len", "32768", "--api-key", "s3cret-key", "--port", "9"]
    found = sized(models / "Qwen3-8B", *flags, users=4, gpu="H100")
    assert found.setups[0]["command"][3:] == [*flags[2:5], "***", *flags[6:]]
    assert "s3cret" not in json.dumps(found.as_json())


def test_tensor_parallel_size_never_cuts_heads_or_quantized_blocks(tmp_path):
    def rows(name, gpu, **load):
        folder = published.model_folder(shared("measurements"), name, tmp_path)
        return sized(folder, gpu=gpu, **load).setups

    many = {"users": 300, "request_tokens": 16384}
    assert {row["tensor_parallel"] for row in rows("Qwen/Qwen2.5-7B-Instruct", "L4", **many)} <= {
        1,
        2,
        4,
    }
    # Its experts are 1,536 wide, and an eighth of that is no multiple of FP8's 128.
    (row,) = rows("Qwen/Qwen3-235B-A22B-FP8", "L40S", users=8)
    assert row["count"] == 8 and "--enable-expert-parallel" in row["command"]


def test_llama_cpp_gets_a_slot_and_its_cells_for_each_user(tmp_path):
    found = autolaunch.size(
        gguf_files.large(tmp_path / "m.gguf", 5), users=12, request_tokens=1024, gpu="L4"
    )
    (row,) = found.setups
    assert (found.engine, row["count"], row["users"]) == ("llamacpp", 1, 12)
    assert_passes_plan(row, 12, 1024)


def test_trtllm_has_no_replicas_so_its_command_is_copied(models):
    command = ["trtllm-serve", models / "Qwen3-8B", "--max_batch_size", "8"]
    load = {"users": 20, "request_tokens": 16384, "gpu": "H100", "pin": "max_batch_size"}
    (row,) = autolaunch.size(command, **load).setups
    assert (row["servers"], flag(row, "--max_num_tokens")) == (3, "16384")
    assert "NVIDIA" in autolaunch.size(command, users=1, gpu="MI300X").too_small[0]["reason"]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("--users 1 --gpu T4 70B", 1, "the weights take"),
        (
            "--users 400 --request-tokens 16K --gpu 2xH100 32B",
            1,
            "400 requests of 16,384 tokens need",
        ),
        ("--users 1 --request-tokens 50000 32B", 1, "longest context, 40,960"),
        ("--users 1 ./absent", 75, "no estimate"),
        ("32B", 2, "--users N"),
        ("--users 0 32B", 2, "--users wants a whole number"),
        ("--users 1.5 32B", 2, "--users wants a whole number"),
        ("--users 1 --request-tokens 0 32B", 2, "--request-tokens wants"),
        ("--users 1 --gpu Z9 32B", 2, "not a known GPU"),
        ("--users 1", 2, "no command or model"),
        ("--users 1 vllm serve 32B --gpu L4", 75, "Put it first"),
        ("32B --users", 2, "--users wants a value"),
    ],
)
def test_no_setup_is_explained(models, words, code, said):
    done = cli("size", *words.split(), cwd=models)
    assert done.returncode == code and said in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("users", [0, None, 2.5, True, "many"])
def test_python_refuses_what_is_no_number_of_users(models, users):
    with pytest.raises(ValueError, match="users wants"):
        autolaunch.size(models / "32B", users=users)


@pytest.mark.parametrize("users", ["40", "50,000"])
def test_table_has_80_columns_every_card_and_commands_that_can_be_pasted(models, users):
    words = ["32B", "--users", users, "--request-tokens", "16K", "--chat-template", "a  b"]
    text, rows = cli("size", *words, cwd=models).stdout, cli("size", "--json", *words, cwd=models)
    rows = json.loads(rows.stdout)["setups"]
    assert text.isascii() and max(map(len, text.splitlines())) <= 80
    assert all(row["gpu"] in text for row in rows) and "upper bound" in text
    first = text.partition("\n  [1] ")[2].replace("\\\n", "").partition("\n")[0]
    assert shlex.split(first) == rows[0]["command"]
