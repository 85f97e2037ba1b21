"""The plain types that engines, the planner and the supervisor share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

AUTO = -1
"""As a context: the engine fits the length to its pool."""

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Settings:
    """What an engine runs with, typed or by default. The names are keys of a profile's flags."""

    fraction: float | None = None
    context: int | None = None
    pool_bytes: int | None = None
    batch_tokens: int = 2048
    seqs: int = 256
    graph_size: int = 512
    eager: bool = False
    chunked_prefill: bool = True
    kv_dtype: str | None = None
    quantization: str | None = None
    media: str | None = None
    compile_jobs: int | None = None
    cells: int | None = None
    """Where the pool follows the context: its size in tokens, for all requests together."""
    split_pool: bool = False
    """Each sequence has an equal part of the pool to itself."""
    gpu_layers: int | None = None
    margin_mib: int = 0
    """What an engine that fits itself leaves free."""

    @property
    def streams(self) -> int:
        return self.seqs if self.split_pool else 1


SETTINGS = tuple(field.name for field in fields(Settings))


@dataclass(frozen=True)
class Device:
    """The tightest of the devices that the engine will get."""

    name: str
    total_bytes: int
    """As CUDA sees it: without the driver's reserve."""
    free_bytes: int
    capability: tuple[int, int] | None = None
    is_cpu: bool = False
    unified: bool = False
    limit_bytes: int | None = None
    """On a CPU, the most that one process may allocate."""
    count: int = 1
    """How many cards were added up, for an engine that spreads over them."""


@dataclass(frozen=True)
class Estimate:
    """One device's memory under some settings. The fraction claims `fixed + fraction x base`."""

    base_bytes: float
    runtime_bytes: float
    """The CUDA context and NCCL, which exist before the engine measures anything."""
    weights_bytes: float | None
    inside_bytes: float
    """What the claim pays for besides the weights and the pool."""
    outside_bytes: float
    """What has to fit beside the claim."""
    peak_bytes: float
    error_bytes: float
    fixed_bytes: float = 0
    pool_share: float = 1
    pool_cap_bytes: float = float("inf")
    top_fraction: float = 1
    """Above this the launch fails, even on optimistic estimates."""
    full_fraction: float = 1
    """Above this the engine claims no more."""


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    socket_path: str | None = None
    tls: bool = False
    api_key: str | None = None
    prefix: str = ""
    speaks: str = "completions"
    """`completions`, `embeddings`, `health` (send it no work), `port` (no HTTP) or `nothing`."""
    shares_port: bool = False
    """The command asks for SO_REUSEPORT, so other servers may listen on the same port."""

    @property
    def address(self) -> str:
        """Where a client on this machine connects."""
        return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    @property
    def url(self) -> str:
        if self.socket_path:
            return f"unix:{self.socket_path}"
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}{self.prefix}"
