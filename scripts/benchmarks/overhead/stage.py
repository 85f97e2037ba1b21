"""A simulated machine with a stand-in engine, and the programs that are put in front of it."""

import contextlib
import itertools
import os
import shlex
import sys
import time
from dataclasses import dataclass

import psutil

import sim
from harness import AUTOLAUNCH, Run
from toy_engine import Toy

MIB = 1 << 20
_SUPERVISORD = """
[supervisord]
nodaemon=true
silent=true
logfile={folder}/supervisord.log
pidfile={folder}/supervisord.pid
childlogdir={folder}
[program:engine]
command={command}
autorestart=true
startsecs=0
stopasgroup=true
stdout_logfile=/dev/stdout
stdout_logfile_maxbytes=0
"""


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    under: float | None = None
    at_least: float | None = None
    beside: str = ""

    @property
    def missed(self):
        too_high = self.under is not None and self.value >= self.under
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self):
        bounds = {"<": self.under, ">=": self.at_least}
        target = "".join(f"{sign} {n:g}" for sign, n in bounds.items() if n is not None)
        verdict = ("MISSED" if self.missed else "met") if target else ""
        head = f"  {self.what:<44}{self.value:8.2f} {self.unit:<9}"
        return f"{head}{target:<8}{verdict:<8}{self.beside}".rstrip()


class Stage(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._numbers = itertools.count()

    def machine(self, **changes):
        """An H100 behind the stub NVML, with vLLM's metadata and Qwen3-8B's headers."""
        rig = self.enter_context(sim.Rig(self.folder, **{"gpus": ["H100"], **changes}))
        inherited = ("AUTOLAUNCH_", "NOTIFY_SOCKET", "STATE_DIRECTORY", "PYTHONPATH")
        rig.env = {k: v for k, v in rig.env.items() if not k.startswith(inherited)}
        rig.env |= {"HF_HUB_OFFLINE": "1", "XDG_CONFIG_HOME": str(rig.state)}
        rig.env["XDG_STATE_HOME"] = rig.env["AUTOLAUNCH_LOCK_DIR"] = str(rig.state)
        return rig

    def script(self, lines, **changes):
        """A machine whose `vllm` is this shell script."""
        rig = self.machine(**changes)
        (rig.venv / "bin/vllm").write_text(f"#!/bin/sh\n{lines}\n")
        return rig

    def toy(self, body, **changes):
        """A machine whose `vllm` is a toy engine."""
        toy = Toy(self.folder, body)
        rig = self.script(f'exec {shlex.quote(str(toy.path))} "$@"', **changes)
        rig.port = toy.port
        return rig, toy

    def start(self, rig, program, argv=(), **popen):
        run = Run(self.folder / f"run-{next(self._numbers)}", argv, rig.env, program, **popen)
        self.callback(stop, run)
        return run

    def autolaunch(self, rig, *options, program=AUTOLAUNCH, **popen):
        return self.start(rig, program, [*options, *rig.command()], **popen)

    def supervisord(self, rig, **popen):
        config = rig.state / "supervisord.conf"
        config.write_text(_SUPERVISORD.format(folder=rig.state, command=shlex.join(rig.command())))
        program = [os.path.join(os.path.dirname(sys.executable), "supervisord")]
        return self.start(rig, program, ["-c", config], **popen)


def stop(run):
    run.process.terminate()
    run.wait()


def own_processes(run):
    """The supervisor and its keeper, if it has one."""
    top = psutil.Process(run.process.pid)
    return [top, *(child for child in top.children() if child.name() == "engine-keeper")]


def cpu_s(processes):
    """To the nanosecond, where /proc counts in hundredths of a second; with reaped children."""
    clocks = (time.clock_gettime(~process.pid << 3 | 2) for process in processes)
    return sum(clocks) + sum(sum(process.cpu_times()[2:4]) for process in processes)


def status_mib(pid, field):
    with open(f"/proc/{pid}/status") as file:
        return next(int(line.split()[1]) / 1024 for line in file if line.startswith(field))
