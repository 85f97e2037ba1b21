"""Reads the recipes that SGLang ships for a bare `sglang serve MODEL`."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from recipes.recipe import Recipe, split_command

_CARDS = {"a100": "A100 80GB"}  # SGLang offers these recipes on no other A100


def read(source: Path) -> Iterator[Recipe]:
    """The source is a wheel, or the folder that holds the `sglang` package."""
    root = source if source.is_dir() else zipfile.Path(source)
    files: list[Path | zipfile.Path] = [*(root / "sglang/cli/_commands").iterdir()]
    for file in sorted(files, key=str):
        for number, entry in enumerate(json.loads(file.read_text()), 1):
            variables, argv = split_command(entry["command"])
            model = argv[argv.index("--model-path") + 1]
            name = f"{file.name} #{number} ({entry['verified']})"
            card = _CARDS.get(entry["hw"], entry["hw"])
            yield Recipe(name, model, argv, entry["env"] | variables, card, entry["gpus"])
