"""Real engines behind a proxy, and with a damaged compile cache."""

import http.server
import threading

import pytest

from harness import complete
from real.engines import MODEL, sglang, share

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
START_S = 900


class Refuser(http.server.BaseHTTPRequestHandler):
    """A company's proxy, which does not forward to this machine's own addresses."""

    def do_GET(self):
        self.send_error(403)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


def test_sglang_behind_a_proxy_reaches_its_own_server(supervise):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        unset = ["-u", "no_proxy", "-u", "NO_PROXY"]
        env, *command = sglang("--mem-fraction-static", share(1.4), "--context-length", "2048")
        run = supervise([env, *unset, f"http_proxy=http://127.0.0.1:{proxy.server_port}", *command])
        ready = run.ready(START_S)
        proxy.shutdown()
    assert (run.causes, ready["verified"]) == (["proxy"], True)
    assert complete(ready["url"], model=MODEL)["choices"][0]["text"]
    assert run.stop() == 0
