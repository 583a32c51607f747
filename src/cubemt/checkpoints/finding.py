"""Finding a model's folder, on the disk or on the Hugging Face hub."""

import fnmatch
import os
import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from cubemt.checkpoints.folder import WEIGHTS, weight_files
from cubemt.errors import ModelError, first_line

HUB_TIMEOUT = 30  # seconds, for each of its first answers
_VOCABULARIES = ("*.spm", "spiece.model", "sentencepiece.bpe.model", "tokenizer.json")
_NEEDED = ("*.json", *_VOCABULARIES, "*.safetensors", "*.bin")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def _expanded(name: str | os.PathLike[str]) -> Path:
    with suppress(RuntimeError):  # no such user
        return Path(name).expanduser()
    return Path(name)


def _is_empty(path: Path) -> bool:
    """A crash can leave a finished download so."""
    return path.is_file() and path.stat().st_size == 0


def _is_complete(folder: Path) -> bool:
    if any(_is_empty(path) for pattern in _NEEDED for path in folder.glob(pattern)):
        return False
    weights = weight_files(folder)
    has_vocabulary = any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)
    return has_vocabulary and bool(weights) and all(path.exists() for path in weights)


def lasting_name(model: str | os.PathLike[str]) -> str:
    """Name a model so that it is found from any working directory."""
    folder = _expanded(model)
    return str(folder.absolute()) if folder.is_dir() else os.fspath(model)


def find_folder(model: str | os.PathLike[str]) -> Path:
    """Return a model's folder, downloading a Hugging Face model unless it is cached."""
    name = os.fspath(model)
    folder = _expanded(name)
    if name and folder.is_dir():
        return folder
    if folder.is_file():
        raise ModelError(f"model {name!r} is a file; name the folder that holds the model")
    missing = f"model {name!r} is not a folder{_suggestion(folder)}"
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(f"{missing}, nor a Hugging Face name")
    try:
        if cached := _cached(name):
            return cached
        if "/" not in name or not folder.parent.is_dir():
            return _download(name)
    except Exception as error:  # the hub's, its HTTP client's, or the disk's
        raise ModelError(f"{missing}, and could not be downloaded: {_advice(error)}") from error
    raise ModelError(
        f"{missing}. It was taken for a path, as {folder.parent}/ exists; "
        f"if it is a Hugging Face name, run `hf download {name}` first"
    )


def _suggestion(missing: Path) -> str:
    with suppress(OSError):
        folders = [path.name for path in missing.parent.iterdir() if path.is_dir()]
        for close in get_close_matches(missing.name, folders, 1):
            return f" (did you mean {str(missing.parent / close)!r}?)"
    return ""


def _advice(error: Exception) -> str:
    from huggingface_hub import constants

    if isinstance(error, ModelError):
        return str(error)
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):  # the hub does not tell a private model from a missing one
        return (
            f"the hub has no such model, or none that you may read (HTTP {status}). Check the "
            "name; for a private or gated model, get access and set HF_TOKEN to a valid token"
        )
    if status:
        return f"the hub answered HTTP {status}; try again later"
    if constants.HF_HUB_OFFLINE:
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    if isinstance(error, OSError) and error.errno:
        return f"{error}; set HF_HOME to a folder that can be written and has room"
    return (
        f"{constants.ENDPOINT} did not answer properly ({first_line(error)}). "
        "Check the connection and any proxy, or copy the model to a folder"
    )


def _cached(name: str) -> Path | None:
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and _is_complete(Path(config).parent):
        return Path(config).parent
    return None


def _download(name: str) -> Path:
    """Fetch file by file, because `snapshot_download` lists them without a time limit."""
    import huggingface_hub as hub

    listing = hub.model_info(name, timeout=HUB_TIMEOUT).siblings or []
    files = [file.rfilename for file in listing if "/" not in file.rfilename]
    if "config.json" not in files:
        raise ModelError("its repository has no config.json")
    # Files may be gated or blocked where their list is not, and a download retries for minutes.
    hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=HUB_TIMEOUT)
    kind = (
        "model*.safetensors"
        if any(file.startswith(WEIGHTS[0]) for file in files)
        else "pytorch_model*.bin"
    )
    folder = Path(hub.hf_hub_download(name, "config.json")).parent  # named after its commit
    # The weights come last: with them in the cache, the rest is known to be there.
    for pattern in ("*.json", *_VOCABULARIES, kind):
        for file in fnmatch.filter(files, pattern):
            again = _is_empty(folder / file)
            hub.hf_hub_download(name, file, revision=folder.name, force_download=again)
    return folder
