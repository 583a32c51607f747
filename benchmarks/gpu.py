"""Time cubemt and transformers on one GPU, both in bfloat16.

    python benchmarks/gpu.py SOURCE REFERENCE [-m MODEL --from en --to de]

Times include tokenising and exclude loading. The report is Markdown.
"""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from arguments import translation_parser
from engines import Cubemt, Transformers, describe

import cubemt
from cubemt.text.files import read_lines

BEAM = {"search": "beam", "beam": 4}
SEARCHES = {
    "default search": {},
    "beam 4": BEAM,
    "greedy": BEAM | {"beam": 1},
    "beam 30": BEAM | {"beam": 30},
    "ACP 30": {"search": "acp", "beam": 30},
}


def timed(engine, lines, **options):
    started = time.perf_counter()
    outputs = engine.translate(lines, **options)
    return time.perf_counter() - started, outputs


def main() -> None:
    parser = translation_parser(__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1024, 2048])
    arguments = parser.parse_args()
    sources, references = [*read_lines(arguments.source)], [*read_lines(arguments.reference)]
    setup = describe(arguments.model, arguments.by, arguments.to, torch.get_num_threads(), "cuda")
    own, peer = Cubemt(setup), Transformers(setup)
    rows = {
        f"cubemt, {name}": min(timed(own, sources, **options) for _ in range(3))
        for name, options in SEARCHES.items()
    }
    peer.translate(sources[:8], beam=4)
    peers = {
        f"transformers, beam 4, batches of {size}": timed(peer, sources, beam=4, batch=size)
        for size in arguments.batches
    }
    rows |= peers
    alone, other = (
        statistics.median(
            timed(engine, [line], **options)[0] for line in sources[:: len(sources) // 9 or 1]
        )
        for engine, options in ((own, BEAM), (peer, {"beam": 4}))
    )

    print(f"{arguments.model}, {torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print(f"| On {len(sources):,} lines | Sentences/s | BLEU | chrF |\n|---|---|---|---|")
    evaluate = partial(cubemt.evaluate, references=[references], language=arguments.to)
    with ProcessPoolExecutor() as pool:
        qualities = pool.map(evaluate, ([outputs] for _, outputs in rows.values()))
    for (name, (seconds, _)), (scores,) in zip(rows.items(), qualities, strict=True):
        quality = " | ".join(f"{measure.score:.2f}" for measure in scores.values())
        print(f"| {name} | {len(sources) / seconds:,.0f} | {quality} |")
    beam_4, beam_30, acp_30 = (
        rows[f"cubemt, {name}"][0] for name in ("beam 4", "beam 30", "ACP 30")
    )
    print(f"\n- Beam 4 against transformers' fastest: {min(peers.values())[0] / beam_4:.1f}x")
    print(f"- ACP against standard beam, at 30: {beam_30 / acp_30:.1f}x")
    print(
        f"- One sentence at beam 4, median: {1000 * alone:.0f} ms against {1000 * other:.0f} ms,",
        f"{other / alone:.1f}x",
    )


if __name__ == "__main__":
    main()
