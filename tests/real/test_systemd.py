"""Generated units under a real systemd, with the simulated engine. One boot serves most tests."""

import compileall
import json
import shutil
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from harness import ROOT
from real import vm
from sim.nvml import library_folder

pytestmark = [pytest.mark.real, pytest.mark.virtual_machine, pytest.mark.timeout(3000)]

LIBRARIES = ("prometheus_client", "psutil", "pynvml", "sh", "tenacity", "yaml")
KEY = 'k3y with $pace, 100% and "quotes"'
JSON = json.dumps({"stop": ["50% of $HOME", "${PATH}", 'it\'s \\ "so"\n']}, indent=1)
NAMES = [";", "%n", "$PATH", "$$", "", " two  words ", "back\\", "tab\tand é\u2028", "'", "#"]
FLAGS = ["--compilation-config", JSON, "--served-model-name", *NAMES]
VARIABLE = '50% of $HOME\'s "a\\b"\nand a second line'


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return boot(tmp_path_factory.mktemp("machine"), "life_of_a_service endings")


def boot(folder, parts):
    """`parts` names functions of systemd_guest.py."""
    folder.chmod(0o755)
    sources = [ROOT / "autolaunch", ROOT / "profiles", ROOT / "tests/sim"]
    for spec in map(PathFinder.find_spec, LIBRARIES):  # sh, once imported, has no spec
        sources.append(Path(spec.origin).parent if spec.submodule_search_locations else spec.origin)
    for source in map(Path, [*sources, Path(__file__).with_name("systemd_guest.py")]):
        (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / source.name)
    shutil.copytree(library_folder(), folder / "nvml")
    compileall.compile_dir(folder, quiet=1)
    given = {"key": KEY, "flags": FLAGS, "variable": VARIABLE}
    (folder / "given.json").write_text(json.dumps(given))
    (folder / "run").write_text(
        f"#!/bin/sh\nPYTHONPATH={vm.MOUNT} exec python3 {vm.MOUNT}/systemd_guest.py {parts}\n"
    )
    (folder / "run").chmod(0o755)
    output = vm.run(folder, timeout_s=2000)
    assert output, "the check in the virtual machine failed: see its console"
    return json.loads(output)


def test_systemd_analyze_has_no_complaint(seen):
    assert seen["verify"] == [0, ""]


def test_failed_attempt_is_repaired_within_one_start_that_outlasts_its_time_out(seen):
    active = seen["active"]
    assert [launch["cause"] for launch in seen["launches"]] == ["context_exceeds_kv", None]
    assert (seen["start"], active["ActiveState"], seen["ready"]) == (0, "active", 200)
    assert active["StatusText"].startswith("serving at http://127.0.0.1:")
    began, ready = (int(active[f"{n}TimestampMonotonic"]) for n in ("ExecMainStart", "ActiveEnter"))
    assert active["TimeoutStartUSec"] == "1min" and ready - began > 60e6


def test_awkward_words_and_variables_reach_the_engine_unchanged(seen):
    first = seen["launches"][0]
    assert first["argv"][-len(FLAGS) - 2 :] == [*FLAGS, "--api-key", KEY]
    assert first["env"]["VLLM_AWKWARD"] == VARIABLE
    assert not {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"} & first["env"].keys()


def test_service_runs_as_the_user_in_the_folder(seen):
    assert seen["user"] == seen["state_owner"] == "operator-1"
    assert seen["folder"] == "/home/operator-1/50% of $HOME "


def test_key_comes_from_the_environment_file_alone(seen):
    assert seen["models"] == [401, 200]
    assert "k3y" not in seen["unit"] + seen["journal"] + json.dumps(seen["active"])


def test_missing_key_does_not_start_an_open_server(seen):
    assert seen["start_without_key"] != 0
    assert seen["launches_without_key"] == 0


def test_watchdog_spares_a_restart_of_the_engine(seen):
    assert seen["restarted"]["ActiveState"] == "active"
    assert seen["restarted"]["MainPID"] == seen["active"]["MainPID"]


def test_stop_leaves_nothing(seen):
    stopped = seen["stopped"]
    assert (stopped["ActiveState"], stopped["Result"]) == ("inactive", "success")
    assert seen["sigterms"] == 1
    assert seen["left"] == ["", [], 0] and not seen["cgroup_left"]
    assert "with signal SIGKILL" not in seen["journal"]


def test_model_that_cannot_fit_is_not_tried_again(seen):
    unit = seen["cannot_fit"]
    assert (unit["ExecMainStatus"], unit["SubState"]) == ("78", "failed")
    assert unit["StatusText"].startswith("failed")


def test_late_mount_is_tried_again_slowly(seen):
    unit = seen["late"]
    ended, idle = (int(unit[f"{n}TimestampMonotonic"]) for n in ("ExecMainExit", "StateChange"))
    assert (unit["ExecMainStatus"], unit["SubState"]) == ("69", "auto-restart")
    assert idle - ended >= 50e6


def test_frozen_supervisor_is_ended_with_its_engine(seen):
    assert (seen["frozen"]["Result"], seen["frozen_left"]) == ("watchdog", [])


@pytest.mark.slow
def test_sandboxed_units_of_two_users_take_turns_on_a_card(tmp_path):
    seen = boot(tmp_path, "two_users_on_one_card")
    assert (seen["start"], seen["users"]) == (0, ["operator-1", "operator-2"])
    contexts = [[launch["context"] for launch in one] for one in seen["launches"]]
    assert contexts == [[40960], [8192]]
    assert seen["journal"].count("for a turn on GPU 0") == 1
    assert "no longer waiting" not in seen["journal"]
