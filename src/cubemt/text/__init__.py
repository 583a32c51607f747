"""Text on its way to and from a model: lines, sentences, languages and tokens."""
