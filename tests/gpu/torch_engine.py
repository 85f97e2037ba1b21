"""A stand-in for `vllm serve` that makes real torch allocations, so that its OOMs are real.

It sizes its pool as vLLM 0.17 does, and logs vLLM's phase markers. Its costs are shares of the
device, given as the model's name: `weights=0.2,graph=0.1,prefill=0.05`. The prefill cost is at
8,192 tokens.
"""

import argparse
import http.server
import json
import multiprocessing
import os
import sys
import traceback

CONTEXT = 16384
PIECE_BYTES = 128 << 20


class Worker:
    def __init__(self, arguments):
        import torch

        self.torch, self.arguments = torch, arguments
        self.costs = {k: float(v) for k, v in (p.split("=") for p in arguments.model.split(","))}
        self.device = os.environ.get("CHECK_DEVICE", "cuda")
        cuda = self.device == "cuda"
        self.total = torch.cuda.mem_get_info()[1] if cuda else int(os.environ["CHECK_TOTAL_BYTES"])

    def allocate(self, share):
        count = max(1, round(share * self.total / PIECE_BYTES))
        return [
            self.torch.empty(PIECE_BYTES, dtype=self.torch.uint8, device=self.device)
            for _ in range(count)
        ]

    def load_model(self):
        print("Starting to load model")
        self.weights = self.allocate(self.costs["weights"])
        print(f"Model loading took {len(self.weights) * PIECE_BYTES / 2**30:.2f} GiB memory")

    def initialize_kv_cache(self):
        share = self.arguments.gpu_memory_utilization - self.costs["weights"]
        print(f"Available KV cache memory: {share * self.total / 2**30:.2f} GiB")
        self.pool = self.allocate(share)

    def capture_model(self):
        print("Capturing CUDA graphs")
        if self.device == "cuda":
            self.graph = self.torch.cuda.CUDAGraph()
            with self.torch.cuda.graph(self.graph):
                self.captured = [piece.fill_(1) for piece in self.allocate(self.costs["graph"])]
            self.graph.replay()
        else:
            self.captured = self.allocate(self.costs["graph"])
        print("Graph capturing finished in 0 secs")

    def execute_model(self, tokens):
        self.allocate(
            self.costs["prefill"] * min(tokens, self.arguments.max_num_batched_tokens) / 8192
        )


def work(arguments, pipe):
    crash = "EngineCore failed to start."
    try:
        worker = Worker(arguments)
        print(f"Initializing a V1 LLM engine (v0.17.1) with config: device_config={worker.device}")
        worker.load_model()
        worker.initialize_kv_cache()
        worker.capture_model()
        crash = "EngineCore encountered a fatal error."
        pipe.send("ready")
        while True:
            pipe.send(worker.execute_model(pipe.recv()))
    except Exception:
        print(crash)
        traceback.print_exc()
        # As a stuck rank does, it keeps its memory until it is killed.
        multiprocessing.Event().wait(600)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    parser.add_argument("--gpu-memory-utilization", type=float, default=0.9)
    parser.add_argument("--max-num-batched-tokens", type=int, default=8192)
    arguments, _ = parser.parse_known_args(sys.argv[2:])
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=work, args=(arguments, theirs)).start()
    ours.recv()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            models = [{"id": "check", "max_model_len": CONTEXT}]
            self.wfile.write(json.dumps({"data": models, "choices": [{"text": " four"}]}).encode())

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ours.send(len(body["prompt"]))
            ours.recv()
            self.do_GET()

    server = http.server.HTTPServer((arguments.host, arguments.port), Handler)
    print("INFO:     Application startup complete.")
    server.serve_forever()


if __name__ == "__main__":
    main()
