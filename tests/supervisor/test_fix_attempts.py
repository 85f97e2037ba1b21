"""Failures that are not about memory are fixed, end to end. The engines are simulated."""

import json

import pytest

import autolaunch
import sim
from harness import cli

ERROR = "RuntimeError: the site's kernel library is unhappy"
BFLOAT16 = (
    "ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0. "
    "Your Tesla T4 GPU has compute capability 7.5."
)
PROFILE = """
common:
  causes:
    unsupported:
      - text: kernel library is unhappy
        fixes:
          - {set: {NCCL_SITE_A: "1"}, cost: none, why: so that A is used}
          - {set: {NCCL_SITE_B: "1"}, cost: speed, why: so that B is used}
          - {set: {NCCL_SITE_C: "1"}, cost: speed, why: so that C is used}
          - {set: {NCCL_SITE_D: "1"}, cost: speed, why: so that D is used}
    toolchain:
      - text: the site's linker is unhappy
        fixes:
          - {set: {NCCL_SITE_LINKER: "1"}, cost: none, why: so that it links}
      - text: the site wants remote code
        fixes:
          - {set: {--trust-remote-code: true}, cost: security, why: so that the model's code runs}
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.yaml").write_text(PROFILE)
    return ["--profile", tmp_path / "own.yaml"]


def site_variables(machine):
    return [
        [name for name in one["env"] if name.startswith("NCCL_SITE_")] for one in machine.launches()
    ]


def test_fix_that_did_not_help_is_taken_back_and_one_that_helped_is_remembered(rig, once, own):
    machine = rig(gpus=["H100"], faults=[sim.crash("init", ERROR, launch=[1, 2])])
    first, second = once(machine, options=own), once(machine, options=own)
    assert site_variables(machine) == [[], ["NCCL_SITE_A"], ["NCCL_SITE_B"], ["NCCL_SITE_B"]]
    assert (
        "is taken back: NCCL_SITE_A=1" in first.said
        and "reduced: speed: NCCL_SITE_B=1" in first.said
    )
    assert (
        "NCCL_SITE_B=1, so that B is used (this can cost speed; --pin NCCL_SITE_B forbids it)"
        in first.said
    )
    assert second.ready()["attempt"] == 1 and second.ready()["command_line"].startswith(
        "NCCL_SITE_B=1 "
    )


def test_failure_that_no_fix_cures_ends_within_four_attempts(rig, once, own):
    machine = rig(gpus=["H100"], faults=[sim.crash("init", ERROR)])
    run = once(machine, options=own)
    assert (run.code, site_variables(machine)) == (
        78,
        [[], ["NCCL_SITE_A"], ["NCCL_SITE_B"], ["NCCL_SITE_C"]],
    )


def test_fix_that_brings_an_error_of_its_own_is_taken_back(rig, once, own):
    faults = [sim.crash("weights", ERROR, launch=1), sim.crash("init", "KeyError: 'x'", launch=2)]
    machine = rig(gpus=["H100"], faults=faults)
    assert once(machine, options=own).code == 0
    assert site_variables(machine) == [[], ["NCCL_SITE_A"], ["NCCL_SITE_B"]]


def test_fixes_add_up_and_work_together_with_a_memory_repair(rig, once, own):
    linker = sim.crash("weights", "RuntimeError: the site's linker is unhappy", launch=2)
    machine = rig(sim.case_b, faults=[sim.crash("init", ERROR, launch=1), linker])
    run = once(machine, options=[*own, "--no-preflight"])
    assert (run.code, run.causes) == (0, ["unsupported", "toolchain", "context_exceeds_kv"])
    assert site_variables(machine)[2:] == [["NCCL_SITE_A", "NCCL_SITE_LINKER"]] * 2


def test_memory_repair_outlasts_a_later_fix(rig, once, own):
    machine = rig(sim.case_b, faults=[sim.crash("graph", ERROR, launch=2)])
    run = once(machine, options=[*own, "--no-preflight"])
    _, second, third = machine.launches()
    assert run.code == 0 and third["argv"] == second["argv"] and "NCCL_SITE_A" in third["env"]


def test_proven_fix_is_not_blamed_for_a_later_failure(rig, once, own):
    later = sim.crash("init", "KeyError: 'x'", launch=4)
    machine = rig(sim.case_a, faults=[sim.crash("init", ERROR, launch=1), later])
    assert once(machine, options=own).causes == ["unsupported", "oom_graph"]
    assert once(machine, options=own).events("gave_up")[0]["cause"] == "unknown"
    assert site_variables(machine) == [[], *[["NCCL_SITE_A"]] * 3]


def test_pin_forbids_a_fix(rig, once, own):
    machine = rig(gpus=["H100"], faults=[sim.crash("init", ERROR, launch=1)])
    assert once(machine, options=[*own, "--pin", "NCCL_SITE_A"]).code == 0
    assert site_variables(machine) == [[], ["NCCL_SITE_B"]]


def test_server_that_dies_once_is_restarted_as_it_was(rig, start, own):
    fault = sim.crash("request", ERROR, launch=[1, 2], after_requests=3)
    machine = rig(gpus=["H100"], faults=[fault])
    run = start([*own, "--probe", "request", "--stall-timeout", 3, *machine.command()], machine.env)
    run.wait_for("ready", 3)
    assert site_variables(machine) == [[], [], ["NCCL_SITE_A"]]


def test_fix_that_affects_security_is_only_advice(rig, once, own):
    fault = sim.crash("init", "RuntimeError: the site wants remote code")
    machine = rig(gpus=["H100"], faults=[fault])
    run = once(machine, options=own)
    assert (
        len(machine.launches()) == 1
        and "--trust-remote-code" in run.events("gave_up")[0]["options"][0]
    )


def test_float16_is_used_only_as_long_as_it_is_allowed(rig, once):
    machine = rig(gpus=["H100"], faults=[sim.crash("init", BFLOAT16, launch=[1, 2, 4])])
    refused = once(machine, "--dtype", "bfloat16")
    assert refused.code == 78 and "--allow float16 would use --dtype float16" in refused.said
    assert once(machine, "--dtype", "bfloat16", options=["--allow", "float16"]).code == 0
    assert once(machine, "--dtype", "bfloat16").code == 78
    assert ["float16" in one["argv"] for one in machine.launches()] == [False, False, True, False]


def test_hang_at_the_start_of_nccl_is_retried_once_and_then_fixed(rig, once):
    machine = rig(gpus=["H100"] * 2, faults=[sim.hang("init", launch=[1, 2])])
    run = once(machine, "-tp", "2", options=["--stall-timeout", 3])
    assert (run.code, run.causes) == (0, ["hang", "hang"])
    assert ["NCCL_P2P_DISABLE" in one["env"] for one in machine.launches()] == [False, False, True]


def test_rank_on_several_nodes_is_told_the_fix_and_is_not_changed(rig, once, own):
    machine = rig(gpus=["H100"], faults=[sim.crash("init", ERROR)])
    run = once(machine, "-tp", "2", "--nnodes", "2", "--node-rank", "0", options=own)
    assert site_variables(machine) == [[]] and "on every node: NCCL_SITE_A=1" in run.said


def test_observe_tells_the_fix_and_makes_none(rig, once, own):
    machine = rig(gpus=["H100"], faults=[sim.crash("init", ERROR)])
    run = once(machine, options=[*own, "--observe"])
    assert site_variables(machine) == [[]] and "with changes: NCCL_SITE_A=1" in run.said


def test_old_flag_is_rewritten_before_the_first_attempt_and_plan_and_doctor_say_so(rig, once):
    machine = rig(gpus=["H100"])
    command = machine.command("--swap-space", "4")
    planned = json.loads(cli("plan", "--json", *command, env=machine.env).stdout)
    assert [(one["flag"], one["to"]) for one in planned["changes"]] == [("--swap-space", None)]
    assert planned["fits"] and not planned["as_given"]["fits"]
    assert "without --swap-space" in cli("doctor", *command, env=machine.env).stdout
    run = once(machine, command=command)
    assert run.ready()["attempt"] == 1 and run.ready()["command"] == planned["command"]


@pytest.mark.parametrize("options", [["--no-preflight"], ["--engine-version", "0.11.0"]])
def test_old_flag_is_rewritten_after_the_engine_rejects_it(rig, once, options):
    machine = rig(gpus=["H100"])
    run = once(machine, "--swap-space", "4", options=options)
    assert (run.code, run.causes) == (0, ["bad_arguments"])
    assert (
        once(machine, "--swap-space", "4", options=options[-2:] * (len(options) > 1)).causes == []
    )


def test_rewriting_is_undone_if_the_engine_is_older_than_it_was_taken_for(rig, once):
    machine = rig(engine="sglang", version="0.5.10", gpus=["H100"])
    run = once(machine, "--cuda-graph-max-bs", "8", options=["--engine-version", "1.0.1"])
    assert (run.code, run.causes) == (0, ["bad_arguments"])
    assert "--cuda-graph-max-bs" in run.ready()["command"]


def test_translated_rope_scaling_keeps_the_context_that_it_gives(rig):
    scaling = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32768}
    flags = ["--rope-scaling", json.dumps(scaling), "--max-model-len", "131072"]
    machine = rig()
    config = json.loads((machine.model / "config.json").read_text())
    (machine.model / "config.json").write_text(json.dumps(config | {"rope_theta": 1000000}))
    plan = autolaunch.plan(machine.command(*flags), gpu="H100", engine_version="0.32.0")
    assert [change["flag"] for change in plan.changes] == ["--rope-scaling", "--hf-overrides"]
    assert plan.context == 131072


def test_heads_that_cannot_be_divided_get_a_pipeline_without_an_attempt(rig):
    command = rig(gpus=["H100"] * 6).command("-tp", "6")
    plan = autolaunch.plan(command, gpu="6xH100", engine_version="0.32.0")
    assert plan.fits and plan.command[-4:] == ["-tp", "2", "--pipeline-parallel-size", "3"]
    pinned = autolaunch.plan(command, gpu="6xH100", engine_version="0.32.0", pin="tp")
    assert pinned.cause == "bad_arguments"


@pytest.mark.parametrize(
    ("log", "options", "flags", "edit", "corrected"),
    [
        (BFLOAT16, [], "--dtype bfloat16", "--dtype float16", "--dtype bfloat16"),
        (BFLOAT16, ["--allow=float16"], "--dtype bfloat16", "--dtype float16", "--dtype float16"),
        (
            "vllm: error: unrecognized arguments: --swap-space 4",
            [],
            "--swap-space 4 -tp 2",
            "without --swap-space",
            "-tp 2",
        ),
        (
            "ValueError: To serve at least one request with the model's max seq len (40960), "
            "(5.62 GiB KV cache is needed, which is larger than the available KV cache memory "
            "(2.75 GiB). Based on the available memory, "
            "the estimated maximum model length is 20000.",
            [],
            "--max-model-len 40960",
            "--max-model-len 20000",
            "--max-model-len 19968",
        ),
    ],
)
def test_diagnose_lists_the_fix_and_corrects_the_command(
    tmp_path, log, options, flags, edit, corrected
):
    (tmp_path / "log").write_text(log)
    command = ["vllm", "serve", "a/model", *flags.split()]
    found = json.loads(cli("diagnose", "--json", *options, tmp_path / "log", "--", *command).stdout)
    assert found["fixes"][0]["edit"] == edit and found["command"][3:] == corrected.split()
    alone = autolaunch.diagnose(log, engine="vllm")
    assert alone.command is None and alone.fixes[0]["edit"] == edit
