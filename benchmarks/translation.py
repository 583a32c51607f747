"""Time cubemt, CTranslate2 and transformers in alternation on one test set.

    python benchmarks/translation.py SOURCE REFERENCE [-m MODEL --from en --to de]

Times include tokenising and exclude loading. The report is Markdown.
"""

import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from common import (
    BEAM_4,
    GREEDY,
    Options,
    bleu_and_chrf,
    column_medians,
    describe_latencies,
    seconds,
    translation_parser,
)
from engines import CTranslate2, Cubemt, Served, Setup, Transformers, prepare, start_up_command

from cubemt.text.files import read_lines

OWN_DEFAULT = "cubemt, default search"
OWN_CHECKED = "cubemt, default search, with text checks"
OWN_FULL_SOFTMAX = "cubemt, default search, full softmax"
OWN_BEAM = "cubemt, beam 4"
OWN_GREEDY = "cubemt, greedy"
OWN_FLOAT = "cubemt, float32, beam 4"
TRANSFORMERS = "transformers, float32, beam 4"
PEERS = {1: "CTranslate2, greedy"} | {beam: f"CTranslate2, beam {beam}" for beam in (2, 3, 4)}
# cubemt's rows run next to CTranslate2's, so that a slow spell on the machine strikes both.
ORDER = [
    OWN_GREEDY,
    PEERS[1],
    OWN_FULL_SOFTMAX,
    PEERS[2],
    OWN_BEAM,
    PEERS[4],
    OWN_DEFAULT,
    OWN_CHECKED,
    PEERS[3],
    OWN_FLOAT,
    TRANSFORMERS,
]
TOLERANCE = 0.2  # BLEU
# What keeps each library that the engines use from any later instruction.
AVX2 = {
    "CUBEMT_KERNELS": "avx2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL",
    "ATEN_CPU_CAPABILITY": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Corpus:
    sources: list[str]
    references: list[str]
    language: str  # of the references
    sample: list[int]  # the lines for rows that are too slow to take them all

    @property
    def all_lines(self) -> list[int]:
        return [*range(len(self.sources))]


@dataclass
class Row:
    name: str
    engine: Served
    options: Options
    sampled: bool = False
    outputs: dict[int, str] = field(default_factory=dict)  # by line
    seconds: float = 0.0

    @property
    def speed(self) -> float:
        return len(self.outputs) / self.seconds

    def quality(self, corpus: Corpus, lines: list[int]) -> tuple[float, float]:
        outputs = [self.outputs[line] for line in lines]
        references = [corpus.references[line] for line in lines]
        return bleu_and_chrf(outputs, references, corpus.language)


def spread(count: int, among: int) -> list[int]:
    return [*range(0, among, max(1, among // count))][:count]


def fastest_setting(layouts: dict[int, Served], lines: list[str], beam: int) -> tuple[int, int]:
    """CTranslate2's best number of workers and batch size."""
    batches = (16, 32, 64) if beam == 1 else (8, 16, 32, 64)
    trials = [(max(layouts), batch) for batch in batches] + [(1, 32)]
    taken = {}
    for workers, batch in trials:
        _, taken[workers, batch] = layouts[workers].run(lines, beam=beam, batch=batch)
    workers, batch = min(taken, key=taken.__getitem__)
    print(f"CTranslate2 at beam {beam}: {workers} workers, batches of {batch}\n")
    return workers, batch


def thread_layouts(setup: Setup) -> dict[int, Served]:
    """CTranslate2 with one worker on all the threads, and with a worker on each."""
    return {workers: Served(CTranslate2, setup, workers=workers) for workers in {1, setup.threads}}


def tuned_peers(setup: Setup, sources: list[str], beams: list[int]) -> list[Row]:
    """CTranslate2 at each beam, with the settings that are fastest at beam 1 or at beam 4."""
    layouts = thread_layouts(setup)
    # Lines of similar length, as its own sorting would batch them in a whole file.
    middle = sorted(sources, key=len)[max(0, len(sources) // 2 - 64) :][:128]
    for engine in layouts.values():
        engine.run(middle[:2], beam=1)
    best = {beam: fastest_setting(layouts, middle, beam) for beam in (1, 4) if beam in beams}
    for engine in layouts.values():
        engine.close()
    rows = []
    for beam in beams:
        workers, batch = best[1 if beam < 3 else 4]
        engine = Served(CTranslate2, setup, workers=workers)
        rows.append(Row(PEERS[beam], engine, {"beam": beam, "batch": batch}))
    return rows


def own_rows(setup: Setup) -> list[Row]:
    return [
        Row(OWN_DEFAULT, Served(Cubemt, setup), {}),
        Row(OWN_CHECKED, Served(Cubemt, setup), {"raw": False}),
        Row(OWN_FULL_SOFTMAX, Served(Cubemt, setup), {"full_softmax": True}),
        Row(OWN_BEAM, Served(Cubemt, setup), BEAM_4),
        Row(OWN_GREEDY, Served(Cubemt, setup), GREEDY),
        Row(OWN_FLOAT, Served(Cubemt, setup, precision="float32"), BEAM_4, sampled=True),
    ]


def measure(rows: list[Row], corpus: Corpus, rounds: int) -> None:
    """The rows take turns, each time on another share of the lines."""
    for row in rows:
        row.engine.run(corpus.sources[:4], **row.options)  # to warm up
    for turn in range(rounds):
        for row in rows:
            lines = (corpus.sample if row.sampled else corpus.all_lines)[turn::rounds]
            if not lines:
                continue
            outputs, taken = row.engine.run([corpus.sources[line] for line in lines], **row.options)
            row.outputs.update(zip(lines, outputs, strict=True))
            row.seconds += taken
            print(f"round {turn + 1}, {row.name}: {len(lines) / taken:.1f}/s", file=sys.stderr)


def latencies(setup: Setup, own: Served, sentences: list[str]) -> tuple[float, float]:
    """Median seconds for one sentence: cubemt's, and CTranslate2's at its better thread layout."""
    peers = thread_layouts(setup).values()

    def take_turns(text: str) -> list[float]:
        runs = [own.run([text]), *(peer.run([text], beam=4) for peer in peers)]
        return [taken for _, taken in runs]

    take_turns(sentences[0])  # to warm up
    own_median, *peer_medians = column_medians(map(take_turns, sentences))
    return own_median, min(peer_medians)


def start_up_seconds(setup: Setup, sentence: str) -> dict[str, float]:
    def once(name: str) -> float:
        command = start_up_command(name, setup)
        return seconds(
            subprocess.run, command, input=sentence.encode(), capture_output=True, check=True
        )

    names = ("cubemt", "CTranslate2", "transformers")
    rounds = [[once(name) for name in names] for _ in range(3)]
    return dict(zip(names, column_medians(rounds), strict=True))


def print_table(rows: list[Row], corpus: Corpus, lines: list[int]) -> None:
    print(f"| On {len(lines):,} lines | Sentences/s | BLEU | chrF | Peak MB |")
    print("|---|---|---|---|---|")
    for row in rows:
        bleu, chrf = row.quality(corpus, lines)
        print(f"| {row.name} | {row.speed:.1f} | {bleu:.2f} | {chrf:.2f} | {row.engine.peak:.0f} |")
    print()


def print_ratio(own: Row, peer: Row, note: str = "") -> None:
    print(f"- {own.name} against {note}{peer.name}: {own.speed / peer.speed:.1f}x")


def fastest_as_good(own: Row, peers: list[Row], corpus: Corpus) -> Row:
    """The fastest peer within the tolerance of a row's BLEU, or else the last."""
    wanted = own.quality(corpus, corpus.all_lines)[0] - TOLERANCE
    good = [peer for peer in peers if peer.quality(corpus, corpus.all_lines)[0] >= wanted]
    return max(good, key=lambda peer: peer.speed, default=peers[-1])


def compare_on_sample(setup: Setup, corpus: Corpus, rounds: int) -> None:
    own = Row(OWN_DEFAULT, Served(Cubemt, setup), {}, sampled=True)
    (peer,) = tuned_peers(setup, corpus.sources, [4])
    peer.sampled = True
    measure([own, peer], corpus, rounds)
    print_table([own, peer], corpus, corpus.sample)
    print_ratio(own, peer)


def compare_all(setup: Setup, corpus: Corpus, rounds: int) -> None:
    peers = tuned_peers(setup, corpus.sources, [*PEERS])
    library = Row(TRANSFORMERS, Served(Transformers, setup), {"beam": 4}, sampled=True)
    rows = {row.name: row for row in (*own_rows(setup), *peers, library)}
    measure([rows[name] for name in ORDER], corpus, rounds)

    complete = [row for row in rows.values() if len(row.outputs) == len(corpus.sources)]
    print_table(complete, corpus, corpus.all_lines)
    if corpus.sample != corpus.all_lines:
        shown = (OWN_DEFAULT, OWN_BEAM, OWN_FLOAT, PEERS[4], TRANSFORMERS)
        print_table([rows[name] for name in shown], corpus, corpus.sample)

    default = rows[OWN_DEFAULT]
    print_ratio(default, rows[PEERS[4]])
    print_ratio(rows[OWN_BEAM], rows[PEERS[4]])
    print_ratio(rows[OWN_GREEDY], rows[PEERS[1]])
    rival = fastest_as_good(default, peers, corpus)
    print_ratio(default, rival, f"the fastest within {TOLERANCE} BLEU, ")

    sentences = [corpus.sources[line] for line in spread(50, len(corpus.sources))]
    own, peer = latencies(setup, default.engine, sentences)
    print(f"- One sentence, median: {describe_latencies(own, peer)}")
    start_ups = start_up_seconds(setup, corpus.sources[0])
    listed = ", ".join(f"{name} {taken:.1f} s" for name, taken in start_ups.items())
    print(f"- From start to first translation: {listed}")


def main() -> None:
    parser = translation_parser(__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine takes")
    parser.add_argument(
        "--sample", type=int, help="lines for the float engines, or for --avx2; by default, all"
    )
    parser.add_argument("--avx2", action="store_true", help="the default search, with AVX2 alone")
    arguments = parser.parse_args()
    if arguments.avx2:
        os.environ.update(AVX2)  # for the engines' processes
    sources = [*read_lines(arguments.source)]
    references = [*read_lines(arguments.reference)]
    if len(sources) != len(references):
        parser.error(f"the source has {len(sources)} lines, and the reference {len(references)}")
    source, target = arguments.source_language, arguments.target_language
    sample = spread(arguments.sample or len(sources), len(sources))
    corpus = Corpus(sources, references, target, sample)

    print(f"{arguments.model}, {arguments.threads} threads, {platform.machine()}\n")
    with tempfile.TemporaryDirectory() as scratch:
        setup = prepare(arguments.model, source, target, arguments.threads, Path(scratch))
        compare = compare_on_sample if arguments.avx2 else compare_all
        compare(setup, corpus, arguments.rounds)


if __name__ == "__main__":
    main()
