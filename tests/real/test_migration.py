"""Commands that were written for older releases serve on real vLLM 0.32 and real SGLang 1.0."""

import json
import shlex
import urllib.request

import pytest

from harness import complete
from real.engines import MODEL, sglang, share, vllm

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
START_S = 900
SMALL_CACHE = ["--kv-cache-memory-bytes", "256M"]

OLD_VLLM = {
    "0.8": """--max-model-len 2048 --device cpu --swap-space 4 --disable-log-requests
        --use-v2-block-manager --num-scheduler-steps 8 --max-seq-len-to-capture 2048
        --tokenizer-pool-size 0 --task generate --guided-decoding-backend xgrammar
        --limit-mm-per-prompt image=0 --disable-frontend-multiprocessing""",
    "0.11": """--max-model-len 2048 --swap_space=0 --disable-log-requests --cuda-graph-sizes 64
        --guided-decoding-backend xgrammar --guided-decoding-disable-any-whitespace
        --disable-mm-preprocessor-cache --max-num-partial-prefills 1 --num-lookahead-slots 0
        --eplb-window-size 500 -O.level=0""",
}
OLD_SGLANG = {
    "0.4": """--disable-cuda-graph --cuda-graph-max-bs 8 --tool-call-parser qwen25 --show-time-cost
        --disable-outlines-disk-cache --enable-nan-detection --impl sglang
        --triton-attention-reduce-in-fp32 --tp 1 --enable-ep-moe""",
    "0.5": """--cuda-graph-bs 1 2 4 --disable-piecewise-cuda-graph --mamba-scheduler-strategy auto
        --tp 1 --dp 1 --enable-dp-attention --stream-output --collect-tokens-histogram
        --disable-fast-image-processor""",
}


def serves(run, attempt=1):
    ready = run.ready(START_S)
    assert ready["attempt"] == attempt and ready["verified"]
    assert (
        "Paris" in complete(ready["url"], "The capital of France is", MODEL)["choices"][0]["text"]
    )
    return ready


@pytest.mark.parametrize("release", OLD_VLLM)
def test_vllm_command_of_an_older_release_serves_at_the_first_attempt(supervise, release):
    run = supervise(vllm(*SMALL_CACHE, *shlex.split(OLD_VLLM[release])))
    serves(run)
    assert "--swap-space" in run.said and "--structured-outputs-config" in run.said
    assert run.stop() == 0


def test_vllm_rope_scaling_lengthens_the_context_and_keeps_the_models_theta(supervise):
    scaling = {"rope_type": "yarn", "factor": 1.25, "original_max_position_embeddings": 8192}
    flags = ["--rope-scaling", json.dumps(scaling), "--max-model-len", "10240"]
    run = supervise(vllm(*SMALL_CACHE, *flags))
    assert serves(run)["context"] == 10240 and "rope_theta" in run.said and "100000" in run.said
    assert run.stop() == 0


def test_vllm_task_and_pooler_of_an_embedding_model(supervise):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    flags = ["--task", "embed", "--override-pooler-config", '{"normalize": false}']
    run = supervise(vllm(*SMALL_CACHE, *flags, model=model))
    ready = run.ready(START_S)
    body = json.dumps({"model": model, "input": "Paris"}).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{ready['url']}/v1/embeddings", body, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        vector = json.load(response)["data"][0]["embedding"]
    assert ready["attempt"] == 1 and sum(x * x for x in vector) > 2, "it was normalized"
    assert run.stop() == 0


def test_vllm_flags_are_rewritten_after_its_error_where_the_version_misleads(supervise):
    flags = ["--max-model-len", "2048", "--swap-space", "4", "--task", "generate"]
    run = supervise(vllm(*SMALL_CACHE, *flags), "--engine-version", "0.11.0")
    serves(run, attempt=2)
    assert run.causes == ["bad_arguments"]
    assert run.stop() == 0


@pytest.mark.parametrize("release", OLD_SGLANG)
def test_sglang_command_of_an_older_release_serves_at_the_first_attempt(supervise, release):
    flags = ["--mem-fraction-static", share(1.4), "--context-length", "2048"]
    env, *rest = sglang(*flags, *shlex.split(OLD_SGLANG[release]))
    run = supervise([env, "SGL_ENABLE_JIT_DEEPGEMM=0", *rest])
    serves(run)
    assert "SGLANG_ENABLE_JIT_DEEPGEMM" in run.said
    assert run.stop() == 0
