"""Works out which of a model's files an engine loads."""

from collections.abc import Collection, Mapping

INDEXES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
_NOT_WEIGHTS = ("training_args.bin", "optimizer", "scheduler", "scaler", "rng_state", "adapter_")


def loaded_files(names: Collection[str], indexes: Mapping[str, object]) -> list[str]:
    """Lists the shards in the format that engines prefer. Some may be missing from `names`."""
    candidates = [name for name in names if "/" not in name and not name.startswith(_NOT_WEIGHTS)]
    for index, suffix in zip((*INDEXES, None), (".safetensors", ".bin", ".pt"), strict=True):
        found = [name for name in candidates if name.endswith(suffix)]
        listing = indexes.get(index or "")
        shards = listing.get("weight_map") if isinstance(listing, dict) else None
        if isinstance(shards, dict) and shards and (found or suffix == ".safetensors"):
            listed = {str(name) for name in shards.values()}
            # An index left over from another sharding, or another format, names no file here.
            has_weights = any(name.endswith((".safetensors", ".bin")) for name in names)
            if not listed.isdisjoint(names) or not has_weights:
                return sorted(listed)
        if found:
            # Skip a second copy: Mistral's `consolidated` files, or a variant like `model.fp16.*`.
            plain = [n for n in found if not n.startswith("consolidated") and n.count(".") == 1]
            return sorted(plain or found)
    return []
