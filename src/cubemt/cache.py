"""Keeping what is slow to make. An entry that is missing, stale or damaged is only a miss."""

import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_CHECKSUM = 4  # bytes, at the start of a file


def user_folders() -> list[Path]:
    """The user's cache folder, unless the user has no home."""
    with suppress(RuntimeError):
        return [Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "cubemt"]
    return []


class Entry:
    """A file in any of some folders. `version` names all that its content depends on."""

    def __init__(self, folders: Sequence[Path], name: str, version: str = "") -> None:
        self._paths = [folder / name for folder in folders]
        self._seed = zlib.crc32(f"{name} {version}".encode())

    def _checksum(self, content: bytes) -> bytes:
        return zlib.crc32(content, self._seed).to_bytes(_CHECKSUM)

    def read(self) -> bytes | None:
        for path in self._paths:
            with suppress(OSError), path.open("rb", buffering=0) as file:
                checksum = file.read(_CHECKSUM)
                content = file.read()
                if checksum == self._checksum(content):
                    return content
        return None

    def write(self, content: bytes) -> None:
        """Use the first folder that allows it. A reader that sees half a file has a miss."""
        for path in self._paths:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._checksum(content) + content)
                return
            except OSError:
                with suppress(OSError):
                    path.unlink()  # give a full disk its space back
