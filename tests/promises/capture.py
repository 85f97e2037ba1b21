"""Writes released/ from a checkout of the first release, so that the tests need no git history.

    git worktree add ../first-release b722a8c
    PYTHONPATH=tests .venv/bin/python -m promises.capture ../first-release

Run it only to add a fact: a test that fails here has found a broken promise. With
PYTHONPATH=../first-release, the tests themselves run on that release. All pass there but the one
on the keys of a later release.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import cli
from promises import starts, surface

RELEASED = Path(__file__).resolve().with_name("released")


def save(name, value):
    (RELEASED / name).write_text(json.dumps(value, indent=1) + "\n")


def enter_new_folder(parent):
    os.chdir(folder := Path(tempfile.mkdtemp(dir=parent)))
    os.environ.update(XDG_STATE_HOME=f"{folder}/xdg-state", XDG_CONFIG_HOME=f"{folder}/xdg-config")
    return folder


def briefest(facts):
    """That a field has a type already says that it exists."""
    return sorted(facts - {fact.rpartition(": ")[0] for fact in facts})


def capture_state(folder):
    state, served = folder / "state", {}
    for name in starts.STARTS:
        run = starts.start(name, folder, state)
        assert run.causes, f"{name} must fail once, or its record would save no attempt"
        served[name] = [{k: e[k] for k in ("command", "context")} for e in run.events("ready")]
    status = json.loads(cli("status", "--json", "--state-dir", state).stdout)
    save("state.json", {"served": served, "remembered": status["remembered"]})
    shutil.rmtree(RELEASED / "state", ignore_errors=True)
    shutil.copytree(state, RELEASED / "state")
    history = RELEASED / "state/history.jsonl"  # The machine's name is the only thing replaced.
    history.write_text(history.read_text().replace(f'"{socket.gethostname()}"', '"node-1"'))


def main(checkout):
    os.environ.update(PYTHONPATH=str(checkout), HF_HUB_OFFLINE="1")
    with tempfile.TemporaryDirectory() as parent:
        folder = enter_new_folder(parent)
        where = [sys.executable, "-c", "import autolaunch; print(autolaunch.__file__)"]
        assert subprocess.check_output(where, text=True).startswith(str(checkout))
        capture_state(folder)
        facts = {part.__name__: briefest(part(enter_new_folder(parent))) for part in surface.PARTS}
    save("surface.json", facts)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
