"""Each kind of secret is hidden in every output, and what only looks like one is not."""

import json
import random
import string
import subprocess
import tarfile

import pytest

import sim
from autolaunch.core import text
from autolaunch.engines import command_text
from harness import cli

# Each secret has the word LEAK in every one of its parts, or these digits.
NUMBER = "73914628"
WORDS = [
    "redis://:LEAK/LEAK@host:6379",
    "redis://user:LEAK@LEAK@host:6379/0",
    "redis://user:12/LEAK@LEAK/#?LEAK@host",
    "redis://:LEAK1@host,redis://:LEAK/2@host",
    '{"url": "amqp://u:LEAK\'/LEAK@host", "owner": "a@host"}',
    "https://host/m.gguf?X-Amz-Credential=LEAK%2F1&X-Amz-Signature=LEAK2&X-Amz-Expires=60",
    "https://host/m.gguf?sv=2024&sig=LEAK%2B%3D&se=1",
    "https://host/m.gguf?Expires=1&Signature=LEAK~_&Policy=p",
    '{"accessToken": "LEAK1", "clientSecret":"LEAK 2", "host": "h"}',
    '{"host": {"secretAccessKey": "LEAK1", "APIKey": "LEAK2", "dbPwd": "LEAK3"}}',
    '{"host": "{\\"refreshToken\\": \\"LEAK\\"}"}',
    f'{{"host": "h", "password": {NUMBER}}}',
    f'{{"redisPassword":{NUMBER},"host":"h"}}',
    "host=h;AccountKey=LEAK==;x=1",
    "X-host: Bearer LEAK.LEAK",
]
NAMES = ["AWS_BEARER_TOKEN_BEDROCK", "VLLM_API_KEY_2", "HF_TOKEN2", "HF_TOKEN_READ", "PGPASSWORD"]
NAMES += ["RAY_REDIS_PASSWORD_OLD", "AWS_SECRET_B64", "VLLM_TOKEN_FOR_CI"]
HARMLESS = [
    "--max-num-batched-tokens 8192",
    "--tokenizer org/Model-7B-Instruct",
    "--long-prefill-token-threshold 131072",
    "--speculative-token-map org/Llama3-FR-Spec/freq_32768.pt",
    "--api-key-file keys-2024.txt",
    "--ssl-keyfile /etc/key.pem",
    "VLLM_MAX_TOKENS_PER_EXPERT=163840",
    "SGLANG_NEW_TOKEN_RATIO=0.7000000000001",
    "HF_TOKEN_PATH=/run/token",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
    "PWD=/home/someone",
    '{"eosToken":"</s>","maxTokens":100000,"max_token":100000,"bos_token_id":128000}',
    '{"num_key_value_heads":8,"pass_config":{"fuse_norm":true}}',
    "hf://org/model@main",
    "https://example.org:8443/org/model@v1",
    "oci://registry:5000/model@sha256:0123",
    '{"url":"http://host","owner":"a@b"}',
]


def leaks(output):
    return "LEAK" in output or NUMBER in output


def pasted(words):
    variables = {name: value for value, name in command_text.secrets(words).items()}
    line = command_text.pasteable(["printf", "%s\\0", *words])
    assert not leaks(line) and text.mask(line) == line
    return subprocess.check_output(["bash", "-c", line], env=variables).decode().split("\0")[:-1]


@pytest.mark.parametrize("word", WORDS)
def test_secret_is_hidden_in_a_command_a_variable_and_a_line(word):
    for words in (["--x", word], [f"--x={word}"], ["env", f"REMOTE={word}"]):
        masked = " ".join(command_text.masked(words))
        assert not leaks(masked) and "host" in masked
        assert pasted(words) == words
    line = text.mask(f"ValueError: cannot use {word} here")
    assert not leaks(line) and "host" in line and line.endswith(" here")


@pytest.mark.parametrize("name", NAMES)
def test_telling_word_need_not_be_last(name):
    value, flag = "LEAK-0123456789", "--" + name.lower().replace("_", "-")
    assert command_text.secrets_in_variables({name: value, "HOME": "/home/someone"}) == [value]
    assert command_text.masked([f"{name}={value}", flag, value + "2"]) == [
        f"{name}=***",
        flag,
        "***",
    ]
    assert text.mask(f"{name}={value} and {flag} {value}") == f"{name}=*** and {flag} ***"


@pytest.mark.parametrize("line", HARMLESS)
def test_what_is_no_secret_is_shown(line):
    name, _, value = line.partition("=")
    assert command_text.masked(line.split()) == line.split()
    assert text.mask(line) == line
    assert command_text.secrets_in_variables({name: value}) == []


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("arguments: --api-key a1 b2 c3 --port 1", "arguments: --api-key *** *** *** --port 1"),
        ("['--api-key', 'a1', 'b2', '--port']", "['--api-key', '***', '***', '--port']"),
        ("--hf-token a1 org/model", "--hf-token *** org/model"),
        ('--api-key "$API_KEY" "$API_KEY_2"', '--api-key "$API_KEY" "$API_KEY_2"'),
        ("get_file(url, token=token)", "get_file(url, token=token)"),
        ("best = min(cards, key=free_bytes)", "best = min(cards, key=free_bytes)"),
    ],
)
def test_every_key_of_a_repeated_command_is_hidden(line, masked):
    assert text.mask(line) == masked


def test_password_of_an_address_is_hidden_when_an_error_repeats_it_alone():
    known = command_text.secrets_in_variables(
        {"LMCACHE_REMOTE_URL": "redis://user:LEAK%2FLEAK@host"}
    )
    assert text.mask("wrong password LEAK/LEAK", known) == "wrong password ***"


def test_any_password_in_an_address_is_hidden_and_pastes_back():
    rng = random.Random(11)
    for _ in range(300):
        middle = "".join(rng.choices(string.digits + "ab@/:?#&=+%!$*,;()[]{}\\", k=6))
        word = f"redis://{rng.choice(['', 'user'])}:LEAK{middle}LEAK@host:1/0"
        if "://" in middle:
            continue
        assert command_text.masked([word]) == [text.mask(word)] == ["redis://***@host:1/0"]
        assert word in [f"redis://{secret}@host:1/0" for secret in command_text.secrets([word])]


def test_no_secret_reaches_any_output(rig, once, tmp_path):
    keys = ["--api-key", "LEAK1", "LEAK2"]
    repeated = " ".join([*WORDS[::2], "AWS_BEARER_TOKEN_BEDROCK=LEAK-3", *keys])
    machine = rig(gpus=["H100"], faults=[sim.crash("weights", f"ValueError: {repeated}")])
    machine.env |= {"LMCACHE_REMOTE_URL": WORDS[0], "VLLM_X": WORDS[5], "HF_ENDPOINT": WORDS[1]}
    machine.env |= dict.fromkeys(NAMES, "LEAK-0123456789")
    command = machine.command("--served-model-name", *WORDS, *keys)
    run = once(machine, command=command, options=["--termination-log", tmp_path / "ended"])
    assert "ValueError: redis://***@host" in run.said and b"LEAK" in run.out + run.err
    outputs = {"messages": run.said, "events": json.dumps(run.events())}
    files = [tmp_path / "ended", *(tmp_path / "xdg-state").rglob("*.json*")]
    outputs |= {path.name: path.read_text() for path in files}
    for words in (
        ["plan", *command],
        ["plan", "--json", *command],
        ["unit", *command],
        ["doctor", "--bundle", tmp_path / "bundle", *command],
        ["status", "--json", "--history"],
        ["diagnose", "-"],
        [
            "docker",
            "run",
            "-e",
            f"URL={WORDS[0]}",
            "--entrypoint",
            "vllm",
            "image",
            "serve",
            *WORDS,
        ],
    ):
        done = cli(*words, env=machine.env, stdin=run.out + run.err)
        outputs[" ".join(map(str, words[:2]))] = done.stdout + done.stderr
    with tarfile.open(tmp_path / "bundle") as bundle:
        outputs |= {one.name: bundle.extractfile(one).read().decode() for one in bundle}
    assert {name: output for name, output in outputs.items() if leaks(output) or not output} == {}
