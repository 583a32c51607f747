"""Time cubemt, CTranslate2 and transformers in alternation on one test set.

    python benchmarks/translation.py SOURCE REFERENCE [-m MODEL --from en --to de]

Times include tokenising and exclude loading. The report is Markdown.
"""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from arguments import translation_parser
from engines import CTranslate2, Cubemt, Served, Setup, Transformers, prepare, start_up_command

import cubemt
from cubemt.text.files import read_lines

DEFAULT, BEAM, GREEDY = "cubemt, default search", "cubemt, beam 4", "cubemt, greedy"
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


@dataclass
class Row:
    name: str
    engine: Served
    options: dict
    sampled: bool = False  # whether it is so slow that it takes only a sample of the lines
    outputs: dict[int, str] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def speed(self) -> float:
        return len(self.outputs) / self.seconds

    def quality(
        self, references: list[str], lines: list[int], language: str
    ) -> tuple[float, float]:
        system, wanted = (
            [self.outputs[line] for line in lines],
            [references[line] for line in lines],
        )
        (scores,) = cubemt.evaluate([system], [wanted], language)
        return scores["BLEU"].score, scores["chrF"].score


def peer(beam: int) -> str:
    return f"CTranslate2, {'greedy' if beam == 1 else f'beam {beam}'}"


def spread(count: int, among: int) -> list[int]:
    return [*range(0, among, max(1, among // count))][:count]


def tuned_peers(setup: Setup, sources: list[str], beams: list[int]) -> list[Row]:
    """Try CTranslate2's thread layouts and batch sizes, and keep the fastest for each beam."""
    layouts = {
        workers: Served(CTranslate2, setup, workers=workers) for workers in {1, setup.threads}
    }
    # Lines of similar length, as its own sorting would batch them in a whole file.
    middle = sorted(sources, key=len)[max(0, len(sources) // 2 - 64) :][:128]
    best = {}
    for engine in layouts.values():
        engine.run(middle[:2], beam=1)
    for beam in {1, 4} & {*beams}:
        batches = (16, 32, 64) if beam == 1 else (8, 16, 32, 64)
        trials = [(setup.threads, batch) for batch in batches] + [(1, 32)]
        best[beam] = min(
            trials, key=lambda t, beam=beam: layouts[t[0]].run(middle, beam=beam, batch=t[1])[1]
        )
        print(f"CTranslate2 at beam {beam}: {best[beam][0]} workers, batches of {best[beam][1]}\n")
    for engine in layouts.values():
        engine.close()
    settings = {beam: best[1 if beam < 3 else 4] for beam in beams}
    return [
        Row(peer(beam), Served(CTranslate2, setup, workers=workers), {"beam": beam, "batch": batch})
        for beam, (workers, batch) in settings.items()
    ]


def own_rows(setup: Setup) -> list[Row]:
    beam = {"search": "beam", "beam": 4}
    options = {
        DEFAULT: {},
        "cubemt, default search, with text checks": {"raw": False},
        "cubemt, default search, full softmax": {"full_softmax": True},
        BEAM: beam,
        GREEDY: beam | {"beam": 1},
    }
    rows = [Row(name, Served(Cubemt, setup), own) for name, own in options.items()]
    return [
        *rows,
        Row(
            "cubemt, float32, beam 4",
            Served(Cubemt, setup, precision="float32"),
            beam,
            sampled=True,
        ),
    ]


def measure(rows: list[Row], sources: list[str], sample: list[int], rounds: int) -> None:
    for row in rows:
        row.engine.run(sources[:4], **row.options)
    for turn in range(rounds):
        for row in rows:
            if lines := (sample if row.sampled else range(len(sources)))[turn::rounds]:
                outputs, seconds = row.engine.run([sources[line] for line in lines], **row.options)
                row.outputs.update(zip(lines, outputs, strict=True))
                row.seconds += seconds
                print(
                    f"round {turn + 1}, {row.name}: {len(lines) / seconds:.1f}/s", file=sys.stderr
                )


def latencies(setup: Setup, own: Served, sentences: list[str]) -> tuple[float, float]:
    """Median seconds for one sentence: cubemt's, and CTranslate2's at its better thread layout."""
    engines = [
        (own, {}),
        *((Served(CTranslate2, setup, workers=n), {"beam": 4}) for n in {1, setup.threads}),
    ]
    times = [
        [engine.run([text], **options)[1] for engine, options in engines]
        for text in sentences[:1] + sentences
    ]
    first, *others = map(statistics.median, zip(*times[1:], strict=True))
    return first, min(others)


def start_up(setup: Setup, sentence: str) -> dict[str, float]:
    def once(name: str) -> float:
        started = time.perf_counter()
        subprocess.run(
            start_up_command(name, setup),
            input=sentence,
            text=True,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - started

    names = ("cubemt", "CTranslate2", "transformers")
    return dict(
        zip(
            names,
            map(statistics.median, zip(*[[*map(once, names)] for _ in range(3)], strict=True)),
            strict=True,
        )
    )


def print_table(rows: list[Row], references: list[str], lines: list[int], language: str) -> None:
    print(
        f"| On {len(lines):,} lines | Sentences/s | BLEU | chrF | Peak MB |\n|---|---|---|---|---|"
    )
    for row in rows:
        bleu, chrf = row.quality(references, lines, language)
        print(f"| {row.name} | {row.speed:.1f} | {bleu:.2f} | {chrf:.2f} | {row.engine.peak:.0f} |")
    print()


def main() -> None:
    parser = translation_parser(__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine takes")
    parser.add_argument(
        "--sample", type=int, help="lines for the float engines, or for --avx2; by default, all"
    )
    parser.add_argument("--avx2", action="store_true", help="the default search, with AVX2 alone")
    arguments = parser.parse_args()
    if arguments.avx2:
        os.environ.update(AVX2)  # for the engines' processes
    sources, references = [*read_lines(arguments.source)], [*read_lines(arguments.reference)]
    if len(sources) != len(references):
        parser.error(f"the source has {len(sources)} lines, and the reference {len(references)}")
    everything, sample = (
        [*range(len(sources))],
        spread(arguments.sample or len(sources), len(sources)),
    )
    print(f"{arguments.model}, {arguments.threads} threads, {platform.machine()}\n")

    with tempfile.TemporaryDirectory() as scratch:
        setup = prepare(
            arguments.model, arguments.by, arguments.to, arguments.threads, Path(scratch)
        )
        if arguments.avx2:
            rows = [Row(DEFAULT, Served(Cubemt, setup), {}), *tuned_peers(setup, sources, [4])]
            rows = [replace(row, sampled=True) for row in rows]
            measure(rows, sources, sample, arguments.rounds)
            print_table(rows, references, sample, setup.target)
            print(f"- {DEFAULT} against {peer(4)}: {rows[0].speed / rows[1].speed:.1f}x")
            return
        peers = tuned_peers(setup, sources, [1, 2, 3, 4])
        own = own_rows(setup)
        # Each of cubemt's rows runs next to a peer's, so that the machine's moods strike both.
        order = [
            own[4],
            peers[0],
            own[2],
            peers[1],
            own[3],
            peers[3],
            own[0],
            own[1],
            peers[2],
            own[5],
        ]
        library = Row(
            "transformers, float32, beam 4", Served(Transformers, setup), {"beam": 4}, sampled=True
        )
        measure([*order, library], sources, sample, arguments.rounds)
        rows = [*own, *peers, library]
        print_table(
            [row for row in rows if len(row.outputs) == len(sources)],
            references,
            everything,
            setup.target,
        )
        if sample != everything:
            shown = [row for row in rows if row.sampled or row.name in (DEFAULT, BEAM, peer(4))]
            print_table(shown, references, sample, setup.target)

        named = {row.name: row for row in rows}
        bleu = {
            row.name: row.quality(references, everything, setup.target)[0]
            for row in (*peers, own[0])
        }
        good = [row for row in peers if bleu[row.name] >= bleu[DEFAULT] - TOLERANCE] or peers[-1:]
        rival = max(good, key=lambda row: row.speed).name
        for ours, theirs in ((DEFAULT, peer(4)), (BEAM, peer(4)), (GREEDY, peer(1))):
            print(f"- {ours} against {theirs}: {named[ours].speed / named[theirs].speed:.1f}x")
        print(
            f"- {DEFAULT} against the fastest within {TOLERANCE} BLEU, {rival}:",
            f"{own[0].speed / named[rival].speed:.1f}x",
        )
        alone, other = latencies(
            setup, own[0].engine, [sources[line] for line in spread(50, len(sources))]
        )
        print(
            f"- One sentence, median: {1000 * alone:.0f} ms against {1000 * other:.0f} ms,",
            f"{other / alone:.1f}x",
        )
        seconds = start_up(setup, sources[0])
        print(
            "- From start to first translation:",
            ", ".join(f"{name} {own:.1f} s" for name, own in seconds.items()),
        )


if __name__ == "__main__":
    main()
