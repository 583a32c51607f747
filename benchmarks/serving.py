"""Load a server on loopback: its throughput against the library's, and then a soak test.

python benchmarks/serving.py SOURCE [-m MODEL --from en --to de]
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil

from cubemt import Translator
from cubemt.text.files import read_lines

CLIENTS = 32


class Client:
    """A minimal keep-alive HTTP client, so that the load generator leaves the cores alone."""

    def __init__(self, port: int) -> None:
        self.port, self.streams = port, None

    async def send(self, body: bytes) -> None:
        self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.port)
        head = "POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
        head += f"\r\nContent-Length: {len(body)}"
        self.streams[1].write(head.encode() + b"\r\n\r\n" + body)

    async def ask(self, body: bytes) -> tuple[int, dict]:
        await self.send(body)
        head = (await self.streams[0].readuntil(b"\r\n\r\n")).lower()
        size = int(head.split(b"content-length:")[1].split()[0])
        return int(head.split()[1]), json.loads(await self.streams[0].readexactly(size))

    def hang_up(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None


async def in_parallel(port: int, count: int, act) -> None:
    numbers = iter(range(count))

    async def run() -> None:
        client = Client(port)
        for number in numbers:
            await act(client, number)
        client.hang_up()

    await asyncio.gather(*(run() for _ in range(CLIENTS)))


@contextmanager
def served(model: str, source: str = "en", target: str = "de"):
    """Start a server, and yield its process and its port."""
    options = ["-m", model, "--port", "0", "--from", source, "--to", target]
    command = [sys.executable, "-m", "cubemt", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "serving on" in line)
            yield server, int(address.rpartition(":")[2])
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("-m", "--model", default="google-t5/t5-small")
    parser.add_argument("--from", dest="by", default="en")
    parser.add_argument("--to", default="de")
    parser.add_argument("--lines", type=int, default=1000, help="for each of two rounds")
    parser.add_argument("--soak", type=int, default=10_000, help="requests")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    lines = [line for line in read_lines(arguments.source) if line.strip()]
    pair = {"source": arguments.by, "target": arguments.to}
    translator = Translator(arguments.model, **pair)
    short = sorted(lines, key=len)[:500]
    expected = dict(zip(short, translator.translate(short), strict=True))
    outcomes, memory = Counter(), []

    async def translate(client: Client, text: str) -> None:
        status, answer = await client.ask(json.dumps({"q": text, **pair}).encode())
        outcomes[
            "right" if status == 200 and answer["translatedText"] == expected[text] else "WRONG"
        ] += 1

    async def mixed(client: Client, number: int) -> None:
        if number % 10 == 3:
            status, _ = await client.ask(
                [b"{", b'{"q": 5}', b'{"q": "a", "source": "xx"}'][number % 3]
            )
            outcomes["refused" if status == 400 else "WRONG"] += 1
        elif number % 10 == 7:
            await client.send(json.dumps({"q": short[number % len(short)], **pair}).encode())
            await asyncio.sleep(0.002 * (number % 7))
            client.hang_up()
            outcomes["abandoned"] += 1
        else:
            await translate(client, short[number % len(short)])
        if (number + 1) % max(1, arguments.soak // 5) == 0:
            memory.append(round(psutil.Process(server.pid).memory_info().rss / 2**20))

    with served(arguments.model, arguments.by, arguments.to) as (server, port):
        library = remote = count = 0
        for turn in (0, 1):
            texts = lines[turn :: max(2, len(lines) // arguments.lines)][: arguments.lines]
            started = time.perf_counter()
            expected.update(zip(texts, translator.translate(texts), strict=True))
            between = time.perf_counter()
            asyncio.run(
                in_parallel(
                    port, len(texts), lambda client, n, texts=texts: translate(client, texts[n])
                )
            )
            library, remote, count = (
                library + between - started,
                remote + time.perf_counter() - between,
                count + len(texts),
            )
        print(
            f"library {count / library:.1f} sentences/s;",
            f"{CLIENTS} clients {count / remote:.1f}: {library / remote:.0%}",
            dict(outcomes),
        )
        outcomes.clear()
        asyncio.run(in_parallel(port, arguments.soak, mixed))
        print(f"soak: {dict(outcomes)}; resident MB after each fifth: {memory}")


if __name__ == "__main__":
    main()
