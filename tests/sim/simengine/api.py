"""The OpenAI-style routes that both engines share."""

import json
import re
import threading
import time

from .processes import PeerGone, call_all

TOKEN = re.compile(r"\w{1,8}|[^\w\s]")


def error(status, message):
    kind = "BadRequestError" if status < 500 else "InternalServerError"
    return status, {"error": {"message": message, "type": kind, "code": status}}


class Api:
    """Subclasses supply `guards`, `refusal`, `log_prompt` and `death_notice`."""

    access_prefix = ""

    def __init__(self, launch, settings, engines, name, keys, context):
        self.launch, self.settings, self.engines = launch, settings, engines
        self.name, self.keys, self.context = name, keys, context
        self.dead = False
        self.unpaused = threading.Event()
        self.unpaused.set()
        self.pending = []
        self.prompt_tokens = self.generated_tokens = 0
        self._started = time.monotonic()
        self._engine_lock = threading.Lock()
        self.routes = {
            ("GET", "/health"): self.health,
            ("GET", "/v1/models"): self.models,
            ("POST", "/v1/completions"): self.complete,
            ("POST", "/v1/chat/completions"): self.chat,
            ("POST", "/v1/embeddings"): self.embed,
            ("POST", "/v1/rerank"): self.rerank,
        }

    def respond(self, method, path, authorization, body):
        accepted = [f"Bearer {key}" for key in self.keys]
        if accepted and self.guards(path) and authorization not in accepted:
            return 401, {"error": "Unauthorized"}
        route = self.routes.get((method, path))
        if route is None:
            return 404, {"detail": "Not Found"}
        if method == "GET":
            return route()
        try:
            return route(json.loads(body or "{}"))
        except (ValueError, KeyError, TypeError, AttributeError) as problem:
            return error(400, f"Invalid request: {problem!r}")

    def health(self):
        return 503 if self.dead else 200, ""

    def health_generate(self):
        return 200 if self.step("forward", 1) else 503, ""

    def pause(self, request):
        self.unpaused.clear()
        return 200, {"status": "paused"}

    def resume(self, request):
        self.unpaused.set()
        return 200, {"status": "resumed"}

    def models(self):
        card = {"id": self.name, "object": "model", "max_model_len": self.context}
        return 200, {"object": "list", "data": [card]}

    def complete(self, request):
        return self._generate(request, request["prompt"], {"text": self.launch.scenario.answer})

    def chat(self, request):
        prompt = " ".join(str(message["content"]) for message in request["messages"])
        return self._generate(request, prompt, {"message": {"role": "assistant", "content": "ok"}})

    def embed(self, request):
        if self.settings.task != "embed":
            return error(400, "The model does not support Embeddings API")
        data = [{"index": 0, "object": "embedding", "embedding": [0.6, 0.8]}]
        return self._run(request, request["input"], 0, {"object": "list", "data": data})

    def rerank(self, request):
        if self.settings.task != "rerank":
            return error(400, "The model does not support Rerank (Score) API")
        results = [{"index": 0, "relevance_score": 0.9}]
        return self._run(request, request["query"], 0, {"results": results})

    def step(self, method, *args):
        """Call the engine, and tell whether it survived."""
        with self._engine_lock:
            try:
                call_all(self.engines, method, *args)
            except PeerGone:
                self.dead = True
        return not self.dead

    def load(self):
        """Requests running and waiting, cache usage, and preemptions so far."""
        count, rate = len(self.pending), self.launch.scenario.preemptions_per_s
        preemptions = int(rate * (time.monotonic() - self._started))
        return min(count, 1), max(count - 1, 0), 0.99 if rate else 0, preemptions

    def exposition(self, prefix, values):
        lines = (
            f'{prefix}:{k}{{model_name="{self.name}"}} {float(v)}\n' for k, v in values.items()
        )
        return 200, "".join(lines)

    def admit(self, tokens):
        return tokens

    def _generate(self, request, prompt, choice):
        if self.settings.task != "generate":
            return error(400, "The model does not support Completions API")
        choices = [{"index": 0, "finish_reason": "length", **choice}]
        answer = {"object": "text_completion", "choices": choices}
        return self._run(request, prompt, request.get("max_tokens") or 16, answer)

    def _run(self, request, prompt, new_tokens, answer):
        if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int):
            prompt = prompt[0]
        tokens = self.admit(len(TOKEN.findall(prompt) if isinstance(prompt, str) else prompt))
        self.log_prompt(prompt)
        if refusal := self.refusal(request, tokens, new_tokens):
            return refusal
        self.launch.record(prompts=[tokens])
        self.unpaused.wait()
        self.pending.append(tokens)
        time.sleep(self.launch.scenario.request_s)
        survived = self.step("execute", tokens)
        self.pending.remove(tokens)
        if not survived:
            return self.death_notice()
        self.prompt_tokens += tokens
        self.generated_tokens += new_tokens
        usage = {
            "prompt_tokens": tokens,
            "completion_tokens": new_tokens,
            "total_tokens": tokens + new_tokens,
        }
        return 200, {"id": "cmpl-0", "model": self.name, **answer, "usage": usage}
