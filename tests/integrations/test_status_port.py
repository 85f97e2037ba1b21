"""/live, /ready and /metrics."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import sim
from autolaunch.core import events
from autolaunch.integrations.status_port import StatusPort
from harness import cli, eventually
from sim.rig import free_port

FITS = ("--max-model-len", "4096")


def get(port, path, host="127.0.0.1", method="GET"):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=30)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def health(port):
    return get(port, "/live")[0], get(port, "/ready")[0]


def metrics(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {
        ":".join([sample.name.removeprefix("autolaunch_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def listener(port):
    with contextlib.closing(StatusPort("127.0.0.1", port)) as one:
        yield one


def test_starting_server_is_live_but_not_ready_and_on_loopback_only(rig, start, port):
    machine = rig(args=FITS, faults=[sim.hang("graph")])
    run = start(["--status-port", port, *machine.command()], machine.env)
    run.wait_for("launch")
    assert health(port) == (200, 503)
    assert metrics(port)["state:starting"] == 1
    assert "served_context_tokens" not in metrics(port)
    sockets = psutil.Process(run.process.pid).net_connections()
    assert [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN] == [("127.0.0.1", port)]


def test_metrics_tell_of_the_repair_and_of_a_restart(rig, start, port):
    machine = rig(sim.case_b)
    run = start(["--no-preflight", "--status-port", port, *machine.command()], machine.env)
    ready, found = run.ready(), metrics(port)
    assert health(port) == (200, 200)
    assert found.pop("headroom_bytes") > 0
    assert {name: value for name, value in found.items() if value} == {
        "state:ready": 1,
        "attempts_total": 2,
        "failures_total:context_exceeds_kv": 1,
        "asked_context_tokens": 40960,
        "served_context_tokens": ready["context"],
        "pool_tokens": ready["pool_tokens"],
        "reduced": 1,
    }
    machine.change(faults=[sim.hang("weights")])
    os.kill(machine.launches()[-1]["pids"]["core"], signal.SIGKILL)
    run.wait_for("failure", 2)
    assert health(port) == (200, 503)
    run.wait_for("restart")
    assert metrics(port)["restarts_total"] == 1
    assert "pool_tokens" not in metrics(port)


def test_draining_server_is_not_ready(rig, start, port):
    machine = rig(args=FITS, drain_s=100)
    run = start(["--status-port", port, *machine.command()], machine.env)
    run.ready()
    run.process.terminate()
    eventually(lambda: machine.launches()[0]["sigterms"])
    assert health(port) == (200, 503)
    assert run.stop(signal.SIGINT) == 0


def test_hanging_server_is_not_ready_until_it_recovers(listener, port):
    seen = []
    ready, preemptions = events.Ready(1, "", 1, [], ""), events.Preemptions(1, 1, 1)
    for event in (ready, preemptions, events.Hanging(60), events.Tick(), events.Recovered(0)):
        listener(event)
        seen.append(get(port, "/ready")[0])
    assert seen == [200, 200, 503, 503, 200]


def test_headroom_follows_the_card_down_to_nothing(listener, port):
    listener(events.Ready(1, "", 1, [], "", context=4096, headroom_bytes=5))
    listener(events.Headroom(0))
    assert (metrics(port)["headroom_bytes"], metrics(port)["served_context_tokens"]) == (0, 4096)


def test_probes_of_other_shapes_are_answered(listener, port):
    assert get(port, "/live?verbose=1") == (200, "starting\n")
    assert get(port, "/ready", method="HEAD") == (503, "")
    assert get(port, "/health")[0] == 404


def test_silent_clients_neither_block_a_probe_nor_pile_up(listener, port, capfd):
    threads = threading.active_count()
    with contextlib.ExitStack() as stack:
        for number in range(150):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall([b"", b"GET /li", b"\xff\0 nonsense\r\n"][number % 3])
        assert get(port, "/live")[0] == 200
        eventually(lambda: threading.active_count() <= threads + 32, timeout_s=8)
    eventually(lambda: threading.active_count() <= threads)
    assert capfd.readouterr().err == ""


def test_ipv6_address_is_served(rig, start, port):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6 loopback here")
    machine = rig(args=FITS)
    start(["--status-port", f"[::1]:{port}", *machine.command()], machine.env).ready()
    assert get(port, "/ready", "::1") == (200, "ready\n")


@pytest.mark.parametrize(
    "given", ["http", "0", "65536", "::1:9000", "localhost:", "a..b:1", "8000"]
)
def test_bad_address_is_wrong_use(given):
    done = cli("--status-port", given, "vllm", "serve", "model")
    assert done.returncode == 2
    assert done.stderr.startswith("autolaunch: --status-port") and done.stderr.count("\n") == 1


def test_taken_port_stops_everything_before_a_launch(rig, once, listener, port):
    machine = rig()
    run = once(machine, options=["--status-port", port])
    assert (run.code, machine.launches()) == (69, [])
    assert f"port {port}: another process holds it" in run.said


def test_prometheus_client_is_not_imported_without_the_option():
    code = "import sys, autolaunch.cli.run; print('prometheus_client' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
