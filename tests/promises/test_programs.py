"""The first promise: a program that was written against the first release keeps working."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import autolaunch
from promises import surface
from promises.capture import RELEASED

IMPORT_ROOT = str(Path(autolaunch.__file__).parents[1])
FACTS = json.loads((RELEASED / "surface.json").read_text())


@pytest.mark.parametrize("part", FACTS)
def test_every_fact_of_the_first_release_still_holds(part, tmp_path):
    now = getattr(surface, part)(tmp_path)
    lost = [fact for fact in FACTS[part] if fact not in now]
    new = sorted(fact for fact in now - set(FACTS[part]) if " = " in fact or " exits " in fact)
    assert not lost, "\n".join(["these no longer hold:", *lost, "these are new:", *new])


# After pip has upgraded the package, the first release's installed script and its running
# supervisors start the new code with the lines below.


def test_installed_script_finds_its_entry_point():
    script = "import sys; from autolaunch.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert (done.returncode, done.stdout.split()[0]) == (0, b"autolaunch")


def test_keeper_obeys_a_supervisor_of_the_first_release():
    script = (
        "import sys; sys.path.append(sys.argv[1]); "
        "from autolaunch.process.keeper import main; main()"
    )
    order = {
        "argv": ["/bin/sh", "-c", "exit $STATUS"],
        "env": {"STATUS": "7"},
        "socket": None,
        "supervisor": os.getpid(),
        "first_victim": False,
    }
    ours, theirs = socket.socketpair()
    with theirs:
        argv = [sys.executable, "-I", "-S", "-c", script, IMPORT_ROOT]
        keeper = subprocess.Popen(argv, stdin=theirs, start_new_session=True)
    with ours, ours.makefile() as answers:
        ours.sendall(json.dumps(order).encode() + b"\n")
        started, ended = (json.loads(answers.readline()) for _ in range(2))
        ours.shutdown(socket.SHUT_WR)
        assert (started[0], ended, json.loads(answers.read())) == (
            "started",
            ["exit", 7],
            ["clean"],
        )
    assert keeper.wait() == 0


class Hub(BaseHTTPRequestHandler):
    """Has one model, with one file of weights."""

    REVISION = "a" * 40

    def do_GET(self):
        files = [{"rfilename": "model.safetensors", "size": 1000}]
        listing = {"id": "org/model", "sha": self.REVISION, "siblings": files}
        body = json.dumps(listing if "/api/" in self.path else {"hidden_size": 64}).encode()
        self.send_response(200)
        self.send_header("ETag", '"config"')
        self.send_header("X-Repo-Commit", self.REVISION)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def test_hub_reader_answers_a_supervisor_of_the_first_release(tmp_path):
    script = "import sys; sys.path[0] = sys.argv[1]; from autolaunch.models.hub import main; main()"
    request = json.dumps({"name": "org/model", "revision": None, "token": None})
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env["HF_HUB_DISABLE_TELEMETRY"] = "1"
        argv = [sys.executable, "-c", script, IMPORT_ROOT]
        done = subprocess.run(argv, input=request, env=env, capture_output=True, text=True)
        hub.shutdown()
    expected = {"config": {"hidden_size": 64}, "weights_bytes": 1000, "revision": Hub.REVISION}
    assert expected.items() <= json.loads(done.stdout).items()
