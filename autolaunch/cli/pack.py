import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.integrations.containers import build, inside


def main(words: Sequence[str]) -> int:
    usual = inside.usual_folder()
    arguments = parser.Parser(
        "pack",
        "autolaunch pack [DIR]",
        "Build a self-contained copy of autolaunch, to mount or copy into an image of\n"
        "vLLM, SGLang, TensorRT-LLM or llama.cpp. If you then put autolaunch before your\n"
        "`docker run` command, it prints that command with the copy mounted.",
    )
    arguments.add_argument(
        "folder",
        nargs="?",
        metavar="DIR",
        help="an empty folder or an earlier copy (default ~/.local/share/autolaunch/container)",
    )
    parsed = arguments.parse(words)
    if parsed.profile:
        arguments.error("a build cannot include your profile: use --profile before `docker run`")
    folder = os.path.abspath(parsed.folder or usual)
    if kept := build.pack(Path(folder)):
        output.complain(f"earlier releases still in use: {kept}. A later pack removes them")
    program = os.path.join(folder, inside.PROGRAM)
    output.show(program)
    asked = inside.PROGRAM if folder == usual else shlex.quote(program)
    output.complain(f"to get a command that mounts it, run: {asked} docker run ... IMAGE ARGS")
    return Exit.OK
