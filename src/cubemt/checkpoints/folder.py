"""Finding a model's folder, and reading its settings and tensors as data, never as code."""

import json
import os
import re
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from cubemt.errors import ModelError, first_line

Tensors = dict[str, Callable[[], Tensor]]  # each is read when it is called

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_VOCABULARIES = ("*.spm", "spiece.model", "sentencepiece.bpe.model", "tokenizer.json")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    if optional and not path.exists():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is corrupt: {error}") from None


def _weight_files(folder: Path) -> list[Path]:
    for name in _WEIGHTS:
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            shards = set(read_json(index)["weight_map"].values())
            return [folder / Path(shard).name for shard in sorted(shards)]
    return []


def _read_safetensor(path: Path, name: str) -> Tensor:
    # One mapping for each tensor, so that the pages of those already read are released.
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)


def open_tensors(folder: Path) -> Tensors:
    if not (paths := _weight_files(folder)):
        raise ModelError(f"{folder} has neither {' nor '.join(_WEIGHTS)}")
    tensors: Tensors = {}
    for path in paths:
        try:
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    names = file.keys()
                tensors |= {name: partial(_read_safetensor, path, name) for name in names}
            else:
                stored = torch.load(path, map_location="cpu", weights_only=True)
                tensors |= {name: tensor.detach for name, tensor in stored.items()}
        except FileNotFoundError:
            raise ModelError(f"{path} is missing") from None
        except Exception as error:  # the readers' exceptions share no narrower base
            kind = type(error).__name__
            raise ModelError(f"{path} is corrupt, or holds more than tensors ({kind})") from error
    return tensors


def _is_complete(folder: Path) -> bool:
    weights = _weight_files(folder)
    has_vocabulary = any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)
    return has_vocabulary and bool(weights) and all(path.exists() for path in weights)


def lasting_name(model: str | os.PathLike[str]) -> str:
    """Name a model so that it is found from any working directory."""
    folder = Path(model).expanduser()
    return str(folder.absolute()) if folder.is_dir() else os.fspath(model)


def find_folder(model: str | os.PathLike[str]) -> Path:
    """Return a model's folder, downloading a Hugging Face model unless it is cached."""
    name = os.fspath(model)
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if folder.exists() or not _HUB_NAME.fullmatch(name):
        raise ModelError(f"model {name!r} is not a folder or a Hugging Face name")
    try:
        return _from_hub(name)
    except Exception as error:  # the hub's, its HTTP client's, or the disk's
        raise ModelError(
            f"model {name!r} is not a folder, and could not be downloaded: {first_line(error)}"
        ) from error


def _from_hub(name: str) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(name, "config.json")
    if isinstance(cached, str) and _is_complete(Path(cached).parent):
        return Path(cached).parent
    files = [file for file in hub.list_repo_files(name) if "/" not in file]
    kind = (
        "model*.safetensors"
        if any(file.startswith(_WEIGHTS[0]) for file in files)
        else "pytorch_model*.bin"
    )
    # The weights come last: with them in the cache, the rest is known to be there.
    for patterns in (("*.json", *_VOCABULARIES), (kind,)):
        wanted = [file for file in files if any(fnmatch(file, pattern) for pattern in patterns)]
        folder = hub.snapshot_download(name, allow_patterns=wanted)
    return Path(folder)
