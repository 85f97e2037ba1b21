"""`autolaunch [OPTIONS] docker run ...` prints that command with autolaunch in the container."""

import os
import sys
from collections.abc import Sequence

from autolaunch.cli import output
from autolaunch.core.failure import UsageError
from autolaunch.core.options import Options
from autolaunch.integrations.containers import inside, run_line
from autolaunch.integrations.containers.rewrite import rewrite


def refuse_run_line(command: Sequence[str], own: Sequence[str], options: Options) -> None:
    """Raises UsageError for `docker run`. `own` holds autolaunch's options, as `--name=value`."""
    if list(own[:1]) in (["plan"], ["size"]):  # these start nothing, and look inside the line
        return
    if (line := run_line.read(command)) is None:
        return
    release = inside.release()
    build = os.path.dirname(release) if release else inside.usual_folder()
    words, mounts = [], []
    for word in own[1:] if "unit" in own[:1] else own:  # `unit` cannot run inside
        if word.startswith("--profile="):
            path = os.path.abspath(word.partition("=")[2])
            word = f"--profile={path}"
            mounts += ["-v", f"{path}:{path}:ro"]
        words.append(word)
    new_command, notes = rewrite(line, build, words, options, mounts)
    for flag, path_inside in (("--state-dir", options.state_dir), ("--events", options.events)):
        if path_inside:
            notes.append(f"{flag} is now a path in the container: put it on a volume to keep it")
    on_host = "host" in line.values("--network", "--net")
    if options.status_port and ":" not in str(options.status_port) and not on_host:
        notes.append("to reach the status port from outside, use --status-port 0.0.0.0:PORT and -p")
    if not os.path.exists(os.path.join(build, inside.PROGRAM)):
        notes.append(f"{build} holds no build yet: first run `autolaunch pack`")

    hint = "Put autolaunch inside it, with the command above."
    output.show(new_command)
    sys.stdout.flush()
    if not sys.stdout.isatty():  # stdout may not be where the user reads our messages
        hint = f"Put autolaunch inside it: {new_command}"
    problem = f"an engine cannot be supervised from outside its {line.name} container."
    raise UsageError("\n".join([problem, hint, *notes]))
