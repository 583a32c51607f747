"""Format 1 stores some modules and settings under other names than the code gives them."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

Value = TypeVar("Value")

# The code's name, and the stored one.
_MODULES = {"in_proj": "enter", "out_proj": "leave", "kv_proj": "keys_values", "lm_head": "output"}
_SETTINGS = {
    "source_vocab_size": "source_vocabulary",
    "target_vocab_size": "target_vocabulary",
    "banned_ids": "banned_words",
    "zero_id": "zero_word",
}
_NAME = re.compile(r"\w+")


def _renamed(named: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    def rename(match: re.Match[str]) -> str:
        return names.get(match[0], match[0])

    return {_NAME.sub(rename, key): value for key, value in named.items()}


def _inverted(names: Mapping[str, str]) -> dict[str, str]:
    return {stored: own for own, stored in names.items()}


def tensors_to_store(tensors: Mapping[str, Value]) -> dict[str, Value]:
    return _renamed(tensors, _MODULES)


def tensors_from_store(tensors: Mapping[str, Value]) -> dict[str, Value]:
    return _renamed(tensors, _inverted(_MODULES))


def settings_to_store(settings: Mapping[str, Any]) -> dict[str, Any]:
    return _renamed(settings, _SETTINGS)


def settings_from_store(settings: Mapping[str, Any]) -> dict[str, Any]:
    return _renamed(settings, _inverted(_SETTINGS))
