"""What is particular to SGLang's HTTP API."""

import signal
import threading

from ..api import Api, error
from ..processes import sleep_forever
from .flags import B, C, E

RESERVED_TOKENS = 6
HEALTH_WAIT_S = 1  # 20 in the real engine


def shown_arguments(launch, args, settings):
    shown = vars(args) | {
        "mem_fraction_static": settings.fraction,
        "chunked_prefill_size": settings.batch_tokens,
    }
    if launch.since(*E):
        shown |= {name: "<redacted>" for name in ("api_key", "admin_api_key") if shown[name]}
    return shown


class SglangApi(Api):
    def __init__(self, launch, settings, args, schedulers, memory, log):
        name = args.served_model_name or args.model_path
        keys = [args.api_key] if args.api_key else []
        super().__init__(launch, settings, schedulers, name, keys, settings.context)
        self.args, self.memory, self.log = args, memory, log
        self.ready = self.unhealthy = False
        self.has_memory = threading.Event()
        self.has_memory.set()
        self.routes["POST", "/pause_generation"] = self.pause
        self.routes["POST", "/continue_generation"] = self.resume
        self.routes["POST", "/release_memory_occupation"] = self.release_memory
        self.routes["POST", "/resume_memory_occupation"] = self.resume_memory
        self.routes["GET", "/ping"] = self.ping
        if launch.since(0, 5, 20):
            self.routes["GET", "/ready"] = self.readiness
        self.longest_prompt = min(settings.context, memory["token_capacity"]) - RESERVED_TOKENS
        self.routes["GET", "/health_generate"] = self.health_generate
        self.routes["GET", "/get_server_info"] = self.server_info
        if launch.since(*C):
            self.routes["GET", "/server_info"] = self.server_info
        if args.enable_metrics:
            self.routes["GET", "/metrics"] = self.metrics
        if args.node_rank > 0:
            stubs = ("/ping", "/health", "/health_generate")
            self.routes = {("GET", path): lambda: (200, "") for path in stubs}

    def guards(self, path):
        return not path.startswith(("/health", "/metrics"))

    def health(self):
        return self.health_generate() if self.launch.since(*B) else (200, "")

    def health_generate(self):
        if not self.ready:
            return 503, ""
        gated = self.launch.since(1, 0)
        runs = self.unpaused.wait(HEALTH_WAIT_S) and (
            not gated or self.has_memory.wait(HEALTH_WAIT_S)
        )
        self.unhealthy = not (runs and self.step("forward", 1))
        return 503 if self.unhealthy else 200, ""

    def ping(self):
        healthy = self.ready and not self.unhealthy
        return 200 if healthy or not self.launch.since(0, 5, 23) else 503, ""

    def readiness(self):
        return 200 if self.ready and not self.unhealthy and self.unpaused.is_set() else 503, ""

    def release_memory(self, request):
        self.has_memory.clear()
        return 200, ""

    def resume_memory(self, request):
        self.has_memory.set()
        return 200, ""

    def step(self, method, *args):
        """Work on released memory is held from 1.0 on. Before that, it kills the scheduler."""
        if method in ("forward", "execute") and not self.has_memory.is_set():
            if self.launch.since(1, 0):
                self.log.warning(
                    "Holding a request received while the KV cache is released until it is resumed"
                )
                self.has_memory.wait()
            else:
                self.engines[0].kill(signal.SIGKILL)
        return super().step(method, *args)

    def admit(self, tokens):
        return min(tokens, self.longest_prompt) if self.args.allow_auto_truncate else tokens

    def refusal(self, request, tokens, new_tokens):
        if self.args.disaggregation_mode != "null":
            self.launch.record(prompts=[tokens])
            return error(400, "Invalid request: Disaggregated request received without room id.")
        if tokens + new_tokens > self.context and not self.args.allow_auto_truncate:
            text = "Requested token count exceeds the model's maximum context length"
            return error(400, f"{text} of {self.context} tokens.")
        if tokens > self.longest_prompt:
            text = (
                f"Input length ({tokens} tokens) exceeds the maximum allowed length "
                f"({self.longest_prompt} tokens)."
            )
            self.log.error(text)
            return error(400, text)
        return None

    def log_prompt(self, prompt):
        if self.args.log_requests:
            self.log.info(f"Receive: obj=GenerateReqInput(text={prompt!r})")

    def death_notice(self):
        """The client gets no answer: the launcher kills itself first."""
        sleep_forever()

    def server_info(self):
        self.step("answer")
        return 200, shown_arguments(self.launch, self.args, self.settings) | {
            "max_total_num_tokens": self.memory["token_capacity"],
            "max_req_input_len": self.longest_prompt,
            "internal_states": [{"memory_usage": self.memory}],
            "version": self.launch.scenario.version,
        }

    def metrics(self):
        running, waiting, usage, retractions = self.load()
        values = {
            "num_running_reqs": running,
            "num_queue_reqs": waiting,
            "token_usage": usage,
            "prompt_tokens_total": self.prompt_tokens,
            "generation_tokens_total": self.generated_tokens,
            "num_retracted_reqs" if self.launch.since(*B) else "total_retracted_reqs": retractions,
        }
        if self.launch.since(*C):
            values["num_retracted_requests_total"] = retractions
            values["max_total_num_tokens"] = self.memory["token_capacity"]
        return self.exposition("sglang", values)
