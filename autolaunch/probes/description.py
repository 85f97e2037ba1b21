"""What a healthy server reports about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Description:
    model: str | None = None
    context: int | None = None
    version: str | None = None
    measured: Mapping[str, float] = field(default_factory=dict)
