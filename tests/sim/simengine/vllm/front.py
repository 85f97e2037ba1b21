"""vLLM's top process: the API server."""

import errno
import functools
import os
import signal
import sys
import time

from .. import web
from ..errors import EngineError
from ..faults import Stage
from ..launch import Launch
from ..processes import PeerGone, become, end_all, sleep_forever, spawn, wait_for_exit
from . import flags
from .core import core_main, core_name, start
from .executor import MultiprocExecutor
from .log import HeadsLog, Log
from .routes import ENGINE_DEAD, VllmApi
from .settings import resolve

RUN_SERVER = "vllm/entrypoints/openai/api_server.py run_server await run_server_worker("
WATCHDOG_S = 0.1


def main(state, script):
    launch = Launch(state)
    become(launch, "front")
    sys.exit(ApiServer(launch).run(script))


class ApiServer:
    def __init__(self, launch):
        self.launch, self.log, self.stage = launch, Log(launch, "APIServer"), Stage(launch)
        self.children = []
        self.uds = None
        self.serving = self.stopping = False

    def run(self, script):
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        try:
            self._serve(script)
        except EngineError as error:
            self.launch.fail(error.cause)
            self.log.raw(error.under(RUN_SERVER).traceback())
            return 1
        except KeyboardInterrupt:
            return self._stop()
        finally:
            self.stopping = True
            end_all(self.children, signal.SIGTERM)
            if self.uds:
                os.unlink(self.uds)
        return 0

    def _serve(self, script):
        launch = self.launch
        self.stage.enter("start")
        args = self._parse(script)
        listener = None if args.headless else self._bind(args)
        settings = resolve(launch, args, self.log)
        if args.headless and args.node_rank * settings.dp % args.nnodes:
            return self._follow(settings, args)
        core, context = self._start_core(settings)
        self.stage.enter("http")
        api = VllmApi(launch, settings, args, core, context, self.log)
        self.serving = True
        launch.record(phase="serving", outcome="serving", served=True)
        if listener:
            self._listen(listener, api, args)
        wait_for_exit(self.children)
        api.dead = True
        launch.fail("killed")
        self._log_dead_engine()
        if os.environ.get("VLLM_KEEP_ALIVE_ON_ENGINE_DEATH") == "1":
            sleep_forever()
        time.sleep(WATCHDOG_S)
        self.log.raw("INFO:     Shutting down\nINFO:     Application shutdown complete.")

    def _follow(self, settings, args):
        """A node that holds a later part of one replica has workers, and no engine core."""
        self.log.info(
            "serve.py",
            f"Launching vLLM (v{self.launch.scenario.version}) headless multiproc executor, with "
            f"head node address {args.master_addr}:{args.master_port} for torch.distributed "
            "process group.",
        )
        executor = MultiprocExecutor(self.launch, settings, self.log)
        self.children += executor.children
        # These calls come from the head's core, which also writes the core's lines.
        start(self.launch, settings, executor.call, HeadsLog())
        self.serving = True
        self.launch.record(phase="serving", outcome="serving", served=True)
        executor.death_of(wait_for_exit(self.children))
        self.launch.fail("killed")

    def _parse(self, script):
        args, changed = flags.parse(self.launch, sys.argv[1:], script)
        if (repeated := flags.duplicates(sys.argv[1:])) and self.launch.since(0, 10):
            self.log.warning("argparse_utils.py", f"Found duplicate keys {', '.join(repeated)}")
        if self.launch.since(0, 30):
            changed |= {name: "***" for name in ("api_key", "hf_token") if name in changed}
        if args.headless:
            self.log.info(
                "model.py", f"Resolved architecture: {self.launch.scenario.model.architecture}"
            )
            return args
        self.log.info("api_server.py", f"vLLM API server version {self.launch.scenario.version}")
        if self.launch.since(0, 9):
            self.log.info("utils.py", f"non-default args: {changed}")
        else:
            self.log.info("api_server.py", f"args: {args}")
        return args

    def _bind(self, args):
        try:
            listener = web.bind(args.host, args.port, args.uds, not self.launch.since(0, 22))
        except OSError as problem:
            raise EngineError(
                f"OSError: {problem}",
                "port_in_use" if problem.errno == errno.EADDRINUSE else "bad_arguments",
                ["vllm/entrypoints/openai/api_server.py create_server_socket sock.bind(addr)"],
            ) from None
        self.uds = args.uds
        return listener

    def _start_core(self, settings):
        body = functools.partial(core_main, self.launch, settings)
        core = spawn(self.launch, "core", "VLLM::EngineCore", body)
        self.children.append(core)
        try:
            return core, core.receive()
        except PeerGone:
            code = core.exit_code()
        failed = {core_name(self.launch): code} if code < 0 else {}
        raise EngineError(
            "RuntimeError: Engine core initialization failed. See root cause above. "
            f"Failed core proc(s): {failed}",
            "killed",
            ["vllm/v1/engine/utils.py wait_for_engine_startup raise RuntimeError("],
        )

    def _listen(self, listener, api, args):
        scheme = "https" if args.ssl_certfile else "http"
        url = f"unix:{args.uds}" if args.uds else f"{scheme}://{args.host or '0.0.0.0'}:{args.port}"
        server = "server" if self.launch.since(0, 18) else "API server 0"
        self.log.info("api_server.py", f"Starting vLLM {server} on {url}")
        self.log.info("launcher.py", "Available routes are:")
        for method, path in api.routes:
            self.log.info("launcher.py", f"Route: {path}, Methods: {method}")
        self.log.raw(f"INFO:     Started server process [{os.getpid()}]")
        self.log.raw("INFO:     Application startup complete.")
        web.serve(listener, api, args.ssl_certfile, args.ssl_keyfile)

    def _on_signal(self, number, frame):
        self.launch.record(sigterms=int(number == signal.SIGTERM))
        if not self.stopping and self.launch.scenario.ignore_sigterm != "all":
            self.stopping = True
            raise KeyboardInterrupt

    def _stop(self):
        if self.serving:
            self.log.info("launcher.py", "Shutting down FastAPI HTTP server.")
            time.sleep(self.launch.scenario.drain_s)
            if self.launch.since(0, 30):
                self._log_dead_engine()
        else:
            frame = "vllm/entrypoints/openai/api_server.py signal_handler raise KeyboardInterrupt("
            self.log.raw(EngineError("KeyboardInterrupt: terminated", frames=[frame]).traceback())
        self.launch.record(outcome="stopped")
        return 0 if self.serving else 1

    def _log_dead_engine(self):
        error = EngineError(
            f"vllm.v1.engine.exceptions.EngineDeadError: {ENGINE_DEAD}",
            frames=[
                "vllm/v1/engine/async_llm.py output_handler outputs = await get_output_async()"
            ],
        )
        self.log.error("async_llm.py", f"AsyncLLM output_handler failed.\n{error.traceback()}")
