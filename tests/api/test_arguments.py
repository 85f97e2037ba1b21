"""The Python functions take what the command line takes."""

import gzip
import json
import shlex
import subprocess
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autolaunch
from autolaunch.core import shell_words
from harness import cli

LOG = "OSError: weights server refused the connection\n"
PROFILE = "vllm: {causes: {model_load: [weights server refused]}}\ncards: {X24: {gib: 22}}"
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a \\\n  --b 1 \\\r\n  --c\r\n", ["a", "--b", "1", "--c"]),
        ("a \\  \n  b \\ # why\n  # --c \\\n  d \\", ["a", "b", "d"]),
        ("\n# it's a comment\na\n  --b  # and another\n", ["a", "--b"]),
        ("a b#c '#d' \\#e", ["a", "b#c", "#d", "#e"]),
        ("""a '{"k":\n 1}' "{\\"k\\": 2}" ''""", ["a", '{"k":\n 1}', '{"k": 2}', ""]),
        ("A=1 B='x y' a C=2", ["env", "A=1", "B=x y", "a", "C=2"]),
        ("a $HOME ~ * <think> '|'", ["a", "$HOME", "~", "*", "<think>", "|"]),
    ],
)
def test_command_as_people_paste_it(text, words):
    assert shell_words.split(text) == words


@seeded
@given(st.lists(st.text("ab #'\"\\\n$=|>é\xa0")))
def test_quoted_words_come_back_unchanged(words):
    assert shell_words.split(shlex.join(["a", *words])) == ["a", *words]


_PIECES = ["a", "b#", " ", "\t", "\\\n", "\\ a", "\\'", "\\\\", "'a \\\n\"'", "''", '""']
_PIECES += ['"a\\\nb"', '"\\$ \\a \\" \\\\ \'\n"']


@settings(seeded, max_examples=60)
@given(st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_split_agrees_with_a_real_shell(text):
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\0' a {text}"], text=True)
    assert shell_words.split(f"a {text}") == printed.split("\0")[:-1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("vllm serve m \\\n --api-key 'k3y", "quote ' at line 2, column 12 is never closed"),
        ('vllm serve "m', 'quote " at line 1, column 12'),
        ("vllm serve m > log", "without a shell, so it cannot use >"),
        ("vllm serve m 2>&1 | tee log", "cannot use 2>&1"),
        ("cd here && vllm serve m", "cannot use &&"),
        (" # nothing\n", "no command"),
    ],
)
@pytest.mark.parametrize("function", [autolaunch.plan, autolaunch.serve])
def test_string_that_is_no_plain_command_is_a_clear_error(function, text, said):
    with pytest.raises(ValueError) as raised:
        function(text)
    assert said in str(raised.value) and "k3y" not in str(raised.value)


def test_options_as_text_give_the_command_lines_plan(rig, tmp_path):
    command = ["vllm", "serve", rig().model]
    options = {"gpu": "H100", "min_context": "8k", "memory": "20G", "min_concurrency": "2"}
    options |= {"allow": "fp8-kv,more-memory", "request_tokens": "1K", "weights": "14GB"}
    options |= {"state_dir": tmp_path, "stall_timeout": "1.5"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    found = autolaunch.plan(command, no_preflight="no", max_attempts=None, **options)
    assert found.as_json() == json.loads(cli("plan", "--json", *flags, *command).stdout)
    assert found.changes and found.concurrency["request_tokens"] == 1024


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"min_context": "8 thousand"}, "min_context wants a number of tokens"),
        ({"min_context": [8192]}, "min_context wants a number of tokens"),
        ({"stall_timeout": float("nan")}, "stall_timeout wants a number of seconds"),
        ({"request_tokens": -1}, "request_tokens wants"),
        ({"allow": ["fp8"]}, "allow wants one of more-memory"),
        ({"once": "perhaps"}, "once wants 1 or 0"),
        ({"pin": 7}, "pin cannot be 7"),
        ({"state_dir": 7}, "state_dir cannot be 7"),
        ({"profile": 7}, "profile cannot be 7"),
        ({"profile": "absent.yaml"}, "absent.yaml"),
        ({"min_contxt": 1}, "min_contxt is not an option of this function. Did you mean min_con"),
        ({"max_model_len": 1}, "The engine's flags go in the command"),
    ],
)
def test_wrong_option_is_named(options, said):
    with pytest.raises(ValueError, match=said):
        autolaunch.plan("vllm serve m", **options)


def test_unknown_option_is_a_type_error_too():
    with pytest.raises(TypeError, match="gpu is not an option"):
        autolaunch.serve("vllm serve m", gpu="L4")


def test_absent_config_file_is_a_launch_error_and_a_value_error():
    with pytest.raises(autolaunch.LaunchError, match=r"absent\.yaml") as raised:
        autolaunch.serve("vllm serve m --config absent.yaml")
    assert isinstance(raised.value, ValueError) and raised.value.exit_code == 78


def test_profile_holds_for_one_call_and_is_read_afresh(tmp_path):
    (path := tmp_path / "own.yaml").write_text(PROFILE)
    for profile in (path, str(path), [path]):
        assert autolaunch.diagnose(LOG).cause == "unknown"
        assert autolaunch.diagnose(LOG, profile=profile).cause == "model_load"
    assert autolaunch.plan("vllm serve m", gpu="X24", profile=path).gpus[0]["name"] == "X24"
    with pytest.raises(ValueError, match="X24"):
        autolaunch.plan("vllm serve m", gpu="X24")
    path.write_text("format: 2")
    with pytest.raises(ValueError, match="line 1"):
        autolaunch.diagnose(LOG, profile=path)
    assert autolaunch.diagnose(LOG).cause == "unknown"


def test_diagnose_reads_a_path_without_holding_it_in_memory(tmp_path):
    (path := tmp_path / "log").write_text(("." * 999 + "\n") * 20_000 + LOG)
    expected = autolaunch.diagnose(path.read_text())
    tracemalloc.start()
    try:
        assert autolaunch.diagnose(path) == expected and expected.cause == "unknown"
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_log_that_cannot_be_read_is_a_clear_error(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(LOG.encode()))
    for name, said in (("log.gz", "zcat"), ("absent", "cannot read")):
        with pytest.raises(ValueError, match=said):
            autolaunch.diagnose(tmp_path / name)
