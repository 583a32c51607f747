"""Character classes, for patterns compiled with regex.V1."""

# Scripts written without spaces, whose characters do not extend a neighbouring word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
SPACED_LETTER = rf"[\w--[{UNSPACED}]]"  # of a word that ends at a space
# Chinese and Japanese, which have no space even between sentences, and their punctuation.
IDEOGRAPHIC = r"\p{Han}\p{Hiragana}\p{Katakana}"
WIDE_PUNCTUATION = r"\u3000-\u303f\uff00-\uff65"
# What ends a sentence. Unicode leaves out the ellipsis and Tibetan's shad.
TERMINAL = r"\p{Sentence_Terminal}…\u0f0d-\u0f12"
