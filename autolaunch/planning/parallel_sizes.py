"""Divides a model among ranks: by tensor where its shape allows that, and else as a pipeline."""

from collections.abc import Iterator, Mapping
from typing import Any

from autolaunch.engines import arguments
from autolaunch.engines.workload import Workload

_VOCABULARY_STEP = 64  # vLLM and SGLang pad the vocabulary to this before they divide it
_OTHER_HEADS = ("linear_num_key_heads", "linear_num_value_heads", "mamba_num_heads")
_VISION_HEADS = ("num_heads", "num_attention_heads")
_DENSE_WIDTHS = ("intermediate_size", "shared_expert_intermediate_size")
_WHOLE_EXPERTS = ("--enable-expert-parallel", "--ep-size", "--ep_size")


def divides(workload: Workload, tp: int) -> bool:
    """Returns whether the engine can cut every layer into this many parts."""
    shape, config = workload.model.shape, workload.model.config
    if shape is None:
        return tp.bit_count() == 1
    vision = arguments.as_object(config.get("vision_config"))
    vocabulary = -(-shape.vocab // _VOCABULARY_STEP) * _VOCABULARY_STEP
    counts = [shape.heads, vocabulary, *_sizes(config, *_OTHER_HEADS)]
    counts += [] if workload.flags.text_only else _sizes(vision, *_VISION_HEADS)
    # A KV head is copied where the ranks outnumber the heads.
    kv_heads = [group.heads for group in shape.attention if group.heads and not group.latent]
    widths = _sizes(config, *_DENSE_WIDTHS)
    if all(workload.given(flag) is None for flag in _WHOLE_EXPERTS):
        widths += _sizes(config, "moe_intermediate_size")
    block = max(_blocks(arguments.as_object(config.get("quantization_config"))), default=1)
    return tp == 1 or (
        all(count % tp == 0 for count in counts)
        and all(heads % tp == 0 or tp % heads == 0 for heads in kv_heads)
        and all(width % (tp * block) == 0 for width in widths)
    )


def can_pipeline(workload: Workload, pp: int) -> bool:
    """Most releases reject a pipeline together with speculative decoding."""
    shape, flags = workload.model.shape, workload.flags
    is_speculative = flags.speculative or flags.draft_model
    return pp == 1 or bool(shape and pp <= shape.layers and not is_speculative)


def _blocks(quantization: Mapping[str, Any]) -> Iterator[int]:
    """Yields the numbers of weights that share a scale, which no rank's part may cut through."""
    groups = arguments.as_object(quantization.get("config_groups")).values()
    schemes = (arguments.as_object(arguments.as_object(one).get("weights")) for one in groups)
    for scheme in (quantization, *schemes):
        yield from _sizes(scheme, "group_size", "weight_block_size", "block_structure")


def _sizes(config: Mapping[str, Any], *keys: str) -> list[int]:
    values = (config.get(key) for key in keys)
    flat = (one for value in values for one in (value if isinstance(value, list) else [value]))
    return [one for one in flat if isinstance(one, int) and one > 0]
