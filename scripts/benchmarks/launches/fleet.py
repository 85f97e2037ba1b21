"""The rollouts. A change here makes older figures incomparable."""

import random
from dataclasses import dataclass, replace

import sim
from sim import Model
from sim.in_process import Machine

SEED, SIZE = 1, 600
FLOOR = 2048
GIB = 1 << 30

VERSIONS = {
    "vllm": ("0.8.5", "0.11.0", "0.17.1", "0.30.0", "0.32.0", "0.35.0"),
    "sglang": ("0.4.10", "0.5.5", "0.5.10", "0.5.23", "1.0.1"),
}
FLAGS = {
    "vllm": {
        "fraction": "--gpu-memory-utilization",
        "context": "--max-model-len",
        "seqs": "--max-num-seqs",
        "batch_tokens": "--max-num-batched-tokens",
    },
    "sglang": {
        "fraction": "--mem-fraction-static",
        "context": "--context-length",
        "seqs": "--max-running-requests",
        "batch_tokens": "--chunked-prefill-size",
    },
}
CARDS = ("L4", "A10G", "RTX4090", "L40S", "A100-80", "H100", "H200", "RTXPRO6000")

_QWEN2 = {"vocab": 152064, "architecture": "Qwen2ForCausalLM", "model_type": "qwen2"}
_LLAMA = {"vocab": 128256, "architecture": "LlamaForCausalLM", "model_type": "llama"}
_7B = Model("Qwen2.5-7B", 15_231_233_024, 28, 3584, 18944, 28, 4, 32768, **_QWEN2)
_8B = replace(sim.MODELS["Qwen3-8B"], name="Qwen3-8B")
_70B = replace(sim.MODELS["70B"], name="Llama-3.3-70B", **_LLAMA)
DENSE = (
    _7B,
    replace(_7B, name="Qwen2.5-7B-AWQ", weight_bytes=5_570_747_392, quantization="W4A16_AWQ"),
    _8B,
    replace(_8B, name="Qwen3-8B-FP8", weight_bytes=9_436_551_168, quantization="FP8"),
    Model("Llama-3.1-8B", 16_060_522_496, 32, 4096, 14336, 32, 8, 131072, **_LLAMA),
    Model("Qwen3-14B", 29_536_614_400, 40, 5120, 17408, 40, 8, 40960),
    replace(sim.MODELS["32B"], name="Qwen3-32B"),
    Model("Qwen2.5-32B", 65_527_752_704, 64, 5120, 27648, 40, 8, 131072, **_QWEN2),
    _70B,
    replace(_70B, name="Llama-3.3-70B-FP8", weight_bytes=72_669_806_592, quantization="FP8"),
)


def _family(model_type, architecture, vocab):
    return {"model_type": model_type, "architecture": f"{architecture}ForCausalLM", "vocab": vocab}


# The sizes are those that an engine loads for text, without a vision encoder or a predictor.
_MOE = _family("qwen3_moe", "Qwen3Moe", 151936) | {"experts": 128, "active_experts": 8}
_MLA = {"kv_lora_rank": 512, "head_dim": 64, "experts": 64}
_GLM = _family("glm4_moe_lite", "Glm4MoeLite", 154880) | _MLA | {"active_experts": 4}
_DEEPSEEK = _family("deepseek_v2", "DeepseekV2", 102400) | _MLA | {"active_experts": 6}
_GEMMA = _family("gemma3_text", "Gemma3", 262208) | {"period": 6, "window": 1024}
_MUSE = _family("muse_glimmer", "MuseGlimmer", 202048) | {"period": 4, "window": 2048}
_HYBRID = _family("qwen3_5", "Qwen3_5", 248320) | {"period": 4, "head_dim": 256, "state_heads": 32}
_LARGER = _HYBRID | {"state_heads": 48, "quantization": "FP8"}
_BOTH = (
    _HYBRID | _family("qwen3_5_moe", "Qwen3_5Moe", 248320) | {"experts": 256, "active_experts": 8}
)
# Each has the number of the oldest VERSIONS that are too old for it.
MODERN = {
    Model("Qwen3-30B-A3B", 61_064_245_248, 48, 2048, 6144, 32, 4, 40960, **_MOE): 0,
    Model(
        "Qwen3-235B-FP8", 236_400_000_000, 94, 4096, 12288, 64, 4, 40960, quantization="FP8", **_MOE
    ): 0,
    Model("DeepSeek-V2-Lite", 31_412_968_448, 27, 2048, 8448, 16, 16, 163840, **_DEEPSEEK): 0,
    Model("GLM-4.7-Flash", 59_900_000_000, 47, 2048, 6144, 20, 20, 202752, **_GLM): 2,
    Model("Gemma-3-27B", 54_000_000_000, 62, 5376, 21504, 32, 16, 131072, **_GEMMA): 1,
    Model("Muse-Glimmer-30B", 55_900_000_000, 52, 6656, 19968, 32, 2, 131072, **_MUSE): 3,
    Model("Qwen3.5-9B", 17_900_000_000, 32, 4096, 12288, 16, 4, 262144, **_HYBRID): 2,
    Model("Qwen3.8-27B-FP8", 29_500_000_000, 64, 5120, 17408, 24, 4, 262144, **_LARGER): 2,
    Model("Qwen3.5-35B-A3B", 69_300_000_000, 40, 2048, 4096, 16, 2, 262144, **_BOTH): 2,
}
MODELS = (*DENSE, *MODERN)

# How much smaller the real KV cache was than planned, in percent of the card: the "of card" column
# of scripts/calibrate, on all 75 published start-ups.
RESIDUALS = (
    *(-8.65, -4.95, -4.34, -2.27, -2.27, -2.12, -1.9, -1.89, -1.49, -1.45, -1.21, -1.08),
    *(-0.99, -0.83, -0.75, -0.72, -0.72, -0.69, -0.68, -0.63, -0.61, -0.49, -0.38, -0.38),
    *(-0.37, -0.32, -0.26, -0.18, -0.18, -0.17, -0.14, -0.1, -0.09, -0.08, -0.02, 0.02),
    *(0.02, 0.03, 0.07, 0.08, 0.12, 0.12, 0.14, 0.23, 0.29, 0.29, 0.29, 0.34),
    *(0.43, 0.47, 0.5, 0.55, 0.56, 0.59, 0.67, 0.67, 0.76, 0.79, 0.8, 1.28),
    *(1.49, 1.6, 1.8, 1.88, 1.9, 2.41, 2.42, 2.6, 3.33, 5.34, 6.07, 6.92),
    *(6.95, 7.85, 9.36),
)
_UNPROFILED = ("hidden_gib", "hidden_graph_gib", "hidden_prefill_gib", "hidden_context_gib")


@dataclass(frozen=True)
class Rollout:
    number: int
    engine: str
    version: str
    model: Model
    card: str
    held_gib: tuple
    """By a co-tenant, on each of the cards."""
    typed: dict
    hidden: dict

    @property
    def gpus(self):
        return [self.card] * len(self.held_gib)

    @property
    def wanted(self):
        return min(self.typed.get("context", self.model.context), self.model.context)

    @property
    def hopeless(self):
        """The checkpoint alone is larger than what is free."""
        free_gib = sim.CARDS[self.card].torch_total_gib - max(self.held_gib)
        return self.model.weight_bytes / len(self.gpus) > free_gib * GIB

    def args(self, **changes):
        words = ["--tensor-parallel-size", len(self.gpus)] if len(self.gpus) > 1 else []
        for key, value in (self.typed | changes).items():
            words += [FLAGS[self.engine][key], value]
        return list(map(str, words))

    def machine(self):
        scenario = sim.Scenario(self.version, "", self.model, **self.hidden)
        return Machine(self.engine, scenario, self.gpus, self.held_gib, self.args())

    def rig(self, folder):
        rig = sim.Rig(folder, self.engine, self.version, self.gpus, self.model, **self.hidden)
        for gpu, gib in enumerate(self.held_gib):
            if gib:
                rig.hold(gpu, gib)
        return rig

    def __str__(self):
        held = f", {max(self.held_gib)} GiB held" if any(self.held_gib) else ""
        return (
            f"{self.number}: {self.engine} {self.version}, {self.model.name}, "
            f"{len(self.gpus)}x{self.card}{held}, {self.typed}, {self.hidden}"
        )


def rollouts(seed=SEED, size=SIZE):
    return [_draw(number, random.Random(f"{seed}/{number}")) for number in range(size)]


def _draw(number, dice):
    engine = dice.choice(list(VERSIONS))
    model = dice.choice(MODELS)
    counts = [n for n in (1, 2, 4, 8) if model.heads % n == 0]
    least_gib = model.weight_bytes / counts[-1] / 0.85 / GIB
    card = dice.choice([name for name in CARDS if sim.CARDS[name].torch_total_gib > least_gib])
    total_gib = sim.CARDS[card].torch_total_gib

    # People take the fewest cards that the weights fit, some twice as many, and some too few.
    fewest = next(n for n in counts if model.weight_bytes / n < 0.85 * total_gib * GIB)
    count = dice.choices([fewest, min(2 * fewest, counts[-1]), fewest // 2 or 1], [75, 15, 10])[0]

    held_gib = [0.0] * count
    if dice.random() < 0.2:
        shared_cards = dice.choice([1, count])
        held_gib[:shared_cards] = [round(dice.uniform(0.02, 0.3) * total_gib, 1)] * shared_cards

    typed = {}
    if dice.random() < 0.4:
        typed["fraction"] = dice.choice([0.8, 0.85, 0.9, 0.95, 0.95, 0.95, 0.98])
    if dice.random() < 0.5:
        typed["context"] = dice.choice([4096, 8192, 16384, 32768, 32768, 131072, 262144])

    seen, unseen = dice.choice(RESIDUALS), max(dice.choice(RESIDUALS), 0)
    shares = {"hidden_weights_gib": seen, dice.choice(_UNPROFILED): unseen}
    hidden = {key: round(share / 100 * total_gib, 2) for key, share in shares.items() if share}
    version = dice.choice(VERSIONS[engine][MODERN.get(model, 0) :])
    return Rollout(number, engine, version, model, card, tuple(held_gib), typed, hidden)
