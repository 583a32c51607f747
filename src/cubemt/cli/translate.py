"""`cubemt translate`"""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from cubemt.cli import options
from cubemt.cli.progress import say, with_progress
from cubemt.search.options import DEFAULT_BEAM, DEFAULT_MARGIN, Method
from cubemt.text.files import read_lines, writing


def translate(
    model: options.Model = None,
    source: options.From = None,
    target: options.To = None,
    input_file: Annotated[Path | None, Option("--input", "-i", help="By default, stdin.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, stdout.")] = None,
    search: Annotated[Method, Option(help="`--search beam --beam 1` is greedy.")] = "cube",
    beam: Annotated[int, Option(help="The most hypotheses to keep.")] = DEFAULT_BEAM,
    margin: Annotated[
        float, Option(help="How many nats behind the best `cube` keeps a hypothesis.")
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
    stats: Annotated[bool, Option("--stats", help="Print search statistics on stderr.")] = False,
    precision: options.Precision = None,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Translate text, one output line for each input line."""
    from cubemt.translator.translator import Translator

    as_json = as_json or nbest is not None
    with writing(output) as out:
        translator = Translator(
            model, source=source, target=target, precision=precision, device=device, threads=threads
        )
        translations = translator.stream(
            read_lines(input_file, encoding),
            align=as_json,
            search=search,
            beam=beam,
            margin=margin,
            length_penalty=length_penalty,
            max_length=max_length,
            nbest=1 if nbest is None else nbest,
            raw=raw,
        )
        with (
            closing(translations),
            closing(with_progress(translations, input_file, encoding, output)) as shown,
        ):
            for number, translation in enumerate(shown, 1):
                for warning in translation.warnings:
                    say(f"warning: line {number}: {warning}")
                line = (
                    json.dumps({"line": number, **asdict(translation)}, ensure_ascii=False)
                    if as_json
                    else translation.text
                )
                out.write(line + "\n")
    if stats:
        work = translator.statistics
        say(
            f"{work.sentences} sentences, {work.tokens} tokens, {work.rows_per_token:.2f} decoder "
            f"rows per token, average merging rate {work.merging_rate:.2f}"
        )
