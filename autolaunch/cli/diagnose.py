"""Implements `autolaunch diagnose LOG`."""

import dataclasses
import itertools
import sys
from collections.abc import Iterator, Sequence

from autolaunch import diagnosis
from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError

_NOT_TEXT = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9", b"LPKSHHRH")
_MOST_LINE_NUMBERS = 10


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "diagnose",
        "autolaunch diagnose [--engine NAME] [--json] LOG",
        "Name the cause of the last failure in the saved output of vLLM, SGLang,\n"
        "TensorRT-LLM or llama.cpp, and say what to do. The engine need not have run\n"
        "under autolaunch. The exit code is 0 whatever the cause.\n\n"
        "  docker logs my-vllm 2>&1 | autolaunch diagnose -",
    )
    arguments.add_options(["engine"])
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument("log", metavar="LOG", help="the log file, or - for standard input")
    parsed = arguments.parse(words)
    found = diagnosis.diagnose(read_chunks(parsed.log), parser.value(parsed, "engine", str))
    if parsed.json:
        output.show_json(dataclasses.asdict(found))
    else:
        output.show(f"{found.cause}: {found.summary}", *(f"  | {line}" for line in found.evidence))
        if found.cause != "none":
            output.show(f"what to do: {found.advice}")
        output.show(*_failure_lines(found))
    return Exit.OK


def _failure_lines(found: diagnosis.Diagnosis) -> Iterator[str]:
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
            chunk = file.read(diagnosis.CHUNK_BYTES)
            if chunk.startswith(_NOT_TEXT):
                raise UsageError(
                    f"{path} is not text. Unpack it into a pipe: zcat LOG | autolaunch diagnose -"
                )
            while chunk:
                yield chunk
                chunk = file.read(diagnosis.CHUNK_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
