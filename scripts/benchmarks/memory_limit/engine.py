#!/usr/bin/env python3
"""Stands in for vLLM on a GPU: it grows to 3 GiB while it imports, and then streams its weights."""

import http.server
import mmap
import os
import sys
import time
from pathlib import Path

IMPORTS_S, HELD_BYTES, CHUNK_BYTES = 30, 3 << 30, 8 << 20


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"choices": [{"text": " four"}]}')

    do_POST = do_GET


if __name__ == "__main__":
    imported_at = time.monotonic() + IMPORTS_S
    held = mmap.mmap(-1, HELD_BYTES, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    time.sleep(max(0, imported_at - time.monotonic()))
    print("Starting to load model")
    with open(os.devnull, "wb") as gpu:
        for path in sorted(Path(sys.argv[2]).glob("*.safetensors")):
            with path.open("rb") as file:
                while os.sendfile(gpu.fileno(), file.fileno(), None, CHUNK_BYTES):
                    pass
    print("Application startup complete")
    http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
