"""Forwards HOST:PORT to the same port on loopback, and delays each direction: HOST PORT SECONDS."""

import asyncio
import contextlib
import sys

HOST, PORT, DELAY = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])


async def forward(reader, writer):
    loop = asyncio.get_running_loop()
    queue = asyncio.Queue()

    async def deliver():
        while True:
            due, data = await queue.get()
            await asyncio.sleep(due - loop.time())
            if not data:
                return writer.close()
            writer.write(data)

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            queue.put_nowait((loop.time() + DELAY, data))
    queue.put_nowait((loop.time() + DELAY, b""))
    await delivery


async def connect(client_reader, client_writer):
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", PORT)
    await asyncio.gather(
        forward(client_reader, server_writer),
        forward(server_reader, client_writer),
    )


async def main():
    server = await asyncio.start_server(connect, HOST, PORT)
    print("ready", file=sys.stderr, flush=True)
    await server.serve_forever()


asyncio.run(main())
