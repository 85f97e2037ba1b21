"""Real engines that answer nothing and are healthy: a follower rank, and paused servers."""

import time

import pytest

from harness import complete
from real.engines import MODEL, post, sglang, vllm
from sim.rig import free_port

pytestmark = [pytest.mark.real, pytest.mark.timeout(2400)]
START_S = 900
STALL_S = 20
# A server that seemed hung would have lost its readiness by then, even with its cores busy.
PAUSE_S = 2 * STALL_S
ADMIN_KEY = "a-key-for-this-test"
SMALL_MODEL = "distilbert/distilgpt2"


def undisturbed(*runs):
    return all(
        run.process.poll() is None and run.causes == run.events("hanging") == [] for run in runs
    )


def test_two_vllm_nodes_become_ready_and_are_left_alone_when_paused_or_asleep(supervise):
    """On a CPU /sleep stops the scheduler as it does on a GPU, but frees no memory."""
    variables = ["VLLM_CPU_OMP_THREADS_BIND=nobind", "OMP_NUM_THREADS=1", "VLLM_SERVER_DEV_MODE=1"]
    group = ["--tensor-parallel-size", "2", "--nnodes", "2", "--master-addr", "127.0.0.1"]
    group += ["--master-port", free_port(), "--kv-cache-memory-bytes", "256M"]
    options = ["--stall-timeout", STALL_S, "--max-restarts", 0]

    def node(*flags):
        return supervise(["env", *variables, *vllm(*group, *flags, model=SMALL_MODEL)], *options)

    head = node("--node-rank", "0", "--disable-log-stats")
    follower = node("--node-rank", "1", "--headless")
    ready = head.ready(START_S)
    assert ready["verified"] and follower.ready(START_S)["check"] == "nothing"

    for count, (stop, go_on) in enumerate([("/pause", "/resume"), ("/sleep", "/wake_up")], 1):
        assert complete(ready["url"], model=SMALL_MODEL)["choices"][0]["text"]
        post(ready["url"], stop)
        head.wait_for("paused", count)
        time.sleep(PAUSE_S)
        assert undisturbed(head, follower)
        post(ready["url"], go_on)
        head.wait_for("resumed", count)
    assert complete(ready["url"], model=SMALL_MODEL)["choices"][0]["text"]
    assert (head.stop(), follower.stop()) == (0, 0)


@pytest.mark.slow
def test_paused_sglang_is_left_alone(supervise):
    """SGLang 1.0 lets only an administrator pause it."""
    command = sglang("--max-total-tokens", "4096", "--admin-api-key", ADMIN_KEY)
    run = supervise(command, "--stall-timeout", STALL_S)
    url = run.ready(START_S)["url"]
    post(url, "/pause_generation", ADMIN_KEY)
    run.wait_for("paused")
    time.sleep(PAUSE_S)
    assert undisturbed(run) and b"Health check failed" not in run.out + run.err
    post(url, "/continue_generation", ADMIN_KEY)
    run.wait_for("resumed")
    assert complete(url, model=MODEL)["choices"][0]["text"]
    assert (run.stop(), run.events("stopping")[0]["grace_s"]) == (0, 3600)
