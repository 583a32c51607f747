"""Time every feature through every interface, beside CTranslate2 or the arithmetic limit.

    python benchmarks/survey.py NEWS.en CAPTIONS.en CAPTIONS.de TRANSFORMER RNNSEARCH ITS_INPUT

TRANSFORMER is a model trained on the English-German captions. cubemt runs at its defaults, and
CTranslate2 at int8 and beam 4, on the same sentences as plain lines. The report is Markdown.
"""

import argparse
import asyncio
import html
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import partial
from itertools import chain, cycle, islice, product
from pathlib import Path

from engines import CTranslate2, prepare
from serving import Client, served
from shapes import multiply_adds, peak_rate, write_opus_shaped

import cubemt
from cubemt.text.files import read_lines

THREADS = os.cpu_count()
PEER_LINES = 1000  # at most; its rate is then applied to the rest
DOCUMENTS = {
    "md": lambda number, line: f"- **{number}.** {line}\n",
    "html": lambda number, line: "<p><b>{}</b>{}{}</p>\n".format(*html.escape(line).partition(" ")),
    "po": lambda number, line: (
        f'msgctxt "{number}"\nmsgid {json.dumps(line, ensure_ascii=False)}\nmsgstr ""\n\n'
    ),
    "srt": lambda number, line: f"{number + 1}\n00:00:00,000 --> 00:00:01,000\n{line}\n\n",
}


def seconds(action, *arguments, **options) -> float:
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def command(*arguments, program="cubemt") -> float:
    line = [sys.executable, "-m", program, *map(str, arguments)]
    return seconds(subprocess.run, line, check=True, capture_output=True)


def take(lines: list[str], count: int) -> list[str]:
    """So many lines, evenly spaced or repeated."""
    return [*islice(cycle(lines[:: max(1, len(lines) // count)]), count)]


def report(model: str, case: str, count: int, own: float, other: float | None, rival="") -> None:
    against = f"{rival}{count / other:,.1f} | {other / own:.2f}x" if other else " | "
    print(f"| {model} | {case} | {count:,} | {count / own:,.1f} | {against} |", flush=True)


class Pair:
    """One model in both engines."""

    def __init__(self, name: str, model: str, scratch: Path, exported: str | None = None) -> None:
        self.name, self.model = name, model
        (scratch := scratch / name).mkdir()
        self.setup = prepare(exported or model, "en", "de", THREADS, scratch)
        self.own = cubemt.Translator(model, source="en", target="de")
        self.peer = CTranslate2(self.setup, workers=THREADS)
        self.own.translate(["Warm up."], max_length=4)
        self.peer.translate(["Warm up."], beam=4, max_length=4)

    def peer_seconds(self, lines: list[str], beam: int = 4, **options) -> float:
        sample = take(lines, min(len(lines), PEER_LINES))
        return seconds(self.peer.translate, sample, beam, **options) * len(lines) / len(sample)

    def translate(self, case: str, lines: list[str], together: int = 1) -> None:
        texts = [" ".join(lines[at : at + together]) for at in range(0, len(lines), together)]
        own = seconds(self.own.translate, texts)
        report(self.name, case, len(lines), own, self.peer_seconds(lines))

    def one_at_a_time(self, lines: list[str], **options) -> None:
        peers = [self.peer, CTranslate2(self.setup, workers=1)]
        limit = {"max_length": options["max_length"]} if options else {}
        engines = [
            partial(self.own.translate, **options),
            *(partial(peer.translate, beam=4, **limit) for peer in peers),
        ]
        times = [[seconds(engine, [line]) for engine in engines] for line in lines]
        own, *others = map(statistics.median, zip(*times, strict=True))
        report(self.name, "One sentence at a time", 1, own, min(others))

    def score(self, sources: list[str], targets: list[str]) -> float:
        sample = slice(0, PEER_LINES)
        other = seconds(self.peer.score, sources[sample], targets[sample])
        other *= len(sources) / len(sources[sample])
        report(self.name, "Score", len(sources), seconds(self.own.score, sources, targets), other)
        return other


def pretrained_models(
    news: list[str], captions: list[str], german: list[str], scratch: Path
) -> None:
    small = Pair("t5-small", "google-t5/t5-small", scratch)
    small.translate("Captions", take(captions, 400))
    small.translate("News", take(news, 256))
    small.translate("News, in paragraphs of 8", take(news[1:], 256), together=8)
    small.one_at_a_time(take(news, 15))
    small.score(take(captions, 500), take(german, 500))
    base = Pair("t5-base", "google-t5/t5-base", scratch)
    base.translate("News", take(news, 96))
    base.one_at_a_time(take(news, 5))

    # Random weights never end a sentence nor let `cube` prune, so this fixes search and length.
    write_opus_shaped(scratch / "opus")
    opus, lines = Pair("OPUS-MT's shape", str(scratch / "opus"), scratch), take(news, 128)
    fixed = {"search": "beam", "raw": True, "max_length": 25}
    for beam in (4, 1):
        own = seconds(opus.own.translate, lines, beam=beam, **fixed)
        other = opus.peer_seconds(lines, beam, max_length=25)
        report(opus.name, f"News, beam {beam} in both", len(lines), own, other)
    opus.one_at_a_time(take(news, 5), **fixed)


def glossary_of(sources: list[str], targets: list[str]) -> dict[str, str]:
    """Up to 200 German nouns, each with an English word that it usually goes with."""
    english, german = (
        [{*re.findall(pattern, line)} for line in side]
        for pattern, side in ((r"\b[a-z]{4,}", sources), (r"(?<= )[A-Z]\w{3,}", targets))
    )
    counts = Counter(chain(*english, *german))
    together = Counter(chain.from_iterable(map(product, english, german)))
    usual = [
        pair for pair, count in together.most_common() if 4 * count > sum(map(counts.get, pair))
    ]
    return dict(reversed(usual[:200]))


def features(pair: Pair, sources: list[str], targets: list[str], scratch: Path) -> None:
    """A small model shows what the text handling and the interfaces cost."""
    name, count, each = pair.name, len(sources), pair.peer_seconds(sources) / len(sources)
    files = {"en": sources, "de": targets, "one": sources[:1]}
    english, german, one = paths = [scratch / f"lines.{key}" for key in files]
    for path, lines in zip(paths, files.values(), strict=True):
        path.write_text("\n".join(lines) + "\n", "utf-8")
    model, out = ("-m", pair.model), scratch / "out"

    report(name, "Captions", count, seconds(pair.own.translate, sources), each * count)
    report(
        name, "Command", count, command("translate", *model, "-i", english, "-o", out), each * count
    )
    pair.one_at_a_time(take(sources, 50))
    report(name, "Command, from its start", 1, command("translate", *model, "-i", one), None)
    other = pair.score(sources, targets)
    sides = ("--source", english, "--target", german)
    report(name, "Score command", count, command("score", *model, *sides), other)

    some = take(sources, min(count, 3000))
    terms = glossary_of(some, take(targets, len(some)))
    own = seconds(pair.own.translate, some, glossary=terms)
    report(name, f"A glossary of {len(terms)} terms", len(some), own, each * len(some))
    own = seconds(pair.own.translate_detailed, some)
    report(name, "With alignments", len(some), own, each * len(some))
    for kind, write in DOCUMENTS.items():
        (path := scratch / f"document.{kind}").write_text(
            "".join(map(write, range(count), some)), "utf-8"
        )
        own = seconds(cubemt.translate_document, pair.own, path, scratch / f"out.{kind}")
        report(name, f"A .{kind} document", len(some), own, each * len(some))

    async def ask(port: int, size: int, lines: list[str]) -> None:
        client = Client(port)
        for at in range(0, len(lines), size):
            body = {"q": lines[at : at + size], "source": "en", "target": "de"}
            status, answer = await client.ask(json.dumps(body).encode())
            assert status == 200, answer
        client.hang_up()

    with served(pair.model) as (_, port):
        for size, lines in ((100, some), (1, some[:200])):
            own = seconds(asyncio.run, ask(port, size, lines))
            other = each * len(lines) if size > 1 else None
            report(name, f"Server, one client, {size} to a request", len(lines), own, other)

    own = command("evaluate", "--reference", german, "--to", "de", out)
    other = command(german, "-i", out, "-m", "bleu", "chrf", program="sacrebleu")
    report("", "Evaluate command", count, own, other, "sacreBLEU: ")
    own = command(
        "train", "--from", "en", "--to", "de", *sides, "--steps", 1, "-o", scratch / "run"
    )
    report("", "Train command, to the end of a one-step run", count, own, None)


def rnnsearch(model: str, lines: list[str]) -> None:
    translator = cubemt.Translator(model)
    translator.translate(lines[:8])
    for case, groups in (
        ("Its test set", [lines]),
        ("One sentence at a time", [[line] for line in take(lines, 50)]),
    ):
        translator.reset_statistics()
        own = sum(seconds(translator.translate, group) for group in groups)
        texts = [line for group in groups for line in group]
        tokens = sum(len(translator.runtime.tokenizer.source.encode(text)) + 1 for text in texts)
        limit = multiply_adds(model, tokens, translator.statistics.rows) / peak_rate() / THREADS
        share = len(groups[0]) / len(texts)
        report("RNNsearch", case, len(groups[0]), own * share, limit * share, "Limit: ")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("news", "captions", "german", "transformer", "rnnsearch", "rnnsearch_input"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--lines", type=int, default=30_000, help="in the large cases")
    parts = ["pretrained", "features", "rnnsearch"]
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()
    news, captions, german, own_input = (
        [*read_lines(getattr(arguments, name))]
        for name in ("news", "captions", "german", "rnnsearch_input")
    )
    warnings.simplefilter("ignore")
    print("| Model | Case | Sentences | Sentences/s | Peer's | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if "pretrained" in arguments.only:
            pretrained_models(news, captions, german, scratch)
        if "features" in arguments.only:
            cubemt.export(arguments.transformer, exported := scratch / "exported")
            pair = Pair("Transformer", str(arguments.transformer), scratch, str(exported))
            features(pair, *(take(side, arguments.lines) for side in (captions, german)), scratch)
        if "rnnsearch" in arguments.only:
            rnnsearch(str(arguments.rnnsearch), own_input)


if __name__ == "__main__":
    main()
