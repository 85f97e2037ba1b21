"""The example manifests, and the termination log. No cluster is involved."""

import signal
import urllib.request

import kubernetes_validate
import pytest
import yaml

import sim
from harness import ROOT, cli
from sim.rig import free_port

SECRET = "k3y-0f-the-server"


def manifests(name):
    return list(yaml.safe_load_all((ROOT / "docs/examples" / name).read_text()))


def engine_container(name):
    return manifests(name)[0]["spec"]["template"]["spec"]["containers"][0]


def options_of(name, state_dir, port=None):
    """As the manifest has them, but on loopback and with a folder of the test's."""
    words = engine_container(name)["command"][1:]
    words = [word.replace("=/state", f"={state_dir}") for word in words]
    return [word.replace("0.0.0.0:9100", f"127.0.0.1:{port}") for word in words]


@pytest.fixture
def log(tmp_path, monkeypatch):
    path = tmp_path / "termination-log"
    monkeypatch.setenv("AUTOLAUNCH_TERMINATION_LOG", str(path))
    return path


@pytest.mark.parametrize("version", ["1.31", "1.37"])
@pytest.mark.parametrize("name", ["deployment.yaml", "job.yaml"])
def test_examples_fit_the_schema(name, version):
    for manifest in manifests(name):
        kubernetes_validate.validate(manifest, version, strict=True)
    misspelt = manifests(name)[0]
    misspelt["spec"]["template"]["spec"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, version, strict=True)


def test_node_that_the_job_qualified_joins_after_one_launch(log, rig, start, once, tmp_path):
    job, server = map(engine_container, ("job.yaml", "deployment.yaml"))
    assert all(job[key] == server[key] for key in ("image", "args", "volumeMounts"))
    machine, port = rig(sim.case_b, hidden_gib=5, gpus=["L40S"]), free_port()
    qualified = once(machine, options=options_of("job.yaml", tmp_path / "state"))
    assert (qualified.code, qualified.causes) == (0, ["oom_kv_alloc"])
    assert log.read_text().startswith("autolaunch: the server was ready, context 40,960 tokens\n")
    options = options_of("deployment.yaml", tmp_path / "state", port)
    run = start([*options, *machine.command()], machine.env)
    assert run.ready()["attempt"] == 1 and run.events("remembered")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        with direct.open(f"http://127.0.0.1:{port}{server[probe]['httpGet']['path']}") as answer:
            assert answer.status == 200
    assert run.stop() == 0 and "stopped" not in log.read_text()


def test_node_that_cannot_hold_the_context_never_joins(log, rig, once, tmp_path):
    machine = rig(sim.case_b, args=["--gpu-memory-utilization", "0.76"])
    run = once(machine, options=options_of("deployment.yaml", tmp_path / "state", free_port()))
    assert (run.code, run.events("ready")) == (78, [])
    assert log.read_text().startswith(f"autolaunch failed ({run.events('gave_up')[0]['cause']}): ")
    assert "minimum context of 16,384" in log.read_text() and "\nwhat to do: " in log.read_text()


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_repair_that_is_cut_short_leaves_the_next_command_and_the_probe(log, rig, start, signum):
    machine = rig(sim.case_a, faults=[sim.hang("weights", launch=2)])
    run = start(machine.command("--api-key", SECRET), machine.env)
    fraction = run.wait_for("launch", 2)["changes"][0]["to"]
    run.stop(signum)
    head, failure, probe, command = log.read_text().splitlines()
    assert head == "autolaunch was stopped in the middle of a repair"
    assert failure.startswith("last failure (oom_graph): ")
    assert f"port {machine.port} is closed" in probe and "add --status-port 0.0.0.0:9100" in probe
    assert command.startswith("next command: python -m sglang.launch_server ")
    assert f"--mem-fraction-static {fraction}" in command and SECRET not in command


def test_stop_before_the_next_launch_also_leaves_its_command(log, rig, start):
    machine = rig(sim.case_a, release_s=30)
    run = start(machine.command(), machine.env)
    run.wait_for("failure")
    assert (run.stop(), len(run.events("launch"))) == (0, 1)
    command = run.events("stopped")[0]["next_command_line"]
    assert "--mem-fraction-static 0.8" in command
    assert log.read_text().endswith(f"\nnext command: {command}\n") and command in run.said


def test_long_message_keeps_its_head_within_the_kubelets_limit(log, rig, once):
    once(rig(sim.case_b), "--served-model-name", "é" * 5000)
    assert len(log.read_bytes()) <= 4096
    assert log.read_text().startswith("autolaunch: the server was ready")
    assert log.read_text().endswith("é [cut short]\n")


def test_termination_log_that_cannot_be_written_is_named(rig, tmp_path):
    machine = rig()
    done = cli("--termination-log", tmp_path / "no/such", *machine.command(), env=machine.env)
    assert (done.returncode, machine.launches()) == (2, []) and "no/such: No such" in done.stderr
