"""A log has no failure only if it shows none, and every failure that it shows is listed."""

import itertools
import json
import re
import textwrap
from pathlib import Path

import pytest

import autolaunch
import sim
from autolaunch.diagnosis import rules, saved_log, wrapping
from autolaunch.diagnosis.scanner import Scanner
from harness import cli, records

LOGS = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("logs/*.log"))}
HEALTHY, FAILED = LOGS["vllm-none"], LOGS["vllm-context_exceeds_kv"]
NOISE = HEALTHY[HEALTHY.index("nanobind: leaked") :]
START = "INFO 12-25 10:00:00 [api_utils.py:286] non-default args: {'model': 'm'}\n"
LOADING = START + "INFO 12-25 10:00:05 [runner.py:68] Starting to load model m...\n"
READY = "INFO:     Application startup complete.\n"
SERVED = 'INFO:     10.0.0.1:5000 - "POST /v1/completions HTTP/1.1" 200 OK\n'
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
TRACEBACK = """\
Traceback (most recent call last):
  File "/opt/venv/lib/python3.12/site-packages/vllm/v1/engine/core.py", line 90, in run
    plan()
  File "/opt/venv/lib/python3.12/site-packages/flashinfer/decode.py", line 1031, in plan
    raise LookupError(
"""
UNKNOWN = TRACEBACK + "LookupError: no plan for this shape\nThe shape is (3, 5).\n"
ORIGIN = (
    "LookupError was raised in the package flashinfer, flashinfer/decode.py, line 1031, in plan"
)


def listed(log):
    return [(f.cause, f.line, f.source) for f in autolaunch.diagnose(log).failures]


def causes(log):
    found = autolaunch.diagnose(log)
    return found.cause, [failure.cause for failure in found.failures]


def line_of(words, log):
    return next(number for number, line in enumerate(log.split("\n"), 1) if words in line)


def prefixed(prefix, log):
    return "".join(f"{prefix}{line}\n" for line in log.splitlines())


def reports():
    return records("reports/reports.jsonl") + records("reports/beyond-memory.jsonl")


def test_no_report_that_shows_an_error_is_called_no_failure():
    # The first shows only a warning, and the second only that the engine is still waiting.
    without_an_error = {"production-stack-528", "minimax-m2.7-9"}
    failed = [r for r in reports() if r.get("cause") != "none" and r["id"] not in without_an_error]
    assert [r["id"] for r in failed if autolaunch.diagnose(r["log"]).cause == "none"] == []


# Exits and signals


@pytest.mark.parametrize("before", ["", LOADING, LOADING + READY + SERVED])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Segmentation fault (core dumped)", "unknown"),
        ("run.sh: line 3:  4242 Segmentation fault      vllm serve m", "unknown"),
        ("run.sh: line 3:  4242 Aborted                 vllm serve m", "unknown"),
        ("run.sh: line 3:  4242 Killed                  vllm serve m", "host_oom"),
        ("[1]    4242 killed     vllm serve m", "host_oom"),
        ("[1]+  Exit 1                  vllm serve m", "unknown"),
        ("Fatal Python error: Aborted", "unknown"),
        ("!!!!!!! Segfault encountered !!!!!!!", "unknown"),
        ("*** SIGSEGV received at time=1735120800 on cpu 3 ***", "unknown"),
        ("[node7:4242 :0:4242] Caught signal 11 (address not mapped to object)", "unknown"),
        ("mpirun noticed that process rank 0 on node n exited on signal 9 (Killed).", "host_oom"),
        ("vllm-1 exited with code 137", "host_oom"),
        ("vllm-1 exited with code 139", "unknown"),
        ("vllm-1 exited with code 1 (restarting)", "unknown"),
        ("vllm-1 exited with code 132", "unsupported"),
        ("3f2a  vllm/vllm-openai  2 minutes ago  Exited (137) 5 seconds ago", "host_oom"),
        ('"OOMKilled": false,\n"ExitCode": 2,', "unknown"),
        ("command terminated with exit code 137", "host_oom"),
        ("    Last State:  Terminated\n      Reason:    Error\n      Exit Code: 137", "host_oom"),
        ("llm-0   0/1   CrashLoopBackOff   5 (20s ago)   9m", "unknown"),
        ("srun: error: node7: task 0: Exited with exit code 1", "unknown"),
        ("srun: error: node7: task 0: Killed", "host_oom"),
        ("srun: error: node7: task 0: Out Of Memory", "host_oom"),
        ("*** JOB 7 ON node7 CANCELLED AT 2026-12-25T10:00:00 DUE TO TIME LIMIT ***", "unknown"),
        ("systemd[1]: llm.service: Main process exited, code=killed, status=9/KILL", "host_oom"),
        ("systemd[1]: llm.service: Main process exited, code=dumped, status=11/SEGV", "unknown"),
        ("systemd[1]: llm.service: Main process exited, code=exited, status=1/FAILURE", "unknown"),
        ("systemd[1]: llm.service: Failed with result 'watchdog'.", "unknown"),
        (
            "2026-12-25 10:00:00,1 WARN exited: llm (terminated by SIGKILL; not expected)",
            "host_oom",
        ),
    ],
)
def test_exit_or_signal_is_one_failure(before, line, cause):
    assert causes(f"{before}{line}\n") == (cause, [cause])


@pytest.mark.parametrize(
    "end",
    [
        "vllm-1 exited with code 0",
        "vllm-1 exited with code 143",
        "INFO:     Shutting down\nvllm-1 exited with code 137",
        "systemd[1]: Stopping llm.service...\n"
        "systemd[1]: llm.service: Main process exited, code=exited, status=143/n/a\n"
        "systemd[1]: llm.service: Failed with result 'exit-code'.",
        "systemd[1]: llm.service: Main process exited, code=killed, status=15/TERM",
        "INFO 12-25 10:00:00 [async_llm.py:1] Aborted request chatcmpl-7.",
        "INFO Received request 7: prompt: 'Segmentation fault, exit code 137'",
        "INFO Received request 7: prompt: ' autolaunch: failed (hardware): x'",
        TRACEBACK + "KeyboardInterrupt",
        "Exception ignored in: <function Engine.__del__>\n" + TRACEBACK + "TypeError: x",
        "WARNING 12-25 10:00:00 [x.py:1] Failed to read the cache: error: stale",
        "ERROR:    Exception in ASGI application\n" + TRACEBACK + "ValueError: no such image",
        UNKNOWN + SERVED,
        "srv    send_error: task id = 7, error: bad grammar\nsrv  update_slots: all slots are idle",
        UNKNOWN + SERVED.replace("POST /v1/completions", "GET /health"),
    ],
)
def test_orderly_exit_and_what_a_server_survives_are_no_failure(end):
    assert causes(f"{LOADING}{READY}{SERVED}{end}\n") == ("none", [])


def test_exit_status_does_not_replace_the_error_before_it():
    for log, cause in [(FAILED, "context_exceeds_kv"), (LOADING + UNKNOWN, "unknown")]:
        assert causes(log + "vllm-1 exited with code 137\n") == (cause, [cause])


def test_each_exit_of_a_restarting_service_is_a_failure_of_its_own():
    once = prefixed("llm-1  | ", UNKNOWN) + "llm-1 exited with code 1\n"
    assert listed(once * 3) == [("unknown", 6 + 8 * n, "llm-1") for n in range(3)]


# Errors that no rule knows


@pytest.mark.parametrize(
    "line",
    [
        "ERROR 12-25 10:00:06 [loader.py:7] The shards disagree.",
        "CRITICAL:root:the shards disagree",
        "[12/25/2026-10:00:06] [TRT-LLM] [E] The shards disagree.",
        "0.01.520.077 E the shards disagree",
        "[rank0]:[E1225 10:00:06.1 Shards.cpp:14] The shards disagree.",
        "Error: the shards disagree",
        "terminate called without an active exception",
        "RuntimeError: Worker failed with error 'the shards disagree'",
        TRACEBACK + "shards.Disagreement: 3 is not 4",
    ],
)
def test_error_line_is_a_failure_unless_the_engine_goes_on(line):
    found = autolaunch.diagnose(f"{LOADING}{line}\n{NOISE}")
    assert (found.cause, found.evidence[0]) == ("unknown", line.split("\n")[-1])
    assert causes(f"{LOADING}{line}\n{READY}") == ("none", [])


def test_error_line_at_import_is_no_failure_of_a_start_that_serves():
    assert causes("ERROR 12-25 10:00:00 [x.py:1] A plugin is odd.\n" + HEALTHY) == ("none", [])


def test_exception_after_which_a_server_says_nothing_is_a_failure():
    assert causes(LOADING + READY + SERVED + UNKNOWN) == ("unknown", ["unknown"])


def live(log, step=None):
    scanner, data = Scanner("vllm"), log.encode()
    for at in range(0, len(data), step or len(data)):
        scanner.feed(0, data[at : at + (step or len(data))])
    scanner.end()
    return scanner


@pytest.mark.parametrize("prefix", ["", "(Worker pid=7) ERROR 12-25 10:00:06 [executor.py:9] "])
def test_unknown_error_shows_its_message_and_where_it_was_raised(prefix):
    log = LOADING + prefixed(prefix, UNKNOWN) + NOISE
    message = [f"{prefix}LookupError: no plan for this shape", f"{prefix}The shape is (3, 5)."]
    assert autolaunch.diagnose(log).evidence == [*message, ORIGIN]
    assert live(log).failure().lines == (*message, ORIGIN)
    assert live(log, step=7).failure().lines == (message[0], ORIGIN)
    assert not live(log).doomed


def test_place_comes_from_the_rank_that_raised_the_error():
    other = prefixed("(Worker pid=8) ", TRACEBACK.replace("flashinfer", "torch")).splitlines(True)
    own = prefixed("(Worker pid=7) ", UNKNOWN).splitlines(True)
    log = "".join(itertools.chain(*itertools.zip_longest(own, other, fillvalue="")))
    assert autolaunch.diagnose(log).evidence[-1] == ORIGIN


def test_live_scanner_shows_an_exception_of_any_name_after_a_crash():
    log = "EngineCore failed to start.\n" + TRACEBACK + "shards.Disagreement: 3 is not 4\n"
    lines = live(log + "RuntimeError: Engine core initialization failed.\n").failure().lines
    assert lines[:2] == (
        "shards.Disagreement: 3 is not 4",
        ORIGIN.replace("LookupError", "shards.Disagreement"),
    )


def test_tail_leaves_out_what_every_process_prints_at_exit():
    at_exit = (
        "[rank0]:[W1225 ProcessGroupNCCL.cpp:1] Warning: WARNING: destroy_process_group() was not "
        "called before program exit\nException ignored in: <function Engine.__del__>\n"
        f"{TRACEBACK}TypeError: x\n"
    )
    assert live("the last words\n" + at_exit + NOISE * 8).tail() == ("the last words",)


@pytest.mark.parametrize(
    "line",
    ["Segmentation fault", "x exited with code 1", "ERROR odd", "autolaunch: failed (shm): x"],
)
def test_signs_in_saved_logs_mean_nothing_to_a_running_engine(line):
    scanner = live(f"{LOADING}{line}\n")
    assert (scanner.failure(), scanner.doomed, scanner.suspect) == (None, False, False)


# Several attempts and several sources


@pytest.mark.parametrize("name", [name for name in LOGS if not name.endswith("none")])
def test_failure_stands_until_a_later_start_serves(name):
    engine, cause = name.split("-")[:2]
    healthy = LOGS[f"{engine}-none"]
    begun = healthy[: healthy.rindex("\n", 0, healthy.index("Application startup complete"))]
    for count in (1, 8, 20, 1000):
        first_lines = "".join(begun.splitlines(True)[:count])
        assert causes(LOGS[name] + first_lines) == (cause, [cause])
    assert causes(LOGS[name] + healthy) == ("none", [cause])


def test_every_failure_of_a_crash_loop_is_listed_with_its_line():
    log = "".join(LOGS.values()) * 4
    expected = [name.split("-")[1] for name in LOGS if not name.endswith("none")] * 4
    found = autolaunch.diagnose(log)
    assert [failure.cause for failure in found.failures] == expected
    assert found.evidence[0] == log.split("\n")[found.failures[-1].line - 1].strip()


def journal_json(name, log, **dump):
    messages = (list(f"\x1b[1;36m{line}\x1b[0;0m".encode()) for line in log.splitlines())
    records = ({"_SYSTEMD_UNIT": name, "MESSAGE": message} for message in messages)
    return "".join(json.dumps(record, **dump) + "\n" for record in records)


COLLECTORS = {
    "compose": ("{}-1", lambda name, log: prefixed(f"\x1b[36m{name:10}|\x1b[0m ", log)),
    "kubectl": ("{}-0/main", lambda name, log: prefixed(f"[pod/{name}] ", log)),
    "stern": ("{}-7d9f-x2k4p/main", lambda name, log: prefixed(name.replace("/", " ") + " ", log)),
    "journalctl": ("{}", lambda name, log: prefixed(f"Dec 25 10:00:00 node7 {name}[812]: ", log)),
    "journalctl json": ("{}.service", journal_json),
    "compose in the journal": (
        "{}-1",
        lambda name, log: prefixed(f"2026-12-25T10:00:00+00:00 n docker[9]: {name}  | ", log),
    ),
}


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize(
    "other", [HEALTHY, READY + SERVED, "ERROR: upstream is down\n"], ids=["vllm", "web", "proxy"]
)
def test_another_service_neither_hides_a_failure_nor_adds_one(collector, other):
    pattern, collect = COLLECTORS[collector]
    ours, theirs = pattern.format("llm"), pattern.format("other")
    rows = [collect(ours, FAILED).splitlines(True), collect(theirs, other).splitlines(True)]
    number = line_of("ValueError: To serve", "\n".join(FAILED.splitlines()))
    assert listed("".join(rows[0] + rows[1])) == [("context_exceeds_kv", number, ours)]
    mixed = "".join(itertools.chain(*itertools.zip_longest(*rows, fillvalue="")))
    assert causes(mixed) == ("context_exceeds_kv", ["context_exceeds_kv"])
    assert causes(collect(ours, HEALTHY) + collect(theirs, other)) == ("none", [])


def test_engines_failure_is_explained_before_that_of_its_client():
    log = prefixed("llm-1  | ", FAILED) + prefixed("chat-1 | ", UNKNOWN.replace("vllm", "chat"))
    assert causes(log) == ("context_exceeds_kv", ["context_exceeds_kv", "unknown"])


def test_reports_of_systemd_and_the_kernel_belong_to_the_service():
    log = prefixed("Dec 25 10:00:00 n vllm[812]: ", LOADING)
    log += "Dec 25 10:00:09 n kernel: Out of memory: Killed process 812 (vllm)\n"
    log += prefixed(
        "Dec 25 10:00:09 n systemd[1]: llm.service: ",
        "Main process exited, code=killed, status=9/KILL\nFailed with result 'signal'.\n"
        "Scheduled restart job, restart counter is at 1.",
    )
    again = prefixed("Dec 25 10:00:20 n vllm[900]: ", LOADING + READY)
    assert listed(log) == listed(log + again) == [("host_oom", 3, "vllm")]
    assert autolaunch.diagnose(log + again).cause == "none"


def test_pretty_json_of_the_journal():
    log = journal_json("llm.service", LOADING + OOM, indent="\t")
    assert autolaunch.diagnose(log).evidence == [OOM.strip()]


def test_lines_are_numbered_as_an_editor_numbers_them():
    log = LOADING + "10%\r50%\r100%\n\n" + OOM
    assert listed(log) == listed(log.replace("\n", "\r\n")) == [("oom_weights", 5, None)]


def test_command_line_lists_earlier_failures_of_a_server_that_came_up():
    log = prefixed("llm-1  | ", (LOADING + OOM) * 2 + LOADING + READY).encode()
    shown = cli("diagnose", "-", stdin=log).stdout
    assert "oom_weights in llm-1, at lines 3, 6" in shown and "no failure" not in shown
    found = json.loads(cli("diagnose", "--json", "-", stdin=log).stdout)
    assert found["cause"] == "none" and "no failure" not in found["summary"] + found["advice"]
    assert found["failures"][1] == {"cause": "oom_weights", "line": 6, "source": "llm-1"}


def test_list_is_bounded_and_keeps_the_first_and_the_last_failures():
    log = "".join(prefixed(f"llm-{n // 9} | ", START + OOM) for n in range(3000))
    found = autolaunch.diagnose(log)
    assert len(found.failures) == saved_log.MAX_LISTED == 3000 - found.failures_omitted
    assert (found.failures[0].line, found.failures[-1].line) == (2, 6000)


# autolaunch's own output


@pytest.mark.parametrize(
    "said",
    [
        "autolaunch: giving up (hang): the engine hangs",
        "autolaunch: failed (hang): the engine hangs",
        "autolaunch: attempt 1 failed: the engine hangs (no output for 600 s)",
        "autolaunch: the server failed: the engine hangs",
        "autolaunch gave up (hang): the engine hangs",
        "autolaunch was stopped in the middle of a repair\nlast failure (hang): the engine hangs",
    ],
)
@pytest.mark.parametrize("prefix", ["", "Dec 25 10:00:00 node7 autolaunch[812]: ", "llm-1  | "])
def test_own_verdict_is_a_failure(said, prefix):
    for before in ("", LOADING, LOADING + READY + SERVED * 300):
        assert causes(prefixed(prefix, before + said)) == ("hang", ["hang"])


def test_own_lines_without_the_engines():
    log = f"""\
autolaunch: launch 1 of vLLM 0.32.0, as typed
autolaunch: attempt 1 failed: the context does not fit the KV pool (8,192 tokens asked)
autolaunch: launch 2 of vLLM 0.32.0, with that
autolaunch: attempt 2 failed: out of memory in CUDA graph capture
autolaunch: giving up (oom_graph): out of memory in CUDA graph capture
autolaunch:   | {OOM}\
autolaunch: what to do: Lower --gpu-memory-utilization.
"""
    found = autolaunch.diagnose(log)
    assert listed(log) == [("context_exceeds_kv", 2, None), ("oom_graph", 4, None)]
    assert (found.engine, found.evidence) == ("vllm", [OOM.strip()])
    repaired = log[: log.index("autolaunch: attempt 2")] + "autolaunch: serving at http://h:8000\n"
    assert causes(repaired) == ("none", ["context_exceeds_kv"])


def test_every_record_of_a_real_run_that_failed(rig, once, tmp_path):
    termination_log = tmp_path / "termination"
    options = ["--no-preflight", "--termination-log", termination_log]
    run = once(rig(model="70B", gpus=["H100"]), options=options)
    own_lines = b"".join(re.findall(rb"(?m)^autolaunch: .*\n", run.err))
    events = (run.folder / "events").read_bytes()
    for log in (run.err, own_lines, events, termination_log.read_bytes()):
        assert causes(log) == ("oom_weights", ["oom_weights"])
    assert autolaunch.diagnose(events).engine == "vllm"


def test_every_record_of_a_real_run_that_was_repaired(rig, once):
    run = once(rig(sim.case_a), options=["--no-preflight"])
    assert run.causes
    own_lines = b"".join(re.findall(rb"(?m)^autolaunch: .*\n", run.err))
    for log in (run.err, own_lines, (run.folder / "events").read_bytes()):
        assert causes(log) == ("none", run.causes)


# Wrapped lines


def fold_bytes(log, width):
    rows = log.encode().split(b"\n")
    return b"\n".join(r[at : at + width] for r in rows for at in range(0, len(r) or 1, width))


def fold(log, width):
    rows = log.splitlines()
    return "\n".join(r[at : at + width] for r in rows for at in range(0, len(r) or 1, width))


def copy_from_a_terminal(log, width):
    return "\n".join(row.rstrip() for row in fold(log, width).split("\n"))


def wrap_words(log, width):
    return "\n".join(textwrap.fill(row, width) for row in log.splitlines())


@pytest.mark.parametrize(
    ("wrap", "widths"),
    [
        (fold, [60, 72, 80, 100, 120, 132, 160, 200, 237]),
        (fold_bytes, [80, 120]),
        (copy_from_a_terminal, [80, 120]),
        (wrap_words, [80, 120]),
    ],
)
def test_wrapping_changes_no_cause(wrap, widths):
    changed = {}
    for name, log in (LOGS | {r["id"]: r["log"] for r in reports()}).items():
        whole = autolaunch.diagnose(log).cause
        for width in widths:
            if (cause := autolaunch.diagnose(wrap(log, width)).cause) != whole:
                changed[name, width] = (whole, cause)
    assert changed == {}


def test_lines_that_were_not_wrapped_are_quoted_as_they_are():
    wrapped_by_their_authors = {"spark-vllm-docker-257", "vllm-tt-plugin-106", "vllm-21858"}
    for name, log in (LOGS | {r["id"]: r["log"] for r in reports()}).items():
        if name not in wrapped_by_their_authors:
            assert (
                wrapping.unwrapped(log.encode(), rules.index("vllm", "sglang"))[0] == log.encode()
            )


def test_wrapped_line_keeps_its_numbers_and_the_number_of_its_first_row():
    log = fold(FAILED, 80)
    found = autolaunch.diagnose(log)
    assert found.advice == autolaunch.diagnose(FAILED).advice
    assert found.evidence[0].startswith(log.split("\n")[found.failures[0].line - 1])
