"""A model's files, from the hub or from a folder, and what identifies them."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import constants, snapshot_download
from safetensors import SafetensorError, safe_open

from cbir_dist.errors import UsageError

_FILES = ["config.json", "*.safetensors", "tokenizer.json"]


class Weights:
    """`model` is a folder or a name on the hub, where `commit` pins it. `needed` are its other files."""

    def __init__(self, model: str, commit: str = "", needed: Sequence[str] = ()) -> None:
        self.model, self.commit = model, ""
        self.folder = Path(os.path.expanduser(model))
        with self.reading():
            if not self.folder.is_dir():
                self.folder = _download(model, commit, needed)
                self.commit = self.folder.name
            if lacking := _lacking(self.folder, needed):
                raise ValueError(f"it has no {lacking}")
            self.config: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
            self._paths = sorted(self.folder.glob("*.safetensors"))
            files = [safe_open(path, "numpy") for path in self._paths]
            self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> np.ndarray:
        return self._files[name].get_tensor(name).astype(np.float32, copy=False)

    def rows(self, name: str, numbers: Sequence[int]) -> np.ndarray:
        """Some rows of a table. The rest of it stays on disk."""
        table = self._files[name].get_slice(name)
        return np.vstack([table[number : number + 1] for number in numbers]).astype(np.float32, copy=False)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the weights."""
        digest = hashlib.sha256()
        with self.reading():
            for path in self._paths:
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn what a missing, damaged or foreign model raises into one line."""
        try:
            yield
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise UsageError(
                f"Cannot load the model {self.model!r} ({cause}). Fetch it with `hf download {self.model}`, "
                "or name a folder that holds it as `model` in the recipe."
            ) from None


def _download(model: str, commit: str, needed: Sequence[str]) -> Path:
    """The hub's client shows the progress. A commit that is at hand needs no connection."""
    with suppress(OSError):
        if commit:
            folder = Path(
                snapshot_download(model, revision=commit, local_files_only=True, allow_patterns=_FILES)
            )
            if not _lacking(folder, needed):
                return folder
    # A huge timeout, set to mean "wait for good", overflows in the hub's HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    return Path(snapshot_download(model, revision=commit or None, allow_patterns=_FILES))


def _lacking(folder: Path, needed: Sequence[str]) -> str | None:
    return next((name for name in (*_FILES[:2], *needed) if not any(folder.glob(name))), None)
