"""Resolves vLLM's defaults, and rejects what its configuration classes reject."""

import os
from types import SimpleNamespace

from ..arguments import check_model
from ..errors import EngineError
from ..units import GIB
from .flags import AUTO

CREATE_CONFIG = "vllm/engine/arg_utils.py create_engine_config config = VllmConfig("
LONG_CONTEXT_WARNING = (
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN must be used with extreme caution. If the model uses relative "
    "position encoding (RoPE), positions exceeding derived_max_model_len lead to nan."
)


def resolve(launch, args, log):
    scenario = launch.scenario
    devices = launch.ledger.visible()
    if not devices:
        raise EngineError(
            "RuntimeError: Failed to infer device type, please set the environment variable "
            "`VLLM_LOGGING_LEVEL=DEBUG` to turn on verbose logging to help debug the issue.",
            "no_device",
            ["vllm/config/device.py __post_init__ raise RuntimeError("],
        )
    if args.device_ids:
        devices = [devices[int(index)] for index in args.device_ids.split(",")]
    check_model(args.model, scenario)
    context = _context(launch, args, log)
    large = devices[0].total >= 70 * GIB and not (launch.since(0, 9) and "A100" in devices[0].name)
    chunked = args.enable_chunked_prefill is not False
    seqs = args.max_num_seqs or (1024 if large else 256)
    batch = args.max_num_batched_tokens or max(8192 if large else 2048, 0 if chunked else context)
    if launch.since(0, 13) and not args.max_num_seqs:
        seqs = min(seqs, batch)
    extensible = (
        launch.since(0, 34)
        and args.enable_extensible_kv_cache is not False
        and not (args.kv_cache_memory_bytes or args.num_gpu_blocks_override)
    )
    fraction = args.gpu_memory_utilization
    if fraction is None:
        fraction = 1.0 if extensible else 0.92 if launch.since(0, 20) else 0.9
    graph_size = _graph_size(launch, args, seqs, batch)
    tp, pp, dp = args.tensor_parallel_size, args.pipeline_parallel_size, args.data_parallel_size
    local_dp = args.data_parallel_size_local or dp
    pooling = args.runner == "pooling" or args.task == "embed"
    limits = args.limit_mm_per_prompt
    settings = SimpleNamespace(
        fraction=fraction,
        context=context,
        auto_fit=args.max_model_len == AUTO,
        seqs=seqs,
        batch_tokens=batch,
        chunked_prefill=chunked,
        eager=bool(args.enforce_eager),
        graphs=graph_size > 0,
        graph_size=graph_size,
        extensible=extensible,
        block_size=args.block_size or (64 if launch.since(0, 34) else 16),
        kv_dtype=args.kv_cache_dtype,
        kv_bytes=args.kv_cache_memory_bytes,
        blocks_override=args.num_gpu_blocks_override,
        quantization=args.quantization,
        offload_gib=args.cpu_offload_gb,
        multimodal=not (args.language_model_only or (limits and not any(limits.values()))),
        task="embed" if pooling and scenario.task == "generate" else scenario.task,
        tp=tp,
        pp=pp,
        dp=dp,
        expert_dp=dp,
        ranks=max(1, tp * pp * local_dp // args.nnodes),
        has_peers=args.nnodes > 1 or local_dp < dp or bool(args.headless),
        devices=[device.index for device in devices],
    )
    if args.distributed_executor_backend == "ray":
        settings.ranks = min(settings.ranks, len(devices))
    launch.record(**vars(settings))
    _validate(launch, settings)
    return settings


def _context(launch, args, log):
    model = launch.scenario.model
    context = model.context if args.max_model_len in (None, AUTO) else args.max_model_len
    if launch.since(0, 10):
        log.info("model.py", f"Resolved architecture: {model.architecture}")
    if context > model.context:
        text = (
            f"User-specified max_model_len ({context}) is greater than the derived max_model_len "
            f"(max_position_embeddings={model.context} or model_max_length=None in model's "
            "config.json)."
        )
        if os.environ.get("VLLM_ALLOW_LONG_MAX_MODEL_LEN") != "1":
            hint = (
                "To allow overriding this maximum, set the env var VLLM_ALLOW_LONG_MAX_MODEL_LEN=1."
            )
            text = f"{text} {hint} {LONG_CONTEXT_WARNING}"
            raise _invalid(launch, "ModelConfig", text, "context_exceeds_model")
        log.warning("model.py", f"{text} {LONG_CONTEXT_WARNING}")
    if launch.since(0, 10):
        log.info("model.py", f"Using max model len {context}")
    return context


def _graph_size(launch, args, seqs, batch):
    config = args.compilation_config or {}
    if args.enforce_eager or args.optimization_level == 0 or config.get("cudagraph_mode") == "NONE":
        return 0
    sizes = (
        args.cudagraph_capture_sizes
        or args.cuda_graph_sizes
        or config.get("cudagraph_capture_sizes")
        or [args.max_cudagraph_capture_size or config.get("max_cudagraph_capture_size")]
    )
    return min(max(sizes) or (min(2 * seqs, 512) if launch.since(0, 10) else 512), batch)


def _validate(launch, settings):
    batch, heads = settings.batch_tokens, launch.scenario.model.heads
    if not 0 < settings.fraction <= 1:
        text = f"GPU memory utilization must be less than 1.0. Got {settings.fraction}."
        raise _invalid(launch, "CacheConfig", text)
    if settings.context < 1:
        raise _invalid(launch, "ModelConfig", "max_model_len must be a positive integer.")
    if not settings.chunked_prefill and batch < settings.context:
        text = (
            f"max_num_batched_tokens ({batch}) is smaller than max_model_len ({settings.context}). "
            "This effectively limits the maximum sequence length to max_num_batched_tokens and "
            "makes vLLM reject longer sequences. Please increase max_num_batched_tokens or "
            "decrease max_model_len."
        )
        raise _invalid(launch, "SchedulerConfig", text)
    if batch < settings.seqs:
        text = (
            f"max_num_batched_tokens ({batch}) must be greater than or equal to "
            f"max_num_seqs ({settings.seqs})."
        )
        raise _invalid(launch, "SchedulerConfig", text)
    if heads % settings.tp:
        text = (
            f"Total number of attention heads ({heads}) must be divisible by "
            f"tensor parallel size ({settings.tp})."
        )
        raise _invalid(launch, "VllmConfig", text)
    if settings.ranks > len(settings.devices) and launch.since(0, 17):
        text = (
            f"World size ({settings.ranks}) is larger than the number of available GPUs "
            f"({len(settings.devices)}) in this node."
        )
        raise _invalid(launch, "ParallelConfig", text, "no_device")


def _invalid(launch, config, text, cause="bad_arguments"):
    if not launch.since(0, 10):
        return EngineError(f"ValueError: {text}", cause, [CREATE_CONFIG])
    return EngineError(
        f"pydantic_core._pydantic_core.ValidationError: 1 validation error for {config}\n"
        f"  Value error, {text} [type=value_error, input_value=ArgsKwargs((), {{}}), "
        "input_type=ArgsKwargs]\n"
        "    For further information visit https://errors.pydantic.dev/2.12/v/value_error",
        cause,
        [CREATE_CONFIG],
    )
