"""Resolves SGLang's defaults, among them the automatic fraction."""

import os
from types import SimpleNamespace

from ..arguments import check_model
from ..errors import EngineError
from ..units import MIB
from .flags import B, C, D, E

POST_INIT = "sglang/srt/server_args.py __post_init__ self.check_server_args()"
PREFILL_BUCKETS = {2048: 42, 4096: 50, 8192: 58}


def resolve(launch, args):
    devices = launch.ledger.visible()
    if not devices:
        plugin = " or platform plugin" if launch.since(*D) else ""
        text = f"RuntimeError: No accelerator (CUDA, XPU, HPU, NPU){plugin} is available."
        raise EngineError(text, "no_device", ["sglang/srt/utils/common.py get_device raise"])
    check_model(args.model_path, launch.scenario)
    total_mib = min(device.total for device in launch.ledger.devices) // MIB
    chunk, default_size = _default_sizes(launch, total_mib / 1024, args.tp_size)
    chunk = args.chunked_prefill_size or chunk
    decode_size = _decode_graph_size(launch, args, default_size)
    decode_off = (
        args.disable_cuda_graph
        or args.disable_decode_cuda_graph
        or args.cuda_graph_backend_decode == "disabled"
    )
    attention_dp = args.attn_dp_size or (args.dp_size if args.enable_dp_attention else 1)
    replicas = 1 if args.enable_dp_attention else args.dp_size
    task = launch.scenario.task
    settings = SimpleNamespace(
        context=args.context_length or launch.scenario.model.context,
        batch_tokens=chunk // attention_dp,
        seqs=args.max_running_requests and max(args.max_running_requests // attention_dp, 1),
        graphs=not decode_off,
        graph_size=0 if decode_off else decode_size,
        prefill_graph_tokens=_prefill_graph_tokens(launch, args, chunk),
        max_total_tokens=args.max_total_tokens,
        page_size=args.page_size,
        kv_dtype=args.kv_cache_dtype,
        quantization=args.quantization,
        offload_gib=args.cpu_offload_gb,
        task="embed" if args.is_embedding and task == "generate" else task,
        tp=args.tp_size,
        pp=args.pp_size,
        dp=args.dp_size,
        attention_dp=attention_dp,
        ranks=args.tp_size * args.pp_size * replicas // args.nnodes,
        has_peers=args.nnodes > 1,
        devices=[device.index for device in devices[args.base_gpu_id :: args.gpu_id_step]],
    )
    settings.fraction = args.mem_fraction_static
    if settings.fraction is None:
        reserve = _reserve_mib(launch, settings, total_mib, decode_size)
        settings.fraction = round((total_mib - reserve) / total_mib, 3)
    args.attention_backend = args.attention_backend or launch.scenario.attention_backend or None
    if args.attention_backend == "aiter" and settings.context > 8192:
        settings.fraction *= 0.85
    launch.record(**vars(settings))
    if args.tp_size * args.pp_size % args.nnodes:
        text = "AssertionError: tp_size must be divisible by number of nodes"
        raise EngineError(text, "bad_arguments", [POST_INIT])
    if chunk > 0 and chunk % args.page_size:
        text = "AssertionError: chunked_prefill_size must be divisible by page_size"
        raise EngineError(text, "bad_arguments", [POST_INIT])
    return settings


def check_context(launch, settings, log):
    limit = launch.scenario.model.context
    if settings.context <= limit:
        return
    text = (
        "Warning: User-specified context_length "
        f"({settings.context}) is greater than the derived context_length ({limit}). "
        "This may lead to incorrect model outputs or CUDA errors."
    )
    default = "0" if launch.since(*B) else "1"
    if os.environ.get("SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN", default) != "1":
        raise EngineError(
            f"ValueError: {text} To allow overriding this maximum, set the env var "
            "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1",
            "context_exceeds_model",
            ["sglang/srt/configs/model_config.py _derive_context_length raise ValueError("],
        )
    log.warning(text)


def _default_sizes(launch, total_gib, tp):
    """The chunk size and the decode graph size."""
    wide = tp >= 4
    if total_gib >= 160:
        return 16384, 512
    if not launch.since(*B):
        return (2048, 80 if wide else 8) if total_gib < 35 else (8192, 256 if wide else 160)
    if total_gib >= 60:
        return 8192, 512 if wide else 256
    if total_gib < 20:
        return 2048, 8
    if launch.since(*E):
        return 4096, 160 if wide else 128
    if total_gib >= 35:
        return 4096, 160 if wide else 32
    if launch.since(*D):
        return 4096, 160 if wide else 48
    return 2048, 80 if wide else 24


def _decode_graph_size(launch, args, default):
    sizes = args.cuda_graph_bs_decode or args.cuda_graph_bs
    if typed := max(sizes) if sizes else args.cuda_graph_max_bs_decode or args.cuda_graph_max_bs:
        return typed
    if args.max_running_requests and launch.since(*E):
        return args.max_running_requests
    return min(default, args.max_running_requests or default)


def _prefill_graph_tokens(launch, args, chunk):
    off = (
        args.disable_piecewise_cuda_graph
        or args.disable_prefill_cuda_graph
        or args.cuda_graph_backend_prefill == "disabled"
        or (args.disable_cuda_graph and launch.since(0, 5, 14))
    )
    if off or not (launch.since(*C) or args.enable_piecewise_cuda_graph):
        return 0
    return args.cuda_graph_max_bs_prefill or args.piecewise_cuda_graph_max_tokens or max(chunk, 0)


def _reserve_mib(launch, settings, total_mib, decode_size):
    ranks = settings.tp * settings.pp
    if not launch.since(*B):
        by_size = ((35, 2.8 + ranks / 10), (90, 9.5 + ranks / 2), (160, 12 + ranks / 2))
        return 1024 * next((gib for limit, gib in by_size if total_mib < limit * 1024), 32)
    chunk = settings.batch_tokens if settings.batch_tokens > 0 else 16384
    reserve = 512 + 1.5 * max(chunk, 2048) + 2 * decode_size + 128 * ranks
    if settings.attention_dp > 1:
        reserve += decode_size * settings.attention_dp * (4.5 if decode_size > 300 else 3)
    if (tokens := settings.prefill_graph_tokens) and launch.since(*C):
        buckets = next((n for limit, n in PREFILL_BUCKETS.items() if tokens <= limit), 74)
        reserve += 1536 if launch.scenario.model.kv_lora_rank else 8 * buckets
    return max(reserve, 10240) if total_mib > 60 * 1024 else reserve
