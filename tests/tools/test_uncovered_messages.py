"""scripts/uncovered-messages, on a made-up release."""

import subprocess
import sys

from harness import ROOT

SOURCE = """
def check(size):
    assert size > 0, "the arena of %d is empty" % size
    assert size < 9
    raise ValueError(f"{size} arenas are " "not supported")
    raise ValueError(f"No common block size for {size}.")
"""


def uncovered(source, *options):
    argv = [sys.executable, ROOT / "scripts/uncovered-messages", "vllm", source, *options]
    return subprocess.run(argv, capture_output=True, text=True)


def test_it_lists_what_no_rule_covers_and_counts_the_rest(tmp_path):
    (tmp_path / "vllm/config").mkdir(parents=True)
    (tmp_path / "vllm/config/arena.py").write_text(SOURCE)
    assert uncovered(tmp_path, "--broad").stdout.splitlines() == [
        "vllm/config/arena.py:3: AssertionError: the arena of {} is empty",
        "vllm/config/arena.py:5: ValueError: {} arenas are not supported",
        "Of 3 messages, 1 have a rule of their own, 1 only a broad rule, and 1 no rule.",
    ]


def test_source_without_the_files_is_an_error(tmp_path):
    done = uncovered(tmp_path, "--files", "triton/*.py")
    assert done.returncode == 2 and "has none of triton/*.py" in done.stderr
