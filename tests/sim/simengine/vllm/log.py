"""vLLM's log format, by version."""

import os
import time
import zlib

from ..output import STDERR, STDOUT, write


class Log:
    def __init__(self, launch, name):
        self.launch = launch
        self.prefix = f"({name} pid={os.getpid()}) "
        if not launch.since(0, 10) and not name.startswith("VllmWorker"):
            self.prefix = ""
        elif not launch.since(0, 13):
            self.prefix = f"\033[1;36m{self.prefix.rstrip()}\033[0;0m "
        self.raw_prefix = "" if launch.since(0, 31) else self.prefix
        self.stream = STDERR if "stderr" in os.environ.get("VLLM_LOGGING_STREAM", "") else STDOUT

    def info(self, file, message):
        if os.environ.get("VLLM_LOGGING_LEVEL", "INFO").upper() in ("DEBUG", "INFO"):
            self._record("INFO", file, message)

    def warning(self, file, message):
        self._record("WARNING", file, message)

    def error(self, file, message):
        self._record("ERROR", file, message)

    def raw(self, text):
        """What bypasses the logger: uncaught tracebacks, and uvicorn's lines."""
        write(STDERR, "".join(f"{self.raw_prefix}{line}\n" for line in text.split("\n")))

    def _record(self, level, file, message):
        number = 30 + zlib.crc32(message[:12].encode()) % 900
        head = f"{self.prefix}{level} {time.strftime('%m-%d %H:%M:%S')} [{file}:{number}] "
        write(self.stream, head + message.replace("\n", f"\r\n{head}") + "\n")


class HeadsLog:
    """Takes the lines that are written on another node."""

    def info(self, file, message):
        pass

    warning = error = info
