"""Opening any model that cubemt reads."""

import os

from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.finding import find_folder
from cubemt.checkpoints.huggingface import read_huggingface
from cubemt.checkpoints.native import DESCRIPTION, read_native
from cubemt.errors import CubemtError, ModelError, first_line


def open_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    """Read the settings and vocabularies of a folder or a Hugging Face name."""
    folder = find_folder(model)
    try:
        checkpoint = (read_native if (folder / DESCRIPTION).exists() else read_huggingface)(folder)
    except CubemtError:
        raise
    except FileNotFoundError as error:
        raise ModelError(f"{model} is not a whole model: {error.filename} is missing") from None
    except KeyError as error:
        raise ModelError(f"{model} is corrupt: its files lack {error}") from None
    except Exception as error:  # tokenizers raises plain Exception
        raise ModelError(f"{model} is corrupt: {first_line(error)}") from error
    tokenizer, config = checkpoint.tokenizer, checkpoint.config
    if (
        tokenizer.source.size > config.source_vocab_size
        or tokenizer.target.size > config.target_vocab_size
    ):
        raise ModelError(f"{model} is corrupt: its vocabulary is larger than its embeddings")
    return checkpoint
