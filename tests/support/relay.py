"""A TCP relay in front of real servers: for network faults, and to stand in for kube-proxy."""

import contextlib
import json
import select
import socket
import ssl
import threading
from urllib.parse import urlsplit

from kube.client import Client


class Relay:
    def __init__(self, *targets, listen=("127.0.0.1", 0)):
        self.targets = list(targets)
        self._listener = socket.create_server(listen)
        self._sockets, self._silenced = [], set()
        self.url = "https://{}:{}".format(*self._listener.getsockname())
        self.is_down = False
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    @property
    def connections(self):
        return len(self._sockets) // 2

    def silence(self):
        """Open connections stay open, and carry nothing more."""
        self._silenced.update(self._sockets)

    def cut(self):
        """End open connections, and refuse new ones until `is_down` is cleared."""
        self.is_down = True
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.is_down:
                    client.close()
                    continue
                targets = self.targets
                target = urlsplit(targets[self.connections % len(targets)])
                server = socket.create_connection((target.hostname, target.port))
                self._sockets += [client, server]
                self._join(client, server)

    def _join(self, client, server):
        for pair in ((client, server), (server, client)):
            pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                if source not in self._silenced:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            if source not in self._silenced:
                sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def relayed(lab):
    user = json.loads(lab.plane.kubeconfig.read_text())["users"][0]["user"]
    with Relay(lab.plane.url) as relay:
        yield relay, Client(str(lab.plane.write_kubeconfig(user, url=relay.url)))


class Http1Proxy(Relay):
    """Ends TLS and offers no HTTP/2. Until `is_open` is set, it passes nothing on."""

    def __init__(self, plane):
        self.is_open, self.requests = threading.Event(), 0
        self._facing_clients = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._facing_clients.load_cert_chain(plane.sandbox.cert_file, plane.sandbox.key_file)
        ca = plane.sandbox.authority.certificate_pem.decode()
        self._facing_server = ssl.create_default_context(cadata=ca)
        self.shakes_hands = threading.Event()
        """Until it is set, no new connection gets through TLS."""
        super().__init__(plane.url)

    def _join(self, client, server):
        threading.Thread(target=self._serve, args=(client, server), daemon=True).start()

    def _serve(self, client, server):
        with contextlib.suppress(OSError):
            self.shakes_hands.wait()
            client = self._facing_clients.wrap_socket(client, server_side=True)
            server = self._facing_server.wrap_socket(server, server_hostname="127.0.0.1")
            other = {client: server, server: client}
            with client, server:
                while True:
                    [source, *_], _, _ = select.select(list(other), [], [])
                    if not (data := source.recv(2**16)):
                        return
                    self.requests += data.count(b" HTTP/1.1\r\n")
                    self.is_open.wait()
                    other[source].sendall(data)
