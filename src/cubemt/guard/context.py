"""Translating one stretch of text that fits the model."""

from collections.abc import Mapping
from dataclasses import dataclass

from cubemt.guard.results import Alternative, Link, Translation
from cubemt.runtime.scheduler import Task
from cubemt.search.options import WIDEST_BEAM, Hypothesis, Request, SearchOptions
from cubemt.text.glossary import Glossary
from cubemt.text.languages import short_code
from cubemt.text.sentences import trimmed
from cubemt.text.tokenizer import Frame, Tokenizer

_OUTPUT_PER_INPUT, _OUTPUT_SLACK = 3, 16  # tokens


@dataclass(frozen=True)
class Context:
    """Everything that one call has settled, for all its segments."""

    tokenizer: Tokenizer
    frame: Frame
    search: SearchOptions
    nbest: int
    raw: bool
    model_limit: int  # tokens on either side
    output_limit: int | None  # the caller's own
    align: bool
    glossary: Glossary | None

    @property
    def language(self) -> str:
        """The source's, for the rules that end sentences."""
        return short_code(self.frame.source or "en")

    @property
    def longest_source(self) -> int:
        return self.model_limit - len(self.frame.around([]))

    def request(self, ids: list[int]) -> Request:
        frame = self.frame
        limit = self.output_limit or _OUTPUT_PER_INPUT * len(ids) + _OUTPUT_SLACK
        limit = min(limit + len(frame.forced), self.model_limit)
        content = (len(frame.before), len(frame.before) + len(ids))
        wanted = self.nbest if self.raw else WIDEST_BEAM  # the checks may prefer a runner-up
        return Request(
            frame.around(ids), limit, frame.forced, content=content, align=self.align, wanted=wanted
        )

    def read(
        self,
        text: str,
        hypothesis: Hypothesis,
        guesses: Mapping[int, str] | None = None,
    ) -> tuple[str, list[Link]]:
        """Return a hypothesis's text and, if it was aligned, each token's link to the source."""
        if not (hypothesis.focus or guesses):
            return self.tokenizer.target.decode(hypothesis.tokens), []
        output, own_spans = self.tokenizer.target.decode_located(hypothesis.tokens, guesses)
        spans = self.tokenizer.source.locate(text)[1] if hypothesis.focus else []
        links = [
            Link(*trimmed(text, *spans[focus - len(self.frame.before)]), *trimmed(output, *span))
            for focus, span in zip(hypothesis.focus, own_spans, strict=False)
        ]
        return output, [link for link in links if link[0] < link[1] and link[2] < link[3]]


def translate_raw(text: str, context: Context) -> Task[Translation]:
    """Hand text to the model as it is, and report what that loses."""
    vocabulary = context.tokenizer.source
    ids = vocabulary.encode(text)
    if not ids:
        return Translation(text)
    hypotheses = yield context.search, context.request(ids)
    if not hypotheses:
        warning = "the model's scores are not finite, so the source was kept"
        return Translation(text, warnings=[warning])
    best, *others = hypotheses
    output, links = context.read(text, best)
    warnings = []
    if vocabulary.unknown in ids:
        lost = (
            text[a:b].strip()
            for index, (a, b) in zip(*vocabulary.locate(text), strict=True)
            if index == vocabulary.unknown
        )
        warnings.append(
            f"the model reads these as <unk>: {' '.join(map(repr, dict.fromkeys(lost)))}"
        )
    if context.tokenizer.target.unknown in best.tokens:
        warnings.append("the model wrote <unk>, which was left out")
    if not best.complete:
        warnings.append(f"the translation was cut off at its limit of {best.length} tokens")
    if not output:
        warnings.append("the translation is empty")
    decode = context.tokenizer.target.decode
    alternatives = [Alternative(decode(other.tokens), other.score) for other in others]
    return Translation(output, best.score, alternatives, links, warnings, best.length)
