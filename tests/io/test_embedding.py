import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest

from amiss import AmissError
from amiss.io import embedding

TEXTS = ["The cat sleeps.", "A kitten is napping.", "Interest rates rose.", "", "\ud800 x", "猫", "so " * 900]


@pytest.fixture(autouse=True)
def fresh_and_offline(monkeypatch):
    monkeypatch.setattr(embedding, "_loaded", {})
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a network call"))


@pytest.fixture
def folder(minilm, tmp_path):
    """The real network and tokenizer, in a folder with no settings."""
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "model.onnx").write_bytes((embedding.cached(minilm) / "onnx/model.onnx").read_bytes())
    (tmp_path / "tokenizer.json").symlink_to(embedding.cached(minilm) / "tokenizer.json")
    yield tmp_path
    (tmp_path / "model.onnx").unlink()  # 90 MB


def test_unit_rows_carry_meaning_whatever_their_batch(minilm, monkeypatch):
    monkeypatch.setattr(embedding, "TEXTS_AT_ONCE", 9)
    embed = embedding.load(embedding.resolve(minilm))
    vectors = embed(TEXTS * 2)
    assert (vectors.shape, vectors.dtype, embed([]).shape) == ((14, 384), np.float32, (0, 384))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(vectors, [embed([text])[0] for text in TEXTS] * 2, atol=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[2]


def test_threads_share_one_model(minilm):
    with ThreadPoolExecutor(4) as pool:
        (embed,) = set(pool.map(embedding.load, [embedding.resolve(minilm)] * 4))
        vectors = np.vstack(list(pool.map(embed, [[text] for text in TEXTS])))
    np.testing.assert_allclose(vectors, embed(TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    ("pooling", "tokens"),
    [({}, slice(None)), ({"pooling_mode_cls_token": True}, [0]), ({"pooling_mode": "lasttoken"}, [-1])],
)
def test_a_folders_pooling_and_length_are_honoured(folder, pooling, tokens):
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    found = embedding.load(embedding.resolve(str(folder)))(["Hello world, and more"])[0]
    onnxruntime = sys.modules["onnxruntime"]  # as load imported it, with telemetry off
    ids = np.array([[101, 7592, 2088, 102]])  # [CLS] hello world [SEP]
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)[0][0, tokens].mean(0)
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", "junk", "cannot read .*model.onnx"),
        ("tokenizer.json", "{}", "cannot read .*tokenizer.json"),
        ("config.json", "{", "cannot read .*config.json"),
        ("1_Pooling/config.json", '{"pooling_mode": "median"}', "pooling .*median"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "dense layer"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(folder, file, content, message):
    (folder / file).unlink(missing_ok=True)
    (folder / file).write_text(content)
    with pytest.raises(AmissError, match=message):
        embedding.load(embedding.resolve(str(folder)))


def test_a_folder_is_stored_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    assert embedding.resolve("mine").name == str(tmp_path.resolve() / "mine")
    assert embedding.resolve("owner/model").name == "owner/model"


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for name, message in [
        (str(tmp_path), "lacks tokenizer.json"),
        (str(tmp_path / "gone"), "not a folder; give"),
        ("", "not a folder; give"),
        ("owner/model", "check the name and the connection"),
    ]:
        with pytest.raises(AmissError, match=message):
            embedding.load(embedding.resolve(name))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(AmissError, match=r'pip install "\.\[embed\]"'):
        embedding.load(embedding.resolve("owner/model"))
