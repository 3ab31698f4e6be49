"""A JSON server on a loopback port of its own, and the flags that point cohort at an engine."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def engine_flags(**settings):
    return [f"--set=engine.{key}={value}" for key, value in settings.items()]


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serving(answer, at_once=False):
    """Yields the URL. `answer(path, body, headers)` gives a status and a value, one call at a time.

    With `at_once` the calls may overlap. If it raises, so does the end of the block.
    """
    lock, errors = contextlib.nullcontext() if at_once else threading.Lock(), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                with lock:
                    status, value = answer(self.path, json.loads(text or "null"), self.headers)
            except Exception as error:
                errors.append(error)
                status, value = 400, repr(error)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    if errors:
        raise errors[0]
