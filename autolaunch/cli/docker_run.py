"""`autolaunch [OPTIONS] docker run ... IMAGE ARGS`: shows the line with autolaunch inside it."""

import os
import sys
from collections.abc import Sequence

from autolaunch.cli import output
from autolaunch.core.failure import UsageError
from autolaunch.core.options import Options
from autolaunch.integrations.containers import inside, run_line
from autolaunch.integrations.containers.rewrite import rewrite


def refuse_run_line(command: Sequence[str], own: Sequence[str], options: Options) -> None:
    """`own` are autolaunch's words, each option joined to its value."""
    if (line := run_line.read(command)) is None:
        return
    release = inside.release()
    build = os.path.dirname(release) if release else inside.usual_folder()
    words, mounts = [], []
    for word in own[1:] if "unit" in own[:1] else own:  # a unit belongs outside
        if word.startswith("--profile="):
            path = os.path.abspath(word.partition("=")[2])
            word = f"--profile={path}"
            mounts += ["-v", f"{path}:{path}:ro"]
        words.append(word)
    new = rewrite(line, build, words, options, mounts)

    notes = list(new.notes)
    for flag, path_inside in (("--state-dir", options.state_dir), ("--events", options.events)):
        if path_inside:
            notes.append(f"{flag} now names a path in the container: keep it on a volume")
    on_host = "host" in line.values("--network", "--net")
    if options.status_port and ":" not in str(options.status_port) and not on_host:
        notes.append("from outside the container, --status-port needs 0.0.0.0:PORT, and -p")
    if not os.path.exists(os.path.join(build, inside.PROGRAM)):
        notes.append(f"{build} holds no build yet: first run `autolaunch pack`")

    hint = "Put autolaunch inside it, with the line above."
    output.show(new.text)
    sys.stdout.flush()
    if not sys.stdout.isatty():  # whoever reads our messages may not see it
        hint = f"Put autolaunch inside it: {new.text}"
    hides = f"{line.name} hides the engine, which cannot be tuned from outside."
    raise UsageError("\n".join([hides, hint, *notes]))
