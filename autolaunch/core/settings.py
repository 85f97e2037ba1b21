"""The settings that decide an engine's memory, and the address at which it serves."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

AUTO = -1
"""With this as its context, the engine fits the length to its KV cache."""

Changes = Mapping[str, Any]
"""New values for some of the fields of `Settings`, by name."""


@dataclass(frozen=True)
class Settings:
    """What an engine runs with, as given or by default. The names are keys of a profile's flags."""

    fraction: float | None = None
    context: int | None = None
    pool_bytes: int | None = None
    """The size of the KV cache, where it is set in bytes."""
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
    """The size of llama.cpp's KV cache in tokens, for all requests together."""
    split_pool: bool = False
    """Each sequence has an equal part of the KV cache to itself."""
    gpu_layers: int | None = None
    margin_mib: int = 0
    """The memory that llama.cpp's --fit leaves free."""

    @property
    def streams(self) -> int:
        return self.seqs if self.split_pool else 1

    def changed_from(self, old: "Settings") -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value != getattr(old, key)}


SETTINGS = tuple(field.name for field in fields(Settings))


Interface = Literal[
    "completions", "embeddings", "rerank", "transcriptions", "health", "port", "nothing"
]


class Endpoint(NamedTuple):
    host: str
    port: int
    socket_path: str | None = None
    tls: bool = False
    api_key: str | None = None
    prefix: str = ""
    interface: Interface = "completions"
    """What can be checked there. `health` must be sent no work, and `port` is not HTTP."""
    shares_port: bool = False
    """The command asks for SO_REUSEPORT, so other servers may listen on the same port."""

    @property
    def address(self) -> str:
        """A client on this machine connects to this address."""
        return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    @property
    def url(self) -> str:
        if self.socket_path:
            return f"unix:{self.socket_path}"
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}{self.prefix}"
