"""Real vLLM 0.32 and SGLang 1.0 serve old commands, behind a proxy, and with a damaged cache."""

import http.server
import json
import shlex
import threading

import pytest

from harness import complete
from real.engines import MODEL, sglang, share, vllm

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
START_S = 900
TINY_MODEL = "distilbert/distilgpt2"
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


def test_command_for_vllm_0_8_serves_with_its_rope_scaling_and_the_models_theta(supervise):
    scaling = {"rope_type": "yarn", "factor": 1.25, "original_max_position_embeddings": 8192}
    rope = ["--rope-scaling", json.dumps(scaling), "--max-model-len", "10240"]
    run = supervise(vllm(*SMALL_CACHE, *shlex.split(OLD_VLLM["0.8"]), *rope))
    assert serves(run)["context"] == 10240 and "rope_theta" in run.said and "100000" in run.said
    assert "--swap-space" in run.said and "--structured-outputs-config" in run.said
    assert run.stop() == 0


@pytest.mark.slow
def test_command_for_vllm_0_11_serves_at_the_first_attempt(supervise):
    run = supervise(vllm(*SMALL_CACHE, *shlex.split(OLD_VLLM["0.11"])))
    serves(run)
    assert "--structured-outputs-config" in run.said
    assert run.stop() == 0


@pytest.mark.slow
def test_damaged_compile_cache_is_left_as_it_is_and_a_fresh_one_is_used(supervise, tmp_path):
    cache, flags = tmp_path / "cache", [*SMALL_CACHE, "--max-model-len", "256"]
    command = [word for word in vllm(*flags, model=TINY_MODEL) if word != "--enforce-eager"]
    variables = [f"VLLM_CACHE_ROOT={cache}/vllm", f"TORCHINDUCTOR_CACHE_DIR={cache}/inductor"]
    variables.append("VLLM_USE_AOT_COMPILE=0")  # with it, vLLM 0.32 often recovers by itself
    assert supervise(["env", *variables, *command], "--once").wait(START_S) == 0
    damaged = [file for file in cache.rglob("*") if file.suffix in (".so", ".cpp", ".py")]
    for file in damaged:
        file.write_bytes(b"")
    run = supervise(["env", *variables, *command], "--once")
    assert (run.wait(START_S), run.causes) == (0, ["compile_cache"])
    assert all(file.exists() for file in damaged) and "VLLM_CACHE_ROOT=" in run.said


class Refuser(http.server.BaseHTTPRequestHandler):
    """This stands for a company's proxy, which does not forward to the machine's own addresses."""

    def do_GET(self):
        self.send_error(403)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


def old_sglang(release, *variables):
    flags = ["--mem-fraction-static", share(1.4), "--context-length", "2048"]
    env, *rest = sglang(*flags, *shlex.split(OLD_SGLANG[release]))
    return [env, *variables, "SGL_ENABLE_JIT_DEEPGEMM=0", *rest]


def test_command_for_sglang_0_4_serves_at_the_first_attempt(supervise):
    run = supervise(old_sglang("0.4"))
    serves(run)
    assert "SGLANG_ENABLE_JIT_DEEPGEMM" in run.said
    assert run.stop() == 0


@pytest.mark.slow
def test_command_for_sglang_0_5_serves_behind_a_proxy(supervise):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        behind = [
            "-u",
            "no_proxy",
            "-u",
            "NO_PROXY",
            f"http_proxy=http://127.0.0.1:{proxy.server_port}",
        ]
        run = supervise(old_sglang("0.5", *behind, "HF_HUB_OFFLINE=1"))
        serves(run, attempt=2)
        proxy.shutdown()
    assert (run.causes, run.stop()) == (["proxy"], 0)
