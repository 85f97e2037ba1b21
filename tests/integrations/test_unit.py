"""`autolaunch unit`. tests/real/test_systemd.py shows that systemd reads these spellings so."""

import getpass
import os
import sys

import pytest

from harness import ROOT, cli

SECRET = "s3cr3t-value"
VLLM = ["vllm", "serve", "org/model"]


def unit(*words, cwd=None, **variables):
    env = {"PATH": "/opt/env/bin:/usr/bin", "PYTHONPATH": str(ROOT), **variables}
    return cli("unit", *words, env=env, cwd=cwd)


def settings(done, name):
    assert done.returncode == 0, done.stderr
    pairs = (line.partition("=") for line in done.stdout.split("\n"))
    return [value for key, _, value in pairs if key == name]


def command(done):
    return settings(done, "ExecStart")[0].partition(" -- ")[2]


def test_service_manager_leaves_the_engine_to_autolaunch(tmp_path):
    done = unit(*VLLM, cwd=tmp_path)
    expected = {
        "Type": "notify",
        "KillMode": "mixed",
        "OOMPolicy": "continue",
        "Restart": "on-failure",
        "RestartPreventExitStatus": "2 74 78",
        "StateDirectory": "autolaunch-vllm-8000",
        "User": getpass.getuser(),
        "WorkingDirectory": str(tmp_path),
    }
    assert {name: settings(done, name)[0] for name in expected} == expected
    assert "/etc/systemd/system/autolaunch-vllm-8000.service" in done.stderr
    assert "vllm is not found here" in done.stderr


@pytest.mark.parametrize(
    "words", [["--stop-timeout", "900", *VLLM], [*VLLM, "--shutdown-timeout", "900"]]
)
def test_long_drain_is_not_cut_short(words):
    assert int(settings(unit(*words), "TimeoutStopSec")[0]) > 900 + 120


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_typed_options_are_kept(separator):
    done = unit("--pin", "--max-model-len", "--memory=20 GiB", "--no-preflight", *separator, *VLLM)
    options = '--pin --max-model-len "--memory=20 GiB" --no-preflight'
    start = f"{sys.executable} -m autolaunch run {options} -- vllm serve org/model"
    assert settings(done, "ExecStart") == [start]


def test_awkward_words_are_neither_split_nor_expanded():
    spellings = {
        "two words": '"two words"',
        "100%n": "100%%n",
        "$HOME${PATH}": "$$HOME$${PATH}",
        ";": '";"',
        "": '""',
        '{"a": [1]}': """'{"a": [1]}'""",
        'it\'s "so"': '"it\'s \\"so\\""',
        "back\\": '"back\\\\"',
        "a\nUser=root": '"a\\x0aUser=root"',
        os.fsdecode(b"\xff"): '"\\xff"',
    }
    done = unit(*VLLM, "--served-model-name", *spellings)
    assert command(done).partition("--served-model-name ")[2] == " ".join(spellings.values())


def test_engine_variables_are_carried_and_the_rest_of_the_login_is_not():
    wanted = {"CUDA_VISIBLE_DEVICES": "", "VLLM_X": "5% $a", "AUTOLAUNCH_MIN_CONTEXT": "8K"}
    private = {"SSH_AUTH_SOCK": "/a", "GITHUB_TOKEN": SECRET, "NOTIFY_SOCKET": "/b"}
    done = unit(*VLLM, HF_HUB_DISABLE_IMPLICIT_TOKEN="1", **wanted, **private)
    assert set(settings(done, "Environment")) >= {
        "PATH=/opt/env/bin:/usr/bin",
        "CUDA_VISIBLE_DEVICES=",
        '"VLLM_X=5%% $a"',
        "AUTOLAUNCH_MIN_CONTEXT=8K",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
    }
    assert not [name for name in private if name in done.stdout]
    assert settings(done, "EnvironmentFile") == ["-/etc/autolaunch/autolaunch-vllm-8000.env"]


def test_variable_that_may_matter_is_carried_or_named():
    carried = ["OMPI_MCA_btl", "PMIX_MCA_gds", "RCCL_MSCCL_ENABLE", "AITER_JIT_DIR"]
    carried += ["TRT_LLM_DISABLE_X", "VK_ICD_FILENAMES", "VLLM_MAX_TOKENS_PER_EXPERT"]
    dropped = ["MY_PLUGIN_MODE", "OMPI_COMM_WORLD_RANK", "PMIX_RANK"]
    env = dict.fromkeys([*carried, "SSH_TTY", "TERM"], "2") | dict.fromkeys(dropped, SECRET)
    done = unit(*VLLM, **env)
    assert set(settings(done, "Environment")) >= {f"{name}=2" for name in carried}
    assert f"will not have these variables: {', '.join(dropped)}\n" in done.stderr
    assert SECRET not in done.stdout + done.stderr
    assert "will not have" not in unit(*VLLM, TERM="xterm").stderr


def test_observe_and_each_ignored_check_are_passed_on():
    done = unit("--observe", "--ignore", "xid", "--ignore=shm", *VLLM)
    assert " run --observe --ignore xid --ignore=shm -- vllm " in settings(done, "ExecStart")[0]


@pytest.mark.parametrize(
    ("words", "env", "name", "written"),
    [
        ([*VLLM, "--api-key", SECRET], {}, "API_KEY", "--api-key ${API_KEY}"),
        ([*VLLM, f"--api_k={SECRET}"], {}, "API_KEY", "--api_k=${API_KEY}"),
        ([*VLLM, "--api-key", "a", SECRET], {}, "API_KEY_2", "${API_KEY} ${API_KEY_2}"),
        (["env", f"HF_TOKEN={SECRET}", *VLLM], {}, "HF_TOKEN", "env HF_TOKEN=${HF_TOKEN} vllm"),
        (["env", f"X_HEADERS=a {SECRET}", *VLLM], {}, "X_HEADERS", "X_HEADERS=${X_HEADERS} "),
        ([*VLLM, "--x", f'{{"token": "{SECRET}"}}'], {}, "TOKEN", """'{"token": "${TOKEN}"}'"""),
        ([*VLLM, "--x", f"{{'password': '{SECRET}'}}"], {}, "PASSWORD", "${PASSWORD}"),
        ([*VLLM, "--x", f"password:{SECRET}"], {}, "WORD_5", "--x ${WORD_5}"),
        ([*VLLM, f"--x=s3://u:{SECRET}@h"], {}, "URL_CREDENTIALS", "//${URL_CREDENTIALS}@h"),
        ([*VLLM, "--hf-token", SECRET], {"HF_TOKEN": "other"}, "HF_TOKEN_2", "${HF_TOKEN_2}"),
        (VLLM, {"VLLM_API_KEY": SECRET}, "VLLM_API_KEY", "org/model"),
        (VLLM, {"https_proxy": f"http://u:{SECRET}@proxy"}, "https_proxy", "org/model"),
    ],
)
def test_secret_is_only_ever_named(words, env, name, written):
    done = unit(*words, **env)
    assert SECRET not in done.stdout + done.stderr
    assert written in command(done)
    assert f"  {name}='...'" in done.stderr
    assert f'"$${{{name}:?}}"' in settings(done, "ExecStartPre")[0]
    assert settings(done, "EnvironmentFile") == ["/etc/autolaunch/autolaunch-vllm-8000.env"]


@pytest.mark.parametrize(
    ("words", "env", "complaint"),
    [
        ([], {}, "no command"),
        (["bash", "-c", "vllm serve m"], {}, "from outside bash"),
        (["--status-port", "http", *VLLM], {}, "--status-port wants"),
        (["--max-attempts", "0", *VLLM], {}, "--max-attempts wants"),
        (VLLM, {"VLLM_X": os.fsdecode(b"\xff")}, "VLLM_X is not UTF-8"),
    ],
)
def test_mistake_prints_no_unit(words, env, complaint):
    done = unit(*words, **env)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_folder_name_cannot_add_a_setting(tmp_path):
    (folder := tmp_path / "a\nUser=root").mkdir()
    done = unit(*VLLM, cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    (folder := tmp_path / "a\\").mkdir()
    assert settings(unit(*VLLM, cwd=folder), "WorkingDirectory") == [f"{folder}/"]
