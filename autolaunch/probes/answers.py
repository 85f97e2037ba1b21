"""Reads the answer to a test request: is it of the kind that was asked for, and is it sound?"""

import json
import math
from typing import Any

from autolaunch.probes.client import Answer

NAN = "NaN"
_NOUNS = {
    "completions": "completion",
    "embeddings": "embedding",
    "rerank": "ranking",
    "transcriptions": "transcription",
}
_LEAST_REPEATS = 6
_SHOWN_CHARACTERS = 60


def wrong_kind(interface: str, answer: Answer) -> str | None:
    """Describes an answer with status 200 that is not what the route returns."""
    if answer.output_error or _output(interface, answer) is not None:
        return None
    return f"the answer to the test request is no {_NOUNS[interface]}: {_quoted(answer.text)}"


def degenerate(interface: str, answer: Answer) -> str | None:
    """Returns what the model has answered, if no working model would answer that."""
    output = _output(interface, answer)
    if answer.output_error or output is None:
        return NAN if answer.output_error == "nan" else None
    if isinstance(output, list):
        # Some JSON encoders write NaN as null.
        if any(n is None or (isinstance(n, float) and not math.isfinite(n)) for n in output):
            return NAN
        return "only zeros" if interface == "embeddings" and not any(output) else None
    if interface != "completions":
        return None  # the test recording is silent, so any text will do
    letters = "".join(output[:4096].split())
    if not letters:
        return "nothing but white space" if output else "no text"
    period = (letters * 2).index(letters, 1)
    if len(letters) >= _LEAST_REPEATS * period:
        return f"one repeated token, {_quoted(output)}"
    return None


def at(document: Any, path: str) -> Any:
    try:
        for key in path.split("."):
            document = document[int(key) if key.isdigit() else key]
    except (LookupError, TypeError):
        return None
    return document


def _output(interface: str, answer: Answer) -> str | list[float | None] | None:
    """Returns the text or the numbers that the model has produced."""
    try:
        body = json.loads(answer.text)
    except (ValueError, RecursionError):
        return None
    if interface in ("completions", "transcriptions"):
        text = at(body, "choices.0.text" if interface == "completions" else "text")
        return text if isinstance(text, str) else None
    if interface == "embeddings":
        numbers = at(body, "data.0.embedding")
        numbers = [numbers] if isinstance(numbers, float) else numbers  # SGLang, for a classifier
    else:
        results = body if isinstance(body, list) else at(body, "results")  # SGLang sends a list
        rows = [row for row in results if isinstance(row, dict)] if type(results) is list else []
        numbers = [row[key] for row in rows for key in ("relevance_score", "score") if key in row]
    if not (isinstance(numbers, list) and numbers):
        return None
    return numbers if all(isinstance(n, int | float | None) for n in numbers) else None


def _quoted(text: str) -> str:
    return repr(text[:_SHOWN_CHARACTERS]) + " ..." * (len(text) > _SHOWN_CHARACTERS)
