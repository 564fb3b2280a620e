"""HTTP servers on loopback, and waiting for what other processes do."""

import asyncio
import socket
import threading
import time

from aiohttp import web

PATIENCE_SECONDS = 60


def eventually(probe, what):
    """Returns the first true value of `probe`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Hold:
    """Holds a server's next answer back, until the test lets it go."""

    def __init__(self):
        self.reached = False
        self._armed = False
        self._released = True

    def __enter__(self):
        self.reached, self._armed, self._released = False, True, False
        return self

    def __exit__(self, *_):
        self._armed, self._released = False, True

    async def passed(self):
        if not self._armed:
            return
        self._armed, self.reached = False, True
        while not self._released:  # noqa: ASYNC110 - it is released from another thread
            await asyncio.sleep(0.01)


class Server:
    """Serves `routes()` from a thread of its own."""

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"http://{self.address}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._serve(listener))
        return self

    def __exit__(self, *_):
        self.run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE_SECONDS)

    async def _serve(self, listener):
        app = web.Application()
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()
