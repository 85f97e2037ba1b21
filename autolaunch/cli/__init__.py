"""The command line. Each subcommand has a module, whose `main` returns the exit code."""

import gc
import importlib
import os
import signal
import sys

from autolaunch.cli import signals

SUBCOMMANDS = (
    *("run", "plan", "size", "split", "diagnose", "doctor"),
    *("unit", "pack", "status", "forget"),
)


def main() -> int:
    signals.reset_inherited_state()
    words = sys.argv[1:]
    name = words.pop(0) if words and words[0] in SUBCOMMANDS else "run"
    if name == "run":
        # This comes before the slow imports, because PID 1 loses a signal that has no handler.
        signals.hold_stop_signals()

    from autolaunch.cli.output import complain
    from autolaunch.core.causes import Exit
    from autolaunch.core.failure import InputError

    try:
        # Imports create no garbage, and collecting during them costs a tenth of the start-up time.
        gc.disable()
        subcommand = importlib.import_module(f"{__name__}.{name}")
        gc.freeze()
        gc.enable()
        code: int = subcommand.main(words)
        sys.stdout.flush()
    except InputError as error:
        complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes stdout again at exit
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("AUTOLAUNCH_TRACEBACK"):
            raise
        complain(f"{type(error).__name__}: {error} (AUTOLAUNCH_TRACEBACK=1 prints the traceback)")
        return Exit.TRY_AGAIN
    return int(code)
