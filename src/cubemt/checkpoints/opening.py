"""Opening any model that cubemt reads."""

import os
from pathlib import Path

from cubemt.checkpoints import families
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.finding import find_folder
from cubemt.checkpoints.folder import open_tensors
from cubemt.checkpoints.native import DESCRIPTION, read_native
from cubemt.errors import CubemtError, ModelError, first_line


def _read_pretrained(folder: Path) -> Checkpoint:
    family, settings = families.identify(folder)
    tokenizer = family.tokenizer(folder, settings)
    config = family.config(settings, tokenizer)
    tensors, config = family.import_tensors(open_tensors(folder), config)
    stops_early = family.stops_early(settings)
    return Checkpoint(folder, config, tokenizer, tensors, stops_early, family=family)


def open_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    """Read the settings and vocabularies of a folder or a Hugging Face name."""
    folder = find_folder(model)
    read = read_native if (folder / DESCRIPTION).exists() else _read_pretrained
    try:
        checkpoint = read(folder)
    except CubemtError:
        raise
    except FileNotFoundError as error:
        raise ModelError(f"{model} is not a whole model: {error.filename} is missing") from None
    except KeyError as error:
        raise ModelError(f"{model} is corrupt: its files lack {error}") from None
    except Exception as error:  # tokenizers raises plain Exception
        raise ModelError(f"{model} is corrupt: {first_line(error)}") from error
    tokenizer = checkpoint.tokenizer
    config = checkpoint.config
    if (
        tokenizer.source.size > config.source_vocab_size
        or tokenizer.target.size > config.target_vocab_size
    ):
        raise ModelError(f"{model} is corrupt: its vocabulary is larger than its embeddings")
    return checkpoint
