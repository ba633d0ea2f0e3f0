"""Sentence-embedding models, from a folder or the Hugging Face hub, run on ONNX Runtime."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Singles
from amiss.core.extras import require
from amiss.errors import AmissError, log
from amiss.schema.schema import EmbeddingModel
from amiss.text import embedding_files as files
from amiss.text.embedding_files import EXAMPLE, Settings

BATCH_TOKENS = 1024  # go through the network at a time
TEXTS_AT_ONCE = 8192  # bounds the memory that tokens take
FINGERPRINT_TEXT = "The payment of 42 euros failed twice on Tuesday."
FINGERPRINT_LENGTH = 32  # dimensions of that text's vector are stored
FINGERPRINT_TOLERANCE = 0.05  # of its norm: far more than rounding on another processor

# From (texts, tokens, d) to (texts, d), by sentence-transformers' names.
POOLINGS: dict[str, Callable[[Singles], Any]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=1) / np.sqrt(tokens.shape[1]),
    "weightedmean": lambda tokens: np.average(tokens, axis=1, weights=np.arange(tokens.shape[1]) + 1),
    "lasttoken": lambda tokens: tokens[:, -1],
}

ONLY_FATAL = 4  # ONNX Runtime's level of logging. Failures arrive as exceptions.

_loaded: dict[EmbeddingModel, "Embedder"] = {}
_loading = threading.Lock()


def identify(name: str) -> EmbeddingModel:
    """What `fit` stores of the model: its settings, and a fingerprint by which to notice if it is ever replaced."""
    settings = resolve(name)
    embedder = Embedder(settings)  # not one loaded earlier, whose files may have changed since
    model = settings.replace(fingerprint=tuple(embedder.fingerprint.tolist()))
    with _loading:
        _loaded[model] = embedder
    return model


def resolve(name: str) -> EmbeddingModel:
    """Find the pooling and the length that the model's makers chose, so that `load` need never ask again.

    An ONNX export often leaves them out, but names the model that it was exported from, whose settings tell.
    """
    path = Path(name).expanduser()
    if name and path.is_dir():
        name = str(path.resolve())
    folder = _folder(name)
    settings = files.settings_of(folder)
    if settings.pooling:  # the makers' own folder, whose source is only the model that they began training from
        return EmbeddingModel(name, settings.pooling, settings.max_tokens())

    source = files.source_settings(settings.source) if settings.source else None
    max_tokens = settings.max_tokens(source.max_tokens() if source else None)
    if source and source.pooling and not source.has_dense_layer:
        return EmbeddingModel(name, source.pooling, max_tokens)
    if not Network(folder).is_pooled:
        if source and source.has_dense_layer:
            raise _lacks_dense_layer(name)
        raise _lacks_pooling(name, settings, source)
    if settings.source and not source and not settings.trained_tokens:
        log.warning(f"Could not fetch the settings of {settings.source}, so texts are cut at {max_tokens:,} tokens.")
    return EmbeddingModel(name, (), max_tokens)


def load(model: EmbeddingModel) -> "Embedder":
    """The model, loaded once a process."""
    with _loading:
        if model not in _loaded:
            _loaded[model] = Embedder(model)
        return _loaded[model]


class Network:
    """A model's ONNX file. It gives either a vector for each text, or one for each token, which must be pooled."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._session = _session(folder)
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = next(name for name in ("sentence_embedding", "last_hidden_state", *outputs) if name in outputs)
        self.is_pooled = self(np.zeros((1, 3), np.int64)).ndim == 2

    def __call__(self, ids: NDArray[np.int64]) -> Singles:
        """From token ids, shape (texts, tokens), to (texts, d) if the network pools, else to (texts, tokens, d)."""
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        unknown = [name for name in self._inputs if name not in inputs]
        if unknown:
            raise AmissError(
                f"the network in {self._folder} wants the input {unknown[0]!r}; "
                f"choose a sentence encoder, such as {EXAMPLE}"
            )
        output: Singles = self._session.run([self._output], {name: inputs[name] for name in self._inputs})[0]
        return output


class Embedder:
    """Turns texts into unit vectors. Several threads may call it at once."""

    def __init__(self, model: EmbeddingModel) -> None:
        folder = _folder(model.name)
        settings = files.settings_of(folder)
        self._poolings = [POOLINGS[mode] for mode in settings.pooling or model.pooling]
        self._tokenizer = _tokenizer(folder, settings.max_tokens(model.max_tokens))
        self._network = Network(folder)
        if not self._network.is_pooled and settings.has_dense_layer:
            raise _lacks_dense_layer(model.name)
        if not self._network.is_pooled and not self._poolings:
            raise AmissError(f"the network in {folder} no longer gives sentence vectors; restore it, or fit again")
        vector = self._embed(self._tokenize([FINGERPRINT_TEXT]))[0]
        self.dimension = len(vector)
        self.fingerprint = vector[:FINGERPRINT_LENGTH] / np.linalg.norm(vector)
        if model.fingerprint and not _are_alike(np.array(model.fingerprint, np.float32), self.fingerprint):
            raise AmissError(
                f"the embedding model {model.name} gives other vectors than it gave at fit; "
                f"restore its earlier files in {folder}, or fit again"
            )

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
        output = self._network(np.array(tokens, np.int64))
        return output if self._network.is_pooled else np.hstack([pool(output) for pool in self._poolings])


def _are_alike(stored: Singles, current: Singles) -> bool:
    tolerance = FINGERPRINT_TOLERANCE * np.linalg.norm(stored)
    return stored.shape == current.shape and bool(np.linalg.norm(stored - current) <= tolerance)


def _batches(lengths: list[int]) -> Iterator[NDArray[np.intp]]:
    """Positions of texts of equal length, so that no work goes on padding and none can leak into a vector."""
    for length in set(lengths):
        rows = np.flatnonzero(np.equal(lengths, length))
        size = max(1, BATCH_TOKENS // length)
        yield from np.split(rows, range(size, len(rows), size))


def _folder(name: str) -> Path:
    _runtime()  # before a download that would be of no use
    return files.model_folder(name)


def _lacks_pooling(name: str, settings: Settings, source: Settings | None) -> AmissError:
    problem = f"the embedding model {name} does not say how its token vectors are pooled"
    remedy = f"give a folder with the model and its makers' {files.POOLING}, "
    remedy += 'such as {"pooling_mode": "cls"} or {"pooling_mode": "mean"}'
    if settings.source and source:
        problem += f", nor does its source, {settings.source}"
    elif settings.source:
        problem += f", and the hub did not supply the settings of its source, {settings.source}"
        remedy += ", or check the connection"
    return AmissError(f"{problem}; {remedy}")


def _lacks_dense_layer(name: str) -> AmissError:
    return AmissError(
        f"the embedding model {name} ends in a dense layer that its ONNX file leaves out; "
        f"export it with the output sentence_embedding, or choose another, such as {EXAMPLE}"
    )


def _tokenizer(folder: Path, max_tokens: int) -> Any:
    tokenizers = require("tokenizers", "embed")
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / files.TOKENIZER))
    except (OSError, ValueError) as error:
        raise files.damaged(folder / files.TOKENIZER, error) from error
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
    return tokenizer.compile()


def _runtime() -> Any:
    """ONNX Runtime, which reports its use to Microsoft unless it is told otherwise before it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", "embed")


def _session(folder: Path) -> Any:
    runtime = _runtime()
    errors = runtime.capi.onnxruntime_pybind11_state  # they share no base class
    path = next(folder / network for network in files.NETWORKS if (folder / network).is_file())
    options = runtime.SessionOptions()
    options.log_severity_level = ONLY_FATAL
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
        raise files.damaged(path, error) from error
