"""Sentence-embedding models, from a folder or the Hugging Face hub, run on ONNX Runtime."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from amiss.errors import AmissError, log
from amiss.extras import require
from amiss.record import Record

Singles: TypeAlias = NDArray[np.float32]

NETWORKS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
# All that is ever downloaded: weights and settings, no code. Large networks keep their weights beside them.
FILES = (
    *(network + weights for network in NETWORKS for weights in ("", "_data", ".data")),
    TOKENIZER,
    "config.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "modules.json",
    "1_Pooling/config.json",
)
EXAMPLE = "Xenova/all-MiniLM-L6-v2"
USUAL_LENGTH = 512  # tokens, for a model that states no limit
BATCH_TOKENS = 1024
TEXTS_AT_ONCE = 8192  # bounds the memory that tokens take

# From (texts, tokens, d) to (texts, d), by sentence-transformers' names, in the order that it joins them.
POOLINGS: dict[str, Callable[[Singles], Any]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=1) / np.sqrt(tokens.shape[1]),
    "weightedmean": lambda tokens: np.average(tokens, axis=1, weights=np.arange(tokens.shape[1]) + 1),
    "lasttoken": lambda tokens: tokens[:, -1],
}

_loaded: dict["EmbeddingModel", "Embedder"] = {}
_loading = threading.Lock()


class EmbeddingModel(Record):
    """What a model file stores of its embedding model. The settings apply where that model's own folder is silent."""

    name: str  # a folder's absolute path, or else the hub name
    pooling: tuple[str, ...]
    max_tokens: int | None  # None for the tokenizer's limit

    def describe(self) -> str:
        return self.name


def resolve(name: str) -> EmbeddingModel:
    path = Path(name).expanduser()
    return EmbeddingModel(str(path.resolve()) if name and path.is_dir() else name, ("mean",), None)


def load(model: EmbeddingModel) -> "Embedder":
    """The model, loaded once a process."""
    with _loading:
        if model not in _loaded:
            _runtime()  # before a download that would be of no use
            _loaded[model] = Embedder(_folder(model.name))
        return _loaded[model]


class Embedder:
    """Turns texts into unit vectors. Several threads may call it at once."""

    def __init__(self, folder: Path) -> None:
        if not _is_complete(folder):
            raise AmissError(
                f"{folder} lacks {TOKENIZER} or {' / '.join(NETWORKS)}; "
                f"choose a model that is exported to ONNX, such as {EXAMPLE}"
            )
        self._poolings = _poolings(folder)
        self._tokenizer = _tokenizer(folder)
        self._session = _session(folder)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = _output(folder, [each.name for each in self._session.get_outputs()])
        try:
            self.dimension: int = self._embed(self._tokenize(["a"])).shape[1]
        except KeyError as error:
            raise AmissError(
                f"the network in {folder} wants the input {error}; choose a sentence encoder, such as {EXAMPLE}"
            ) from error

    def __call__(self, texts: Sequence[str]) -> Singles:
        """One unit row a text, shape (n, d). A text is cut at the model's maximum length."""
        vectors = np.empty((len(texts), self.dimension), np.float32)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            tokens = self._tokenize(texts[start : start + TEXTS_AT_ONCE])
            for batch in _batches([len(each) for each in tokens]):
                vectors[start + batch] = self._embed([tokens[row] for row in batch])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's token ids: at least one, though some tokenizers give an empty text none."""
        valid = [text.encode(errors="replace").decode() for text in texts]  # no lone surrogates
        return [encoding.ids or [0] for encoding in self._tokenizer.encode_batch(valid)]

    def _embed(self, tokens: list[list[int]]) -> Singles:
        """The pooled vectors of texts that have the same number of tokens."""
        ids = np.array(tokens, np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        output: Singles = self._session.run([self._output], {name: known[name] for name in self._inputs})[0]
        return output if output.ndim == 2 else np.hstack([pool(output) for pool in self._poolings])


def _batches(lengths: list[int]) -> Iterator[NDArray[np.intp]]:
    """Positions of texts of equal length, so that no work goes on padding and none can leak into a vector."""
    for length in set(lengths):
        rows = np.flatnonzero(np.equal(lengths, length))
        size = max(1, BATCH_TOKENS // length)
        yield from np.split(rows, range(size, len(rows), size))


def _folder(name: str) -> Path:
    """Where the model's files are, after a download if they are not yet on this machine."""
    if Path(name).is_absolute() and Path(name).is_dir():
        return Path(name)
    hub = require("huggingface_hub", "embed")
    errors = require("huggingface_hub.errors", "embed")
    try:
        return cached(name) or _download(hub, name)
    except errors.HFValidationError as error:
        raise AmissError(
            f"the embedding model {name!r} is not a folder; give a folder or a hub name, such as {EXAMPLE}"
        ) from error


def cached(name: str) -> Path | None:
    """The model's folder in the local hub cache, if all of it is there. Makes no network call."""
    hub = require("huggingface_hub", "embed")
    try:
        folder = Path(hub.snapshot_download(name, allow_patterns=list(FILES), local_files_only=True))
    except FileNotFoundError:
        return None
    return folder if _is_complete(folder) else None


def _download(hub: Any, name: str) -> Path:
    log.info("downloading the embedding model %s", name)
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(FILES)))
    except (OSError, hub.utils.httpx.HTTPError) as error:
        raise AmissError(
            f"the embedding model {name!r} is not a folder, and the hub did not supply it "
            f"({type(error).__name__}); check the name and the connection, or give the model's folder"
        ) from error


def _is_complete(folder: Path) -> bool:
    return (folder / TOKENIZER).is_file() and any((folder / network).is_file() for network in NETWORKS)


def _damaged(path: Path, error: Exception) -> AmissError:
    return AmissError(f"cannot read {path} ({' '.join(str(error).split())}); download or export it again")


def _settings(path: Path) -> Any:
    """The content of an optional JSON file."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise _damaged(path, error) from error


def _maximum_length(folder: Path) -> int:
    """The most tokens that the model takes. A tokenizer with no limit states a huge one."""
    trained = _settings(folder / "sentence_bert_config.json").get("max_seq_length")
    stated = _settings(folder / "tokenizer_config.json").get("model_max_length")
    positions = _settings(folder / "config.json").get("max_position_embeddings")
    length = trained or (stated if stated and stated < 1e6 else USUAL_LENGTH)
    return int(min(length, positions or length))


def _poolings(folder: Path) -> list[Callable[[Singles], Any]]:
    """The poolings that the model names, as `pooling_mode` or as flags like `pooling_mode_cls_token`."""
    path = folder / "1_Pooling/config.json"
    settings = _settings(path)
    flagged = [
        mode
        for mode in POOLINGS
        if any(settings.get(f"pooling_mode_{mode}{ending}") for ending in ("", "_token", "_tokens"))
    ]
    modes = np.atleast_1d(settings.get("pooling_mode") or flagged or "mean").tolist()
    if not POOLINGS.keys() >= set(modes):
        raise AmissError(f"{path} asks for the pooling {modes}; choose a model with {', '.join(POOLINGS)}")
    return [POOLINGS[mode] for mode in modes]


def _output(folder: Path, outputs: list[str]) -> str:
    """The network's finished sentence vector if it has one, else its token vectors."""
    if "sentence_embedding" in outputs:
        return "sentence_embedding"
    if any(module["type"].endswith("Dense") for module in _settings(folder / "modules.json")):
        raise AmissError(
            f"the model in {folder} ends in a dense layer that its ONNX file leaves out; "
            f"export it with the output sentence_embedding, or choose another, such as {EXAMPLE}"
        )
    return "last_hidden_state" if "last_hidden_state" in outputs else outputs[0]


def _tokenizer(folder: Path) -> Any:
    tokenizers = require("tokenizers", "embed")
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    except (OSError, ValueError) as error:
        raise _damaged(folder / TOKENIZER, error) from error
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_length=_maximum_length(folder))
    return tokenizer.compile()


def _runtime() -> Any:
    """ONNX Runtime, which reports its use to Microsoft unless it is told otherwise before it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", "embed")


def _session(folder: Path) -> Any:
    runtime = _runtime()
    errors = runtime.capi.onnxruntime_pybind11_state  # they share no base class
    path = next(folder / network for network in NETWORKS if (folder / network).is_file())
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    try:
        return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except (
        errors.Fail,
        errors.InvalidArgument,
        errors.InvalidGraph,
        errors.InvalidProtobuf,
        errors.NoSuchFile,
        errors.NotImplemented,
        errors.RuntimeException,
    ) as error:
        raise _damaged(path, error) from error
