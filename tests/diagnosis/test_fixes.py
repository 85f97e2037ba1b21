"""Fixes in a user's profile: how they are checked, filled in from a log and turned into edits."""

import pytest

from autolaunch import profiles
from autolaunch.core.edit import Cost, Edit
from autolaunch.core.failure import UsageError
from autolaunch.core.fix import Fix
from autolaunch.diagnosis import rules
from autolaunch.diagnosis.scanner import Scanner

PROFILE = """\
vllm:
  causes:
    bad_arguments:
      - text: arena wants
        match: 'arena wants (?P<size>\\S+)?'
        advice: Set --arena {size}.
        fixes:
          - set: {--arena: "{size}", --grow: true, --mode: on, ARENA_LOG: true}
            cost: capacity
            why: which is {size}
          - {remove: --arena, append: {no_proxy: "{server_host}"}, cost: speed, why: for less}
  hangs:
    weights: {set: {ARENA_THREADS: 1}, min_gpus: 2, cost: none, why: so that it loads}
"""


@pytest.fixture
def use(tmp_path):
    def load(text):
        (tmp_path / "own.yaml").write_text(text)
        rules.index.cache_clear()
        profiles.use([str(tmp_path / "own.yaml")])

    yield load
    rules.index.cache_clear()
    profiles.use([])


def failure_of(line):
    scanner = Scanner("vllm")
    scanner.feed(0, line.encode() + b"\n")
    return scanner.failure()


def test_values_from_the_line_reach_the_advice_and_the_fixes(use):
    use(PROFILE)
    failure = failure_of("ValueError: arena wants 4.5G")
    first, second = failure.fixes
    assert failure.advice == "Set --arena 4.5G."
    assert dict(first.set) == {
        "--arena": "4.5G",
        "--grow": True,
        "--mode": "on",
        "ARENA_LOG": "true",
    }
    assert (first.cost, first.why, first.engines) == (Cost.CAPACITY, "which is 4.5G", ("vllm",))
    assert (second.remove, second.placeholders) == (("--arena",), {"server_host"})
    assert rules.hang_fixes("vllm", "weights")[0].set == (("ARENA_THREADS", "1"),)
    assert rules.hang_fixes("sglang", "weights") == ()


@pytest.mark.parametrize(
    "value",
    ["--trust-remote-code", "-1", "$(id)", "a/b", "a=b", "{ptxas}", "\u0663", "9" * 101, ""],
)
def test_only_a_plain_token_is_taken_from_a_log(use, value):
    use(PROFILE)
    failure = failure_of(f"ValueError: arena wants {value}")
    assert failure.advice is None
    assert [fix.why for fix in failure.fixes] == ["for less"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"{size}"', '"{sise}"', "line 8: {sise} has no value here"),
        ('"{size}"', "{size}", "line 8: a value that starts with `{` must be in quotes"),
        ('"{size}"', '"a\\0b"', "line 8: a value is one line"),
        ("--grow: true", "--grow: false", "line 8: to turn a switch off"),
        ("--grow", "'--a b'", "line 8: something like `--a-flag`"),
        ("cost: capacity", "cost: capacty", "line 9: capacty is not known here; did you mean"),
        ("cost: capacity", "allow: float16", "line 8: cost is missing"),
        ("cost: speed", "cost: security, allow: x", "line 11: allow goes only with"),
        ("cost: speed", "cost: speed, engines: [vlm]", "line 11: vlm is not known"),
        ("cost: speed", "cost: speed, versions: new", "line 11: something like"),
        ("{no_proxy", "{--flag", "line 11: something like `no_proxy`"),
        ("set: {ARENA_THREADS: 1}, ", "", "line 13: a fix needs set, remove"),
        ("ARENA_THREADS: 1", 'A: "{size}"', "line 13: {size} has no value here"),
        ("causes:\n    bad_arguments:", "phases:\n    init:", "line 7: fixes is not known here"),
    ],
)
def test_mistake_in_a_fix_is_named_with_its_line(use, old, new, said):
    with pytest.raises(UsageError) as error:
        use(PROFILE.replace(old, new, 1))
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ({}, True),
        ({"engines": ("sglang",)}, False),
        ({"versions": ">=0.20 <0.33"}, True),
        ({"versions": ">=0.33"}, False),
        ({"min_gpus": 2}, True),
        ({"min_gpus": 4}, False),
        ({"when": ("--a", "B")}, True),
        ({"when": ("--a", "--c")}, False),
        ({"unless": ("--c", "B")}, False),
        ({"remove": ("--c", "--a")}, True),
        ({"remove": ("--c",)}, False),
        ({"rename": (("--c", "--d"),)}, False),
    ],
)
def test_conditions(condition, holds):
    given = {"--a": (), "B": ("1",)}.get
    assert Fix(Cost.NONE, "why", **condition).applies("vllm", (0, 32, 0), 2, given) == holds


def test_edits_are_only_those_that_change_the_command():
    command = {"--on": (), "--off": (), "--size": ("8",), "PATH": ("/bin",), "no_proxy": ("a,b",)}
    fix = Fix(
        Cost.SPEED,
        "why",
        set=(("--on", True), ("--size", "8"), ("--new", "1")),
        remove=("--off", "--absent"),
        append=(("PATH", "/opt/bin"), ("no_proxy", "b,a"), ("OTHER", "x")),
        rename=(("--size", "--length"),),
    )
    assert fix.edits(command.get) == (
        Edit("remove", "--off", None, "why", Cost.SPEED, old=True),
        Edit.rename("--size", "--length", "why", Cost.SPEED),
        Edit.set("--new", "1", "why", Cost.SPEED),
        Edit.set("PATH", "/bin:/opt/bin", "why", Cost.SPEED),
        Edit.set("OTHER", "x", "why", Cost.SPEED),
    )


@pytest.mark.parametrize(
    ("cost", "allow", "permitted"),
    [
        (Cost.CAPACITY, None, True),
        (Cost.ANSWERS, "float16", True),
        (Cost.ANSWERS, "other", False),
        (Cost.ANSWERS, None, False),
        (Cost.SECURITY, "float16", False),
    ],
)
def test_consent(cost, allow, permitted):
    assert Fix(cost, "why", allow=allow).is_permitted(["float16"]) == permitted
