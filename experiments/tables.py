"""The results as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from sacrebleu.metrics import BLEU

import cubemt
from cubemt.evaluation import bleu_tokenizer
from experiments.corpora import Corpus
from experiments.lab import Outcome, Run, read_outcome, remembered
from experiments.searches import BEAMS, MARGINS, METHODS, Subject, searching
from experiments.studies import Comparison, Plan, parameters

NAMES = {"beam": "Standard beam", "ncp": "NCP", "acp": "ACP", "cube": "`cube`"}
ARCHITECTURES = {"rnnsearch": "RNNsearch", "transformer": "Transformer"}
TOLERANCE = 0.2  # BLEU
_WIDER_MARGINS = (1.3, 1.6)
_LENGTH_BOUNDS = (0, 10, 20, 30, 1000)  # source tokens


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def _bleu(outcome: Outcome, corpus: Corpus, lines: Sequence[int] | None = None) -> float:
    references = corpus.references("test")
    metric = BLEU(tokenize=bleu_tokenizer(corpus.target, references), force=True)
    chosen = range(len(references)) if lines is None else lines
    system, wanted = ([side[line] for line in chosen] for side in (outcome["outputs"], references))
    return metric.corpus_score(system, [wanted]).score


def _tested(runs: Sequence[Run], work: Path) -> Outcome:
    """Each run's test BLEU, and its p-value against the first by paired bootstrap."""

    def test() -> Outcome:
        corpus = runs[0].corpus
        systems = [read_outcome(run, work)["outputs"] for run in runs]
        results = cubemt.evaluate(systems, [corpus.references("test")], corpus.target)
        return {
            "bleu": [result["BLEU"].score for result in results],
            "p": [result["BLEU"].p_value for result in results],
        }

    return remembered(work / "tests" / f"{'+'.join(run.name for run in runs)}.json", test)


def compared(comparison: Comparison, work: Path) -> str:
    seeds = [_tested(runs, work) for runs in zip(*comparison.values(), strict=True)]
    rows = []
    for index, (label, runs) in enumerate(comparison.items()):
        outcomes = [read_outcome(run, work) for run in runs]
        gain = statistics.mean(seed["bleu"][index] - seed["bleu"][0] for seed in seeds)
        rows.append(
            (
                label,
                f"{parameters(outcomes[0]) / 1e6:.2f} M",
                f"{statistics.mean(outcome['seconds'] for outcome in outcomes):.0f}",
                _spread([outcome["kept"]["bleu"] for outcome in outcomes]),
                _spread([seed["bleu"][index] for seed in seeds]),
                f"{gain:+.2f}" if index else "",
                ", ".join(f"{seed['p'][index]:.3f}" for seed in seeds) if index else "",
            )
        )
    return table(("", "Parameters", "Seconds", "Dev BLEU", "Test BLEU", "Gain", "p, by seed"), rows)


def by_length(comparison: Comparison, work: Path) -> str:
    first = next(iter(comparison.values()))[0]
    lengths = read_outcome(first, work)["source_lengths"]
    bands = {
        f"{low + 1} to {min(high, max(lengths))} ({len(lines)} lines)": lines
        for low, high in pairwise(_LENGTH_BOUNDS)
        if (lines := [line for line, length in enumerate(lengths) if low < length <= high])
    }

    def cells(runs: list[Run]) -> list[str]:
        outcomes = [read_outcome(run, work) for run in runs]
        return [
            _spread([_bleu(outcome, first.corpus, lines) for outcome in outcomes])
            for lines in bands.values()
        ]

    return table(
        ("Source tokens", *bands), ((name, *cells(runs)) for name, runs in comparison.items())
    )


def single_runs(runs: dict[str, Run], work: Path) -> str:
    def row(label: str, run: Run) -> tuple[str, ...]:
        outcome = read_outcome(run, work)
        kept = outcome["kept"]
        figures = (
            kept["dev_loss"],
            kept["mean_abs_log_z"],
            kept["bleu"],
            _bleu(outcome, run.corpus),
        )
        return label, *(f"{figure:.2f}" for figure in figures)

    header = ("", "Dev loss", r"Mean \|log Z\|", "Dev BLEU", "Test BLEU")
    return table(header, (row(*item) for item in runs.items()))


def models(plan: Plan, work: Path) -> str:
    runs = {}
    for name, base in plan.bases.items():
        runs[ARCHITECTURES[name]] = base
        runs[f"{ARCHITECTURES[name]}, continued"] = plan.oracles[name]["Plain"][0]
        runs[f"{ARCHITECTURES[name]}, self-normalised"] = plan.self_normalised[name]
        if name == "rnnsearch":
            runs["RNNsearch, twice the updates"] = plan.longer
    return single_runs(runs, work)


def oracle_settings(plan: Plan, work: Path) -> str:
    columns = [
        [f"{read_outcome(run, work)['kept']['bleu']:.2f}" for run in runs.values()]
        for runs in plan.tried.values()
    ]
    labels = next(iter(plan.tried.values()))
    return table(
        ("Dev BLEU", *map(ARCHITECTURES.get, plan.tried)), zip(labels, *columns, strict=True)
    )


def wide_beams(subject: Subject) -> str:
    raced = subject.race({NAMES[method]: searching(method, 30) for method in METHODS})
    pairs = {label: (raced[NAMES["beam"]], own) for label, own in raced.items()}
    wider = {
        f"`cube`, margin {margin}": searching("cube", 30) | {"margin": margin}
        for margin in _WIDER_MARGINS
    }
    again = subject.race({"beam": searching("beam", 30), **wider}, heat=2)
    pairs |= {label: (again["beam"], again[label]) for label in wider}
    rows = []
    for label, (plain, own) in pairs.items():
        saving, speed = plain["rows"] / own["rows"], plain["milliseconds"] / own["milliseconds"]
        figures = (own["bleu"], own["milliseconds"], own["rows_per_token"])
        ratios = (f"{saving:.1f}x", f"{speed:.1f}x", f"{speed / saving:.0%}")
        rows.append((label, *(f"{figure:.2f}" for figure in figures), *ratios))
    header = (
        "Beam 30",
        "BLEU",
        "ms a sentence",
        "Rows a token",
        "Rows saved",
        "Speed",
        "Speed / saving",
    )
    return table(header, rows)


def merging(subjects: dict[str, Subject]) -> str:
    def cells(subject: Subject) -> list[str]:
        grid = subject.grid()
        return [
            f"{grid['acp', beam]['merging_rate']:.2f} "
            f"({grid['beam', beam]['milliseconds'] / grid['acp', beam]['milliseconds']:.1f}x)"
            for beam in BEAMS[1:]
        ]

    return table(("Beam", *BEAMS[1:]), ((name, *cells(own)) for name, own in subjects.items()))


def fastest(subjects: dict[str, Subject]) -> str:
    def cells(subject: Subject) -> list[str]:
        grid = subject.grid()
        best = max(grid["beam", beam]["bleu"] for beam in BEAMS)
        good = {
            method: [
                (grid[method, beam]["milliseconds"], beam)
                for beam in BEAMS
                if grid[method, beam]["bleu"] >= best - TOLERANCE
            ]
            for method in METHODS
        }
        found = ("{:.2f} ({})".format(*min(own)) if own else "never" for own in good.values())
        return [f"{best:.2f}", *found]

    header = ("", "Standard beam's best", *NAMES.values())
    return table(header, ((name, *cells(own)) for name, own in subjects.items()))


def margins(subjects: dict[str, Subject]) -> str:
    rows = (
        (name, *(f"{cell['bleu']:.2f} ({cell['rows_per_token']:.1f})" for cell in own.margins()))
        for name, own in subjects.items()
    )
    return table(("Margin", *MARGINS, "Standard beam 4"), rows)


def shortlists(subject: Subject) -> str:
    rows = []
    for method, beam in (("beam", 1), ("cube", 4), ("beam", 4), ("beam", 10)):
        entrants = {str(full): searching(method, beam, full_softmax=full) for full in (True, False)}
        whole, short = subject.race(entrants, heat=1).values()
        speed = whole["milliseconds"] / short["milliseconds"]
        figures = (f"{whole['bleu']:.2f}", f"{short['bleu']:.2f}", f"{speed:.2f}x")
        rows.append((f"{NAMES[method]} {beam}", *figures))
    return table(("Search", "BLEU, all words", "BLEU, shortlist", "Speed"), rows)
