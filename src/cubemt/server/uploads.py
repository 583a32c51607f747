"""Receiving request bodies in bounded memory."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request


class Uploads:
    """The bodies that are still arriving, each of `largest` bytes at most, and `budget` in all.

    Past the budget, those that have been silent longest are dropped. Refusing the newest instead
    would let stalled clients lock out the rest.
    """

    def __init__(self, largest: int, budget: int) -> None:
        self._largest = largest
        self._budget = budget
        # Each one's size, by a timeout that can end it; the longest silent comes first.
        self._sizes: dict[asyncio.Timeout, int] = {}
        self._held = 0

    async def receive(self, request: Request) -> bytes:
        self._check(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(None) as timeout:
                return await self._collect(request, timeout)
        except TimeoutError:
            raise HTTPException(429, "The server is receiving too many requests") from None

    def _check(self, size: int) -> None:
        if size > self._largest:
            raise HTTPException(413, f"The request is over {self._largest} bytes")

    async def _collect(self, request: Request, timeout: asyncio.Timeout) -> bytes:
        body = bytearray()
        try:
            while True:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                self._check(len(body))
                if not message.get("more_body"):
                    return bytes(body)
                self._hold(timeout, len(body))
        finally:
            self._release(timeout)
            body.clear()  # a traceback may outlive the request

    def _hold(self, timeout: asyncio.Timeout, size: int) -> None:
        if timeout.when() is not None:  # already dropped
            return
        self._release(timeout)
        self._sizes[timeout] = size
        self._held += size
        while self._held > self._budget:
            stalest = next(iter(self._sizes))
            self._release(stalest)
            stalest.reschedule(0)

    def _release(self, timeout: asyncio.Timeout) -> None:
        self._held -= self._sizes.pop(timeout, 0)
