"""Time cubemt and transformers on one GPU, both in bfloat16.

    python benchmarks/gpu.py SOURCE REFERENCE [-m MODEL --from en --to de]

Times include tokenising and exclude loading. The report is Markdown.
"""

import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from common import (
    BEAM_4,
    GREEDY,
    Options,
    bleu_and_chrf,
    describe_latencies,
    seconds,
    timed,
    translation_parser,
)
from engines import Cubemt, Engine, Transformers, describe

from cubemt.text.files import read_lines

SEARCHES: dict[str, Options] = {
    "default search": {},
    "beam 4": BEAM_4,
    "greedy": GREEDY,
    "beam 30": {"search": "beam", "beam": 30},
    "ACP 30": {"search": "acp", "beam": 30},
}
Run = tuple[float, list[str]]  # seconds and translations


def median_latency(engine: Engine, sources: list[str], options: Options) -> float:
    sample = sources[:: max(1, len(sources) // 9)]
    return statistics.median(seconds(engine.translate, [line], **options) for line in sample)


def print_table(runs: dict[str, Run], references: list[str], language: str) -> None:
    judge = partial(bleu_and_chrf, references=references, language=language)
    with ProcessPoolExecutor() as pool:
        qualities = pool.map(judge, [outputs for _, outputs in runs.values()])
    print(f"| On {len(references):,} lines | Sentences/s | BLEU | chrF |\n|---|---|---|---|")
    for name, (bleu, chrf) in zip(runs, qualities, strict=True):
        speed = len(references) / runs[name][0]
        print(f"| {name} | {speed:,.0f} | {bleu:.2f} | {chrf:.2f} |")


def main() -> None:
    parser = translation_parser(__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--batches", type=int, nargs="+", default=[1024, 2048])
    arguments = parser.parse_args()
    sources = [*read_lines(arguments.source)]
    references = [*read_lines(arguments.reference)]
    languages = (arguments.source_language, arguments.target_language)
    setup = describe(arguments.model, *languages, threads=torch.get_num_threads(), device="cuda")
    own = Cubemt(setup)
    peer = Transformers(setup)

    own_runs = {
        f"cubemt, {name}": min(timed(own.translate, sources, **options) for _ in range(3))
        for name, options in SEARCHES.items()
    }
    peer.translate(sources[:8], beam=4)  # to warm up
    peer_runs = {
        f"transformers, beam 4, batches of {size}": timed(peer.translate, sources, 4, batch=size)
        for size in arguments.batches
    }
    latencies = describe_latencies(
        median_latency(own, sources, BEAM_4), median_latency(peer, sources, {"beam": 4})
    )

    print(f"{arguments.model}, {torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print_table(own_runs | peer_runs, references, setup.target)
    taken = {name: own_runs[f"cubemt, {name}"][0] for name in SEARCHES}
    peers_best, _ = min(peer_runs.values())
    print(f"\n- Beam 4 against transformers' fastest: {peers_best / taken['beam 4']:.1f}x")
    print(f"- ACP against standard beam, at 30: {taken['beam 30'] / taken['ACP 30']:.1f}x")
    print(f"- One sentence at beam 4, median: {latencies}")


if __name__ == "__main__":
    main()
