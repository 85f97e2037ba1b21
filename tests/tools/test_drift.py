"""scripts/check-profiles, on small sources and a small profile."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from autolaunch import profiles
from harness import ROOT

PROFILE = r"""
title: vLLM
distributions: [toy-engine]
syntax: {abbreviations: true}
flags:
  context: {names: [--window >=2.0, --length <2.0]}
  port: {names: [--port]}
  lora: {names: [--lora]}
defaults:
  fraction: [{versions: "<2.0", value: 0.9}, {value: 0.92}]
  seqs: [{min_gib: 70, value: 1024}, {value: 256}]
launches: ["usage: "]
frames: {graph: [capture_model]}
measurements: [{text: Loading took, match: 'took (?P<weights_gib>[\d.]+) GiB'}]
causes:
  no_kv_memory: [No memory for the cache, "worker died, code -9", "Error: cancelled", Old words]
  no_device: [Device string is empty]
  shm: [segment is full]
"""
ORIGINS = """
code: [toy/*]
parsers: [toy/args.py]
fields: [toy/args.py]
settings: [toy/args.py]
defaults: {fraction: {names: [fraction]}, seqs: {names: [seqs]}}
common: [Cannot find any model weights with]
foreign: {argparse: ["usage: "], torch: [Device string is empty]}
composed: {"Error: cancelled": [cancelled], "usage: ": ["usage: "]}
versions: {"<2.0": [Old words], ">=2.1": [--lora, --window]}
"""
MIGRATIONS = """
migrations:
  - {renamed: {--length: --window}, versions: ">=2.0"}
  - {variable: TOY_OLD, versions: ">=2.0", ignored: true, cost: none}
"""
FLAGS = '{"1.0": [--length, --seed], "3.0": [--later]}'
SOURCE = {
    "toy/args.py": """
open("ran", "w")
class Args:
    port: int = 8000
    fraction: float = Field(default=0.92, ge=0.9)
def add(parser, gib):
    parser.add_argument("--window")
    parser.add_argument("--seed")
    seqs = 1024 if gib >= 70 else 256
""",
    "toy/worker.py": """
def capture_model(code):
    log("Loading took %.2f GiB", 1)
    log(f"worker died, code {code}")
    log("Cannot find any model weights with it")
    raise ValueError("No memory for "  # a comment
                     "the cache") from Error("cancelled")
""",
    "toy/shm.cpp": 'void f() { fail("segment " "is full"); }',
    "torch/device.py": 'fail("Device string is empty")',
}


@pytest.fixture
def check(tmp_path):
    kinds = {"engines": PROFILE, "origins": ORIGINS, "migrations": MIGRATIONS}
    for kind, text in {**kinds, "origins/flags": FLAGS}.items():
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "vllm.yaml").write_text(text)

    def run(old="", new="", version="2.0", source=("src",), env=None):
        assert old in "".join(SOURCE.values())
        for name, text in SOURCE.items():
            (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "src" / name).write_text(text.replace(old, new))
        script = [sys.executable, ROOT / "scripts/check-profiles", "--profiles=."]
        done = subprocess.run(
            [*script, "vllm", version, *source],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr and not (tmp_path / "ran").exists()
        done.drift = [line for line in done.stdout.splitlines() if line.startswith("DRIFT")]
        return done

    return run


def test_release_without_drift(check):
    done = check()
    assert (done.returncode, done.stdout) == (
        0,
        "vLLM 2.0 has 2 flags, 3 defaults, 9 messages, 4 migrations\n",
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"--seed"', '"--salt"', "--seed (of 1.0) is lost, and not in the table"),
        ('"--seed"', '"--seed", "--length"', "--length is marked as rejected"),
        ('"--seed"', '"--seed", "--length-limit"', "--length is marked as rejected"),
        ('"--seed"', '"--seed", default=getenv("TOY_OLD")', "TOY_OLD is marked as ignored"),
        ("port: int", "http_port: int", "flag --port (port)"),
        ("default=0.92, ge=0.9", "default=0.95, ge=0.92", "default fraction {'value': 0.92}"),
        (">= 70", ">= 90", "default seqs {'min_gib': 70"),
        ("No memory", "No room", "message 'No memory for the cache'"),
        ("%.2f GiB", "%.2f MiB", "message 'Loading took' with"),
        ('log(f"worker died', '# log(f"worker died', "message 'worker died, code -9'"),
        ('log("Loading took %.2f GiB", 1)', '"Loading took %.2f GiB"', "message 'Loading took'"),
        ("capture_model", "record_graphs", "message 'capture_model' (frames.graph)"),
        ('"cancelled"', '"stopped"', "message 'Error: cancelled'"),
        ("any model weights", "weights", "message 'Cannot find any model weights with'"),
        ('fail("segment', '// fail("segment', "message 'segment is full'"),
        ("string is empty", "is unnamed", "message 'Device string is empty'"),
    ],
)
def test_each_kind_of_drift_is_reported(check, old, new, said):
    done = check(old, new)
    assert done.returncode == 1 and len(done.drift) == 1 and said in done.drift[0]


def test_flag_that_is_a_successor_too_is_missed_twice(check):
    assert check('"--window"', '"--window-size"').drift == [
        "DRIFT: flag --window (context)",
        "DRIFT: migration --length has the successor --window, which is missing",
    ]


def test_recorded_flag_is_missed_when_a_later_release_loses_it(check):
    assert check('"--seed"', '"--seed", "--new"', source=["src", "--record"]).returncode == 0
    assert check().drift == ["DRIFT: migration --new (of 2.0.0) is lost, and not in the table"]


def test_profile_is_taken_as_it_applies_to_the_version(check):
    drift = "\n".join(check(version="1.0").drift)
    assert "--length" in drift and "Old words" in drift and "'value': 0.9}" in drift
    assert check(version="2.1").drift == ["DRIFT: flag --lora (lora)"]


def test_archive_and_a_library_that_is_not_in_it(check, tmp_path):
    check()
    shutil.make_archive(tmp_path / "toy", "gztar", tmp_path / "src", "toy")
    done = check(source=["toy.tar.gz"])
    assert done.returncode == 0 and "(causes.no_device): torch prints it" in done.stdout


def test_wheel_is_downloaded(check, tmp_path):
    with zipfile.ZipFile(tmp_path / "toy_engine-2.0-py3-none-any.whl", "w") as wheel:
        for name, text in SOURCE.items():
            wheel.writestr(name, text.replace("No memory", "No room"))
        wheel.writestr("toy_engine-2.0.dist-info/METADATA", "Name: toy-engine\nVersion: 2.0\n")
        wheel.writestr("toy_engine-2.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    env = {**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    assert "No memory for the cache" in check(source=(), env=env).drift[0]


@pytest.mark.parametrize("source", ["absent", "engines", "engines/vllm.yaml"])
def test_what_is_no_release_is_not_taken_for_drift(check, source):
    done = check(source=[source])
    assert done.returncode == 2 and source in done.stderr


@pytest.mark.parametrize("name", profiles.engine_names())
def test_origins_speak_only_of_what_the_profiles_hold(name):
    origins = yaml.safe_load((ROOT / f"profiles/origins/{name}.yaml").read_bytes())
    known = profiles.engine(name)
    held = "\n".join(texts([known.data, profiles.read("common")]))
    lists = [*origins.get("versions", {}).values(), *origins.get("foreign", {}).values()]
    named = [*origins["common"], *origins["composed"], *(one for some in lists for one in some)]
    assert [one for one in named if one not in held] == []
    assert origins["defaults"].keys() == known.data["defaults"].keys()


def texts(tree):
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from texts(branch)
    else:
        yield str(tree)
