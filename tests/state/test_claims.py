"""Claims on GPUs: between users and pid namespaces, and under kills, freezes and foreign locks."""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import tempfile

import pytest

import turn_takers
from autolaunch.core.hardware import Gpu
from autolaunch.state import claims
from autolaunch.state.claims import Claims
from autolaunch.state.lock_table import COLUMNS, ROWS, VALUES, LockTable
from harness import eventually

CARDS = [Gpu(n, "L4", 1 << 34, 1 << 34, uuid=f"GPU-{n}") for n in range(3)]
HOLDER = """
import os, sys
from pathlib import Path
from autolaunch.core.hardware import Gpu
from autolaunch.state.claims import Claims
{before}
mine = Claims(Path(sys.argv[1]), 8000)
mine.claim([Gpu(7, "L4", 1, 1, uuid="GPU-1")])
mine.reserve(lambda card: 5 << 30)
{after}
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def holder(folder, prefix=(), before="", after=""):
    argv = [*prefix, sys.executable, "-c", HOLDER.format(before=before, after=after), folder]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


def test_a_claim_names_its_card_by_uuid_and_goes_with_its_process(tmp_path):
    ours = Claims(tmp_path)
    with holder(tmp_path) as process:
        (other,) = ours.others()
        assert (other.pid, other.port, other.leaves_bytes(CARDS[1])) == (process.pid, 8000, 5 << 30)
        assert ours.choose(CARDS, lambda unclaimed: unclaimed) == [CARDS[0], CARDS[2]]
        process.kill()
        process.wait()
        assert ours.others() == []
    assert list(tmp_path.iterdir()) == []


def test_a_forked_child_does_not_keep_its_dead_parents_claim(tmp_path):
    with holder(tmp_path, after="os.fork() or (sys.stdin.read(), os._exit(0))") as process:
        assert Claims(tmp_path).taken(CARDS)
        process.kill()
        eventually(lambda: not Claims(tmp_path).taken(CARDS), 10)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_user_who_cannot_write_to_the_folder_takes_part(monkeypatch, tmp_path):
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o555)
        monkeypatch.setenv("AUTOLAUNCH_LOCK_DIR", shared)
        with holder("/nonexistent", before="os.setuid(65534)"):
            assert Claims(tmp_path).taken(CARDS) == [CARDS[1]]


def test_a_claim_from_another_pid_namespace_has_no_pid(tmp_path):
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run(f"{' '.join(container)} true", shell=True, capture_output=True).returncode:
        pytest.skip("no pid namespace can be made here")
    with holder(tmp_path, [*container, "env", "AUTOLAUNCH_LOCK_DIR=/absent"]) as process:
        (other,) = Claims(tmp_path).others()
        assert other.uses(CARDS[1]) and other.pid is None
        process.kill()
        eventually(lambda: not Claims(tmp_path).others(), 10)


def test_any_number_in_any_cell_is_read_back_and_is_harmless(tmp_path):
    table, cells = LockTable(tmp_path), {0: VALUES - 1, 1: 0, 17: 5, COLUMNS - 1: VALUES - 1}
    for row in (0, 1, ROWS - 1):
        for column, value in cells.items():
            table.set(row, column, VALUES - 1 - value)
            table.set(row, column, value)
    assert LockTable(tmp_path).others() == dict.fromkeys((0, 1, ROWS - 1), cells)
    assert Claims(tmp_path).choose(CARDS, lambda unclaimed: unclaimed) == CARDS


def test_another_programs_lock_on_the_folder_costs_one_warning(tmp_path):
    folder, warnings = os.open(tmp_path, os.O_RDONLY), []
    ours = Claims(tmp_path)
    ours.warn = warnings.append
    ours.others()
    fcntl.lockf(folder, fcntl.LOCK_SH)
    assert ours.choose(CARDS, lambda unclaimed: unclaimed[:1]) == CARDS[:1]
    os.close(folder)
    assert len(warnings) == 1 and "another program holds locks" in warnings[0]


def test_a_lock_folder_that_is_a_pipe_is_not_waited_for(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("AUTOLAUNCH_LOCK_DIR", str(tmp_path / "pipe"))
    ours, warnings = Claims(tmp_path), []
    ours.warn = warnings.append
    ours.claim(CARDS)
    assert "Not a directory" in warnings[0]
    assert Claims(tmp_path).taken(CARDS) == CARDS


def test_a_chooser_that_was_passed_while_it_chose_chooses_again(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "_CHOOSING_WAIT_S", 0.05)
    slow, quick = Claims(tmp_path), Claims(tmp_path)

    def pick_slowly(unclaimed):
        if not quick.cards:
            quick.choose(CARDS, lambda unclaimed: unclaimed[:1])
        return unclaimed[:1]

    assert slow.choose(CARDS, pick_slowly) == [CARDS[1]]
    assert quick.cards == (CARDS[0],)


def test_kills_and_stops_leave_no_deadlock_no_stale_claim_and_no_card_given_twice():
    counts = json.loads(subprocess.check_output([sys.executable, turn_takers.__file__, "20"]))
    assert counts["killed"] and counts["stopped"] and counts["turns"] > 40
    faults = ("deadlocks", "stale", "given twice", "overlaps")
    assert {name: counts.get(name, 0) for name in faults} == dict.fromkeys(faults, 0)
