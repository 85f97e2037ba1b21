"""Parses and prints sizes. Everywhere else in the code, a size is a number of bytes."""

import re

KIB, MIB, GIB, TIB = (1 << bits for bits in (10, 20, 30, 40))


def parse(text: str) -> int:
    """20GiB, 20G and 20Gi are binary, as nvidia-smi and Docker mean them; 20GB is decimal."""
    match = re.fullmatch(r"(?i)(\d{1,15}(?:\.\d{1,15})?) ?(?:([kmgt])(i?)(b?)|b)", text.strip())
    if text.strip() == "0":
        return 0
    if not match:
        raise ValueError("a size with its unit, such as 20GiB or 500MB")
    base = 1000 if match[4] and not match[3] else 1024
    return int(float(match[1]) * base ** " kmgt".index((match[2] or " ").lower()))


def size(size_bytes: float) -> str:
    if abs(size_bytes) < GIB:
        return f"{size_bytes / MIB:.0f} MiB"
    return f"{size_bytes / GIB:.1f} GiB"
