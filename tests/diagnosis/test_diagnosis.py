"""Causes, from published reports and our own captures, also as log collectors mangle them."""

import gzip
import json
import re
from pathlib import Path

import pytest

import autolaunch
from autolaunch import profiles
from autolaunch.api.diagnose import diagnose
from autolaunch.core.options import Options
from autolaunch.diagnosis import rules, search
from harness import cli, records

LOGS = {
    path.stem: path.read_bytes() for path in sorted(Path(__file__).with_name("logs").glob("*.log"))
}
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
READY = "INFO:     Application startup complete.\n"


def each_line(template):
    def wrap(log):
        return b"".join(template.replace(b"{}", line) + b"\n" for line in re.split(b"[\r\n]+", log))

    return wrap


def docker_json(log):
    lines = log.decode().split("\n")
    return "\n".join(
        json.dumps({"log": line + "\n", "stream": "stderr"}) for line in lines
    ).encode()


MANGLERS = {
    "plain": lambda log: log,
    "journald": each_line(b"Dec 25 10:00:00 node7 autolaunch[812]: {}"),
    "syslog": each_line(b"2026-12-25T10:00:00.1+00:00 node7 vllm[812]: #033[1;36m{}#033[0;0m"),
    "compose": each_line(b"llm-1  | {}"),
    "docker json": docker_json,
    "kubectl": each_line(b"[pod/llm-0/engine] 2026-12-25T10:00:00.123456789Z {}"),
    "cri": each_line(b"2026-12-25T10:00:00.123456789Z stderr F {}"),
    "ray": each_line(b"\x1b[36m(RayWorkerWrapper pid=77, ip=127.0.0.1)\x1b[0m {}"),
    "wrapper's logger": each_line(b"2026-12-25 10:00:00,365 - launcher - INFO - {}"),
    "slurm": each_line(b" 3: {}"),
    "colour inside": lambda log: log.replace(b"Error: ", b"Error\x1b[0m: \x1b[35m"),
    "crlf": lambda log: log.replace(b"\n", b"\r\n"),
    "broken utf-8": lambda log: log.replace(b"\n", b"\n\xff\xc3\n"),
    "utf-16": lambda log: log.decode().encode("utf-16"),
}


@pytest.mark.parametrize("mangler", MANGLERS)
def test_every_clear_report_gets_its_cause_and_no_harmless_one_is_a_failure(mangler):
    reports = [
        r for r in records("reports/reports.jsonl") if r["engine"] in profiles.engine_names()
    ]
    settled = [r for r in reports if r["label_basis"] == "clear" or r["cause"] == "none"]
    found = {
        r["id"]: autolaunch.diagnose(MANGLERS[mangler](r["log"].encode())).cause for r in settled
    }
    assert found == {r["id"]: r["cause"] for r in settled}


@pytest.mark.parametrize("mangler", MANGLERS)
def test_captures_of_the_real_engines(mangler):
    found = {name: autolaunch.diagnose(MANGLERS[mangler](log)) for name, log in LOGS.items()}
    assert {name: [d.engine, d.cause] for name, d in found.items()} == {
        name: name.split("-")[:2] for name in LOGS
    }


def test_result_does_not_depend_on_where_the_chunks_end():
    log = LOGS["vllm-oom_kv_alloc"]
    pieces = (log[at : at + 61] for at in range(0, len(log), 61))
    assert diagnose(pieces, Options(engine="vllm")) == autolaunch.diagnose(log, engine="vllm")


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_last_launch_counts(engine):
    failed, starved, healthy = (
        LOGS[f"{engine}-{n}"] for n in ("oom_kv_alloc", "no_kv_memory", "none")
    )
    assert autolaunch.diagnose(failed + starved).cause == "no_kv_memory"
    assert autolaunch.diagnose(failed + healthy).cause == "none"
    assert autolaunch.diagnose(healthy + failed).cause == "oom_kv_alloc"
    never_restarted = b"systemd[1]: llm.service: Scheduled restart job, restart counter is at 5.\n"
    assert autolaunch.diagnose(failed + never_restarted).cause == "oom_kv_alloc"
    assert (
        autolaunch.diagnose(failed + never_restarted + LOGS[f"{engine}-model_load"]).cause
        == "model_load"
    )


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("[t] Init torch distributed begin.\n" + OOM, "free_memory_short"),
        ("[t] Load weight begin. avail mem=9 GB\n" + OOM, "oom_weights"),
        ("[t] Load weight end. avail mem=1 GB\n" + OOM, "oom_kv_alloc"),
        ("[t] Capture target decode CUDA graph begin. avail mem=1 GB\n" + OOM, "oom_graph"),
        ("INFO Model loading took 1 GiB\n" + OOM, "oom_profile"),
        (READY + '  File "lora.py", line 1, in load_weights\n' + OOM, "oom_serving"),
        ('[t TP0] Load weight end.\n  File "x.py", line 1, in load_model\n' + OOM, "oom_weights"),
        (OOM + "Watchdog caught collective operation timeout\n", "oom_serving"),
        ("RuntimeError: NCCL error: remote process exited\n" + OOM, "oom_serving"),
        ("KeyError: 'x'\nRuntimeError: NCCL error: remote process exited\n", "unknown"),
        ("Exception: Capture cuda graph failed: Ninja build failed.\n", "toolchain"),
        ("Rank 0 scheduler died during initialization (exit code: -9).\nEOFError\n", "host_oom"),
        ("Rank 0 scheduler died during initialization (exit code: 1).\n", "unknown"),
        (READY + f"INFO Received request 7: prompt: {OOM!r}\n", "none"),
        (READY + "Traceback (most recent call last):\nValueError: Unsupported image\n", "none"),
        ("WARNING 01-01 00:00:00 [gdn.py:1] " + OOM, "none"),
        (
            "ERROR Failed to load plugin x\nTraceback (most recent call last):\nImportError: y\n",
            "none",
        ),
        (
            "[t] server_args={'a': 1}\nTraceback (most recent call last):\nImportError: y\n",
            "toolchain",
        ),
        (
            "Free memory on device (78.6/79.1 GiB) on startup. Desired GPU memory utilization is",
            "none",
        ),
        ("No available shared memory broadcast block found in 60 seconds.", "none"),
        ('  File "torch/utils/_device.py", line 1, in __torch_function__\n' + OOM, "oom_weights"),
        ("RuntimeError: ninja exited with status 139\n", "toolchain"),
        ("INFO 01-01 00:00:00 [w.py:1] Available KV cache memory: -1.5 GiB\n", "no_kv_memory"),
        ("", "none"),
    ],
)
def test_phase_order_and_look_alikes(log, cause):
    assert autolaunch.diagnose(log).cause == cause


def test_command_line_on_a_pipe_gives_the_contracts_json():
    done = cli("diagnose", "--json", "-", stdin=LOGS["vllm-context_exceeds_kv"])
    found = json.loads(done.stdout)
    assert (done.returncode, found["cause"], found["family"]) == (0, "context_exceeds_kv", "memory")
    assert "estimated maximum model length is 2688" in found["evidence"][0]
    assert found["advice"].startswith("Lower --max-model-len to 2688")


def test_evidence_holds_no_secret_and_no_control_code():
    line = (
        "vllm: error: unrecognized arguments: --api-key abc123 --x hf_"
        + "a" * 30
        + " \x1b]0;title\x07\x08"
    )
    shown = cli("diagnose", "-", stdin=line.encode()).stdout
    assert "bad_arguments" in shown and not re.search("abc123|hf_a|[\x00-\x09\x0b-\x1f]", shown)


def test_log_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(OOM.encode()))
    for path, said in [("none", "No such file"), (".", "directory"), ("log.gz", "zcat")]:
        done = cli("diagnose", tmp_path / path)
        assert done.returncode == 2 and said in done.stderr


def test_sifting_by_words_misses_no_literal_wherever_it_stands():
    index = rules.index(*profiles.engine_names())
    padding = b"".join(b"nothing" + b"." * dots + b"\n" for dots in range(200))
    for before, after in [(b"", b""), (b"glued7", b"8on"), (b"[x] ", b" y")]:
        for literal in list(index)[len(before) % 5 :: 5]:
            line = before + literal + after + b"\n"
            alone = [found[:4] for found in search.Search(index).matching(line)]
            assert [found[:4] for found in search.Search(index).matching(padding + line)] == alone
            assert alone or all(rule.match or rule.unless for rule in index[literal])


def test_lines_that_differ_only_in_digits_are_told_apart():
    xid = "NVRM: Xid (PCI:0000:3b:00): {}, pid=7\n"
    assert autolaunch.diagnose(xid.format(13)).cause == "none"
    assert autolaunch.diagnose(xid.format(13) + xid.format(79)).cause == "hardware"


def test_request_served_after_an_error_shows_that_it_was_not_fatal():
    served = 'INFO: "POST /v1/completions HTTP/1.1" 200 OK\n' * 1000
    error = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
    caught = "OSError: Cannot allocate memory\n"
    assert autolaunch.diagnose(served + caught + served).cause == "none"
    assert autolaunch.diagnose(served + caught + served + error).cause == "unsupported"
    assert autolaunch.diagnose(served + caught + served.replace("POST", "GET")).cause == "host_oom"


def test_error_that_only_a_broad_rule_knows_is_shown_with_its_whole_message():
    found = autolaunch.diagnose(
        "pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n"
        "optimization_level\n"
        "  Input should be 0, 1, 2 or 3 [type=enum, input_value='.level=0', input_type=str]\n"
    )
    assert found.cause == "bad_arguments" and "Input should be 0, 1, 2 or 3" in found.evidence[-1]


def test_empty_file_in_the_compile_cache_is_not_taken_for_a_broken_package():
    found = autolaunch.diagnose(
        "torch._inductor.exc.InductorError: AttributeError: module "
        "'torch._inductor.runtime.compile_tasks.cmmaqcfr3spkthpnn' has no attribute 'call'",
        engine="vllm",
    )
    assert found.cause == "compile_cache" and "VLLM_CACHE_ROOT" in found.fixes[0]["edit"]
