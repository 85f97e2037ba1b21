"""A command for an older engine is rewritten, and a command that works is left alone."""

import json
import random
import shlex
from dataclasses import replace

import pytest
import yaml

from autolaunch import profiles
from autolaunch.core.edit import Cost
from autolaunch.core.failure import Failure, UsageError
from autolaunch.core.options import Options
from autolaunch.discovery import engine_flags
from autolaunch.discovery.workload import read_command
from autolaunch.models.shape import Model
from autolaunch.planning import migration
from autolaunch.profiles import migration_table
from harness import ROOT, records

HEADS = {
    "vllm": "vllm serve org/model",
    "sglang": "python -m sglang.launch_server --model-path org/model",
    "llamacpp": "llama-server -m model.gguf",
    "trtllm": "trtllm-serve org/model",
}
YARN = '{"rope_type": "yarn", "factor": 4.0}'
QWEN = {"rope_theta": 1e6, "rope_scaling": None, "max_position_embeddings": 32768}


def workload_of(engine, version, flags, env=None, config=QWEN):
    argv = shlex.split(f"{HEADS[engine]} {flags}")
    workload = read_command(argv, env or {}, Options(engine_version=version))
    return replace(workload, model=Model(config=config))


def flags_after(workload, edits):
    head = HEADS[workload.profile.name].split()
    argv = workload.edited(edits).command.argv
    assert list(argv[: len(head)]) == head
    return shlex.join(argv[len(head) :])


def rejected(*lines):
    return Failure("bad_arguments", lines)


@pytest.mark.parametrize(
    ("engine", "version", "old", "new"),
    [
        ("vllm", "0.32.0", "--swap-space 4 --disable-log-requests --port 1", "--port 1"),
        ("vllm", "0.32.0", "--swap_space=4 --device cuda --no-enable-reasoning", ""),
        ("vllm", "0.35.0", "--swap-space 4 --disable-log-requests", "--disable-log-requests"),
        ("vllm", "0.32.0", "--task classify", "--runner pooling --convert classify"),
        ("vllm", "0.32.0", "--task generate --port 1", "--port 1 --runner generate"),
        ("vllm", "0.32.0", "--cuda-graph-sizes 64", "--max-cudagraph-capture-size 64"),
        ("vllm", "0.32.0", "--cuda-graph-sizes 1 2 8", "--cudagraph-capture-sizes 1 2 8"),
        ("vllm", "0.32.0", "--enable-chunked-prefill=False", "--no-enable-chunked-prefill"),
        (
            "vllm",
            "0.32.0",
            "--limit-mm-per-prompt image=1,video=0",
            """--limit-mm-per-prompt '{"image": 1, "video": 0}'""",
        ),
        (
            "vllm",
            "0.32.0",
            "--num-speculative-tokens 5 --speculative-model org/draft",
            """--speculative-config '{"model": "org/draft", "num_speculative_tokens": 5}'""",
        ),
        (
            "vllm",
            "0.32.0",
            "--eplb-config.window_size 9 --eplb-window-size 1 --eplb-log-balancedness",
            """--eplb-config '{"window_size": 9, "log_balancedness": true}'""",
        ),
        (
            "vllm",
            "0.32.0",
            "--guided-decoding-backend xgrammar:disable-any-whitespace",
            "--structured-outputs-config "
            """'{"backend": "xgrammar", "disable_any_whitespace": true}'""",
        ),
        (
            "vllm",
            "0.32.0",
            """--override-pooler-config '{"pooling_type": "MEAN", "normalize": false}'""",
            """--pooler-config '{"pooling_type": "MEAN", "use_activation": false}'""",
        ),
        (
            "vllm",
            "0.32.0",
            "-O.level=3 -O.pass_config.enable_noop=true",
            """--compilation-config '{"pass_config": {"eliminate_noops": true}, "mode": 3}'""",
        ),
        (
            "vllm",
            "0.35.0",
            "--log-config-file /etc/log.json",
            """--logging-config '{"pylogging_config_file": "/etc/log.json"}'""",
        ),
        (
            "vllm",
            "0.11.2",
            f"--rope-scaling '{YARN}'",
            f"""--hf-overrides '{{"rope_scaling": {YARN}}}'""",
        ),
        ("sglang", "1.0.1", "--tp 8 --dp 4 --enable-dp-attention", "--tp 8 --attn-dp-size 4"),
        ("sglang", "1.0.1", "--enable-dp-attention --tp 8", "--tp 8"),
        ("sglang", "1.0.1", "--enable-ep-moe --tp-size=8", "--tp-size=8 --ep-size 8"),
        ("sglang", "1.0.1", "--cuda-graph-max-bs=8", "--cuda-graph-max-bs-decode=8"),
        ("sglang", "1.0.1", "--tool-call-parser qwen25", "--tool-call-parser qwen"),
        ("sglang", "1.0.1", "--nsa-prefill fa3", "--dsa-prefill-backend fa3"),
        ("sglang", "0.5.10", "--nsa-prefill fa3", "--nsa-prefill-backend fa3"),
        ("sglang", "1.0.1", "--enable-flashinfer-moe", "--moe-runner-backend flashinfer_cutlass"),
        ("sglang", "1.0.1", "--enable-deepep-moe --moe-a2a-backend mori", "--moe-a2a-backend mori"),
        (
            "sglang",
            "1.0.1",
            "--disable-cuda-graph --disable-piecewise-cuda-graph",
            "--disable-decode-cuda-graph --disable-prefill-cuda-graph",
        ),
        (
            "sglang",
            "1.0.1",
            "--enable-nsa-prefill-context-parallel --nsa-prefill-cp-mode in-seq-split",
            "--cp-strategy zigzag --enable-prefill-cp",
        ),
        ("llamacpp", "9222.0", "-fa --draft-max 16", "-fa on --spec-draft-n-max 16"),
        ("llamacpp", "10884.0", "--mlock --no-mmap", "--load-mode mlock"),
    ],
)
def test_old_command_is_rewritten(engine, version, old, new):
    workload = workload_of(engine, version, old)
    found = migration.before_launch(workload)
    assert (flags_after(workload, found.edits), found.blocked, found.warnings) == (new, (), ())
    assert all(edit.reason for edit in found.edits) and found.advice


@pytest.mark.parametrize(
    ("engine", "version", "flags"),
    [
        ("vllm", "0.17.1", "--swap-space 4"),
        ("vllm", "0.18.0rc1", "--swap-space 4"),
        ("vllm", "0.18.0.dev5+g1a2b3c4", "--swap-space 4"),
        ("vllm", None, "--swap-space 4"),
        ("vllm", "0.11.2", "--guided-decoding-backend xgrammar --task embed"),
        ("vllm", "0.25.0", "--device 0"),
        ("vllm", "0.32.0", """-O3 --limit-mm-per-prompt '{"image": 1}' -cc.mode=3"""),
        ("sglang", "0.5.19", "--cuda-graph-max-bs 8 --nsa-decode fa3 --attention-backend nsa"),
        ("llamacpp", "9222.0", "-fa off --no-mmap"),
        ("trtllm", "1.3.0", "--backend trt"),
    ],
)
def test_nothing_is_changed_unless_the_engine_is_certain_to_reject_it(engine, version, flags):
    assert migration.before_launch(workload_of(engine, version, flags)) == migration.Migration()


def test_fork_that_kept_a_flag_and_a_program_with_its_own_flags_are_left_alone():
    workload = workload_of("vllm", "0.32.0", "--swap-space 4")
    assert not migration.before_launch(workload, {"--swap-space"}).edits
    options = Options(engine="vllm", engine_version="0.32.0")
    own = read_command(["python", "mine.py", "--task", "embed"], {}, options)
    assert migration.before_launch(own) == migration.Migration()


def test_published_command_that_works_on_its_version_gets_no_edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").touch()  # which one of them names, and the data does not hold
    for row in records("commands/known-good.jsonl"):
        workload = read_command(row["argv"], row["env"], Options(engine_version=row["version"]))
        found = migration.before_launch(workload)
        assert (found.edits, found.blocked, found.advice) == ((), (), ()), row["id"]
        assert not any("Did you mean" in warning for warning in found.warnings), row["id"]


def test_published_command_gets_no_edit_on_a_release_that_has_its_flags(tmp_path, monkeypatch):
    """These name no version, so each must pass on an unknown one and on some known one."""
    monkeypatch.chdir(tmp_path)
    for row in records("commands/commands.jsonl"):
        for name, text in row.get("files", {}).items():
            (tmp_path / name).write_text(text)
        workload = read_command(row["argv"], {}, Options())
        assert migration.before_launch(workload) == migration.Migration(), row["id"]
        path = ROOT / f"profiles/origins/flags/{row['engine']}.yaml"
        history, given = yaml.safe_load(path.read_text()) or {}, set(row["argv"])
        releases = [release for release, added in history.items() if given & set(added)]
        for release in releases[-1:]:  # the first that has them all
            found = migration.before_launch(replace(workload, version_text=release))
            assert not found.advice, (row["id"], release)


@pytest.mark.parametrize(
    ("flags", "config", "parameters"),
    [
        (
            """--rope-scaling '{"type": "linear", "factor": 2}' --rope-theta 5""",
            {"rope_parameters": {"rope_type": "default", "rope_theta": 9}},
            {"rope_type": "linear", "rope_theta": 5, "factor": 2},
        ),
        (
            "--rope-theta 5",
            {"rope_theta": 9, "rope_scaling": {"rope_type": "llama3", "factor": 8}},
            {"rope_type": "llama3", "rope_theta": 5, "factor": 8},
        ),
    ],
)
def test_rope_keeps_the_models_own_parameters_and_other_overrides(flags, config, parameters):
    workload = workload_of("vllm", "0.32.0", f"""--hf-overrides '{{"a": 1}}' {flags}""", {}, config)
    name, value = shlex.split(flags_after(workload, migration.before_launch(workload).edits))
    assert (name, json.loads(value)) == ("--hf-overrides", {"a": 1, "rope_parameters": parameters})


def test_yarn_keeps_the_models_theta_and_the_context_that_it_gave():
    workload = workload_of("vllm", "0.32.0", f"--rope-scaling '{YARN}'")
    (value,) = workload.edited(migration.before_launch(workload).edits).given("--hf-overrides")
    added = {"rope_theta": 1e6, "original_max_position_embeddings": 32768}
    expected = {"rope_parameters": json.loads(YARN) | added, "max_position_embeddings": 131072}
    assert json.loads(value) == expected


@pytest.mark.parametrize(
    ("flags", "config", "said"),
    [
        (f"--rope-scaling '{YARN}'", {}, "config could not be read"),
        ("--rope-scaling yarn", QWEN, "no JSON object"),
        ("""--rope-scaling '{"rope_type": "yarn"}'""", QWEN, "factor is no positive number"),
        ("--rope-theta 5 --hf-overrides {broken", QWEN, "cannot be read as JSON"),
        ("--task embed --runner pooling", QWEN, "cannot be told from those around it"),
    ],
)
def test_flag_that_cannot_be_translated_is_not_dropped(flags, config, said):
    found = migration.before_launch(workload_of("vllm", "0.32.0", flags, {}, config))
    assert not found.edits and not found.blocked and said in found.warnings[0]


def test_model_after_an_old_flag_is_never_removed_with_it():
    for flags in ("--enable-reasoning", "--swap-space 4", "--eplb-window-size 4 --eplb-config {}"):
        command = f"vllm serve {flags} model --port 1"
        workload = read_command(command.split(), {}, Options(engine_version="0.32.0"))
        assert "model" in workload.edited(migration.before_launch(workload).edits).command.argv


def test_change_to_the_answers_is_not_automatic():
    workload = workload_of("vllm", "0.32.0", "--calculate-kv-scales --swap-space 4")
    found = migration.before_launch(workload)
    assert flags_after(workload, found.edits) == "--calculate-kv-scales"
    assert [(e.target, e.cost) for e in found.blocked] == [("--calculate-kv-scales", Cost.ANSWERS)]


def test_config_file_is_migrated_too(tmp_path):
    path = tmp_path / "vllm.yaml"
    path.write_text("swap_space: 4\ncalculate-kv-scales: false\nlimit-mm-per-prompt: image=2\n")
    workload = workload_of("vllm", "0.32.0", f"--config {path}")
    found = migration.before_launch(workload)
    edited = workload.edited(found.edits)
    assert edited.config == {"calculate-kv-scales": False} and not found.blocked
    assert edited.given("--limit-mm-per-prompt") == ('{"image": 2}',)


def test_rejected_variable_is_translated():
    env = {"SGL_ENABLE_JIT_DEEPGEMM": "0", "SGLANG_USE_CUDA_IPC_TRANSPORT": "1", "SGL_MINE": "1"}
    workload = workload_of("sglang", "1.0.1", "", env)
    edits = migration.before_launch(workload).edits
    assert workload.edited(edits).command.env == {
        "SGLANG_ENABLE_JIT_DEEPGEMM": "0",
        "SGL_MINE": "1",
    }
    assert flags_after(workload, edits) == "--mm-feature-transport cuda_ipc"


def test_ignored_variable_gets_a_warning_and_no_edit():
    env = {"VLLM_ATTENTION_BACKEND": "FLASHINFER"}
    said = "As of vLLM 0.15, VLLM_ATTENTION_BACKEND is ignored; use --attention-backend FLASHINFER."
    found = migration.before_launch(workload_of("vllm", "0.32.0", "", env))
    assert found == migration.Migration(warnings=(said,))
    assert not migration.before_launch(workload_of("vllm", "0.14.0", "", env)).warnings


ERRORS = [
    (
        "vllm",
        "--swap-space 4 --task embed --disable-log-requests",
        "vllm: error: unrecognized arguments: --swap-space 4 --task embed",
        "--disable-log-requests --runner pooling --convert embed",
    ),
    (
        "vllm",
        "--device cuda",
        "vllm serve: error: ambiguous option: --device could match --device-ids, --device-memory",
        "",
    ),
    (
        "vllm",
        "--limit-mm-per-prompt image=2",
        "vllm: error: argument --limit-mm-per-prompt: Value image=2 cannot be converted to x.",
        """--limit-mm-per-prompt '{"image": 2}'""",
    ),
    (
        "sglang",
        "--cuda-graph-max-bs 8 --disable-cuda-graph",
        "sglang serve: error: ambiguous option: --cuda-graph-max-bs could match --cuda-graph-max",
        "--cuda-graph-max-bs-decode 8 --disable-cuda-graph",
    ),
    (
        "sglang",
        "--attention-backend nsa",
        "sglang serve: error: argument --attention-backend: nsa was removed in SGLang 1.0; use dsa",
        "--attention-backend dsa",
    ),
    (
        "llamacpp",
        "-fa -ngl 9",
        """error while handling argument "-fa": error: unknown value for --flash-attn: '-ngl'""",
        "-fa on -ngl 9",
    ),
    (
        "llamacpp",
        "--draft-max 8",
        'error while handling argument "--draft-max": the argument has been removed. use --spec',
        "--spec-draft-n-max 8",
    ),
    ("llamacpp", "--no-mmap", "error: invalid argument: --no-mmap", "--load-mode none"),
    (
        "trtllm",
        "--backend trt",
        "Error: Invalid value for '--backend': 'trt' is not one of 'pytorch', 'tensorrt'.",
        "--backend tensorrt",
    ),
    (
        "trtllm",
        "--fail_fast_on_attention_window_too_large",
        "Error: No such option: --fail_fast_on_attention_window_too_large",
        "",
    ),
]


@pytest.mark.parametrize(("engine", "old", "error", "new"), ERRORS)
def test_what_the_error_names_is_rewritten_on_an_unknown_version(engine, old, error, new):
    workload = workload_of(engine, None, old)
    assert flags_after(workload, migration.after_error(workload, rejected(error)).edits) == new


@pytest.mark.parametrize(("engine", "old", "error", "new"), ERRORS)
def test_log_alone_gives_the_same_edits(engine, old, error, new):
    found = migration.for_log(engine, [error], None)
    assert flags_after(workload_of(engine, None, old), found.edits) == new and found.advice


@pytest.mark.parametrize(
    "line",
    [
        "usage: vllm serve [--swap-space SWAP_SPACE]",
        "vllm serve: error: argument --swap-space: invalid float value: 'x'",
        "vllm: error: unrecognized arguments: --swap-space-size 4",
    ],
)
def test_error_that_only_mentions_a_flag_changes_nothing(line):
    workload = workload_of("vllm", None, "--swap-space 4")
    assert not migration.after_error(workload, rejected(line)).edits


def test_any_variable_with_the_old_prefix_is_renamed_after_the_error():
    workload = workload_of("sglang", None, "", {"SGL_NEW": "2"})
    line = "ValueError: Environment variable SGL_NEW was removed in SGLang 1.0; use"
    edits = migration.after_error(workload, rejected(line)).edits
    assert workload.edited(edits).command.env == {"SGLANG_NEW": "2"}


def test_log_that_lacks_a_value_gets_advice_and_no_edit():
    line = "sglang serve: error: --enable-dp-attention was removed in SGLang 1.0"
    found = migration.for_log("sglang", [line], None)
    assert not found.edits
    assert "--attn-dp-size <the value of --dp-size>, without --dp-size" in found.advice[0]


@pytest.mark.parametrize(
    ("engine", "typo", "meant"),
    [
        ("vllm", "--max-model-length", "--max-model-len"),
        ("sglang", "--tp_size", "--tp-size"),
        ("trtllm", "--max-batch-size", "--max_batch_size"),
    ],
)
def test_typo_in_an_error_gets_the_nearest_name(engine, typo, meant):
    lines = [f"error: unrecognized arguments: {typo} 1", f"Error: No such option: {typo}"]
    found = migration.after_error(workload_of(engine, None, f"{typo} 1"), rejected(*lines))
    assert not found.edits and found.warnings[0].endswith(f"Did you mean {meant}?")
    assert migration.for_log(engine, lines, None).warnings == found.warnings


def test_typo_is_found_in_the_installed_engines_files_without_running_them(tmp_path):
    package = tmp_path / "lib/python3.12/site-packages/vllm"
    (package / "engine").mkdir(parents=True)
    source = "raise SystemExit\nfor name in ['--warp-factor']: group.add_argument(name)\n"
    (package / "engine/arg_utils.py").write_text(source)

    def warnings(flags):
        workload = replace(workload_of("vllm", "0.32.0", flags), python=f"{tmp_path}/bin/python")
        installed = engine_flags.installed(workload)
        return installed, migration.before_launch(workload, installed).warnings

    assert warnings("--max-model-len 8 --served-model m") == (None, ())
    assert warnings("--warp 9 --no-warp-factor") == ({"--warp-factor"}, ())
    assert warnings("--wrap-factor 9")[1][0].endswith("Did you mean --warp-factor?")
    (package / "engine/arg_utils.py").write_text("written for another Python")
    installed, said = warnings("--gpu-memory-utilisation 0.5")
    assert installed is None and said[0].endswith("Did you mean --gpu-memory-utilization?")


def test_fields_that_are_flags():
    source = b"""
class Args:
    plain: int = 0
    helped: A[int, "help"] = 0
    named: A[int, Arg(cli_name="--other", aliases=["--alias"])] = 0
    hidden: A[int, Arg(no_cli=True)] = 0
    internal: A[int, NS("device")] = 0
class FrontendArgs:
    root_path: str = ""
parser.add_argument("--retired", error_message="it is gone")
"""
    found = engine_flags.declared(source, ["*FrontendArgs"])
    assert found == {"--helped", "--other", "--alias", "--root-path"}


@pytest.mark.parametrize("engine", HEADS)
def test_any_mix_of_old_flags_is_migrated_in_one_pass(engine):
    chance = random.Random(13)
    names = sorted({e.old for e in migration_table.entries(engine) if e.old.startswith("-")})
    values = [
        "",
        "1",
        "true",
        "a/b",
        "nsa",
        "embed",
        "x=1",
        "{}",
        YARN,
        "[[",
        "1 2",
        "{value}",
        "nan",
    ]
    version = {"llamacpp": "11000.0"}.get(engine) or str(profiles.engine(engine).data["newest"])
    for _ in range(100):
        pairs = ((chance.choice(names), chance.choice(values)) for _ in range(3))
        flags = shlex.join(word for pair in pairs for word in pair if word)
        workload = workload_of(engine, version, flags)
        edited = workload.edited(migration.before_launch(workload).edits)
        assert not migration.before_launch(edited).edits, flags
        assert edited.flags.model == workload.flags.model, flags


@pytest.fixture
def own_profile(tmp_path):
    def use(*entries):
        lines = "".join(f"    - {entry}\n" for entry in entries)
        (tmp_path / "own.yaml").write_text(f"vllm:\n  migrations:\n{lines}")
        profiles.use([str(tmp_path / "own.yaml")])

    yield use
    profiles.use([])


def test_own_entries_come_first_and_a_circle_of_them_ends(own_profile):
    own_profile(
        '{flag: --swap-space, versions: ">=0.18", set: {--spill.gib: "{value}", --on: true}}',
        '{renamed: {--this: --that, --that: --this}, versions: ">=0.18"}',
    )
    workload = workload_of("vllm", "0.32.0", "--swap-space 4 --this 1")
    edits = migration.before_launch(workload).edits
    assert flags_after(workload, edits) == """--this 1 --on --spill '{"gib": 4}'"""


def test_entries_in_the_docs_are_valid(own_profile):
    lines = (ROOT / "docs/upgrades.md").read_text().splitlines()
    own_profile(*(line.removeprefix("    - ") for line in lines if line.startswith("    - {")))
    workload = workload_of("vllm", "0.37.0", "--old-flag --old-size 2 --backend old --old-switch")
    edits = migration.before_launch(workload).edits
    assert flags_after(workload, edits) == """--new-flag --backend new --new-config '{"size": 2}'"""


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{flag: --old}", "cost is missing"),
        ("{cost: none}", "an entry needs one of"),
        ("{flag: old, cost: none}", "--old-flag"),
        ("{flag: --old, cost: cheap}", "cheap is not known here"),
        ("{flag: --old, rename: --a, set: {--b: 1}}", "rename and set do not go together"),
        ('{flag: --old, set: {--new: "{size}"}}', "{size} has no value here"),
        ("{flag: --old, becomes: x}", "value is missing"),
        ('{flag: --old, value: "(", cost: none}', "not a regular expression"),
        ("{flag: --old, version: 1, cost: none}", "did you mean versions"),
    ],
)
def test_mistake_in_an_own_entry_names_its_line(own_profile, entry, said):
    with pytest.raises(UsageError, match="line 4") as error:
        own_profile("{switch: --fine, cost: none}", entry)
    assert said in str(error.value)
