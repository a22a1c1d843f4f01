"""Closed-loop HTTPS load, light enough to share two cores with its target: our own, and wrk."""

import asyncio
import itertools
import re
import ssl
import subprocess
import tempfile
import time
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

from bench.peers.measuring import require
from bench.units import MILLISECONDS_IN_A_SECOND

SERIAL = "_serial_"
"""As long as the numbers that replace it, so that a body keeps its length."""


class Load(NamedTuple):
    rate: float
    """Requests a second."""
    p99_ms: float


def run_load(
    url: str,
    body: bytes,
    tls: ssl.SSLContext,
    *,
    connections: int,
    seconds: float,
    varies: bool = False,
) -> Load:
    """With `varies`, each request has another number in place of SERIAL."""
    target = urlsplit(url)
    head = (
        f"POST {target.path or '/'} HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\n"
    )
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    latencies = list[float]()
    serials = itertools.count()

    async def client(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter, end: float
    ) -> None:
        while (started := time.perf_counter()) < end:
            if varies:
                writer.write(request.replace(SERIAL.encode(), b"%08d" % next(serials)))
            else:
                writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", headers)
            reply = await reader.readexactly(int(length[1]) if length else 0)
            require(b'"patch"' in reply, f"{url} sent no patch")
            latencies.append(time.perf_counter() - started)
        writer.close()

    async def run() -> float:
        opening = (
            asyncio.open_connection(target.hostname, target.port, ssl=tls)
            for _ in range(connections)
        )
        streams = await asyncio.gather(*opening)
        started = time.perf_counter()
        await asyncio.gather(*(client(*stream, started + seconds) for stream in streams))
        return time.perf_counter() - started

    elapsed = uvloop.run(run())
    p99 = sorted(latencies)[len(latencies) * 99 // 100]
    return Load(rate=len(latencies) / elapsed, p99_ms=MILLISECONDS_IN_A_SECOND * p99)


# wrk's times are in microseconds.
_WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = [=====[%s]=====]
wrk.headers["Content-Type"] = "application/json"
function done(all, latency)
  local rate = all.requests / all.duration * 1e6
  local p99_ms = latency:percentile(99) / 1e3
  print("RESULT", rate, p99_ms, all.errors.status)
end
"""


def run_wrk(
    url: str, body: bytes, tls: ssl.SSLContext, *, connections: int, seconds: float
) -> Load:
    """wrk verifies no certificate, and checks only each reply's status."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(_WRK_SCRIPT % body.decode(), file=script, flush=True)
        flags = ["-t1", f"-c{connections}", f"-d{seconds:g}s", "-s", script.name]
        output = subprocess.check_output(["wrk", *flags, url], text=True)
    rate, p99, failures = map(float, output.partition("RESULT")[2].split())
    require(not failures, f"{url} refused {failures:g} requests")
    return Load(rate=rate, p99_ms=p99)
