"""SGLang's top process: the launcher and HTTP server."""

import functools
import os
import shlex
import signal
import sys
import time

from .. import web
from ..errors import EngineError
from ..faults import Stage
from ..launch import Launch
from ..output import STDERR, write
from ..processes import PeerGone, become, call_all, end_all, sleep_forever, spawn, wait_for_exit
from ..scenario import Scenario
from . import flags
from .flags import C, D
from .log import Log
from .routes import SglangApi, shown_arguments
from .scheduler import die_with_parent, scheduler_main
from .settings import check_context, resolve

LAUNCH_SERVER = "sglang/launch_server.py run_server launch_server(server_args)"
WARM_UP_TOKENS = 6


def main(state, script):
    if script and "--dry-run" in sys.argv:
        print(Scenario.load(state).recipe or shlex.join(["sglang", *sys.argv[1:-1]]))
        return
    if script and len(sys.argv) == 3 and (recipe := Scenario.load(state).recipe):
        words = shlex.split(recipe.replace("\\\n", " "))
        for name, value in (word.split("=") for word in words[: words.index("sglang")]):
            os.environ.setdefault(name, value)
        sys.argv[1:] = words[words.index("serve") :]
    launch = Launch(state)
    become(launch, "front")
    sys.exit(Launcher(launch).run(script))


def configure(launch, args, log):
    settings = resolve(launch, args)
    shown = shown_arguments(launch, args, settings)
    fields = ", ".join(f"{name}={value!r}" for name, value in shown.items())
    log.info(f"server_args={shown if launch.since(*D) else f'ServerArgs({fields})'}")
    check_context(launch, settings, log)
    return settings


def start(call):
    """`call` runs a method on every rank."""
    before = min(call("init_device"))
    after = min(call("load_model", before))
    memory = call("init_memory_pool", before, after)[0]
    memory["graph"] = call("capture_graphs")[0]
    call("summarize")
    return memory


def _detokenizer_main(parent):
    die_with_parent()
    sleep_forever()


class Launcher:
    def __init__(self, launch):
        self.launch, self.log, self.stage = launch, Log("info"), Stage(launch)
        self.children, self.schedulers = [], []
        self.api = None
        self.stopping = False

    def run(self, script):
        signal.signal(signal.SIGQUIT, self._on_sigquit)
        signal.signal(signal.SIGTERM, self._on_stop)
        signal.signal(signal.SIGINT, self._on_stop)
        try:
            self._serve(script)
        except EngineError as error:
            self.launch.fail(error.cause)
            write(STDERR, error.under(LAUNCH_SERVER).traceback() + "\n")
        finally:
            self.stopping = True
            end_all(self.children, signal.SIGKILL)
            self.launch.remove_shm()
        return 1

    def _serve(self, script):
        launch = self.launch
        self.stage.enter("start")
        args = flags.parse(launch, sys.argv[1:], script)
        self.log = Log(args.log_level)
        settings = configure(launch, args, self.log)
        self._spawn(settings, args.log_level)
        memory = self._start_schedulers()
        self.stage.enter("http")
        self.api = SglangApi(launch, settings, args, self.schedulers, memory, self.log)
        self._listen(args)
        if args.skip_server_warmup or self.api.step("forward", WARM_UP_TOKENS):
            self.api.step("begin_serving")
            launch.record(phase="serving", outcome="serving", served=True)
            self.log.info("The server is fired up and ready to roll!")
            self.api.ready = True
        child = wait_for_exit(self.children)
        launch.fail("killed")
        self.log.error(
            f"Subprocess {child.name} (pid={child.pid}) crashed with exit code "
            f"{child.exit_code()}. Triggering SIGQUIT for cleanup..."
        )
        self._on_sigquit()

    def _spawn(self, settings, level):
        launch = self.launch
        launch.create_shm("sglang_loads")
        for rank in range(settings.ranks):
            body = functools.partial(scheduler_main, launch, settings, rank, level)
            self.children.append(spawn(launch, f"rank{rank}", f"sglang::scheduler_TP{rank}", body))
        self.schedulers = list(self.children)
        self.children.append(spawn(launch, "detokenizer", "sglang::detokenizer", _detokenizer_main))

    def _start_schedulers(self):
        try:
            return start(functools.partial(call_all, self.schedulers))
        except PeerGone as gone:
            raise self._died_silently(gone.channel) from None

    def _died_silently(self, child):
        rank, code = self.schedulers.index(child), child.exit_code()
        frames = ["sglang/srt/entrypoints/engine.py _launch_subprocesses data = reader.recv()"]
        if not self.launch.since(*C):
            text = f"Rank {rank} scheduler is dead. Please check if there are relevant logs."
            self.log.error(text)
            self.log.error(f"Exit code: {code}")
            return EngineError("EOFError", "killed", frames)
        return EngineError(
            f"RuntimeError: Rank {rank} scheduler died during initialization (exit code: {code}). "
            "If exit code is -9 (SIGKILL), a common cause is the OS OOM killer. Run `dmesg -T | "
            "grep -i oom` to check.",
            "killed",
            frames,
        )

    def _listen(self, args):
        try:
            listener = web.bind(args.host, args.port)
        except OSError as problem:
            self.launch.fail("port_in_use")
            self.log.error(
                f"ERROR:    [Errno {problem.errno}] error while attempting to bind on address "
                f"{(args.host, args.port)}: {problem.strerror.lower()}"
            )
            sys.exit(1)
        web.serve(listener, self.api, args.ssl_certfile, args.ssl_keyfile)
        url = f"{'https' if args.ssl_certfile else 'http'}://{args.host}:{args.port}"
        self.log.info("INFO:     Application startup complete.")
        self.log.info(f"INFO:     Uvicorn running on {url} (Press CTRL+C to quit)")

    def _on_sigquit(self, *_):
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
        self.log.error("Received sigquit from a child process. It usually means the child failed.")
        end_all(self.children, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    def _on_stop(self, number, frame):
        self.launch.record(sigterms=int(number == signal.SIGTERM))
        if self.stopping or self.launch.scenario.ignore_sigterm == "all":
            return
        self.stopping = True
        if not self.api:
            self.launch.record(outcome="stopped")
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        self.api.ready = False
        self.log.warning(
            f"SIGTERM received. signum={number}. Draining requests and shutting down..."
        )
        time.sleep(self.launch.scenario.drain_s)
        self.launch.record(outcome="stopped")
        sys.exit(0)
