import os
from collections.abc import Sequence

from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.doctor import examination, views


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "doctor",
        "autolaunch doctor [OPTIONS] [[--] COMMAND...]",
        "Check the GPUs, the driver and shared memory. With a vLLM, SGLang, TensorRT-LLM\n"
        "or llama.cpp command, also check that engine and its model's files. No server\n"
        "is started. The exit code is 1 if there is a fault.\n\n"
        "  autolaunch doctor vllm serve Qwen/Qwen3-8B",
    )
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument("--bundle", metavar="FILE", help="also write a .tar.gz for a bug report")
    arguments.add_argument(
        "--checksums", action="store_true", help="verify the checksum of every weight file"
    )
    arguments.add_options(["engine", "engine_version", "state_dir", "ignore"])
    parsed, command = arguments.parse_with_command(words)
    if parsed.checksums and not command:
        arguments.error("--checksums needs a command, which names the model")
    options = parser.options(parsed)
    exam = examination.examine(command, dict(os.environ), options, parsed.checksums)
    if parsed.json:
        output.show_json(views.as_json(exam))
    else:
        output.show(*views.lines(exam))
    if parsed.bundle is not None:
        from autolaunch.doctor import bundle
        from autolaunch.state import location

        members = bundle.write(parsed.bundle, exam, location.folder(options.state_dir))
        output.complain(
            f"wrote {parsed.bundle}: {', '.join(members)}\n"
            "keys and tokens are masked, but paths and names are not: read it before you post it"
        )
    return Exit.OK if exam.ok else Exit.NO
