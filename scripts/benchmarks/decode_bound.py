"""Compares the bound on decode speed that `size` prints with published measurements.

They are the silicon sample of NVIDIA's ai-dynamo/aiconfigurator (Apache-2.0), most of which comes
from SemiAnalysis's InferenceX. Give the folder of a checkout of that repository.
"""

import csv
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import autolaunch
from published import HEADS
from recipes.library import Library

# The sample names a model, and apart from it a precision. These are the makers' counts.
MODELS = {
    "meta-llama/Llama-3.1-8B-Instruct": ("meta-llama/Meta-Llama-3.1-8B", "8.03B"),
    "meta-llama/Llama-3.1-70B": ("meta-llama/Meta-Llama-3.1-70B", "70.6B"),
    "Qwen/Qwen3-32B": ("Qwen/Qwen3-32B", "32.8B"),
    "Qwen/Qwen3-235B-A22B-FP8": ("Qwen/Qwen3-235B-A22B", "235B"),
    "Qwen/Qwen3.5-397B-A17B": ("Qwen/Qwen3.5-397B-A17B", "397B"),
    "openai/gpt-oss-120b": ("openai/gpt-oss-120b", "117B"),
    "MiniMaxAI/MiniMax-M2.5": ("MiniMaxAI/MiniMax-M2.5", "229B"),
    "moonshotai/Kimi-K2.5": ("moonshotai/Kimi-K2.5", "1040B"),
    "deepseek-ai/DeepSeek-R1": ("deepseek-ai/DeepSeek-R1", "685B"),
    "deepseek-ai/DeepSeek-V3": ("deepseek-ai/DeepSeek-V3", "685B"),
    "zhipuai/GLM-5": ("zai-org/GLM-5", "754B"),
}
SUFFIXES = {"bf16": "-BF16", "fp8": "-FP8", "fp4": "-NVFP4", "int4": "-INT4"}


def is_comparable(run):
    """One server, tensor parallel within one machine, with a stated precision."""
    is_plain = run["mode"] == "agg" and run["attention_dp_size"] in ("", "1")
    is_known = run["model_path"] in MODELS and run["precision"] in SUFFIXES
    return is_plain and is_known and int(run["tp_size"]) <= 8


def bound(run, folder):
    """The sample does not give the KV cache's type. Quantized runs are taken to have it in FP8."""
    flags = ["--tensor-parallel-size", run["tp_size"]]
    flags += [] if run["precision"] == "bf16" else ["--kv-cache-dtype", "fp8_e4m3"]
    found = autolaunch.size(
        [*HEADS.get(run["backend"], HEADS["vllm"]), folder, *flags],
        users=run["batch_size"],
        request_tokens=int(run["isl"]) + int(run["osl"]) // 2,  # the mean over a request's life
        gpu=f"{run['tp_size']}x{run['system'].removesuffix('_sxm')}",
        pin=["tensor-parallel-size", "data-parallel-size", "kv-cache-dtype", "quantization"],
    )
    return found.setups[0]["decode_tokens_per_s_limit"] if found.setups else None


def measure(checkout, scratch):
    """Yields each run that `size` expects to fit, and its speed as a share of the bound."""
    library = Library()
    library.add_folder(next(checkout.rglob("aiconfigurator_core/model_configs")))
    library.add_facts(dict(MODELS.values()), {})
    with next(checkout.rglob("silicon_sample.csv")).open() as sample:
        runs = list(filter(is_comparable, csv.DictReader(sample)))
    for run in runs:
        name = MODELS[run["model_path"]][0] + SUFFIXES[run["precision"]]
        if not (folder := Path(scratch, name)).exists():
            folder.mkdir(parents=True)
            library.find(name).write(folder)
        if limit := bound(run, folder):
            yield run, 1000 / float(run["silicon_tpot_ms"]) / limit


def main():
    if len(sys.argv) != 2:
        print("skipped: it needs the folder of a checkout of ai-dynamo/aiconfigurator")
        return
    shares = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for run, share in measure(Path(sys.argv[1]), scratch):
            shares[run["model_path"]].append(share)
    shares["all"] = [share for some in shares.values() for share in some]
    print(f"{'measured speed / bound':<34}  runs  above   p10  median   p90  most")
    for name, some in shares.items():
        low, *_, high = statistics.quantiles(some, n=10)
        print(
            f"{name:<34}{len(some):6}{sum(share > 1 for share in some):7}"
            f"{low:6.0%}{statistics.median(some):8.0%}{high:6.0%}{max(some):6.0%}"
        )


if __name__ == "__main__":
    main()
