"""`cubemt translate`"""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from cubemt.cli import options
from cubemt.cli.progress import say, with_progress
from cubemt.errors import InputError
from cubemt.search.options import DEFAULT_BEAM, DEFAULT_MARGIN, Method
from cubemt.text.files import read_lines, writing

if TYPE_CHECKING:
    from cubemt.translator.translator import Options, Translator

Format = Literal["text", "html", "md", "po", "srt", "xliff"]
# JSON allows these in a string, but some readers end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def _translate_lines(
    translator: "Translator",
    path: Path | None,
    output: Path | None,
    encoding: str,
    as_json: bool,
    settings: "Options",
) -> None:
    with (
        writing(output) as out,
        closing(
            translator.stream(read_lines(path, encoding), align=as_json, **settings)
        ) as translations,
        closing(with_progress(translations, path, encoding, output)) as shown,
    ):
        for number, translation in enumerate(shown, 1):
            for warning in translation.warnings:
                say(f"warning: line {number}: {warning}")
            if as_json:
                record = json.dumps({"line": number, **asdict(translation)}, ensure_ascii=False)
                out.write(f"{record.translate(_LINE_BREAKS)}\n")
            else:
                out.write(f"{translation.text}\n")


def translate(
    model: options.Model = None,
    source: options.From = None,
    target: options.To = None,
    path: Annotated[Path | None, Option("--input", "-i", help="By default, stdin.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, stdout.")] = None,
    kind: Annotated[
        Format | None, Option("--format", help="By default, by the input's extension.")
    ] = None,
    glossary: Annotated[Path | None, Option(help="A CSV or TSV file of terms to enforce.")] = None,
    search: Annotated[Method, Option(help="`--search beam --beam 1` is greedy.")] = "cube",
    beam: Annotated[int, Option(help="The most hypotheses to keep.")] = DEFAULT_BEAM,
    margin: Annotated[
        float, Option(help="How far behind `cube` keeps a hypothesis, in nats.")
    ] = DEFAULT_MARGIN,
    length_penalty: Annotated[float, Option(help="Rank by log-probability / length^this.")] = 1.0,
    max_length: Annotated[
        int | None, Option(help="The most tokens in one sentence's translation.")
    ] = None,
    nbest: Annotated[
        int | None, Option(help="Give this many translations. Implies --json.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one object for each line.")] = False,
    raw: Annotated[bool, Option("--raw", help="Hand each line to the model as it is.")] = False,
    full_softmax: Annotated[
        bool, Option("--full-softmax", help="Score every word at every step.")
    ] = False,
    stats: Annotated[bool, Option("--stats", help="Print search statistics on stderr.")] = False,
    precision: options.Precision = None,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Translate lines of text, or a document."""
    from cubemt.documents.formats import format_of, translate_document
    from cubemt.text.glossary import Glossary
    from cubemt.translator.translator import Translator

    path, output = (None if given == Path("-") else given for given in (path, output))
    name, as_json = kind or (format_of(path) if path else "text"), as_json or nbest is not None
    if name != "text" and (as_json or path is None):
        raise InputError(
            "a document is read from a file with -i, and has no --json or --nbest; see --format"
        )
    if path:
        path.stat()  # a missing file should not wait for the model
    translator = Translator(
        model, source=source, target=target, precision=precision, device=device, threads=threads
    )
    frame = translator.frame()
    settings: Options = {
        "search": search,
        "beam": beam,
        "margin": margin,
        "length_penalty": length_penalty,
        "max_length": max_length,
        "nbest": 1 if nbest is None else nbest,
        "raw": raw,
        "full_softmax": full_softmax,
        "glossary": Glossary.read(glossary, (frame.source, frame.target), encoding)
        if glossary
        else None,
    }
    if name == "text" or path is None:
        _translate_lines(translator, path, output, encoding, as_json, settings)
    else:
        report = translate_document(
            translator, path, output, format=name, encoding=encoding, **settings
        )
        for line, warning in report.warnings:
            say(f"warning: line {line}: {warning}")
        if report.kept:
            say(f"{report.translated} entries translated; {report.kept} translations kept")
    if stats:
        work = translator.statistics
        say(
            f"{work.sentences} sentences, {work.tokens} tokens, {work.rows_per_token:.2f} decoder "
            f"rows per token, average merging rate {work.merging_rate:.2f}"
        )
