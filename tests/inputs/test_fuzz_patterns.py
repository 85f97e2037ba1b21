"""No pattern takes more than linear time. It is told from their structure, and nothing is timed."""

import math

import pytest

import patterns
from backtracking import steps

LONG = 10**9


def growth(pattern):
    short, long = steps(pattern, LONG), steps(pattern, 2 * LONG)
    return math.inf if short == math.inf else long / short


def test_every_pattern_of_the_profiles_and_the_source_is_linear():
    found = patterns.everywhere()
    assert {"profiles", "autolaunch/core/text.py"} <= {
        place.split(":")[0] for place in found.values()
    }
    slow = [f"{place}: {pattern}" for pattern, place in found.items() if growth(pattern) > 2]
    assert slow == [], "bound their repeats, as in \\w{1,60} for \\w+"


@pytest.mark.parametrize(
    ("times", "samples"),
    [
        (2, [r"took (\d+) s", r"\w+", r"^\w+:", r"\w{1,60}:", r"(?m)^a.*b", r"^(?:\.\d+)*$"]),
        (4, [r"\w+:", "a.*b", r"^\d+\.?\d*$", r"\s+$", r"(?i)x[X]+y", r"a(?=.*b)", r"(?ms)^a.*b"]),
        (8, ["a.*b.*c", r"\d+\d+x"]),
        (
            math.inf,
            ["(a+)+$", "(a*)*b", r"(.|\s)*x", r"^(\w+\s?)+$", "(a{1,2}){1,60}b", "(a|aa)+b"],
        ),
    ],
)
def test_growth_of_known_patterns_on_twice_the_text(times, samples):
    assert {pattern: growth(pattern) for pattern in samples} == dict.fromkeys(samples, times)
