"""An app that echoes POSTs and the WebSocket at /ws, and streams events at /events: `steady_app.py PORT`."""

import asyncio
import contextlib
import itertools
import sys

from tornado.iostream import StreamClosedError
from tornado.web import Application, RequestHandler
from tornado.websocket import WebSocketHandler


class Post(RequestHandler):
    def get(self) -> None:
        self.write("hello")

    def post(self) -> None:
        self.write(self.request.body)


class Lines(RequestHandler):
    """Counts for as long as the visitor stays. /download has a length, which it never reaches."""

    async def get(self, kind: str) -> None:
        self.set_header(*(("Content-Type", "text/event-stream") if kind == "events" else ("Content-Length", "9" * 10)))
        with contextlib.suppress(StreamClosedError):
            for number in itertools.count():
                self.write(f"{number}\n")
                await self.flush()
                await asyncio.sleep(0.1)


class Echo(WebSocketHandler):
    async def on_message(self, message: str | bytes) -> None:
        await self.write_message(message)


async def serve(port: int) -> None:
    Application([("/ws", Echo), ("/(events|download)", Lines), (".*", Post)]).listen(port, "127.0.0.1")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
