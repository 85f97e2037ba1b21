"""One simulated machine: GPUs, an installed engine, a model, and a record of every launch."""

import contextlib
import itertools
import os
import secrets
import signal
import socket
import time
from pathlib import Path

from .cards import CARDS, device_table
from .checkpoints import MODELS, write_checkpoint
from .installation import install
from .nvml import library_folder
from .simengine.launch import read_launches, read_processes
from .simengine.ledger import Ledger, start_ticks
from .simengine.scenario import Scenario
from .simengine.units import GIB

DEFAULT_VERSIONS = {"vllm": "0.32.0", "sglang": "1.0.1", "trtllm": "1.2.1"}
INHERITED_SETTINGS = ("CUDA_", "NVIDIA_", "VLLM_", "SGL", "PYTHONUNBUFFERED")
CO_TENANT_PID = 4_194_305  # above the kernel's largest pid
HEALTHY = {"volatile": 0, "aggregate": 0, "pending": 0, "failed": 0, "status": 0, "action": 0}
RECOVERY_ACTIONS = {"reset": 1, "reboot": 2, "drain and reset": 4}
NVML_ERRORS = {"no permission": 4, "lost": 15, "version mismatch": 18, "unknown": 999}


class Rig:
    def __init__(
        self,
        tmp_path,
        engine="vllm",
        version=None,
        gpus=("L4",),
        model="Qwen3-8B",
        *,
        args=(),
        metadata=True,
        release_s=0.0,
        foreign_pids=False,
        driver=("580.82.07", 13000),
        beside=None,
        **scenario,
    ):
        """With `beside`, this is another engine and model on the GPUs of that rig."""
        self.engine = engine
        self.version = version or DEFAULT_VERSIONS[engine]
        self.args = list(args)
        self.port = free_port()
        token = secrets.token_hex(4)
        root = Path(tmp_path, f"rig-{token}")
        self.venv, self.model, self.state = root / "venv", root / "model", root / "state"
        self.python = self.venv / "bin/python"

        (self.state / "launches").mkdir(parents=True)
        if beside:
            for name in ("ledger", "devices", "driver"):
                (self.state / name).symlink_to(beside.state / name)
        else:
            (self.state / "ledger").mkdir()
            cards = [CARDS.get(card, card) for card in gpus]
            (self.state / "devices").write_text(device_table(cards))
            (self.state / "driver").write_text(
                f"{driver[0]} {driver[1]} {int(foreign_pids)} {release_s}\n"
            )
        self._ledger = Ledger(self.state)
        self._health = {}
        self.uuids = [device.uuid for device in self._ledger.devices]
        self.scenario = Scenario(self.version, token, MODELS.get(model, model), **scenario)
        self.scenario.save(self.state)
        write_checkpoint(self.model, self.scenario.model)
        (self.model / "tokenizer.json").write_text("{}")
        install(self.venv, self.state, engine, self.version if metadata is True else metadata)

        self.env = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED_SETTINGS)}
        self.env["SIM_GPU_STATE"] = self.env["AUTOLAUNCH_LOCK_DIR"] = str((beside or self).state)
        for name, folder in (("PATH", self.venv / "bin"), ("LD_LIBRARY_PATH", library_folder())):
            self.env[name] = os.pathsep.join(filter(None, [str(folder), self.env.get(name)]))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cleanup()

    def command(self, *extra):
        """The engine's usual command line; run it with `env=rig.env`."""
        start = {
            "vllm": ["vllm", "serve"],
            "sglang": ["python", "-m", "sglang.launch_server", "--model-path"],
            "trtllm": ["trtllm-serve"],
        }[self.engine]
        address = ["--host", "127.0.0.1", "--port", self.port]
        return [str(word) for word in (*start, self.model, *address, *self.args, *extra)]

    def change(self, **scenario):
        """Alter the scenario for later launches."""
        self.scenario = Scenario(**{**vars(self.scenario), **scenario})
        self.scenario.save(self.state)

    def launches(self):
        return read_launches(self.state)

    def survivors(self):
        recorded = dict.fromkeys(read_processes(self.state))
        return [pid for pid, start in recorded if start_ticks(pid) == start]

    def shm_files(self):
        return sorted(Path("/dev/shm").glob(f"*_{self.scenario.token}_*"))

    def hold(self, gpu, gib):
        """Have a co-tenant hold this much of a device, in place of what it held before."""
        self._ledger.write(gpu, CO_TENANT_PID, 0, int(gib * GIB))

    def release(self):
        for entry in (self.state / "ledger").glob(f"*.{CO_TENANT_PID}"):
            entry.unlink()

    def xid(self, gpu, number):
        """Raise an Xid event. As on a real card, 48 also counts in ECC and 79 loses the card."""
        with open(self.state / "xids", "a") as file:
            file.write(f"{gpu} {number}\n")
        if number == 48:
            self.ecc(gpu, volatile=1, aggregate=1)
        elif number == 79:
            self.fail(gpu, "lost")

    def ecc(self, gpu, volatile=0, aggregate=0):
        """Set the uncorrected counts: since the last reset, and in the card's life."""
        self._set_health(gpu, volatile=volatile, aggregate=max(aggregate, volatile))

    def remap_pending(self, gpu):
        self._set_health(gpu, pending=1)

    def remap_failed(self, gpu):
        self._set_health(gpu, failed=1)

    def needs(self, gpu, action):
        """Have the driver ask for one of RECOVERY_ACTIONS."""
        self._set_health(gpu, action=RECOVERY_ACTIONS[action])

    def fail(self, gpu, error):
        """Have a card answer every NVML call with one of NVML_ERRORS."""
        self._set_health(gpu, status=NVML_ERRORS[error])

    def fail_driver(self, error):
        (self.state / "status").write_text(str(NVML_ERRORS[error]))

    @contextlib.contextmanager
    def wedged(self):
        """NVML calls do not return until the block ends."""
        (self.state / "wedged").touch()
        try:
            yield
        finally:
            (self.state / "wedged").unlink()

    def no_peer_access(self):
        (self.state / "no_peer_access").touch()

    def _set_health(self, gpu, **values):
        self._health[gpu] = {**self._health.get(gpu, HEALTHY), **values}
        draft = self.state / "health.draft"
        draft.write_text(" ".join(map(str, self._health[gpu].values())))
        draft.replace(self.state / f"health.{gpu}")

    def gpu_used_gib(self, gpu=None):
        """Memory held on one device or on all, without the driver's reservation."""
        indices = range(len(self.uuids)) if gpu is None else [gpu]
        return sum(self._ledger.used(index) for index in indices) / GIB

    def cleanup(self):
        deadline = time.monotonic() + 5
        while (pids := self.survivors()) and time.monotonic() < deadline:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        for path in self.shm_files():
            path.unlink(missing_ok=True)


_ports = itertools.cycle(range(400))


def free_port():
    """Below the range that connections take theirs from, and in a block of this process's own."""
    for _ in range(400):
        port = 10_000 + os.getpid() % 50 * 400 + next(_ports)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port of this block is free")
