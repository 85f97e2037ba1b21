"""The shipped rules: what they say of published reports, and that every fix is well formed."""

import itertools
import re

import pytest
import yaml

import autolaunch
from autolaunch import profiles
from autolaunch.core import versions
from autolaunch.core.causes import CAUSES
from autolaunch.core.edit import Cost
from autolaunch.core.fix import PLACEHOLDER
from autolaunch.core.options import Options
from autolaunch.diagnosis import rules
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.discovery.workload import read_inputs
from autolaunch.profiles import own
from harness import records

ENGINES = profiles.engine_names()
VERSIONS = {
    "vllm": ["0.8.5", "0.11.0", "0.13.0", "0.35.0"],
    "sglang": ["0.4.10", "0.5.5", "0.5.10", "1.0.1"],
}
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
READY = "INFO:     Application startup complete."


def cause_rules(*engines):
    found = itertools.chain.from_iterable(rules.index(*engines).values())
    return [rule for rule in dict.fromkeys(found) if rule.section == "causes"]


def all_fixes(rule):
    return list(rules._parsed(rule.fixes, rule.engine))


def failure_of(engine, log):
    scanner = Scanner(engine)
    scanner.feed(0, log.encode() + b"\n")
    return scanner.failure()


def test_nine_in_ten_clear_reports_get_a_right_cause():
    clear = [r for r in records("reports/beyond-memory.jsonl") if r["label_basis"] == "clear"]
    wrong = [r["id"] for r in clear if autolaunch.diagnose(r["log"]).cause not in r["causes"]]
    assert clear and len(wrong) <= 0.1 * len(clear), wrong


def test_advice_names_the_fix_in_nine_of_ten_reports_that_have_one():
    curable = [r for r in records("reports/beyond-memory.jsonl") if r["advice_names"]]
    unnamed = [
        r["id"]
        for r in curable
        if not any(name in autolaunch.diagnose(r["log"]).advice for name in r["advice_names"])
    ]
    assert curable and len(unnamed) <= 0.1 * len(curable), unnamed


def test_shipped_causes_pass_the_checks_of_a_users_profile(tmp_path, monkeypatch):
    # tests/inputs/test_fuzz_patterns.py shows that the shipped patterns are fast.
    monkeypatch.setattr(own, "_is_too_slow", lambda pattern: False)
    sources = {"common": profiles.read("common"), **{n: profiles.engine(n).data for n in ENGINES}}
    for name, source in sources.items():
        causes = {
            cause: [entry for entry in entries if isinstance(entry, dict) and "advice" in entry]
            + [entry for entry in entries if isinstance(entry, dict) and "fixes" in entry]
            for cause, entries in source["causes"].items()
            if cause != "host_oom"  # one of its levers is not open to users
        }
        part = {"causes": causes, "hangs": source.get("hangs", {})}
        (tmp_path / "own.yaml").write_text(yaml.safe_dump({name: part}))
        loaded = own.load(tmp_path / "own.yaml", ENGINES, profiles.read)
        assert loaded[name]["causes"].keys() == causes.keys()


def test_every_cause_has_advice_and_all_advice_can_be_filled_in():
    assert profiles.read("common")["advice"].keys() >= CAUSES.keys()
    for rule in cause_rules(*ENGINES):
        flags = profiles.engine(rule.engine).flags if rule.engine else {}
        known = {*flags, *re.compile(rule.match or "").groupindex}
        assert set(PLACEHOLDER.findall(rule.advice or "")) <= known, rule.advice


@pytest.mark.parametrize("engine", ENGINES)
def test_no_rule_has_more_than_three_fixes_for_one_release(engine):
    lists = [all_fixes(rule) for rule in cause_rules(engine)]
    lists += [rules.hang_fixes(engine, phase) for phase in ("init", "graph")]
    for version, fixes in itertools.product(VERSIONS.get(engine, [None]), lists):
        offered = [
            fix
            for fix in fixes
            if engine in (fix.engines or [engine])
            and versions.within(versions.parse(version), fix.versions)
        ]
        assert len(offered) <= 3, offered


def test_nothing_that_changes_answers_or_security_needs_no_consent():
    risky = re.compile(r"trust.remote|log-requests|log-outputs|--host$|jinja|mmproj|VERSION_CHECK")
    fixes = [fix for rule in cause_rules(*ENGINES) for fix in all_fixes(rule)]
    automatic = [setting for fix in fixes if fix.is_permitted(()) for setting in fix.set]
    assert [name for name, _ in automatic if risky.search(name)] == []
    assert {value for name, value in automatic if name == "--dtype"} == {"float32"}
    assert not {name for name, _ in automatic} & {"--kv-cache-dtype", "--quantization"}
    assert {fix.allow for fix in fixes if fix.cost is Cost.ANSWERS} == {None, "float16"}


def first_edits(engine, version, log, command):
    def given(name):
        return command.get(name)

    for fix in failure_of(engine, log).fixes:
        usable = fix.is_permitted(()) and fix.applies(engine, versions.parse(version), 2, given)
        if usable and (edits := fix.edits(given)):
            return {edit.target: edit.new for edit in edits}
    return None


SINKS = "AssertionError: Sinks are only supported in FlashAttention 3"
WARM_UP_403 = "AssertionError: res=<Response [403]>, res.text='Forbidden'"
EXPERTS = (
    "ValueError: The output_size of gate's and up's weight = 192 is not divisible by weight "
    "quantization block_n = 128."
)
NO_SAMPLER = {"VLLM_USE_FLASHINFER_SAMPLER": "0"}


@pytest.mark.parametrize(
    ("release", "log", "command", "edits"),
    [
        ("vllm 0.35.0", SINKS, {"--attention-backend": ("X",)}, {"--attention-backend": None}),
        ("vllm 0.35.0", SINKS, {}, {"--attention-backend": "TRITON_ATTN", **NO_SAMPLER}),
        ("vllm 0.11.0", SINKS, {}, {"VLLM_ATTENTION_BACKEND": "TRITON_ATTN", **NO_SAMPLER}),
        ("vllm 0.35.0", EXPERTS, {}, {"--enable-expert-parallel": True}),
        ("sglang 1.0.1", EXPERTS, {}, {"--ep-size": "{tp}"}),
        ("sglang 1.0.1", WARM_UP_403, {"no_proxy": ("a",)}, {"no_proxy": "a,{server_host}"}),
        ("sglang 1.0.1", WARM_UP_403, {"NO_PROXY": ("a",)}, {"NO_PROXY": "a,{server_host}"}),
        (
            "vllm 0.35.0",
            "  Value error, max_num_batched_tokens (64) must be greater than or equal to "
            "max_num_seqs (256). [type=value_error, input_value=ArgsKwargs((), {})]",
            {},
            {"--max-num-batched-tokens": "256"},
        ),
        (
            "vllm 0.35.0",
            "ValueError: VLLM_PORT 'tcp://10.0.0.1:8000' appears to be a URI.",
            {"VLLM_PORT": ("tcp://10.0.0.1:8000",)},
            {"VLLM_PORT": None},
        ),
        (
            "vllm 0.35.0",
            "ValueError: Bfloat16 is only supported on GPUs with compute capability",
            {},
            None,
        ),
        ("vllm 0.35.0", "ValueError: Pass `trust_remote_code=True` to run it.", {}, None),
        ("llamacpp 0", "V cache quantization requires flash_attn", {}, {"--flash-attn": "on"}),
    ],
)
def test_first_fix_suits_the_engine_its_version_and_the_command(release, log, command, edits):
    assert first_edits(*release.split(), log, command) == edits


CAPTURE = "\nException: Capture cuda graph failed: "
CACHE = "/home/a/.cache/vllm/torch_compile_cache/0f/inductor_cache/k.so"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("KeyError: 'x'" + CAPTURE + "'x'", "unsupported"),
        ("RuntimeError: Ninja build failed" + CAPTURE + "x", "toolchain"),
        ("RuntimeError: NCCL error: internal" + CAPTURE + "NCCL error: internal", "nccl"),
        (OOM + CAPTURE + "CUDA out of memory.", "oom_graph"),
        (f"torch._inductor.exc.InductorError: {OOM}", "oom_serving"),
        ("Failed: Cuda error csrc/custom_all_reduce.cuh:4 'out of memory'", "oom_serving"),
        (f"ImportError: {CACHE}: file too short", "compile_cache"),
        (f"ImportError: {CACHE}: undefined symbol: x", "compile_cache"),
        ("ImportError: /venv/vllm/_C.abi3.so: undefined symbol: x", "toolchain"),
        ("    cache = ast.literal_eval(f.read())\nSyntaxError: invalid syntax", "compile_cache"),
        ("PermissionError: [Errno 13] Permission denied: '/.cache/vllm'", "compile_cache"),
        ("PermissionError: [Errno 13] Permission denied: '/.cache/huggingface'", "model_load"),
        ("    assert self.total_num_heads % tp_size == 0\nAssertionError", "bad_arguments"),
        (
            "ConnectionRefusedError: [Errno 111] Connection refused\n"
            "requests.exceptions.ProxyError: HTTPConnectionPool(host='proxy', port=3128): "
            "Max retries exceeded with url: http://127.0.0.1:30000/model_info (Caused by x)",
            "proxy",
        ),
        (
            "requests.exceptions.ConnectionError: HTTPConnectionPool(host='127.0.0.1', port=1): "
            "Max retries exceeded with url: /model_info",
            "unknown",
        ),
        ("h:1:1 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file", "none"),
        ("[t TP0] Setup Custom allreduce failed with peer access is not supported between", "none"),
        ("[t TP0] Config file not found at /a/E=8.json. Fallback to triton version 3.2", "none"),
        ("[t] Unsupported dimension for prepacking. They must be divisible by (16, 32).", "none"),
        (READY + "\nValueError: LoRA rank 64 is greater than max_lora_rank 16.", "none"),
        (READY + "\nValueError: top_k is not compatible with beam search", "none"),
    ],
)
def test_look_alikes_get_their_own_cause(log, cause):
    assert autolaunch.diagnose(log).cause == cause


COMMANDS = {
    "vllm": "vllm serve m -tp 4 -q awq --kv-cache-dtype=fp8 --attention_backend FLASHINFER",
    "sglang": "sglang serve --model-path m --tp 4 --attention-backend fa3 --enable-torch-compile",
    "llamacpp": "llama-server -m m.gguf -ctv q8_0 -sm tensor -fa auto",
    "trtllm": "trtllm-serve m --tp_size 4",
}


@pytest.mark.parametrize("engine", ENGINES)
def test_every_fix_changes_a_real_command_and_only_once(engine):
    options = Options(engine_version=VERSIONS.get(engine, [None])[-1])
    env = {"PATH": "/bin", "LD_LIBRARY_PATH": "/lib", "VLLM_PORT": "tcp://a:1"}
    before = read_inputs(COMMANDS[engine].split(), env, options).workload
    fixes = {fix for rule in cause_rules(engine) for fix in all_fixes(rule)}
    suited = [fix for fix in fixes if fix.applies(engine, before.version, 4, before.given)]
    assert len(suited) > 10
    for fix in suited:
        fix = fix.filled(dict.fromkeys(fix.placeholders, "2"))
        after = before.edited(fix.edits(before.given))
        assert (after.command, after.config) != (before.command, before.config), fix
        assert after.flags.model == before.flags.model
        # SGLang's `eager` is written as two other flags, which `given` does not report under it.
        if (engine, fix.set) != ("sglang", (("eager", True),)) and not after.config:
            is_suited = fix.applies(engine, after.version, 4, after.given)
            assert not (is_suited and fix.edits(after.given)), fix
