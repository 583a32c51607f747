"""M2M100 and NLLB, which tag the source with its language and start the target with its own."""

import re
from dataclasses import replace
from pathlib import Path

from cubemt.checkpoints.families.bart import BartStyle, bart_config
from cubemt.checkpoints.families.base import Settings
from cubemt.checkpoints.folder import read_json
from cubemt.models.config import TransformerConfig
from cubemt.text.tokenizer import LanguageTokens, Tokenizer
from cubemt.text.vocabulary import SentencePieceVocabulary, TokenizerFileVocabulary, Vocabulary

# M2M100's language tokens follow its vocabulary in this order, which its files do not record.
_LANGUAGES = {
    "m2m100": "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga "
    "gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk "
    "ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th "
    "tl tn tr uk ur uz vi wo xh yi yo zh zu",
    "wmt21": "en ha is ja cs ru zh de",
}
_NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


class M2M100(BartStyle):
    titles = ("M2M100", "NLLB")
    model_types = ("m2m_100",)

    def tokenizer(self, folder: Path, settings: Settings) -> Tokenizer:
        options = read_json(folder / "tokenizer_config.json", optional=True)
        vocabulary: Vocabulary
        if (folder / "vocab.json").exists():
            ids = read_json(folder / "vocab.json")
            vocabulary = SentencePieceVocabulary(folder / "sentencepiece.bpe.model", ids)
            codes = _LANGUAGES[options.get("language_codes", "m2m100")].split()
            tags = {code: len(ids) + index for index, code in enumerate(codes)}
        else:  # NLLB
            vocabulary = TokenizerFileVocabulary(folder / "tokenizer.json")
            special = vocabulary.special
            tags = {code: tag for code, tag in special.items() if _NLLB_CODE.fullmatch(code)}
        if options.get("legacy_behaviour"):
            sources = {code: LanguageTokens(after=(tag,)) for code, tag in tags.items()}
        else:
            sources = {code: LanguageTokens(before=(tag,)) for code, tag in tags.items()}
        return Tokenizer(
            vocabulary,
            vocabulary,
            bos_id=settings["decoder_start_token_id"],
            eos_id=settings["eos_token_id"],
            sources=sources,
            targets={code: LanguageTokens(forced=(tag,)) for code, tag in tags.items()},
        )

    def config(self, settings: Settings, tokenizer: Tokenizer) -> TransformerConfig:
        return replace(bart_config(settings), positions="m2m100", pre_norm=True)
