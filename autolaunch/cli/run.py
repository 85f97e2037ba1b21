import os
import signal
from collections.abc import Sequence

import psutil

from autolaunch.cli import output, parser, raw_command, signals
from autolaunch.core import own_errors, text
from autolaunch.core.causes import Exit
from autolaunch.core.failure import ConfigError, InputError
from autolaunch.discovery.workload import read_inputs
from autolaunch.engines import command_text
from autolaunch.engines.recognise import recognise
from autolaunch.integrations.systemd import notify
from autolaunch.process import procfs
from autolaunch.process.control import Control
from autolaunch.supervisor.assembly import supervise
from autolaunch.supervisor.knowledge import Knowledge

_DESCRIPTION = """\
Put autolaunch before the command that starts vLLM, SGLang, TensorRT-LLM or
llama.cpp. If the engine fails, autolaunch names the cause, changes the flags
that can cure it, and tries again. It then tests the server, prints the command
that works, and restarts the server if it dies or hangs.

  autolaunch vllm serve Qwen/Qwen3-8B
  autolaunch --min-context 16K sglang serve --model-path Qwen/Qwen3-8B

autolaunch's options come first. Everything from the engine's name onward is
passed to the engine. The options can also be set as variables, such as
AUTOLAUNCH_MIN_CONTEXT."""
_EPILOG = """\
other commands, each with its own --help:
  autolaunch plan COMMAND...      say whether it fits, and what would change
  autolaunch size --users N MODEL say which GPUs a model and a load need
  autolaunch split 'CMD' 'CMD'... divide one GPU among several servers
  autolaunch diagnose LOG         name the cause of a failure in a saved log
  autolaunch doctor [COMMAND...]  check the GPUs, driver and model files
  autolaunch unit COMMAND...      print a systemd unit for the command
  autolaunch pack [DIR]           build a copy of autolaunch for containers
  autolaunch status               show servers, remembered settings and failures
  autolaunch forget COMMAND...    drop the command's remembered settings"""


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "", "autolaunch [run] [OPTIONS] [--] COMMAND...", _DESCRIPTION, _EPILOG
    )
    arguments.add_argument("--version", action="store_true", help="print autolaunch's version")
    arguments.add_options()
    parsed, command = arguments.parse_with_command(words)
    if parsed.version:
        from importlib.metadata import version

        output.show(f"autolaunch {version('autolaunch-llm')}")
        return Exit.OK
    options, env = parser.options(parsed), _given_environment()
    control, known = Control(adopts_orphans=True), None
    try:
        arguments_from = recognise(command, env, options.engine).start
        if {"-h", "--help", "--dry-run"} & {w.partition("=")[0] for w in command[arguments_from:]}:
            raw_command.become(command, env)  # these flags start no server
        known = Knowledge(read_inputs(command, env, options), options)
        return _supervise(known, control)
    except Exception as error:
        is_our_bug = not isinstance(error, InputError)
        # Under --observe, a command that we cannot read or recognise is still run.
        is_unreadable = isinstance(error, ConfigError) or (known is None and not is_our_bug)
        too_late = options.once or control.stopping or (known and known.has_launched)
        if command and not too_late and (is_our_bug or (options.observe and is_unreadable)):
            reason = own_errors.describe(error) if is_our_bug else f"this: {error}"
            raw_command.become_after(text.mask(reason, _secrets(command)), command, env)
        raise


def _supervise(known: Knowledge, control: Control) -> int:
    def stop(signum: int) -> None:
        again = control.stopping and signum == signal.SIGINT
        control.request_stop(signum, hurry=again or signum == signal.SIGQUIT)

    signals.on_stop_signal(stop)
    procfs.become_subreaper()
    code = supervise(known, control, service_env=os.environ)
    signals.ignore_stop_signals()
    return code


def _secrets(command: Sequence[str]) -> list[str]:
    """If the search for secrets has a bug too, every value in the command is treated as one."""
    try:
        return list(command_text.secrets(command))
    except Exception:
        return [word.rpartition("=")[2] for word in command]


def _given_environment() -> dict[str, str]:
    """Returns the environment as given. Under the C locale, Python has added LC_CTYPE to it."""
    env = notify.without_variables(os.environ)
    if "LC_CTYPE" not in psutil.Process().environ():
        env.pop("LC_CTYPE", None)
    return env
