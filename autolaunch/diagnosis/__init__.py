"""Names the cause of a failure from an engine's output. The caller does all the reading."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from autolaunch import profiles
from autolaunch.core.failure import UsageError
from autolaunch.diagnosis import advice, last_launch, remarks, rules

CHUNK_BYTES = 256 << 10
_ENOUGH_ENGINE_SIGNS = 50


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    family: str | None
    engine: str | None
    summary: str
    evidence: list[str]
    advice: str


def diagnose(chunks: Iterable[bytes], engine: str | None = None) -> Diagnosis:
    """Diagnose the last attempt in a saved log."""
    names = profiles.engine_names()
    if engine not in (None, *names):
        raise UsageError(f"no engine is named {engine!r}; the names are {', '.join(names)}")
    # The `repeats` rules serve only to detect hangs, and can match every line of a long log.
    index = rules.without("repeats", rules.index(*([engine] if engine else names)))
    signs: Counter[str] = Counter()
    scanner = last_launch.scan(
        _counting(filter(None, chunks), [] if engine else names, signs), index
    )
    engine = engine or next((name for name, count in signs.most_common(1) if count), None)
    failure = scanner.failure()
    what_to_do = advice.advice(failure, engine)
    if failure is None:
        what_to_do = " ".join([what_to_do, *remarks.remarks(engine, scanner.launch.measured)])
        return Diagnosis("none", None, engine, "no failure", [], what_to_do)
    return Diagnosis(
        failure.cause,
        failure.family,
        engine,
        advice.summary(failure, engine),
        advice.evidence(failure),
        what_to_do,
    )


def _counting(chunks: Iterable[bytes], names: list[str], signs: Counter[str]) -> Iterator[bytes]:
    """Yield the chunks, and count in the first of them the words that identify each engine."""
    for chunk in chunks:
        if signs.total() < _ENOUGH_ENGINE_SIGNS:
            sample = chunk.replace(b"\0", b"")
            for name in names:
                words = profiles.engine(name).data["signs"]
                signs[name] += sum(sample.count(word.encode()) for word in words)
        yield chunk
