import os
from collections.abc import Sequence
from typing import Any

from autolaunch import profiles
from autolaunch.api.plan import REQUEST_TOKENS, preview
from autolaunch.cli import output, parser
from autolaunch.cli.model_or_command import ModelOrCommandParser
from autolaunch.core import units
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.core.options import tokens_or_0
from autolaunch.core.units import GIB
from autolaunch.host import cards, gpus
from autolaunch.messages import plan_table

# A CUDA context takes 300 to 500 MB, and a desktop's use drifts by a couple of GB.
_DEFAULT_RESERVE_BYTES = 2 * GIB
EXIT_IF_IT_FITS = {True: Exit.OK, False: Exit.NO, None: Exit.TRY_AGAIN}


def main(words: Sequence[str]) -> int:
    arguments = ModelOrCommandParser(
        "plan",
        "autolaunch plan [OPTIONS] [--gpu CARD] [--json] [--] MODEL | COMMAND...",
        "Estimate whether a vLLM, SGLang, TensorRT-LLM or llama.cpp command fits in\n"
        "memory, and show what autolaunch would change. Nothing is started. The exit\n"
        "code is 0 if it fits, 1 if it does not, and 75 if there is no estimate.\n\n"
        "  autolaunch plan --gpu L4 vllm serve Qwen/Qwen3-8B\n"
        "  autolaunch plan --gpu 24G Qwen/Qwen3-8B\n"
        "  autolaunch plan docker run --gpus all vllm/vllm-openai Qwen/Qwen3-8B",
    )
    arguments.add_argument(
        "--gpu", metavar="CARD", help="plan for other GPUs, such as L4, 8xH100 or 24G"
    )
    arguments.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_argument(
        "--request-tokens",
        metavar="N",
        help=f"say how many N-token requests fit (default {REQUEST_TOKENS})",
    )
    arguments.add_argument(
        "--weights",
        metavar="SIZE",
        help="assume weights of this size; without COMMAND, only say whether they fit",
    )
    arguments.add_options()
    parsed, command = arguments.parse_with_command(words)
    options = parser.options(parsed)
    gpu = parser.value(parsed, "gpu", str)
    weights_bytes = parser.value(parsed, "weights", units.parse)
    if command or weights_bytes is None:
        tokens = parser.value(parsed, "request_tokens", tokens_or_0) or REQUEST_TOKENS
        data = preview(command, os.environ, options, gpu, tokens, weights_bytes).as_json()
        name = " ".join(filter(None, [profiles.engine(data["engine"]).title, data["version"]]))
        lines = plan_table.plan(data, f"{data['asked']['model'] or 'no model'} on {name}")
    else:
        reserve_bytes = _DEFAULT_RESERVE_BYTES if options.reserve is None else options.reserve
        data = _check_weights(weights_bytes, reserve_bytes, gpu)
        lines = iter([*data["notes"], *plan_table.cards(data["gpus"])])
    if parsed.json:
        output.show_json(data)
    else:
        output.show(*lines)
    return EXIT_IF_IT_FITS[data["fits"]]


def _check_weights(weights_bytes: int, reserve_bytes: int, gpu: str | None) -> dict[str, Any]:
    """Checks whether the weights and a reserve fit on any single GPU, ignoring the KV cache."""
    if not weights_bytes:
        raise UsageError("--weights must be a size above 0")
    found = gpus.visible(gpus.installed() or [], os.environ) if gpu is None else cards.lookup(gpu)
    rows: list[dict[str, Any]] = []
    for card in found:
        headroom = card.free_bytes - weights_bytes - reserve_bytes
        parts = {"total": card.total_bytes, "others": card.total_bytes - card.free_bytes}
        parts |= {"weights": weights_bytes, "reserve": reserve_bytes, "headroom": headroom}
        memory = {name: round(value / GIB, 2) for name, value in parts.items()}
        fits = headroom >= 0
        rows.append({"index": card.index, "name": card.name, "fits": fits, "memory_gib": memory})
    best = max(rows, key=lambda row: (row["fits"], row["memory_gib"]["headroom"]), default=None)
    load = f"{units.size(weights_bytes)} of weights and a reserve of {units.size(reserve_bytes)}"
    if best is None:
        note = "no estimate: no GPU can be read here (name one with --gpu, as in --gpu L4)"
    else:
        note = f"{load} fit on " + (f"GPU {best['index']}" if best["fits"] else "no GPU")
    return {
        "fits": best and best["fits"],
        "memory_gib": best and best["memory_gib"],
        "gpus": rows,
        "notes": [note],
    }
