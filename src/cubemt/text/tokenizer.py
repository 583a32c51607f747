"""A model's vocabularies, and the tokens with which it is told a language pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cubemt.text.languages import Languages, choose_language, standard_tag
from cubemt.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class LanguageTokens:
    """The tokens that announce one language."""

    before: tuple[int, ...] = ()  # the source's pieces
    after: tuple[int, ...] = ()  # the source's end token
    forced: tuple[int, ...] = ()  # on the decoder, after its start token


@dataclass(frozen=True)
class Frame:
    """What surrounds a sentence's pieces for one language pair."""

    source: str | None  # the model's own codes
    target: str | None
    before: tuple[int, ...]
    after: tuple[int, ...]
    forced: tuple[int, ...]
    languages: Languages = (None, None)  # BCP 47 tags, with the script or region asked for

    def around(self, pieces: Sequence[int]) -> list[int]:
        return [*self.before, *pieces, *self.after]


@dataclass(frozen=True)
class Tokenizer:
    source: Vocabulary
    target: Vocabulary
    bos_id: int  # the decoder's first input
    eos_id: int
    # The languages on each side. Where the model does not say, a side is empty and takes any.
    sources: Mapping[str, LanguageTokens] = field(default_factory=dict)
    targets: Mapping[str, LanguageTokens] = field(default_factory=dict)
    # Where only some pairs exist: each one's prompt.
    prompts: Mapping[tuple[str, str], tuple[int, ...]] = field(default_factory=dict)
    usual_pair: tuple[str | None, str | None] = (None, None)  # what it was fine-tuned on

    def frame(self, source: str | None, target: str | None) -> Frame:
        """Resolve a language pair; a side with one language need not be named."""
        source, target = source or self.usual_pair[0], target or self.usual_pair[1]
        asked = (source, target)
        prompt: tuple[int, ...] = ()
        if self.prompts:
            source = choose_language(source, {first for first, _ in self.prompts}, "source")
            target = choose_language(
                target, {to for by, to in self.prompts if by == source}, "target"
            )
            prompt = self.prompts[source, target]
        own = other = LanguageTokens()
        if self.sources:
            own = self.sources[source := choose_language(source, self.sources, "source")]
        if self.targets:
            other = self.targets[target := choose_language(target, self.targets, "target")]
        before = (*prompt, *other.before, *own.before)
        source_tag = asked[0] or source
        target_tag = asked[1] or target
        languages = (
            source_tag and standard_tag(source_tag),
            target_tag and standard_tag(target_tag),
        )
        return Frame(source, target, before, (self.eos_id, *own.after), other.forced, languages)
