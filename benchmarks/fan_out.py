"""Time the broadcast of one message and its reply to many open WebSockets."""

import asyncio
import json
import resource
import time

from websockets.asyncio.client import ClientConnection

from benchmarks.harness import build_send_frame
from benchmarks.instant_model import Endpoint
from benchmarks.reporting import compute_percentile, format_duration, print_row
from benchmarks.targets import Superchat, prepare_superchat

SOCKET_COUNT = 1_000
BROADCAST_COUNT = 20
STORED_REPLY_MARKER = b'"role":"agent"'


class TimingConnection(ClientConnection):
    """Buffers bytes with their arrival times, so that the client's parsing time is not measured."""

    buffered_chunks: list[tuple[float, bytes]] | None = None

    def data_received(self, data: bytes) -> None:
        if self.buffered_chunks is None:
            super().data_received(data)
        else:
            self.buffered_chunks.append((time.perf_counter(), data))

    def get_arrival_time(self, marker: bytes) -> float | None:
        received_bytes = b""
        return next(
            (
                arrival_time
                for arrival_time, data in self.buffered_chunks
                if marker in (received_bytes := received_bytes + data)
            ),
            None,
        )

    def flush_buffer(self) -> None:
        chunks, self.buffered_chunks = self.buffered_chunks, None
        self.data_received(b"".join(data for _, data in chunks))


async def time_broadcast(
    superchat: Superchat, connections: list[TimingConnection]
) -> list[tuple[float, float]]:
    """Return, for each connection, the seconds until the message and until its stored reply arrived."""
    client_id = (frame := build_send_frame("hello"))["clientId"]
    for connection in connections:
        connection.buffered_chunks = []
    start_time = time.perf_counter()
    await connections[0].send(json.dumps(frame))
    latencies = []
    async with asyncio.timeout(60):
        for connection in connections:
            while not (reply_time := connection.get_arrival_time(STORED_REPLY_MARKER)):
                await asyncio.sleep(0.1)
            await asyncio.sleep(0)
            latencies.append(
                (connection.get_arrival_time(client_id.encode()) - start_time, reply_time - start_time)
            )
        for connection in connections:
            connection.flush_buffer()
            while superchat.parse_frame(json.loads(await connection.recv())) != (client_id, "end"):
                pass
    return latencies


async def time_broadcasts(superchat: Superchat) -> list[tuple[float, float]]:
    connections = [
        await superchat.open_socket(create_connection=TimingConnection, max_queue=None)
        for _ in range(SOCKET_COUNT)
    ]
    await time_broadcast(superchat, connections)
    latencies = [
        latency for _ in range(BROADCAST_COUNT) for latency in await time_broadcast(superchat, connections)
    ]
    await asyncio.gather(*(connection.close() for connection in connections))
    return latencies


def measure_sockets(model: Endpoint) -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * SOCKET_COUNT, hard_limit), hard_limit))
    with prepare_superchat(model) as superchat:
        superchat.installation.start()
        message_latencies, reply_latencies = zip(*asyncio.run(time_broadcasts(superchat)), strict=True)
    print_row(
        f"A message to {SOCKET_COUNT:,} open sockets, p95",
        format_duration(compute_percentile(message_latencies, 95)),
    )
    print_row(
        "Its streamed and stored reply to all of them, p95",
        format_duration(compute_percentile(reply_latencies, 95)),
    )
