"""The results as Markdown tables."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import cubemt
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
    outputs = outcome["outputs"]
    if lines is None:
        return corpus.bleu(outputs, references)
    return corpus.bleu([outputs[line] for line in lines], [references[line] for line in lines])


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
    bands = {}
    for low, high in pairwise(_LENGTH_BOUNDS):
        lines = [line for line, length in enumerate(lengths) if low < length <= high]
        if lines:
            bands[f"{low + 1} to {min(high, max(lengths))} ({len(lines)} lines)"] = lines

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


def _against_standard_beam(outcome: Outcome, standard: Outcome) -> list[str]:
    saving = standard["rows"] / outcome["rows"]
    speed = standard["milliseconds"] / outcome["milliseconds"]
    figures = [f"{outcome[key]:.2f}" for key in ("bleu", "milliseconds", "rows_per_token")]
    return [*figures, f"{saving:.1f}x", f"{speed:.1f}x", f"{speed / saving:.0%}"]


def wide_beams(subject: Subject) -> str:
    raced = subject.race({method: searching(method, 30) for method in METHODS})
    rows = [
        [NAMES[method], *_against_standard_beam(raced[method], raced["beam"])] for method in METHODS
    ]
    wider = {
        f"`cube`, margin {margin}": searching("cube", 30) | {"margin": margin}
        for margin in _WIDER_MARGINS
    }
    raced = subject.race({"beam": searching("beam", 30), **wider}, heat=2)
    rows += [[label, *_against_standard_beam(raced[label], raced["beam"])] for label in wider]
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


def _row_for_each(
    subjects: dict[str, Subject], cells: Callable[[Subject], list[str]]
) -> list[list[str]]:
    return [[name, *cells(subject)] for name, subject in subjects.items()]


def merging(subjects: dict[str, Subject]) -> str:
    def cell(acp: Outcome, standard: Outcome) -> str:
        speed = standard["milliseconds"] / acp["milliseconds"]
        return f"{acp['merging_rate']:.2f} ({speed:.1f}x)"

    def cells(subject: Subject) -> list[str]:
        grid = subject.grid()
        return [cell(grid["acp", beam], grid["beam", beam]) for beam in BEAMS[1:]]

    return table(("Beam", *BEAMS[1:]), _row_for_each(subjects, cells))


def _fastest_reaching(bleu: float, by_beam: dict[int, Outcome]) -> str:
    good = [
        (outcome["milliseconds"], beam)
        for beam, outcome in by_beam.items()
        if outcome["bleu"] >= bleu
    ]
    if not good:
        return "never"
    milliseconds, beam = min(good)
    return f"{milliseconds:.2f} ({beam})"


def fastest(subjects: dict[str, Subject]) -> str:
    def cells(subject: Subject) -> list[str]:
        grid = subject.grid()
        best = max(grid["beam", beam]["bleu"] for beam in BEAMS)
        row = [f"{best:.2f}"]
        for method in METHODS:
            by_beam = {beam: grid[method, beam] for beam in BEAMS}
            row.append(_fastest_reaching(best - TOLERANCE, by_beam))
        return row

    return table(("", "Standard beam's best", *NAMES.values()), _row_for_each(subjects, cells))


def margins(subjects: dict[str, Subject]) -> str:
    def cells(subject: Subject) -> list[str]:
        outcomes = subject.margins()
        return [f"{outcome['bleu']:.2f} ({outcome['rows_per_token']:.1f})" for outcome in outcomes]

    return table(("Margin", *MARGINS, "Standard beam 4"), _row_for_each(subjects, cells))


def shortlists(subject: Subject) -> str:
    rows = []
    for method, beam in (("beam", 1), ("cube", 4), ("beam", 4), ("beam", 10)):
        entrants = {
            "whole": searching(method, beam),
            "shortlist": searching(method, beam, full_softmax=False),
        }
        whole, short = subject.race(entrants, heat=1).values()
        speed = whole["milliseconds"] / short["milliseconds"]
        figures = (f"{whole['bleu']:.2f}", f"{short['bleu']:.2f}", f"{speed:.2f}x")
        rows.append((f"{NAMES[method]} {beam}", *figures))
    return table(("Search", "BLEU, whole vocabulary", "BLEU, shortlist", "Speed"), rows)
