"""Implements `autolaunch diagnose LOG`."""

import dataclasses
import itertools
import os
import sys
from collections.abc import Iterator, Sequence

from autolaunch.api.diagnose import Diagnosis, diagnose
from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.core.options import READERS, Options
from autolaunch.diagnosis.saved_log import CHUNK_BYTES
from autolaunch.engines import command_text

_NOT_TEXT = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9", b"LPKSHHRH")
_MOST_LINE_NUMBERS = 10


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "diagnose",
        "autolaunch diagnose [OPTIONS] LOG [-- COMMAND...]",
        "Name the cause of the last failure in the saved output of vLLM, SGLang,\n"
        "TensorRT-LLM or llama.cpp, and say what to do. The engine need not have run\n"
        "under autolaunch. With the COMMAND that failed, also print it corrected. The\n"
        "exit code is 0 whatever the cause.\n\n"
        "  docker logs my-vllm 2>&1 | autolaunch diagnose -",
    )
    named = ("engine", "engine_version", "allow", "pin")
    arguments.add_options(named)
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument("log", metavar="LOG", help="the log file, or - for standard input")
    # A `--` before LOG only ends our options.
    cut = next((at for at, word in enumerate(words[:-2]) if word == "--"), len(words))
    parsed, command = arguments.parse(words[:cut]), words[cut + 1 :]
    options = Options(**{name: parser.value(parsed, name, READERS[name]) for name in named})
    found = diagnose(read_chunks(parsed.log), options, command, os.environ)
    if parsed.json:
        output.show_json(dataclasses.asdict(found))
    else:
        output.show(f"{found.cause}: {found.summary}", *(f"  | {line}" for line in found.evidence))
        if found.cause != "none":
            output.show(f"what to do: {found.advice}")
        output.show(*_fix_lines(found, command), *_failure_lines(found))
    return Exit.OK


def _fix_lines(found: Diagnosis, command: Sequence[str]) -> Iterator[str]:
    if found.fixes:
        yield "what may fix it, in the order to try:"
    for fix in found.fixes:
        consent = f"; autolaunch does this with --allow {fix['allow']}" if fix["allow"] else ""
        yield f"  {fix['edit']}  (cost: {fix['cost']}{consent})"
    if found.command_line:
        is_same = found.command_line == command_text.pasteable(command)
        verdict = "the command is left as it is" if is_same else "the corrected command"
        yield f"{verdict}: {found.command_line}"


def _failure_lines(found: Diagnosis) -> Iterator[str]:
    """List the failures. Those of a crash loop, with one cause and one source, share a line."""
    if count := len(found.failures) + found.failures_omitted:
        yield "the failure in this log:" if count == 1 else f"the {count:,} failures in this log:"
    for (cause, source), group in itertools.groupby(found.failures, lambda f: (f.cause, f.source)):
        numbers = [str(failure.line) for failure in group]
        if len(numbers) > _MOST_LINE_NUMBERS:
            numbers[_MOST_LINE_NUMBERS - 1 : -1] = ["..."]
        where = f" in {source}" if source else ""
        yield f"  {cause}{where}, at line{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
    if found.failures_omitted:
        yield f"  {found.failures_omitted:,} of them, in the middle of the log, are not listed"


def read_chunks(path: str) -> Iterator[bytes]:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            chunk = file.read(CHUNK_BYTES)
            if chunk.startswith(_NOT_TEXT):
                raise UsageError(
                    f"{path} is not text. Unpack it into a pipe: zcat LOG | autolaunch diagnose -"
                )
            while chunk:
                yield chunk
                chunk = file.read(CHUNK_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
