"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

SECRET = "T000/B000/s3cr3t"


@contextmanager
def hook(folder):
    """`file` holds its URL. It answers `status`, or with None not at all. `posts` are those that it took."""
    state, ending = (
        SimpleNamespace(status=200, posts=[], attempts=0, file=folder / "webhook"),
        threading.Event(),
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), state.status
            state.attempts += 1
            if status is None:
                ending.wait(60)
                return
            if status == 200 and self.path == f"/{SECRET}":
                state.posts.append(body)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        state.file.write_text(f"http://127.0.0.1:{server.server_port}/{SECRET}\n")
        try:
            yield state
        finally:
            ending.set()
            server.shutdown()


def states(hook):
    return [post["finding"]["state"] for post in hook.posts]
