"""The self-contained build, and the `docker run` line that mounts it. No real Docker is reached."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

import sim
from autolaunch.cli import parser
from autolaunch.core.failure import UsageError
from autolaunch.engines import command_text
from harness import ROOT, cli, complete, records

OURS = "/opt/autolaunch/autolaunch"
VLLM = "vllm/vllm-openai:v0.32.0"
_STAND_IN = """\
#!/bin/sh
case " $* " in
*" image inspect "*) echo "$*" >> "$0.asked"; exec cat "$0.config" ;;
*) printf '%s\\0' "${0##*/}" "$@" ;;
esac
"""


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """Stand-ins that print their words, or answer `image inspect` from a file beside them."""
    folder = tmp_path / "tools"
    folder.mkdir()
    for name in ("docker", "podman", "sudo", "ssh"):
        (folder / name).write_text(_STAND_IN)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return folder


def pasted(line, **secrets):
    printed = subprocess.check_output(["bash", "-c", line], env={**os.environ, **secrets})
    return printed.decode().split("\0")[:-1]


@pytest.fixture
def shown(capfd, tmp_path):
    """The printed line as a shell reads it, without the mount; and what was said."""

    def show(line, **secrets):
        arguments = parser.Parser("", "", "")
        arguments.add_options()
        with pytest.raises(UsageError) as raised:
            arguments.parse_with_command(shlex.split(line))
        out, said = capfd.readouterr().out, str(raised.value)
        assert not any(secret in out + said for secret in secrets.values())
        if not out:
            return None, said
        words = pasted(out, **secrets)
        at = words.index(f"{tmp_path}/data/autolaunch/container:/opt/autolaunch:ro")
        assert words[at - 1] == "-v"
        return shlex.join(words[: at - 1] + words[at + 1 :]), said

    return show


ADDED = f"--entrypoint {OURS} --stop-timeout 90"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            f"--min-context 8K --once docker run --gpus all -itp 80:8000 --ipc=host {VLLM} m -tp 2",
            f"docker run {ADDED} --gpus all -itp 80:8000 --ipc=host {VLLM}"
            " --min-context=8K --once vllm serve m -tp 2",
        ),
        (
            "sudo -E -u me docker --context gpu container run -dp80:80 --init=false"
            " docker.io/vllm/vllm-openai:v0.11.0-x86_64 --model m",
            f"sudo -E -u me docker --context gpu container run {ADDED} -dp80:80 --init=false"
            " docker.io/vllm/vllm-openai:v0.11.0-x86_64"
            " python3 -m vllm.entrypoints.openai.api_server --model m",
        ),
        (
            "podman run --replace --memory-swap -1 --new-switch --secret hf,type=env"
            " ghcr.io/ggml-org/llama.cpp:server-cuda -m /m.gguf",
            f"podman run {ADDED} --replace --memory-swap -1 --new-switch --secret hf,type=env"
            " ghcr.io/ggml-org/llama.cpp:server-cuda /app/llama-server -m /m.gguf",
        ),
        (
            "docker create --name vllm lmsysorg/sglang python3 -m sglang.launch_server --model m",
            f"docker create {ADDED} --name vllm lmsysorg/sglang"
            " python3 -m sglang.launch_server --model m",
        ),
        (
            "docker run nvcr.io/nvidia/tensorrt-llm/release:1.2.1 trtllm-serve m --config /c.yml",
            "docker run --stop-timeout 90 nvcr.io/nvidia/tensorrt-llm/release:1.2.1"
            f" {OURS} trtllm-serve m --config /c.yml",
        ),
        (
            f"docker run --entrypoint=uv --rm {VLLM} run vllm serve m --config=/c.yaml",
            f"docker run {ADDED} --rm {VLLM} uv run vllm serve m --config=/c.yaml",
        ),
        (
            f"docker run --entrypoint '' {VLLM} vllm serve m",
            f"docker run {ADDED} {VLLM} vllm serve m",
        ),
        (
            """podman run --entrypoint '["vllm", "serve"]' mine m""",
            f"podman run {ADDED} mine vllm serve m",
        ),
        (
            "--engine vllm docker run --entrypoint python mine s.py --model m",
            f"docker run {ADDED} mine --engine=vllm python s.py --model m",
        ),
        (
            f"--once docker run --entrypoint bash {VLLM} -c 'pip install x && A=1 vllm serve $M'",
            f"docker run --entrypoint bash --stop-timeout 90 {VLLM}"
            f" -c 'pip install x && A=1 exec {OURS} --once vllm serve $M'",
        ),
    ],
    ids=range(10),
)
def test_line_gets_the_build_and_the_images_own_entry_point(shown, tools, line, expected):
    assert shown(line)[0] == expected
    assert not list(tools.glob("*.asked"))


@pytest.mark.parametrize(
    ("own", "theirs", "flags", "seconds"),
    [
        ("--stop-timeout 200.5", "", "", "261"),
        ("", "", "--shutdown-timeout 300", "365"),
        ("", "--stop-timeout=10", "", "90"),
        ("", "--stop-timeout 600", "", "600"),
        ("", "--stop-timeout -1", "", "-1"),
    ],
)
def test_container_is_not_killed_before_the_engine_has_drained(shown, own, theirs, flags, seconds):
    line, said = shown(f"{own} docker run {theirs} {VLLM} m {flags}")
    assert f"--stop-timeout {seconds} {VLLM}" in line
    assert line.partition(VLLM)[0].count("--stop-timeout") == 1
    assert ("--stop-timeout 10 -> 90" in said) == (theirs == "--stop-timeout=10")


def test_other_image_is_asked_for_its_entry_point_and_arguments(shown, tools):
    config = {"Entrypoint": ["/venv/bin/vllm", "serve"], "Cmd": ["default"]}
    (tools / "docker.config").write_text(json.dumps(config))
    assert shown("docker run mine")[0].endswith(f"{ADDED} mine /venv/bin/vllm serve default")
    assert shown("docker run vllm/vllm-openai m")[0].endswith("openai /venv/bin/vllm serve m")
    (tools / "sudo.config").write_text(json.dumps({"Entrypoint": ["/start.sh"], "Cmd": None}))
    line, said = shown("sudo docker -c gpu run mine --port 1")
    assert line is None and "runs start.sh" in said and f"exec {OURS}" in said
    assert (tools / "sudo.asked").read_text().startswith("-n docker -c gpu image inspect")


@pytest.mark.parametrize(
    ("line", "printed", "said"),
    [
        ("docker run vllm/vllm-openai:latest m", "latest vllm serve m", "run `autolaunch pack`"),
        ("docker run mine vllm serve m", "mine vllm serve m", "assumed to have no entry point"),
        ("docker run mine --model m", None, "Pull the image"),
        ("--engine vllm docker run mine --model m", None, "Pull the image"),
        ("docker run lmsysorg/sglang", None, "runs nothing"),
        ("docker run -it --name", None, "no image"),
        (f"docker run --entrypoint {OURS} {VLLM} vllm serve m", None, "already"),
        (f"--max-attempts 0 docker run {VLLM} m", None, "1 or more"),
        (f"--status-port 9100 docker run {VLLM} m", "serve m", "0.0.0.0:PORT"),
        (f"--events /e docker run {VLLM} m", "serve m", "--events is now a path in the"),
        (
            "docker run lmsysorg/sglang sh -c 'sglang serve m | tee log'",
            f"-c '{OURS} sglang serve m | tee log'",
            "does not forward stop signals",
        ),
    ],
    ids=range(11),
)
def test_what_is_missing_or_assumed_is_said(shown, line, printed, said):
    new, message = shown(line)
    assert said in message and (new.endswith(printed) if printed else new is None)


def test_secrets_are_left_out_and_the_line_does_not_run_without_them(shown):
    theirs = "-e HF_TOKEN=0ne --env=AWS_SECRET_ACCESS_KEY=tw0 --creds me:thr3e -e API_KEY=f0ur"
    secrets = {"HF_TOKEN": "0ne", "AWS_SECRET_ACCESS_KEY": "tw0", "API_KEY": "f0ur"}
    secrets |= {"REGISTRY_CREDENTIALS": "me:thr3e", "API_KEY_2": "f1ve"}
    line, said = shown(f"podman run {theirs} {VLLM} m --api-key f1ve", **secrets)
    assert line == f"podman run {ADDED} {theirs} {VLLM} vllm serve m --api-key f1ve"
    assert all(name in said.rpartition("first set")[2] for name in secrets)
    assert "-ite HF_TOKEN=0ne" in shown(f"docker run -iteHF_TOKEN=0ne {VLLM} m", HF_TOKEN="0ne")[0]
    with pytest.raises(subprocess.CalledProcessError):
        shown(f"podman run {VLLM} m --api-key f1ve")
    assert "0ne" not in shown(f"docker run --rm HF_TOKEN=0ne {VLLM}")[1]


def test_awkward_words_survive_the_paste(shown):
    words = ["$(id)", "a b", "", "it's", "x\ny\x1b", '{"a": "`id`"}']
    line, _ = shown(shlex.join(["docker", "run", "-e", "A=$B;", VLLM, "m", "--x", *words]))
    assert shlex.split(line)[-len(words) :] == words and "'A=$B;'" in line


def test_every_published_command_is_carried_into_a_container_whole(shown):
    for record in records("commands/commands.jsonl"):
        argv = record["argv"]
        secrets = {name: value for value, name in command_text.secrets(argv).items()}
        line, said = shown(shlex.join(["docker", "run", "--entrypoint=", "i", *argv]), **secrets)
        assert line == f"docker run {ADDED} i {shlex.join(argv)}", (record["id"], said)


def test_command_exits_2_and_carries_variables_profiles_and_the_subcommand(tmp_path, monkeypatch):
    (tmp_path / "p.yaml").write_text("{}")
    monkeypatch.setenv("AUTOLAUNCH_MIN_CONTEXT", "4K")
    monkeypatch.setenv("AUTOLAUNCH_MAX_ATTEMPTS", "2")
    own = ["--max-attempts", "3", "--profile", "p.yaml"]
    done = cli(*own, "docker", "run", VLLM, "m", cwd=tmp_path)
    words, profile = pasted(done.stdout), f"{tmp_path}/p.yaml"
    assert done.returncode == 2 and f"inside it: {done.stdout}" in done.stderr
    assert f"{profile}:{profile}:ro" in words[: words.index(VLLM)]
    carried = f"--min-context=4K --max-attempts=3 --profile={profile} vllm serve m"
    assert words[words.index(VLLM) + 1 :] == carried.split()


@pytest.mark.parametrize("prefix", ["ssh node docker run mine", "docker exec one"])
def test_container_that_is_not_started_here_gets_the_plain_hint(tools, prefix):
    done = cli(*prefix.split(), "vllm", "serve", "m")
    assert done.returncode == 2 and f"{prefix} autolaunch vllm serve m" in done.stderr
    assert not list(tools.glob("*.asked"))


def test_compose_example_is_what_the_printed_line_would_be(shown):
    (service,) = yaml.safe_load((ROOT / "docs/examples/compose.yaml").read_text())[
        "services"
    ].values()
    command = shlex.split(service["command"])
    engine = command.index("vllm")
    line, _ = shown(
        shlex.join([*command[:engine], "docker", "run", service["image"], *command[engine + 2 :]])
    )
    words = shlex.split(line)
    assert words[2:4] == ["--entrypoint", service["entrypoint"]]
    assert f"{words[5]}s" == service["stop_grace_period"] and words[7:] == command
    assert service["volumes"][0].endswith("/autolaunch/container:/opt/autolaunch:ro")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Made under a strict umask, then moved as an init container would: with new times."""
    made, moved = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("moved here")
    done = subprocess.run(
        [sys.executable, "-m", "autolaunch", "pack", made / "b"], umask=0o077, capture_output=True
    )
    assert (done.returncode, done.stdout.decode()) == (0, f"{made}/b/autolaunch\n"), done.stderr
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in made.rglob("*"))
    subprocess.run(["cp", "-R", f"{made}/b/.", moved], check=True)
    shutil.rmtree(made)
    yield moved
    shutil.rmtree(moved)


def test_build_repairs_and_neither_takes_from_the_image_nor_leaks_into_it(
    build, rig, start, tmp_path
):
    machine = rig(sim.case_b, version="0.30.0")
    for name in ("psutil", "sh", "tenacity", "autolaunch"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the image\\'s own')")
    env = {**machine.env, "PYTHONPATH": str(tmp_path), "LD_PRELOAD": "libanl.so.1"}
    program = [build / "autolaunch", "--no-preflight"]
    run = start(machine.command(), env, program=program, cwd=tmp_path)
    ready = run.ready()
    assert (run.causes, ready["attempt"]) == (["context_exceeds_kv"], 2)
    assert complete(ready["url"], model=str(machine.model))["choices"]

    supervisor = psutil.Process(run.process.pid)
    for process in (supervisor, *supervisor.children()):
        mapped = {one.path for one in process.memory_maps() if ".so" in one.path}
        foreign = {Path(path).name for path in mapped if not Path(path).is_relative_to(build)}
        assert mapped and foreign <= {"libnvidia-ml.so.1"}
        assert foreign or process != supervisor, "the image's NVML was not loaded"
    engines = psutil.Process(machine.launches()[-1]["pids"]["front"]).environ()
    changed = {name for name, _ in engines.items() ^ env.items()}
    assert changed - {"PWD", "OLDPWD", "SHLVL", "_"} == {"PYTHONUNBUFFERED", "AUTOLAUNCH_EVENTS"}
    assert (run.stop(), machine.survivors()) == (0, [])

    plan = subprocess.check_output([*program[:1], "plan", "--json", *machine.command()], env=env)
    assert json.loads(plan)["version"] == "0.30.0"


def test_build_names_itself_in_a_unit_and_in_the_line_also_through_a_link(build, tools):
    (tools / "link").symlink_to(build / "autolaunch")
    unit = subprocess.run(["link", "unit", "vllm", "serve", "m"], capture_output=True, text=True)
    assert f'ExecStart="{build}/autolaunch" run -- vllm serve m' in unit.stdout
    words = ["./autolaunch", "docker", "run", VLLM, "m"]
    done = subprocess.run(words, cwd=build, capture_output=True, text=True)
    assert f"{build}:/opt/autolaunch:ro" in pasted(done.stdout) and "pack`" not in done.stderr


def test_build_for_another_processor_says_so(build, tools):
    (tools / "uname").write_text("#!/bin/sh\necho s390x\n")
    (tools / "uname").chmod(0o755)
    done = subprocess.run([build / "autolaunch", "--version"], capture_output=True, text=True)
    assert done.returncode == 69 and "make another on s390x" in done.stderr


def test_packing_again_leaves_a_running_server_its_release(build, rig, start, tmp_path):
    folder, machine = tmp_path / "data/autolaunch/container", rig(sim.case_b)

    def pack():
        subprocess.run([build / "autolaunch", "pack"], check=True)
        return set(folder.glob("release-*"))

    first = pack()
    (folder / "release-notes").mkdir()
    run = start(machine.command(), machine.env, program=[folder / "autolaunch"])
    run.ready()
    second = pack()
    assert first < second and len(second) == 3
    os.kill(machine.launches()[-1]["pids"]["core"], signal.SIGKILL)
    run.wait_for("ready", 2)
    assert run.stop() == 0
    assert pack() & second == {folder / "release-notes"}
    assert subprocess.check_output([folder / "autolaunch", "--version"]).startswith(b"autolaunch ")
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("", 2, "choose another folder"),
        ("autolaunch", 2, "choose another folder"),
        ("autolaunch/below", 69, "Not a directory"),
        ("a:b", 2, "a path without :"),
        (ROOT / "autolaunch/inner", 2, "is copied into the build"),
    ],
    ids=range(5),
)
def test_folder_that_is_not_ours_is_left_alone(tmp_path, name, code, said):
    folder = tmp_path / "theirs"
    folder.mkdir()
    (folder / "autolaunch").write_text("theirs")
    done = cli("pack", folder / name)
    assert done.returncode == code and said in done.stderr
    assert [path.read_text() for path in folder.iterdir()] == ["theirs"]
