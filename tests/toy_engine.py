"""The least that passes for `vllm serve`, around whatever mischief a test gives it."""

import json
import os
import sys
from pathlib import Path

import psutil

from harness import alive, eventually
from sim.rig import free_port

_SCRIPT = """#!{python}
import http.server, json, mmap, os, signal, socket, sys, time

def note(name=None):
    with open({notes!r}, "a") as file:
        print(json.dumps([name, os.getpid(), time.monotonic()]), file=file)

def worker(action=lambda: None):
    if (pid := os.fork()) == 0:
        action()
        note()
        time.sleep(100)
        os._exit(0)
    return pid

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        models = [{{"id": "toy", "max_model_len": 4096}}]
        self.wfile.write(json.dumps({{"data": models, "choices": [{{"text": " four"}}]}}).encode())
    do_POST = do_GET
    def log_message(self, *_):
        pass

def serve(lifetime_s=100):
    signal.alarm(lifetime_s)
    http.server.ThreadingHTTPServer(("127.0.0.1", {port}), Handler).serve_forever()

note()
{body}
"""


class Toy:
    def __init__(self, folder, body):
        self.port = free_port()
        self.path = Path(folder, f"toy-{self.port}", "vllm")
        self.path.parent.mkdir()
        self._notes = self.path.with_name("notes")
        self._notes.touch()
        fields = {"python": sys.executable, "notes": str(self._notes), "port": self.port}
        self.path.write_text(_SCRIPT.format(body=body, **fields))
        self.path.chmod(0o755)
        self.command = [
            str(self.path),
            "serve",
            "toy",
            "--host",
            "127.0.0.1",
            "--port",
            str(self.port),
        ]

    def notes(self, name=None):
        return [pid for noted, pid, _ in self._entries() if noted == name]

    def times(self, name=None):
        return [when for noted, _, when in self._entries() if noted == name]

    def _entries(self):
        return map(json.loads, self._notes.read_text().split("\n")[:-1])

    def started(self, count):
        return eventually(lambda: len(self.notes()) >= count and self.notes())

    def survivors(self):
        found = []
        for process in psutil.process_iter(["cmdline"]):
            cmdline = process.info["cmdline"] or []
            if cmdline[1:2] == [os.fspath(self.path)] and alive(process):
                found.append(process)
        return found
