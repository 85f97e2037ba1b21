"""Prints the output of the subcommands, with control characters escaped."""

import contextlib
import json
import os
import sys

from autolaunch.core import text


def complain(message: str) -> None:
    lines = "".join(f"autolaunch: {text.printable(line)}\n" for line in message.split("\n"))
    with contextlib.suppress(OSError):
        os.write(2, lines.encode())


def show(*lines: str) -> None:
    sys.stdout.buffer.write("".join(f"{text.printable(line)}\n" for line in lines).encode())


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))
