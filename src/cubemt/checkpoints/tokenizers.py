"""The tokenisers and language tags of the Hugging Face families."""

import re
from pathlib import Path
from typing import Any

from cubemt.checkpoints.folder import read_json
from cubemt.text.languages import short_code
from cubemt.text.tokenizer import LanguageTokens, Tokenizer
from cubemt.text.vocabulary import SentencePieceVocabulary, TokenizerFileVocabulary, Vocabulary

Settings = dict[str, Any]

# M2M100's language tokens follow its vocabulary in this order, which its files do not record.
_M2M100_LANGUAGES = {
    "m2m100": "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga "
    "gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk "
    "ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th "
    "tl tn tr uk ur uz vi wo xh yi yo zh zu",
    "wmt21": "en ha is ja cs ru zh de",
}


def t5_tokenizer(folder: Path, settings: Settings) -> Tokenizer:
    vocabulary: Vocabulary
    if (folder / "spiece.model").exists():
        vocabulary = SentencePieceVocabulary(folder / "spiece.model")
    else:
        vocabulary = TokenizerFileVocabulary(folder / "tokenizer.json")
    prompts = {
        (pair[1], pair[2]): tuple(vocabulary.encode(task["prefix"].strip()))
        for name, task in (settings.get("task_specific_params") or {}).items()
        if (pair := re.fullmatch(r"translation_(\w+)_to_(\w+)", name))
    }
    start, end = settings.get("decoder_start_token_id") or 0, settings.get("eos_token_id", 1)
    return Tokenizer(vocabulary, vocabulary, start, end, prompts=prompts)


def _single_language(code: str | None) -> dict[str, LanguageTokens]:
    """OPUS-MT also names groups (`roa`, `ROMANCE`, `de+nl`), whose members it does not list."""
    return {code: LanguageTokens()} if code and len(short_code(code)) == 2 else {}


def marian_tokenizer(folder: Path, settings: Settings) -> Tokenizer:
    options = read_json(folder / "tokenizer_config.json", optional=True)
    source_ids = target_ids = read_json(folder / "vocab.json")
    if options.get("separate_vocabs"):
        target_ids = read_json(folder / "target_vocab.json")
    tags = [piece for piece in source_ids if piece.startswith(">>") and piece.endswith("<<")]
    targets = {tag[2:-2]: LanguageTokens(before=(source_ids[tag],)) for tag in tags}
    return Tokenizer(
        SentencePieceVocabulary(folder / "source.spm", source_ids, tags),
        SentencePieceVocabulary(folder / "target.spm", target_ids, tags),
        settings["decoder_start_token_id"],
        settings["eos_token_id"],
        sources=_single_language(options.get("source_lang")),
        targets=targets or _single_language(options.get("target_lang")),
    )


def m2m100_tokenizer(folder: Path, settings: Settings) -> Tokenizer:
    options = read_json(folder / "tokenizer_config.json", optional=True)
    vocabulary: Vocabulary
    if (folder / "vocab.json").exists():
        ids = read_json(folder / "vocab.json")
        vocabulary = SentencePieceVocabulary(folder / "sentencepiece.bpe.model", ids)
        codes = _M2M100_LANGUAGES[options.get("language_codes", "m2m100")].split()
        tags = {code: len(ids) + index for index, code in enumerate(codes)}
    else:  # NLLB
        vocabulary = TokenizerFileVocabulary(folder / "tokenizer.json")
        special = vocabulary.special.items()
        tags = {code: tag for code, tag in special if re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", code)}
    trailing = options.get("legacy_behaviour", False)
    return Tokenizer(
        vocabulary,
        vocabulary,
        settings["decoder_start_token_id"],
        settings["eos_token_id"],
        sources={
            code: LanguageTokens(after=(tag,)) if trailing else LanguageTokens(before=(tag,))
            for code, tag in tags.items()
        },
        targets={code: LanguageTokens(forced=(tag,)) for code, tag in tags.items()},
    )
