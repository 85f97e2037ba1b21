"""vLLM's command line, by version."""

import argparse
import json
import re

from ..arguments import SWITCH, TOGGLE, Flag, Parser, split_config

AUTO = -1


def size(text):
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kmgt])|(\d+)([KMGT])", text)
    if not match:
        return int(text)
    if match[1]:
        return int(float(match[1]) * 1000 ** ("kmgt".index(match[2]) + 1))
    return int(match[3]) * 1024 ** ("KMGT".index(match[4]) + 1)


def size_or_auto(text):
    return AUTO if text.lower() == "auto" else size(text)


def compilation(text):
    return {} if text.isdigit() else json.loads(text)


def modality_limits(text):
    if text.startswith("{"):
        return json.loads(text)
    return {name: int(count) for name, count in (pair.split("=") for pair in text.split(","))}


FLAGS = [
    Flag("--model"),
    Flag("--config"),
    Flag("--host"),
    Flag("--port", int, 8000),
    Flag("--uds", since=(0, 10)),
    Flag("--ssl-keyfile"),
    Flag("--ssl-certfile"),
    Flag("--ssl-ca-certs"),
    Flag("--api-key", nargs="+"),
    Flag("--hf-token", nargs="?", const=True),
    Flag("--served-model-name", nargs="+"),
    Flag("--gpu-memory-utilization", float, until=(0, 31)),
    Flag("--gpu-memory-utilization --device-memory-utilization", float, since=(0, 31)),
    Flag("--enable-extensible-kv-cache", TOGGLE, since=(0, 34)),
    Flag("--max-model-len", size, until=(0, 14)),
    Flag("--max-model-len", size_or_auto, since=(0, 14)),
    Flag("--max-num-seqs", int),
    Flag("--max-num-batched-tokens", int, until=(0, 11)),
    Flag("--max-num-batched-tokens", size, since=(0, 11)),
    Flag("--enable-chunked-prefill", TOGGLE),
    Flag("--enable-prefix-caching", TOGGLE),
    Flag("--kv-cache-dtype", str, "auto", choices=["auto", "fp8", "fp8_e4m3", "fp8_e5m2"]),
    Flag("--kv-cache-memory-bytes", size, since=(0, 11)),
    Flag("--num-gpu-blocks-override", int),
    Flag("--block-size", int),
    Flag("--enforce-eager", SWITCH, until=(0, 9)),
    Flag("--enforce-eager", TOGGLE, since=(0, 9)),
    Flag("--cuda-graph-sizes", int, nargs="+", since=(0, 9), until=(0, 13)),
    Flag("--cudagraph-capture-sizes", int, nargs="+", since=(0, 13)),
    Flag("--max-cudagraph-capture-size", int, since=(0, 13)),
    Flag("--compilation-config -O", compilation, until=(0, 13)),
    Flag("--compilation-config -cc", compilation, since=(0, 13)),
    Flag("--optimization-level -O", int, since=(0, 13)),
    Flag("--cpu-offload-gb", float, 0),
    Flag("--swap-space", float, until=(0, 18)),
    Flag("--quantization -q"),
    Flag("--limit-mm-per-prompt", modality_limits),
    Flag("--language-model-only", TOGGLE, since=(0, 17)),
    Flag("--tensor-parallel-size -tp", int, 1),
    Flag("--pipeline-parallel-size -pp", int, 1),
    Flag("--data-parallel-size -dp", int, 1),
    Flag("--data-parallel-size-local -dpl", int, since=(0, 9)),
    Flag("--data-parallel-address -dpa", since=(0, 9)),
    Flag("--enable-expert-parallel -ep", TOGGLE),
    Flag("--distributed-executor-backend"),
    Flag("--device-ids", since=(0, 30)),
    Flag("--nnodes -n", int, 1, since=(0, 13)),
    Flag("--node-rank -r", int, 0, since=(0, 13)),
    Flag("--master-addr", since=(0, 13)),
    Flag("--master-port", int, since=(0, 13)),
    Flag("--headless", SWITCH, since=(0, 9)),
    Flag("--api-server-count -asc", int, since=(0, 9)),
    Flag("--runner", since=(0, 10), choices=["auto", "generate", "pooling", "draft"]),
    Flag("--task", until=(0, 13)),
    Flag("--disable-log-requests", SWITCH, until=(0, 17)),
    Flag("--enable-log-requests", TOGGLE, since=(0, 10)),
    Flag("--disable-log-stats", SWITCH),
    Flag("--shutdown-timeout", int, since=(0, 19)),
    Flag("--trust-remote-code", TOGGLE),
    Flag("--enable-auto-tool-choice", TOGGLE),
    Flag("--enable-sleep-mode", TOGGLE),
    Flag("--dtype"),
    Flag("--seed", int),
    Flag("--revision"),
    Flag("--tokenizer"),
    Flag("--download-dir"),
    Flag("--load-format"),
    Flag("--hf-overrides"),
    Flag("--chat-template"),
    Flag("--tool-call-parser"),
    Flag("--reasoning-parser"),
    Flag("--speculative-config"),
    Flag("--kv-transfer-config"),
]


def parse(launch, argv, script):
    """The arguments, and those among them that differ from their defaults."""
    parser = Parser(launch, "vllm" if script else "api_server.py", FLAGS)
    if script:
        if argv[:1] != ["serve"]:
            parser.error("argument subparser: invalid choice (choose from 'serve')")
        argv = argv[1:]
        parser.add_argument("model_tag", nargs="?")
    if launch.since(0, 34):
        parser.add_argument(
            "--disable-extensible-kv-cache",
            dest="enable_extensible_kv_cache",
            action="store_false",
            default=argparse.SUPPRESS,
        )
    from_file, argv = split_config(argv)
    lead = 1 if argv and not argv[0].startswith("-") else 0
    words = [_hyphenate(word) for word in argv[:lead] + from_file + argv[lead:]]
    args = parser.parse_args(_merge_dotted(words))
    args.model = getattr(args, "model_tag", None) or args.model
    args.headless = args.headless or args.api_server_count == 0
    changed = {k: v for k, v in vars(args).items() if v != parser.get_default(k)}
    return args, changed


def duplicates(argv):
    names = [_hyphenate(word).partition("=")[0] for word in argv if word.startswith("--")]
    return sorted({name for name in names if names.count(name) > 1})


def _hyphenate(word):
    return re.sub(r"^--[^.=]*", lambda name: name[0].replace("_", "-"), word)


def _merge_dotted(words):
    """Turn `--option.key value` into one JSON value per option, placed last."""
    plain, merged = [], {}
    words = iter(words)
    for word in words:
        match = re.fullmatch(r"(--?[A-Za-z][\w-]*)\.([\w.]+)(?:=(.*))?", word)
        if not match:
            plain.append(word)
            continue
        value = match[3] or next(words, "")
        try:
            value = json.loads(value)
        except ValueError:
            value = str(value)
        merged.setdefault(match[1], {})[match[2]] = value
    return plain + [word for name, keys in merged.items() for word in (name, json.dumps(keys))]
