import os
from collections.abc import Sequence

from autolaunch import profiles
from autolaunch.api import size
from autolaunch.api.plan import REQUEST_TOKENS
from autolaunch.cli import output, parser
from autolaunch.cli.model_or_command import ModelOrCommandParser
from autolaunch.cli.plan import EXIT_IF_IT_FITS
from autolaunch.core import units
from autolaunch.host import cards
from autolaunch.messages import size_table


def main(words: Sequence[str]) -> int:
    arguments = ModelOrCommandParser(
        "size",
        "autolaunch size --users N [--request-tokens N] [--gpu CARD]... [--json]\n"
        "                       [OPTIONS] [--] MODEL | COMMAND...",
        "Find the fewest GPUs of each kind on which vLLM, SGLang, TensorRT-LLM or\n"
        "llama.cpp runs N requests at once, with and without FP8. It needs no GPU, and\n"
        "nothing is started. The exit code is 0 if some set-up holds the load, 1 if none\n"
        "does, and 75 if there is no estimate.\n\n"
        "  autolaunch size --users 40 --request-tokens 16K Qwen/Qwen3-32B",
    )
    arguments.add_argument("--users", metavar="N", help="the requests that must run at once")
    arguments.add_argument(
        "--request-tokens",
        metavar="N",
        help=f"the prompt and the answer of one request together (default {REQUEST_TOKENS})",
    )
    arguments.add_argument(
        "--gpu",
        action="append",
        metavar="CARD",
        help="consider only this card, such as H100 or 24G, or at most 4 with 4xH100; repeatable",
    )
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument("--weights", metavar="SIZE", help="assume weights of this size")
    arguments.add_options()
    parsed, command = arguments.parse_with_command(words)
    if (users := parser.value(parsed, "users", size.read_users)) is None:
        arguments.error("--users N must come before the command: how many requests run at once")
    gpus = [name for given in parsed.gpu or () for name in given.split(",")]
    tokens = parser.value(parsed, "request_tokens", size.read_tokens)
    weights_bytes = parser.value(parsed, "weights", units.parse)
    options = parser.options(parsed)
    data = size.size(command, os.environ, options, users, tokens, gpus, weights_bytes).as_json()
    if parsed.json:
        output.show_json(data)
    else:
        engine = " ".join(filter(None, [profiles.engine(data["engine"]).title, data["version"]]))
        common = None if gpus else [one.name for one in cards.every() if one.facts.get("common")]
        title = f"{data['asked']['model'] or 'no model'} on {engine}"
        output.show(*size_table.table(data, title, common))
    return EXIT_IF_IT_FITS[data["fits"]]
