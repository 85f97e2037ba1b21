"""Each limit of docs/limits.md that belongs to a parser, and what the fuzzer has found."""

import struct

import pytest

import autolaunch
import gguf_files
from harness import cli
from sim.checkpoints import MODELS, write_checkpoint


def doubling(form):
    return "a0: &a0 {x: y}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {form.replace('@', f'*a{n}')}\n" for n in range(40)
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (doubling("[@, @]"), "more than 20,000 values"),
        (doubling("{<<: [@, @]}"), "more than 20,000 values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "more than 20,000 values"),
        (doubling("[[[@]]]"), "nested too deeply"),
        ("a: " + "[" * 60, "nested too deeply"),
        ("a: &a {b: *a}", "nested too deeply"),
        ("#" * 2**20 + "\n", "is larger than"),
        ("a: \udcff", "is not UTF-8 text"),
    ],
    ids=range(8),
)
def test_yaml_past_a_limit_is_refused_as_a_config_file_and_as_a_profile(tmp_path, text, said):
    path = tmp_path / "c.yaml"
    path.write_text(text, errors="surrogateescape")
    config = cli("plan", "vllm", "serve", "m", "--config", path)
    own = cli("diagnose", "--profile", path, "-")
    assert (config.returncode, own.returncode) == (78, 2)
    assert said in config.stderr and said in own.stderr


@pytest.mark.parametrize("value", ["!!bool maybe", "!!timestamp 1", "!!int ''", "0x" + "f" * 5000])
def test_value_that_yaml_cannot_build_is_refused(tmp_path, value):
    (tmp_path / "c.yaml").write_text(f"max-model-len: {value}")
    with pytest.raises(ValueError, match="not valid YAML: a bad value"):
        autolaunch.plan(["vllm", "serve", "m", "--config", tmp_path / "c.yaml"], gpu="L4")


def test_aliases_within_the_limits_are_read(tmp_path):
    (tmp_path / "c.yaml").write_text("max-num-batched-tokens: &n 4096\nmax-model-len: *n")
    found = autolaunch.plan(["vllm", "serve", "m", "--config", tmp_path / "c.yaml"], gpu="L4")
    assert found.asked["context"] == 4096


def test_dotted_form_of_a_number_flag_is_left_to_the_engine():
    found = autolaunch.plan("vllm serve m --tensor-parallel-size.a 1", gpu="L4")
    assert "--tensor-parallel-size is not one that the engine takes" in found.notes[0]


def test_cache_type_in_a_config_file_that_is_no_name_is_left_to_the_engine(tmp_path):
    write_checkpoint(tmp_path / "m", MODELS["tiny"])
    (tmp_path / "c.yaml").write_text("kv_cache_config: {dtype: true}")
    command = ["trtllm-serve", tmp_path / "m", "--config", tmp_path / "c.yaml"]
    assert autolaunch.plan(command, gpu="L4").kv_bytes_per_token == 30 * 4 * 128 * 2


def test_config_json_past_its_limit_gives_no_estimate(tmp_path):
    write_checkpoint(tmp_path / "m", MODELS["tiny"])
    with (tmp_path / "m/config.json").open("r+b") as file:
        file.truncate((64 << 20) + 1)
    found = autolaunch.plan(["vllm", "serve", tmp_path / "m"], gpu="L4")
    assert found.fits is None and "config.json is larger than 64 MiB" in found.notes[0]


def test_gguf_header_past_its_limit_is_named(tmp_path):
    path = gguf_files.write(tmp_path / "m.gguf", {"a": "", "b": 1}, {}, 0)
    with path.open("r+b") as file:
        file.seek(37)  # the length of the first value
        file.write(struct.pack("<Q", 128 << 20))
        file.truncate(129 << 20)
    found = autolaunch.plan(["llama-server", "-m", path], gpu="L4")
    assert "has a header larger than 128 MiB" in found.notes[0]
