import os
from collections.abc import Sequence

from autolaunch.api.split import split
from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.messages import split_table

_EXIT = {True: Exit.OK, False: Exit.NO, None: Exit.TRY_AGAIN}
_QUOTES = "put each command in quotes, as in: autolaunch split 'vllm serve A' 'vllm serve B'"


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "split",
        "autolaunch split [--gpu CARD] [--json] 'COMMAND' 'COMMAND'...",
        "Divide one GPU among several vLLM, SGLang, TensorRT-LLM or llama.cpp servers,\n"
        "and print the lines that start them. Each gets what its weights and context\n"
        "need, and those that generate share the rest. Nothing is started. The exit code\n"
        "is 0 if they fit together, 1 if they do not, and 75 if there is no estimate.\n\n"
        "  autolaunch split --gpu L40S 'vllm serve Qwen/Qwen3-8B' \\\n"
        "    'vllm serve sentence-transformers/all-MiniLM-L6-v2'",
    )
    arguments.add_argument("--gpu", metavar="CARD", help="divide another GPU, such as L40S")
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument("commands", nargs="*", metavar="COMMAND", help="an engine's command")
    if any(word in ("serve", "-m", "trtllm-serve", "llama-server") for word in words):
        arguments.error(_QUOTES)
    parsed = arguments.parse(words)
    if len(parsed.commands) < 2:
        arguments.error(f"at least two commands are needed; {_QUOTES}")
    if len(parsed.commands) > len(split_table.MARKS):
        arguments.error(f"at most {len(split_table.MARKS)} commands can share a GPU")
    gpu = parser.value(parsed, "gpu", str)
    data = split(parsed.commands, os.environ, parser.options(parsed), gpu)
    if parsed.json:
        output.show_json(data)
    else:
        output.show(*split_table.split(data))
    return _EXIT[data["fits"]]
