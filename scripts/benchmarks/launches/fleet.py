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
MODELS = (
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

# How much smaller the real pool was than planned, in percent of the card: the "left out" column
# of scripts/calibrate, on all 27 published start-ups.
RESIDUALS = (
    *(-7.28, -3.17, -1.17, -1.01, -0.73, -0.53, -0.51, -0.40, -0.24, -0.18, -0.15, -0.14, -0.13),
    *(-0.01, 0.04, 0.22, 0.67, 0.67, 1.65, 1.79, 1.91, 2.94, 3.10, 5.27, 5.31, 7.25, 33.07),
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
    model, card = dice.choice(MODELS), dice.choice(CARDS)
    total_gib = sim.CARDS[card].torch_total_gib

    # People take the fewest cards that the weights fit, some twice as many, and some too few.
    counts = [n for n in (1, 2, 4, 8) if model.heads % n == 0]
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

    # The largest residual is weights, which every profile sees, so only the first draw has it.
    seen, unseen = dice.choice(RESIDUALS), max(dice.choice(RESIDUALS[:-1]), 0)
    shares = {"hidden_weights_gib": seen, dice.choice(_UNPROFILED): unseen}
    hidden = {key: round(share / 100 * total_gib, 2) for key, share in shares.items() if share}
    version = dice.choice(VERSIONS[engine])
    return Rollout(number, engine, version, model, card, tuple(held_gib), typed, hidden)
