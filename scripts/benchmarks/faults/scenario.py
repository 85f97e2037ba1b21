"""One run's faults, drawn from its seed."""

import random
from dataclasses import dataclass

WORKERS = {
    "plain": "pass",
    "deaf": "deafen()",
    "own session": "deafen(), os.setsid()",
    "forks twice": "deafen(), os.setsid(), os.fork() and os._exit(0)",
    "keeps forking": "deafen(), hop()",
    "holds the pipe, stopped": "os.setsid(), note(), os.kill(os.getpid(), signal.SIGSTOP)",
    "holds the pipe, writing": "deafen(), os.setsid(), chatter()",
}
_ENGINE = """
def deafen():
    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)
def hop():
    for _ in range(300):
        time.sleep(0.02)
        os.fork() and os._exit(0)
def chatter():
    note()
    for _ in range(2000):
        os.write(1, b"still here\\n"), time.sleep(0.02)
def act(code):
    signal.alarm(100), exec(code)
segment = open({shm!r} + str(os.getpid()), "w")
for code in {workers!r}:
    worker(lambda: act(code))
{deaf} and deafen()
for _ in range({burst_kib} // 64):
    sys.stdout.buffer.write((b"x" * 1023 + b"\\n") * 64)
if {fails_first} and not os.path.exists(mark := sys.argv[0] + ".failed"):
    open(mark, "w").close()
    sys.exit("INFO Capturing CUDA graphs\\ntorch.OutOfMemoryError: CUDA out of memory.")
time.sleep(0.05)
print("INFO:     Application startup complete.")
serve()
"""


@dataclass(frozen=True)
class Scenario:
    seed: int
    victim: str
    signal: str
    after: str
    """The event from which the delay counts. A moment in seconds alone would drift with load."""
    delay_s: float
    workers: tuple[str, ...]
    deaf: bool
    fails_first: bool
    burst_kib: int
    stdout: str
    stderr_too: bool
    disk: str

    @classmethod
    def draw(cls, seed):
        rng = random.Random(seed)
        victim = rng.choice(["autolaunch"] * 4 + ["engine", "engine", "worker", "keeper"])
        fails_first = rng.random() < 0.3
        events = ["exec", "start"] * (victim == "autolaunch") + ["launch", "launch", "ready"]
        return cls(
            seed,
            victim,
            rng.choice(["SIGTERM", "SIGINT", "SIGKILL"]),
            rng.choice(events + ["failure"] * 2 * fails_first),
            round(0.3 * rng.random() ** 2, 4),
            tuple(rng.sample(sorted(WORKERS), rng.randint(victim == "worker", 3))),
            deaf=rng.random() < 0.25,
            fails_first=fails_first,
            burst_kib=rng.choice([0, 0, 0, 256, 256, 6144]),
            stdout=rng.choice(["file", "file", "blocked", "reader gone", "closed", "full"]),
            stderr_too=rng.random() < 0.5,
            disk=rng.choice(["roomy", "roomy", "full", "nearly full"]),
        )

    def engine(self, shm_prefix):
        fields = vars(self) | {"workers": [WORKERS[name] for name in self.workers]}
        return _ENGINE.format(shm=shm_prefix, **fields)
