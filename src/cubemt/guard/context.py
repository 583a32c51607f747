"""From a text to a search request, and from a hypothesis back to text."""

from collections.abc import Mapping
from dataclasses import dataclass

from cubemt.guard.results import Link
from cubemt.search.options import WIDEST_BEAM, Hypothesis, Request, SearchOptions
from cubemt.text.glossary import Glossary
from cubemt.text.languages import short_code
from cubemt.text.sentences import trimmed
from cubemt.text.tokenizer import Frame, Tokenizer

_OUTPUT_PER_INPUT = 3
_OUTPUT_SLACK = 16  # tokens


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
        if not (hypothesis.alignment or guesses):
            return self.tokenizer.target.decode(hypothesis.token_ids), []
        output, own_spans = self.tokenizer.target.decode_located(hypothesis.token_ids, guesses)
        spans = self.tokenizer.source.locate(text)[1] if hypothesis.alignment else []
        links = [
            Link(*trimmed(text, *spans[position - len(self.frame.before)]), *trimmed(output, *span))
            for position, span in zip(hypothesis.alignment, own_spans, strict=False)
        ]
        return output, [
            link
            for link in links
            if link.source_start < link.source_end and link.target_start < link.target_end
        ]
