"""Models on disk: cubemt's own format, and Hugging Face's mapped onto cubemt's modules."""
