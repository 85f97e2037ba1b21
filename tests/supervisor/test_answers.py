"""The answer to the test request is read: its kind, and whether it is degenerate."""

import json

import pytest

from autolaunch.probes import answers
from autolaunch.probes.client import Answer
from toy_engine import Toy

# It answers each route from a table, in which a list holds the answers to successive requests.
_SCRIPTED = """
ROUTES = json.loads({routes!r})
def answer(self):
    body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
    note(self.path)
    found = ROUTES.get(self.path, [[404, {{}}]])
    status, reply = found.pop(0) if found[1:] else found[0]
    if "audio" in self.path and b"WAVEfmt " not in body:
        status = 400
    self.send_response(status)
    self.end_headers()
    self.wfile.write(json.dumps(reply).encode())
Handler.do_POST = answer
serve()
"""


def completion(text):
    return {"choices": [{"text": text}]}


def embedding(numbers):
    return {"data": [{"embedding": numbers}]}


@pytest.fixture
def scripted(tmp_path, start):
    def run_once(routes, *options, flags=()):
        toy = Toy(tmp_path, _SCRIPTED.format(routes=json.dumps(routes)))
        run = start(["--once", "--probe", "request", *options, *toy.command, *flags])
        run.wait()
        return run

    return run_once


@pytest.mark.parametrize(
    ("interface", "body", "found"),
    [
        ("completions", completion(" four, five, six, seven,"), None),
        ("completions", completion(" and so on and so on"), None),
        ("completions", completion("四"), None),
        ("completions", completion("!!!!!!!!"), "one repeated token, '!!!!!!!!'"),
        ("completions", completion("the" + " the" * 7), "one repeated token"),
        ("completions", completion("\x1b[2J" * 8), "one repeated token, '\\x1b[2J"),
        ("completions", completion(""), "no text"),
        ("completions", completion("\n" * 8), "nothing but white space"),
        ("embeddings", embedding([0.6, 0.0]), None),
        ("embeddings", embedding([0.6, None]), "NaN"),
        ("embeddings", embedding([float("nan")]), "NaN"),
        ("embeddings", embedding([0.0, 0]), "only zeros"),
        ("rerank", {"results": [{"relevance_score": 0.0}]}, None),
        ("rerank", [{"score": None}], "NaN"),
        ("transcriptions", {"text": ""}, None),
    ],
)
def test_degenerate_answers_are_told_from_sound_ones(interface, body, found):
    answer = Answer(200, json.dumps(body))
    assert answers.wrong_kind(interface, answer) is None
    said = answers.degenerate(interface, answer)
    assert said.startswith(found) if found else said is None


@pytest.mark.parametrize("interface", ["completions", "embeddings", "rerank", "transcriptions"])
@pytest.mark.parametrize(
    "text",
    ["", "<html>", "{}", "null", "[" * 10**5, '{"choices": [], "data": [{"embedding": ["a"]}]}'],
    ids=range(6),
)
def test_other_bodies_are_of_the_wrong_kind(interface, text):
    assert "the answer to the test request is no" in answers.wrong_kind(
        interface, Answer(200, text)
    )
    assert answers.degenerate(interface, Answer(200, text)) is None


def test_body_that_is_no_completion_is_not_verified(scripted):
    routes = {"/v1/completions": [[200, {"status": "ok"}]]}
    run = scripted(routes)
    assert (run.code, run.ready()["verified"]) == (0, False) and "is no completion" in run.said
    assert scripted(routes, "--check-answer").causes == ["bad_output"]


def test_degenerate_answer_is_a_warning_that_names_the_suspects(rig, once):
    machine = rig(gpus=["H100"], answer="!!!!!!!!")
    run = once(machine, "--kv-cache-dtype", "fp8", "--dtype", "float16")
    (warning,) = (e["message"] for e in run.events("warning") if "!!!!" in e["message"])
    assert run.code == 0 and "--kv-cache-dtype fp8" in warning and "--dtype float16" in warning


def test_check_answer_fails_the_attempt_and_nothing_is_retried(rig, once):
    run = once(rig(gpus=["H100"], answer=""), options=["--check-answer"])
    assert (run.code, run.causes, run.events("ready")) == (78, ["bad_output"], [])


def test_one_odd_answer_is_no_fault(scripted):
    routes = {"/v1/completions": [[200, completion("")], [200, completion(" Thursday")]]}
    assert scripted(routes, "--check-answer").ready()["verified"]


def test_dummy_weights_are_no_fault(scripted):
    routes = {"/v1/completions": [[200, completion("!!!!!!!!")]]}
    assert scripted(routes, "--check-answer", flags=["--load-format", "dummy"]).code == 0


def test_nan_that_the_server_cannot_encode_is_named(scripted):
    error = {"error": {"message": "Out of range float values are not JSON compliant: nan"}}
    run = scripted({"/v1/embeddings": [[400, error]]})
    assert run.code == 0 and "two test prompts with NaN" in run.said


def test_speech_model_is_sent_a_recording(scripted):
    assert scripted({"/v1/audio/transcriptions": [[200, {"text": " you"}]]}).ready()["verified"]


def test_error_on_a_route_that_was_only_a_guess_fails_nothing(scripted):
    run = scripted({"/v1/audio/transcriptions": [[500, {"error": "install vllm[audio]"}]]})
    assert (run.code, run.ready()["verified"]) == (0, False) and "vllm[audio]" in run.said
