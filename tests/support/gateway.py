"""A server in front of Prometheus, for what only a gateway or a proxy does."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Gateway:
    """`intercept(headers)` may give its own (status, body). TLS is by the sandbox's CA."""

    def __init__(self, sandbox, upstream, *, tls=True):
        self.intercept, self.refuses_post, self.trickles = lambda headers: None, False, None
        self.refuses_route = None
        self.refuses_text = None
        self.rewrite = lambda form: form
        self.connection = {}
        self._sandbox, self._upstream, self._closed = sandbox, upstream, threading.Event()
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with contextlib.suppress(OSError):  # The client may give up.
                    answer(self)

            def log_message(self, *_):
                pass

            do_GET = do_POST  # noqa: N815

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(sandbox.cert_file, sandbox.key_file)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * tls}://127.0.0.1:{self._server.server_port}"
        self.trust = {"caFile": str(sandbox.ca_file)}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        form = request.rfile.read(int(request.headers["Content-Length"] or 0))
        if self.trickles and self.trickles.encode() in form:
            request.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self._closed.wait(0.05):
                request.wfile.write(b"x")
            return
        if self.refuses_route and self.refuses_route in request.path:
            request.send_error(404)
            return
        if self.refuses_text and self.refuses_text.encode() in form:
            request.send_error(422)
            return
        is_refused = self.refuses_post and request.command == "POST"
        own = (405, "") if is_refused else self.intercept(request.headers)
        status, text = own or self._forward(request, form)
        request.send_response(status)
        request.send_header("Content-Length", str(len(text.encode())))
        request.end_headers()
        request.wfile.write(text.encode())

    def _forward(self, request, form):
        headers = {"Content-Type": request.headers["Content-Type"] or "text/plain"}
        pool = self._sandbox.http.connection_from_url(self._upstream, self.connection)
        path = urlsplit(self._upstream).path + request.path
        reply = pool.request(request.command, path, body=self.rewrite(form), headers=headers)
        return reply.status, reply.data.decode()
