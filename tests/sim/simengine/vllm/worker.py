"""One vLLM rank: each phase's allocations, log lines and stack frames."""

import math
import os

from ..errors import EngineError
from ..output import progress
from ..rank import Rank
from ..units import GIB, MIB, gib

WORKER, RUNNER = "vllm/v1/worker/gpu_worker.py", "vllm/v1/worker/gpu_model_runner.py"
FRAMES = {
    "init": [f"{WORKER} init_device self.requested_memory = request_memory(snapshot, config)"],
    "weights": [
        f"{WORKER} load_model self.model_runner.load_model()",
        f"{RUNNER} load_model self.model = model_loader.load_model(",
        "vllm/model_executor/layers/linear.py create_weights data=torch.empty(",
    ],
    "profile": [
        f"{WORKER} determine_available_memory self.model_runner.profile_run()",
        f"{RUNNER} profile_run hidden_states, last_hidden_states = self._dummy_run(",
    ],
    "kv_alloc": [
        f"{WORKER} initialize_from_config self.model_runner.initialize_kv_cache(kv_cache_config)",
        f"{RUNNER} initialize_kv_cache kv_caches = self.initialize_kv_cache_tensors(",
    ],
    "graph": [
        f"{WORKER} compile_or_warm_up_model size = self.model_runner.capture_model()",
        f"{RUNNER} capture_model self._capture_cudagraphs(",
    ],
    "request": [
        f"{WORKER} execute_model output = self.model_runner.execute_model(",
        f"{RUNNER} execute_model model_output = self._model_forward(",
    ],
}
ESTIMATE_FRAMES = [
    f"{WORKER} determine_available_memory size = self.model_runner.profile_cudagraph_memory()",
    f"{RUNNER} profile_cudagraph_memory self._warmup_and_capture(",
]


class Worker(Rank):
    frames = FRAMES
    free_at_start = requested = transient = 0

    def init_device(self):
        settings = self.settings
        with self._phase("init"):
            self._open_device()
            self.free_at_start = self.gpu.free()
            self.requested = math.ceil(self.gpu.total * settings.fraction)
            checks = self.launch.since(0, 9) and not settings.extensible
            if checks and self.free_at_start < self.requested:
                where = f"cuda:{self.rank} " if self.launch.since(0, 13) else ""
                raise EngineError(
                    f"ValueError: Free memory on device {where}({gib(self.free_at_start)}/"
                    f"{gib(self.gpu.total)} GiB) on startup is less than desired GPU memory "
                    f"utilization ({settings.fraction}, {gib(self.requested)} GiB). Decrease GPU "
                    "memory utilization or reduce GPU memory used by other processes.",
                    "free_memory_short",
                )

    def load_model(self):
        since = self.launch.since
        if not since(0, 35):
            self._info(f"Starting to load model {self.scenario.model.name}...")
        if since(0, 10):
            self._info("Loading model from scratch...")
        with self._phase("weights"):
            try:
                self.gpu.take(self.costs.weights(), self.costs.weight_piece(), "oom_weights")
            except EngineError as error:
                if since(0, 13) and not since(0, 34):
                    self.log.error(
                        "gpu_model_runner.py",
                        "Failed to load model - not enough GPU memory. Try lowering "
                        "--gpu-memory-utilization to free memory for weights, increasing "
                        "--tensor-parallel-size, or using --quantization. "
                        f"(original error: {error.message})",
                    )
                raise
        for done in range(3):
            self._progress("Loading safetensors checkpoint shards", done, 2)
        self._info("Loading weights took 4.21 seconds", "default_loader.py")
        noun = " memory" if since(0, 13) else ""
        self._info(f"Model loading took {gib(self.gpu.held)} GiB{noun} and 5.032114 seconds")

    def determine_available_memory(self):
        settings, since = self.settings, self.launch.since
        if not settings.eager:
            self._info("Dynamo bytecode transform time: 6.12 s", "backends.py")
            verb = "took" if since(0, 18) else "takes"
            self._info(f"torch.compile {verb} 21.40 s in total", "monitor.py")
        with self._phase("profile"):
            self._profile()
        if since(0, 30) and not settings.eager:
            self._info("Initial profiling/warmup run took 1.37 s", "monitor.py")
        if settings.kv_bytes:
            self._info(
                f"Initial free memory {gib(self.free_at_start)} GiB, reserved "
                f"{gib(settings.kv_bytes)} GiB memory for KV Cache as specified by "
                "kv_cache_memory_bytes config and skipped memory profiling.",
                "gpu_worker.py",
            )
            return settings.kv_bytes
        if not since(0, 9):
            return int(self.requested - (self.gpu.total - self.gpu.free()) - self.transient)
        available = int(
            self.requested - self._consumed() - self.transient - self._estimate_graphs()
        )
        self._info(f"Available KV cache memory: {gib(available)} GiB", "gpu_worker.py")
        return available

    def initialize_from_config(self, size):
        with self._phase("kv_alloc"):
            self.gpu.take(self.costs.hidden(self.scenario.hidden_gib), 64 * MIB, "oom_kv_alloc")
            self.gpu.take(size, size / self.scenario.model.layers, "oom_kv_alloc")

    def compile_or_warm_up_model(self, kv_bytes):
        with self._phase("graph"):
            if self.settings.graphs:
                self._capture(self.costs.graphs())
            self._warm_up_sampler("oom_graph")
        if self.launch.since(0, 28) and not self.settings.kv_bytes:
            consumed = self.costs.weights() + self.scenario.non_torch_gib * GIB
            self._info(
                f"Free memory on device ({gib(self.free_at_start)}/{gib(self.gpu.total)} GiB) on "
                f"startup. Desired GPU memory utilization is ({self.settings.fraction}, "
                f"{gib(self.requested)} GiB). Actual usage is {gib(consumed)} GiB for consumed "
                f"memory (weights + non-torch), {gib(self.transient)} GiB for peak activation, and "
                f"{gib(self.costs.graphs())} GiB for CUDAGraph memory. Current kv cache memory in "
                f"use is {gib(kv_bytes)} GiB.",
                "gpu_worker.py",
            )

    def measure_kv_cache(self, block_bytes):
        """The extensible cache's final size, from what warm-up has left."""
        self.gpu.empty_cache()
        free, transient = self.gpu.free(), gib(self.transient)
        margin = max(GIB, 0.75 * self.transient)
        size = int(min(self.requested - self.gpu.held, free - margin) - self.transient)
        blocks = max(0, size // block_bytes)
        self._info(
            f"Memory after warmup: {gib(free)} GiB free, 0.0 GiB committed to the KV cache, "
            f"{transient} GiB kept for transient activations ({transient} GiB allocated at peak, "
            f"0.0 GiB of torch reservation growth); {blocks} KV cache blocks "
            f"({gib(blocks * block_bytes)} GiB) fit within the requested "
            f"{gib(self.requested)} GiB.",
            "extensible_kv_cache.py",
        )
        return size

    def extend_kv_cache(self, blocks, size):
        self.gpu.take(size, 2 * MIB, "oom_kv_alloc")
        text = f"Extended KV cache to {blocks} blocks ({gib(size)} GiB)."
        self._info(text, "extensible_kv_cache.py")

    def execute(self, tokens):
        with self._phase("request"):
            self.gpu.peak(self.costs.request(tokens), "oom_serving")

    def forward(self, tokens):
        """The health check's dummy pass, which needs only what the profile saw."""
        self.gpu.peak(self.costs.activation(tokens), "oom_serving")

    def _consumed(self):
        """vLLM goes by the card's free memory, so it pays for what others take (issue 55827)."""
        free = self.gpu.free()
        if free > self.free_at_start:
            raise EngineError(
                "AssertionError: Error in memory profiling. Initial free memory "
                f"{gib(self.free_at_start)} GiB, current free memory {gib(free)} GiB. This happens "
                "when other processes sharing the same container release GPU memory while vLLM is "
                "profiling during initialization. To fix this, ensure consistent GPU memory "
                "allocation or isolate vLLM in its own container.",
                "free_memory_short",
                [f"{WORKER} determine_available_memory assert init_free_memory >= free, ("],
            )
        return self.free_at_start - free

    def _profile(self):
        settings, costs = self.settings, self.costs
        self.gpu.take(self.scenario.non_torch_gib * GIB, 32 * MIB, "oom_profile")
        extra = self.scenario.multimodal_gib * GIB * settings.multimodal
        if self.launch.since(0, 20) and not settings.eager:
            extra += costs.compilation()
        forward = costs.activation(settings.batch_tokens)
        self.gpu.peak(forward + extra, "oom_profile")
        self.transient = max(forward, self._warm_up_sampler("oom_profile")) + extra
        self.gpu.empty_cache()

    def _warm_up_sampler(self, cause):
        size = self.costs.sampler(15.3 if self.launch.since(0, 17) else 39)
        try:
            self.gpu.peak(size, cause)
        except EngineError as error:
            if self.launch.since(0, 34):
                raise
            frame = f"{RUNNER} _dummy_sampler_run sampler_output = self.sampler("
            raise EngineError(
                "RuntimeError: CUDA out of memory occurred when warming up sampler with "
                f"{self.settings.seqs} dummy requests. Please try lowering `max_num_seqs` or "
                "`gpu_memory_utilization` when initializing the engine.",
                cause,
                [f"{RUNNER} _dummy_sampler_run raise RuntimeError("],
                origin=error.under(frame),
            ) from None
        return size

    def _estimate_graphs(self):
        since = self.launch.since
        default = "1" if since(0, 20) else "0"
        wanted = os.environ.get("VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS", default) == "1"
        if not (since(0, 19) and wanted and self.settings.graphs):
            return 0
        estimate, held = self.costs.graph_estimate(), self.gpu.held
        try:
            if since(0, 34):
                self._capture(estimate)
            else:
                self._info(f"Profiling CUDA graph memory: largest={self.settings.graph_size}")
                self.gpu.take(estimate, self.costs.graph_piece(), "oom_graph")
                self._info(f"Estimated CUDA graph memory: {gib(estimate)} GiB total")
        except EngineError as error:
            raise error.under(*ESTIMATE_FRAMES) from None
        self.gpu.held = held
        self.gpu.empty_cache()
        if not self.settings.extensible:
            fraction, share = self.settings.fraction, estimate / self.gpu.total
            self._info(
                "CUDA graph memory profiling is enabled (default since v0.21.0). The current "
                f"--gpu-memory-utilization={fraction:.4f} is equivalent to "
                f"--gpu-memory-utilization={fraction - share:.4f} without CUDA graph memory "
                "profiling. To maintain the same effective KV cache size as before, increase "
                f"--gpu-memory-utilization to {min(fraction + share, 1):.4f}. To disable, set "
                "VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS=0.",
                "gpu_worker.py",
            )
        return estimate

    def _capture(self, size):
        label = "Capturing CUDA graphs (mixed prefill-decode, PIECEWISE)"
        steps = 3 + self.settings.graph_size // 8
        if self.launch.since(0, 9):
            self._progress(label, 0, steps)
        self.gpu.take(size, self.costs.graph_piece(), "oom_graph")
        if self.launch.since(0, 9):
            self._progress(label, steps, steps)
        self._info(f"Graph capturing finished in 7 secs, took {gib(size)} GiB")

    def _info(self, message, file="gpu_model_runner.py"):
        if self.rank == 0 or not self.launch.since(0, 13):
            self.log.info(file, message)

    def _progress(self, label, done, total):
        if self.rank == 0:
            progress(self.log.raw_prefix + label, done, total)
