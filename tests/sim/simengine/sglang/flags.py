"""SGLang's command line, by version."""

import re

from ..arguments import SWITCH, Flag, Parser, split_config

B, C, RENAMED, OLD_NAMES_GONE, D, E = (0, 5), (0, 5, 10), (0, 5, 14), (0, 5, 20), (0, 5, 23), (1,)
BACKENDS = ["full", "breakable", "tc_piecewise", "disabled"]
REMOVED = {
    "--disable-cuda-graph": "use --disable-decode-cuda-graph --disable-prefill-cuda-graph",
    "--enable-dp-attention": "use --attn-dp-size <N> instead",
}


def human_readable_int(text):
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kMG])|(\d+)([KMG])i", text)
    if not match:
        return int(text)
    if match[1]:
        return int(float(match[1]) * 1000 ** ("kMG".index(match[2]) + 1))
    return int(match[3]) * 1024 ** ("KMG".index(match[4]) + 1)


FLAGS = [
    Flag("--model-path --model", required=True),
    Flag("--config", since=B),
    Flag("--host", str, "127.0.0.1"),
    Flag("--port", int, 30000),
    Flag("--ssl-keyfile", since=C),
    Flag("--ssl-certfile", since=C),
    Flag("--api-key"),
    Flag("--admin-api-key", since=C),
    Flag("--served-model-name"),
    Flag("--mem-fraction-static", float),
    Flag("--context-length", int, until=C),
    Flag("--context-length", human_readable_int, since=C),
    Flag("--max-total-tokens", int, until=C),
    Flag("--max-total-tokens", human_readable_int, since=C),
    Flag("--chunked-prefill-size", int),
    Flag("--max-prefill-tokens", int, 16384),
    Flag("--max-running-requests", int),
    Flag("--page-size", int, 1),
    Flag("--kv-cache-dtype", str, "auto", choices=["auto", "fp8_e5m2", "fp8_e4m3", "bf16"]),
    Flag("--quantization"),
    Flag("--cpu-offload-gb", int, 0),
    Flag("--limit-mm-data-per-request", since=C),
    Flag("--cuda-graph-max-bs", int, until=OLD_NAMES_GONE),
    Flag("--cuda-graph-bs", int, nargs="+", until=OLD_NAMES_GONE),
    Flag("--piecewise-cuda-graph-max-tokens", int, since=B, until=OLD_NAMES_GONE),
    Flag("--enable-piecewise-cuda-graph", SWITCH, since=B, until=RENAMED),
    Flag("--disable-piecewise-cuda-graph", SWITCH, since=C, until=OLD_NAMES_GONE),
    Flag("--disable-cuda-graph", SWITCH),
    Flag("--disable-cuda-graph-padding", SWITCH),
    Flag("--cuda-graph-max-bs-decode", int, since=RENAMED),
    Flag("--cuda-graph-max-bs-prefill", int, since=RENAMED),
    Flag("--cuda-graph-bs-decode", int, nargs="+", since=RENAMED),
    Flag("--cuda-graph-bs-prefill", int, nargs="+", since=RENAMED),
    Flag("--cuda-graph-backend-decode", since=RENAMED, choices=BACKENDS),
    Flag("--cuda-graph-backend-prefill", since=RENAMED, choices=BACKENDS),
    Flag("--disable-decode-cuda-graph", SWITCH, since=OLD_NAMES_GONE),
    Flag("--disable-prefill-cuda-graph", SWITCH, since=OLD_NAMES_GONE),
    Flag("--tp-size --tensor-parallel-size", int, 1),
    Flag("--pp-size --pipeline-parallel-size", int, 1),
    Flag("--pp-max-micro-batch-size", int, since=B),
    Flag("--dp-size --data-parallel-size", int, 1),
    Flag("--ep-size --expert-parallel-size --ep", int, 1),
    Flag("--enable-dp-attention", SWITCH),
    Flag("--attn-dp-size", int, since=D),
    Flag("--nnodes", int, 1),
    Flag("--node-rank", int, 0),
    Flag("--enable-memory-saver", SWITCH),
    Flag("--dist-init-addr --nccl-init-addr"),
    Flag("--base-gpu-id", int, 0),
    Flag("--gpu-id-step", int, 1),
    Flag("--is-embedding", SWITCH),
    Flag("--allow-auto-truncate", SWITCH),
    Flag("--disaggregation-mode", str, "null", choices=["null", "prefill", "decode"]),
    Flag("--enable-metrics", SWITCH),
    Flag("--log-requests", SWITCH),
    Flag("--log-level", str, "info"),
    Flag("--skip-server-warmup", SWITCH),
    Flag("--watchdog-timeout", float, 300),
    Flag("--trust-remote-code", SWITCH),
    Flag("--disable-radix-cache", SWITCH),
    Flag("--dtype", str, "auto"),
    Flag("--device", str, "cuda"),
    Flag("--revision"),
    Flag("--download-dir"),
    Flag("--load-format"),
    Flag("--attention-backend"),
    Flag("--chat-template"),
    Flag("--tool-call-parser"),
    Flag("--reasoning-parser"),
    Flag("--json-model-override-args"),
]


def parse(launch, argv, script):
    parser = Parser(launch, "sglang serve" if script else "launch_server.py", FLAGS)
    if script:
        if argv[:1] != ["serve"] or not launch.since(*B):
            parser.error("argument subcommand: invalid choice")
        argv = argv[1:]
        if launch.since(*OLD_NAMES_GONE) and argv and not argv[0].startswith("-"):
            argv = ["--model-path", *argv]
    from_file, argv = split_config(argv) if launch.since(*B) else ([], argv)
    args = parser.parse_args(from_file + argv)
    for flag, advice in REMOVED.items():
        if launch.since(*E) and getattr(args, flag[2:].replace("-", "_")):
            parser.error(f"{flag} was removed in SGLang 1.0; {advice}.")
    return args
