"""The command line that the translation benchmarks share."""

import argparse
from pathlib import Path


def translation_parser(description: str) -> argparse.ArgumentParser:
    """A test set, a model and a language pair."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("-m", "--model", default="google-t5/t5-small")
    parser.add_argument("--from", dest="by", default="en")
    parser.add_argument("--to", default="de")
    return parser
