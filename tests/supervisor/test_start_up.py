"""What counts as ready, as hung, and as a fault that no setting fixes. Simulated engines."""

import json
import socket
import tempfile
from pathlib import Path

import pytest
import trustme

import autolaunch
import sim
from harness import complete

ENGINES = ["vllm", "sglang"]
SECRET = "k3y-0f-the-server"


@pytest.fixture
def roomy(rig):
    return lambda **scenario: rig(gpus=["H100"], **scenario)


@pytest.mark.parametrize(("engine", "version"), [("vllm", "0.11.0"), ("sglang", "0.5.5")])
def test_api_key_is_used_and_never_repeated_by_us(roomy, once, engine, version):
    machine = roomy(engine=engine, version=version)
    machine.env["http_proxy"] = machine.env["HTTP_PROXY"] = "http://127.0.0.1:1"
    run = once(machine, f"--api-k={SECRET}")
    assert run.ready()["verified"]
    machine.change(faults=[sim.crash("init", f"KeyError: '{SECRET}'")])
    failed = once(machine, "--api-key", SECRET)
    assert failed.code == 75 and "KeyError" in failed.said
    for one in (run, failed):
        assert SECRET not in one.said + json.dumps(one.events())


def test_api_key_from_the_engines_variable(roomy, once):
    machine = roomy()
    run = once(machine, command=["env", f"VLLM_API_KEY={SECRET}", *machine.command()])
    assert run.ready()["verified"] and 'VLLM_API_KEY="$VLLM_API_KEY"' in run.said


def test_tls(roomy, once, tmp_path):
    pem = tmp_path / "server.pem"
    trustme.CA().issue_cert("llm.example").private_key_and_cert_chain_pem.write_to_path(pem)
    ready = once(roomy(), "--ssl-certfile", pem, "--ssl-keyfile", pem).ready()
    assert ready["verified"] and ready["url"].startswith("https://")


def test_ipv6(roomy, once):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    ready = once(roomy(), "--host", "::1").ready()
    assert ready["verified"] and ready["url"].startswith("http://[::1]:")


def test_unix_socket_is_removed_between_attempts(rig, once):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path has 107 bytes at most
        path = Path(folder, "engine.sock")
        run = once(rig(sim.case_b), "--uds", path, options=["--no-preflight"])
        assert (run.ready()["url"], run.ready()["attempt"]) == (f"unix:{path}", 2)
        assert run.ready()["verified"] and not path.exists()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task", ["embed", "rerank"])
def test_pooling_model_is_verified_though_no_flag_says_what_it_is(roomy, once, engine, task):
    assert once(roomy(engine=engine, task=task)).ready()["verified"]


def test_model_that_takes_no_request_of_ours_is_unverified_not_failed(roomy, once):
    run = once(roomy(task="classify"))
    assert (run.code, run.ready()["verified"]) == (0, False) and "unverified" in run.said


def test_decode_role_is_sent_no_request(roomy, once):
    machine = roomy(engine="sglang")
    assert once(machine, "--disaggregation-mode", "decode").ready()["check"] == "health"
    assert not machine.launches()[0].get("prompts")


@pytest.mark.parametrize(("mode", "longest"), [("request", 6), ("prefill", 8192), ("full", 40944)])
def test_probe_modes_send_what_they_say(roomy, once, mode, longest):
    machine = roomy()
    assert once(machine, options=["--probe", mode]).ready()["check"] == mode
    assert max(machine.launches()[0]["prompts"]) == longest


@pytest.mark.parametrize("engine", ENGINES)
def test_first_request_that_kills_the_server_is_a_failed_attempt(roomy, once, engine):
    run = once(roomy(engine=engine, hidden_request_gib=8 if engine == "vllm" else 13))
    assert run.code == 0 and set(run.causes) == {"oom_serving"}


@pytest.mark.parametrize("style", ["silent", "repeat", "spin"])
def test_hang_gets_one_relaunch_unchanged(roomy, once, style):
    machine = roomy(faults=[sim.hang("graph", style=style)])
    run = once(machine, options=["--stall-timeout", "1.5"])
    first, second = machine.launches()
    assert (run.code, run.causes, first["argv"]) == (75, ["hang", "hang"], second["argv"])


@pytest.mark.parametrize("progress", ["io", "memory"])
def test_silent_download_is_no_hang(roomy, once, progress):
    machine = roomy(faults=[sim.slow("weights", 5, progress=progress)])
    assert once(machine, options=["--stall-timeout", "2"]).causes == []


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("error", "cause", "code"),
    [
        ("RuntimeError: No CUDA GPUs are available", "no_device", 69),
        ("ModuleNotFoundError: No module named 'xgrammar'", "toolchain", 69),
        ("RuntimeError: NCCL error: unhandled system error", "nccl", 69),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "hardware", 74),
        ("ValueError: Model architectures ['X'] are not supported for now.", "unsupported", 78),
        ("ZeroDivisionError: division by zero", "unknown", 75),
    ],
)
def test_fault_that_no_setting_fixes_ends_at_once(roomy, once, engine, error, cause, code):
    machine = roomy(engine=engine, faults=[sim.crash("init", error)])
    run = once(machine)
    assert (run.code, run.causes, len(machine.launches())) == (code, [cause], 1)
    assert error in run.said and "what to do" in run.said


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("RuntimeError: CUDA driver version is insufficient", "driver_mismatch"),
        ("RuntimeError: Failed to find C compiler. Please specify via CC", "toolchain"),
    ],
)
def test_fault_that_outlasts_its_one_fix_ends_after_it(roomy, once, error, cause):
    run = once(roomy(faults=[sim.crash("init", error)]))
    assert (run.code, run.causes) == (69, [cause, cause]) and error in run.said


@pytest.mark.parametrize("engine", ENGINES)
def test_bad_flag_and_missing_model(roomy, once, engine):
    machine = roomy(engine=engine)
    assert once(machine, "--no-such-flag").code == 78
    missing = [word.replace(str(machine.model), "/no/such/model") for word in machine.command()]
    assert once(machine, command=missing).code == 69
    assert len(machine.launches()) == 2


def test_broken_download_is_retried_unchanged(roomy, once):
    error = (
        "requests.exceptions.ChunkedEncodingError: Connection broken: IncompleteRead(5 bytes read)"
    )
    run = once(roomy(faults=[sim.crash("weights", error, launch=1)]))
    assert (run.code, run.causes) == (0, ["model_load"])


def test_killed_compiler_gets_fewer_jobs(roomy, once):
    error = "RuntimeError: Ninja build failed: c++: Killed signal terminated program cc1plus"
    run = once(roomy(faults=[sim.crash("profile", error, launch=1)]))
    assert run.causes == ["host_oom"] and run.ready()["command_line"].startswith("MAX_JOBS=2 ")


def test_error_that_the_engine_recovers_from_is_not_fatal(roomy, once):
    caught = "Traceback (most recent call last):\nImportError: libfoo.so: undefined symbol: bar"
    faults = [sim.say("init", caught, then="continue"), sim.slow("init", 3, progress="none")]
    assert once(roomy(faults=faults)).causes == []


@pytest.mark.parametrize(("visible", "flags"), [("", []), ("0", ["-tp", "2"])])
def test_too_few_gpus_cost_no_launch(rig, once, visible, flags):
    machine = rig(gpus=["H100"] * 2)
    machine.env["CUDA_VISIBLE_DEVICES"] = visible
    run = once(machine, *flags)
    assert (run.code, machine.launches()) == (69, []) and "CUDA_VISIBLE_DEVICES" in run.said


def test_every_form_of_the_command(roomy, once):
    vllm, sglang = roomy(), roomy(engine="sglang")
    for machine, head, skip in [
        (vllm, [vllm.python, "-m", "vllm.entrypoints.openai.api_server", "--model"], 2),
        (vllm, ["env", "A=1", "nice", "-n", "1", vllm.venv / "bin/vllm", "serve"], 2),
        (sglang, ["sglang", "serve"], 4),
    ]:
        run = once(machine, options=["--"], command=[*head, *machine.command()[skip:]])
        assert run.code == 0 and run.events("start")[0]["version"] == machine.version


def test_serve_from_python(rig, monkeypatch):
    machine = rig(sim.case_b)
    monkeypatch.setattr("os.environ", machine.env)
    with autolaunch.serve(machine.command(), min_context=8192) as server:
        assert server.context >= 24_000 and complete(server.url, model=str(machine.model))
    assert machine.survivors() == []
    with pytest.raises(autolaunch.LaunchError) as refused:
        autolaunch.serve(machine.command(), min_context=40960)
    assert (refused.value.cause, refused.value.exit_code) == ("context_exceeds_kv", 78)
