"""The second promise: a state folder that the first release wrote opens whole, and is used.

tests/state/test_stored_state.py covers the secrets and the file modes of such a folder.
"""

import json
import shutil

import pytest

from harness import cli
from promises import starts
from promises.capture import RELEASED

BEFORE = json.loads((RELEASED / "state.json").read_text())


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(RELEASED / "state", tmp_path / "state")


def assert_opens_whole(state):
    done = cli("status", "--json", "--history", "--state-dir", state)
    shown, lines = json.loads(done.stdout), (state / "history.jsonl").read_text().splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert len(shown["remembered"]) == len(BEFORE["remembered"]) == len(starts.STARTS)
    for before in BEFORE["remembered"]:
        assert any(before.items() <= now.items() for now in shown["remembered"]), before
    for line, event in zip(lines, shown["history"], strict=True):
        assert json.loads(line).items() <= event.items()
    assert shown["failures"][-1]["event"] == "gave_up"


def assert_is_used(name, state):
    records = {path.name for path in (state / "settings").iterdir()}
    run = starts.start(name, state.parent, state)
    assert (run.code, run.causes, len(run.events("launch"))) == (0, [], 1), run.said
    (remembered,) = run.events("remembered")
    assert remembered["attempts"] > 0
    for before in BEFORE["served"][name]:
        assert before.items() <= run.ready().items()
        assert remembered["context"] == before["context"]
    assert {path.name for path in (state / "settings").iterdir()} == records


def test_status_shows_every_record_and_event(state):
    assert_opens_whole(state)
    for view in ([], ["--history"]):
        assert "oom_graph" in cli("status", "--state-dir", state, *view).stdout


@pytest.mark.parametrize("name", [name for name in starts.STARTS if name != "sglang"])
def test_next_start_takes_one_attempt_and_serves_the_same(name, state):
    history = (state / "history.jsonl").read_text()
    assert_is_used(name, state)
    assert (state / "history.jsonl").read_text().startswith(history)


def test_record_with_keys_of_a_later_release_is_not_damaged(state):
    later = {"from_a_later_release": 3}
    for path in (state / "settings").iterdir():
        record = json.loads(path.read_text())
        for attempt in record["attempts"]:
            for part in ("changes", "measured", "device", "failure"):
                attempt[part] = attempt[part] and attempt[part] | later
            attempt["edits"] = [later]
        path.write_text(json.dumps(record | {"placement": later}))
    assert_opens_whole(state)
    assert_is_used("sglang", state)


def test_forget_finds_the_records(state):
    command = next(one["command"] for one in BEFORE["remembered"] if "31702" in one["command"])
    assert cli("forget", "--state-dir", state, *command).returncode == 0
    assert len(list((state / "settings").iterdir())) == len(starts.STARTS) - 1
