"""What is particular to vLLM's HTTP API."""

import os

from ..api import Api, error

ENGINE_DEAD = "EngineCore encountered an issue. See stack trace (above) for the root cause."


class VllmApi(Api):
    def __init__(self, launch, settings, args, core, fitted_context, log):
        self.names = args.served_model_name or [args.model]
        keys = args.api_key or list(filter(None, [os.environ.get("VLLM_API_KEY")]))
        context = fitted_context if launch.since(0, 20) else settings.context
        super().__init__(launch, settings, [core], self.names[0], keys, context)
        self.log, self.access_prefix, self.limit = log, log.raw_prefix, fitted_context
        self.echoes = args.enable_log_requests or not (
            launch.since(0, 10) or args.disable_log_requests
        )
        self.routes["GET", "/metrics"] = self.metrics
        self.routes["GET", "/version"] = lambda: (200, {"version": launch.scenario.version})
        if launch.since(0, 35):
            self.routes["GET", "/health_generate"] = self.health_generate
        self.counts = not args.disable_log_stats
        if os.environ.get("VLLM_SERVER_DEV_MODE") == "1":
            self._add_pausing("/sleep", "/wake_up", "is_sleeping")
            if launch.since(0, 12):
                self._add_pausing("/pause", "/resume", "is_paused")

    def _add_pausing(self, stop, go_on, question):
        """Either way the scheduler stops, and both questions are then answered with true."""

        def state():
            if not self.step("answer"):
                return self.death_notice()
            return 200, {question: not self.unpaused.is_set()}

        self.routes["POST", stop], self.routes["POST", go_on] = self.pause, self.resume
        self.routes["GET", f"/{question}"] = state

    def guards(self, path):
        return path.startswith("/v1")

    def refusal(self, request, tokens, new_tokens):
        if request.get("model") not in (None, *self.names):
            return error(404, f"The model `{request['model']}` does not exist.")
        if tokens + new_tokens <= self.limit:
            return None
        text = (
            f"This model's maximum context length is {self.limit} tokens. However, you requested "
            f"{tokens + new_tokens} tokens ({tokens} in the messages, {new_tokens} in the "
            "completion). Please reduce the length of the messages or completion."
        )
        self.log.error("serving.py", f"Error in preprocessing prompt inputs\nValueError: {text}")
        return error(400, text)

    def log_prompt(self, prompt):
        if self.echoes:
            text = f"Received request cmpl-0: prompt: {prompt!r}, params: SamplingParams(n=1)."
            self.log.info("logger.py", text)

    def death_notice(self):
        return error(500, ENGINE_DEAD)

    def metrics(self):
        if not self.counts:
            return 200, ""
        running, waiting, usage, preemptions = self.load()
        values = {
            "num_requests_running": running,
            "num_requests_waiting": waiting,
            "num_preemptions_total": preemptions,
            "prompt_tokens_total": self.prompt_tokens,
            "generation_tokens_total": self.generated_tokens,
        }
        if self.launch.since(0, 10):
            values["kv_cache_usage_perc"] = usage
        if not self.launch.since(0, 12):
            values["gpu_cache_usage_perc"] = usage
        return self.exposition("vllm", values)
