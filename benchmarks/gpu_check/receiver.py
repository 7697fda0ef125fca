"""The address that `jitterscope run --to` is given. It records each batch, and passes it to any daemon."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.gpu_check.recording import Recording
from jitterscope.daemon.sending.client import Client
from jitterscope.events import codec
from jitterscope.events.errors import InputError


class Receiver:
    def __init__(self, recording: Recording, daemon_url: str | None) -> None:
        daemon = Client(daemon_url, patience_s=0) if daemon_url else None

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                try:
                    if daemon:
                        daemon.request("POST", self.path, body, codec.CONTENT_TYPE, expect=204)
                except InputError as error:
                    self.send_error(503, explain=str(error))
                    return
                recording.add(body)
                self.send_response(204)
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._daemon, self._server = daemon, ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self._daemon:
            self._daemon.close()
