"""Train, time and compare, and write the results into a page.

    python -m experiments DATA WORK

The same command resumes. Training uses a GPU if there is one; searches are timed on the CPU.
"""

import argparse
import re
from pathlib import Path

from cubemt.errors import CubemtError
from cubemt.text.files import replacing
from experiments import plots, tables
from experiments.corpora import Corpus, read_corpora
from experiments.lab import Run, train_all
from experiments.searches import Subject
from experiments.studies import T5, Plan, make_plan

_HERE = Path(__file__).parent
_PAGE = _HERE.parent / "docs" / "experiments.md"
_SLOT = re.compile(r"(<!-- (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_T5_LINES = 200


def _subjects(plan: Plan, news: Corpus, work: Path) -> dict[str, Subject]:
    def subject(run: Run) -> Subject:
        return Subject(
            work / "models" / run.name,
            run.corpus,
            work / "searches" / run.name,
            skips_softmax="loss.self_norm" in run.settings,
        )

    subjects = {}
    for name, label in tables.ARCHITECTURES.items():
        subjects[label] = subject(plan.bases[name])
        subjects[f"{label}, self-normalised"] = subject(plan.self_normalised[name])
    subjects["t5-small"] = Subject(T5, news, work / "searches" / "t5-small", _T5_LINES)
    return subjects


def _tables(plan: Plan, subjects: dict[str, Subject], work: Path) -> dict[str, str]:
    normalised = subjects["RNNsearch, self-normalised"]
    return {
        "models": tables.models(plan, work),
        "relations": tables.compared(plan.relations, work),
        "lengths": tables.by_length(plan.relations, work),
        **{f"oracles-{name}": tables.compared(own, work) for name, own in plan.oracles.items()},
        "oracle-settings": tables.oracle_settings(plan, work),
        "together": tables.single_runs(plan.together, work),
        "fine-tuning": tables.single_runs(plan.fine_tuned, work),
        "wide-beams": tables.wide_beams(normalised),
        "shortlists": tables.shortlists(normalised),
        "merging": tables.merging(subjects),
        "fastest": tables.fastest(subjects),
        "margins": tables.margins(subjects),
    }


def fill(page: str, results: dict[str, str]) -> str:
    """Put each table between its `<!-- name -->` and the next `<!-- end -->`."""
    return _SLOT.sub(lambda slot: f"{slot[1]}\n{results[slot[2]]}\n\n{slot[3]}", page)


def main() -> None:
    parser = argparse.ArgumentParser(
        "experiments", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that the corpora's names start from")
    parser.add_argument("work", type=Path, help="for models and measurements")
    parser.add_argument("--corpora", type=Path, default=_HERE / "corpora.toml")
    parser.add_argument("--jobs", type=int, default=1, help="runs to train at a time")
    parser.add_argument("--page", type=Path, default=_PAGE, help="plots go beside it")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    page = arguments.page
    try:
        corpora = read_corpora(arguments.corpora, arguments.data)
        plan = make_plan(corpora)
        train_all(plan.runs(), work, arguments.jobs)
        subjects = _subjects(plan, corpora["t5-small"], work)
        text = fill(_PAGE.read_text("utf-8"), _tables(plan, subjects, work))
        with replacing(page) as temporary:
            temporary.write_text(text, "utf-8")
        plots.plot_oracles(plan.oracles, work, page.with_name("oracles.svg"))
        plots.plot_searches(subjects, page.with_name("searches.svg"))
    except (CubemtError, OSError) as error:
        parser.exit(1, f"experiments: {error}\n")


if __name__ == "__main__":
    main()
