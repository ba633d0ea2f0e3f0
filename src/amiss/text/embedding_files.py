"""An embedding model's files: where they are, on this machine or the Hugging Face hub, and what its settings say."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import msgspec

from amiss.core import json_text
from amiss.core.extras import require
from amiss.errors import AmissError, log
from amiss.schema.schema import Pooling

NETWORKS = "onnx/model.onnx", "model.onnx"
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
SETTINGS = "config.json", "tokenizer_config.json", "sentence_bert_config.json", "modules.json", POOLING
# All that is ever downloaded: weights and settings, no code. Large networks keep their weights beside them.
FILES = *(network + weights for network in NETWORKS for weights in ("", "_data", ".data")), TOKENIZER, *SETTINGS
EXAMPLE = "Xenova/all-MiniLM-L6-v2"
USUAL_MAX_TOKENS = 512  # for a model that states no limit
NO_LIMIT = 1e6  # a tokenizer states a length of this or more to say that it has no limit
# The flags by which sentence-transformers names its poolings, in the order that it joins them.
POOLING_FLAGS: dict[Pooling, str] = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


class Settings(msgspec.Struct, frozen=True):
    """What the small JSON files in a model's folder state. Any of them may be absent."""

    pooling: tuple[Pooling, ...]  # empty if none is stated
    trained_tokens: int | None  # the length at which the makers cut texts
    tokenizer_tokens: int
    positions: int | None  # the most tokens that the network can take
    has_dense_layer: bool  # after the pooling
    source: str | None  # the model from which this one was exported or trained

    def max_tokens(self, otherwise: int | None = None) -> int:
        """Where texts are cut: as this folder's makers say, else at `otherwise`, else at the tokenizer's limit."""
        length = self.trained_tokens or otherwise or self.tokenizer_tokens
        return min(length, self.positions or length)


def settings_of(folder: Path) -> Settings:
    """Read the settings in a model's folder."""
    stated = _setting(folder / "tokenizer_config.json", "model_max_length", float)
    modules = _read(folder / "modules.json", list[dict[str, Any]]) or []
    return Settings(
        pooling=_pooling(folder / POOLING),
        trained_tokens=_setting(folder / "sentence_bert_config.json", "max_seq_length", int),
        tokenizer_tokens=int(stated) if stated and stated < NO_LIMIT else USUAL_MAX_TOKENS,
        positions=_setting(folder / "config.json", "max_position_embeddings", int),
        has_dense_layer=any(str(module.get("type")).endswith("Dense") for module in modules),
        source=_setting(folder / "config.json", "_name_or_path", str),
    )


def model_folder(name: str) -> Path:
    """Where the model's files are, after a download if they are not yet on this machine."""
    folder = _folder(name, FILES, _is_complete)
    if not _is_complete(folder):
        raise AmissError(
            f"{folder} lacks {TOKENIZER} or {' / '.join(NETWORKS)}; "
            f"choose a model that is exported to ONNX, such as {EXAMPLE}"
        )
    return folder


def source_settings(name: str) -> Settings | None:
    """The settings of the model behind an export, or None if they cannot be had. No weights are downloaded."""
    try:
        folder = _folder(name, SETTINGS, lambda folder: (folder / POOLING).is_file())
    except AmissError:
        return None
    return settings_of(folder)


def cached(name: str, files: tuple[str, ...] = FILES) -> Path | None:
    """The model's folder in the local hub cache, if these files have been fetched. Makes no network call."""
    hub = require("huggingface_hub", "embed")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(files), local_files_only=True))
    except FileNotFoundError:
        return None


def damaged(path: Path, error: Exception) -> AmissError:
    """The error for a model's file that cannot be read."""
    return AmissError(f"cannot read {path} ({' '.join(str(error).split())}); download or export it again")


def _folder(name: str, files: tuple[str, ...], is_enough: Callable[[Path], bool]) -> Path:
    """The folder of this name, or else the hub's model. The hub is asked only if the cache does not hold enough."""
    if Path(name).is_absolute() and Path(name).is_dir():
        return Path(name)
    hub = require("huggingface_hub", "embed")
    errors = require("huggingface_hub.errors", "embed")
    try:
        folder = cached(name, files)
        if folder and is_enough(folder):
            return folder
        log.info("downloading the %s %s", "settings of" if files == SETTINGS else "embedding model", name)
        return Path(hub.snapshot_download(name, allow_patterns=list(files)))
    except errors.HFValidationError as error:
        raise AmissError(
            f"the embedding model {name!r} is not a folder; give a folder or a hub name, such as {EXAMPLE}"
        ) from error
    except (OSError, hub.utils.httpx.HTTPError) as error:
        raise AmissError(
            f"the embedding model {name!r} is not a folder, and the hub did not supply it "
            f"({type(error).__name__}); check the name and the connection, or give the model's folder"
        ) from error


def _is_complete(folder: Path) -> bool:
    return (folder / TOKENIZER).is_file() and any((folder / network).is_file() for network in NETWORKS)


def _read(path: Path, expected: Any) -> Any:
    """The content of a JSON file, which must be of the expected type, or None if there is no such file."""
    try:
        return msgspec.convert(json_text.decode(path.read_text("utf-8-sig")), expected) if path.is_file() else None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise damaged(path, error) from error


def _setting(path: Path, key: str, expected: Any) -> Any:
    """One value in a JSON file, or None if the file or the key is absent."""
    content = _read(path, msgspec.defstruct("Setting", [("value", expected | None, None)], rename={"value": key}))
    return None if content is None else content.value


def _pooling(path: Path) -> tuple[Pooling, ...]:
    """The poolings that the file names, as `pooling_mode` or by flags."""
    named = _setting(path, "pooling_mode", str | list[str])
    flagged = [mode for mode, flag in POOLING_FLAGS.items() if _setting(path, flag, bool | int)]
    modes = ([named] if isinstance(named, str) else named) or flagged
    if not POOLING_FLAGS.keys() >= set(modes):
        raise AmissError(f"{path} asks for the pooling {modes}; choose a model with {', '.join(POOLING_FLAGS)}")
    return cast(tuple[Pooling, ...], tuple(modes))
