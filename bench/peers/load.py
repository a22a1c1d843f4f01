"""A closed-loop HTTPS load generator, light enough to share two cores with its target."""

import asyncio
import re
import ssl
import time
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

from bench.peers.measuring import require


class Load(NamedTuple):
    rate: float
    p99_ms: float


def run_load(
    url: str, body: bytes, tls: ssl.SSLContext, *, connections: int, seconds: float
) -> Load:
    target = urlsplit(url)
    head = (
        f"POST {target.path or '/'} HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\n"
    )
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    latencies: list[float] = []

    async def client(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter, end: float
    ) -> None:
        while (started := time.perf_counter()) < end:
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
    return Load(len(latencies) / elapsed, 1000 * sorted(latencies)[len(latencies) * 99 // 100])
