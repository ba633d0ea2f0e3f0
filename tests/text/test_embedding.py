import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest

import amiss
from amiss import AmissError
from amiss.text import embedding, embedding_files

TEXTS = ["The cat sleeps.", "A kitten is napping.", "Interest rates rose.", "", "\ud800 x", "猫", "so " * 900]
HELLO_WORLD = [101, 7592, 2088, 102]  # [CLS] hello world [SEP]
MEAN, CLS = ({"1_Pooling/config.json": {"pooling_mode": mode}} for mode in ("mean", "cls"))


def write(folder, settings):
    for file, content in settings.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(json.dumps(content))
    return folder


def token_vectors(folder, tokens):
    """What ONNX Runtime itself gives for one text. It is imported as amiss does it, with telemetry off."""
    ids = np.array([tokens])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return embedding._runtime().InferenceSession(folder / "model.onnx").run(None, inputs)[0][0]


def max_pooled_output():
    """Bytes that, appended to an ONNX file, add the output sentence_embedding: protobuf merges repeated messages."""

    def field(number, *parts):
        content = b"".join(parts)
        return bytes([number << 3 | 2, len(content)]) + content  # for contents of up to 127 bytes

    axes = field(5, field(1, b"axes"), b"\x40\x01\xa0\x01\x07")  # the list of integers [1]
    keepdims = field(5, field(1, b"keepdims"), b"\x18\x00\xa0\x01\x02")  # the integer 0
    node = field(
        1, field(1, b"last_hidden_state"), field(2, b"sentence_embedding"), field(4, b"ReduceMax"), axes, keepdims
    )
    output = field(12, field(1, b"sentence_embedding"), field(2, field(1, b"\x08\x01")))  # a tensor of floats
    return field(7, node, output)


@pytest.fixture(autouse=True)
def fresh_and_offline(monkeypatch):
    monkeypatch.setattr(embedding, "_loaded", {})
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a network call"))


@pytest.fixture
def folder(minilm, tmp_path):
    """The real network and tokenizer, in a folder with no settings."""
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "model.onnx").write_bytes((embedding_files.cached(minilm) / "onnx/model.onnx").read_bytes())
    (tmp_path / "tokenizer.json").symlink_to(embedding_files.cached(minilm) / "tokenizer.json")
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
    [
        ({"pooling_mode_mean_tokens": True}, slice(None)),
        ({"pooling_mode_cls_token": True}, [0]),
        ({"pooling_mode": "lasttoken"}, [-1]),
    ],
)
def test_a_folders_pooling_and_length_are_honoured(folder, pooling, tokens):
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    found = embedding.load(embedding.resolve(str(folder)))(["Hello world, and more"])[0]
    expected = token_vectors(folder, HELLO_WORLD)[tokens].mean(0)
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", "junk", "cannot read .*model.onnx"),
        ("tokenizer.json", "{}", "cannot read .*tokenizer.json"),
        ("config.json", "{", "cannot read .*config.json"),
        ("config.json", "[]", "cannot read .*config.json"),
        ("sentence_bert_config.json", '{"max_seq_length": "long"}', "cannot read .*max_seq_length"),
        ("1_Pooling/config.json", '{"pooling_mode": "median"}', "pooling .*median"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "dense layer"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(folder, file, content, message):
    write(folder, MEAN)
    (folder / file).unlink(missing_ok=True)
    (folder / file).write_text(content)
    with pytest.raises(AmissError, match=message):
        embedding.load(embedding.resolve(str(folder)))


def test_a_folder_is_stored_by_its_absolute_path(folder, monkeypatch):
    monkeypatch.chdir(write(folder, MEAN).parent)
    assert embedding.resolve(folder.name).name == str(folder.resolve())


def test_an_export_is_cut_where_its_makers_say_and_an_older_model_where_it_was(minilm):
    model = embedding.resolve(minilm)
    assert model == embedding.EmbeddingModel(minilm, ("mean",), 256)
    for stored, words in [(model, 254), (model.replace(max_tokens=None), 510)]:  # [CLS] and [SEP] are tokens too
        shorter, full, longer = embedding.load(stored)(["so " * count for count in (words - 1, words, words + 1)])
        np.testing.assert_allclose(longer, full, atol=1e-6)
        assert np.abs(shorter - full).max() > 1e-5


def test_the_sources_settings_are_stored_at_fit_and_not_needed_again(folder, tmp_path_factory, command):
    source = write(tmp_path_factory.mktemp("source"), CLS | {"sentence_bert_config.json": {"max_seq_length": 4}})
    write(folder, {"config.json": {"_name_or_path": str(source)}})
    texts = [f"{first} {second} and more" for first in "abcdefg" for second in "hijklmn"]
    fitted, new = amiss.fit(texts, embed=folder), ["Hello world, and more"]
    fitted.save(folder / "model.amiss")
    scores = fitted.check(new)["score"].tolist()
    shutil.rmtree(source)
    embedding._loaded.clear()
    assert amiss.load(folder / "model.amiss").check(new)["score"].tolist() == pytest.approx(scores)
    info = command("info", folder / "model.amiss").stdout
    assert f"embedding model: {folder.resolve()} (cls pooling, texts cut at 4 tokens)" in info
    expected = token_vectors(folder, HELLO_WORLD)[0]
    (embedder,) = embedding._loaded.values()
    found = embedder(new)[0]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize("changed", ["model.onnx", "1_Pooling/config.json"])
def test_an_embedding_model_that_was_replaced_after_fit_is_refused(folder, changed):
    texts = [f"{first} {second} and more" for first in "abcdefg" for second in "hijklmn"]
    amiss.fit(texts, embed=write(folder, MEAN)).save(folder / "model.amiss")
    original = (folder / changed).read_bytes()
    other = original + max_pooled_output() if changed == "model.onnx" else b'{"pooling_mode": "cls"}'
    (folder / changed).write_bytes(other)
    embedding._loaded.clear()
    with pytest.raises(AmissError, match=r"other vectors than it gave at fit; restore .* or fit again"):
        amiss.load(folder / "model.amiss").check(texts)
    (folder / changed).write_bytes(original)
    assert len(amiss.load(folder / "model.amiss").check(texts)) == len(texts)


def test_a_folder_that_states_its_pooling_takes_nothing_from_the_model_it_was_trained_from(folder, tmp_path_factory):
    base = write(tmp_path_factory.mktemp("base"), MEAN | {"sentence_bert_config.json": {"max_seq_length": 4}})
    write(
        folder,
        CLS | {"config.json": {"_name_or_path": str(base)}, "tokenizer_config.json": {"model_max_length": 10**30}},
    )
    model = embedding.resolve(str(folder))
    assert (model.pooling, model.max_tokens) == (("cls",), 512)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "does not say how its token vectors are pooled; give a folder .*1_Pooling/config.json"),
        ("owner/model", "did not supply the settings of its source, owner/model; .*check the connection"),
        ("tmp/", "did not supply the settings of its source, tmp/"),
        ({}, "pooled, nor does its source"),
        (MEAN | {"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "dense layer"),
    ],
)
def test_a_pooling_is_never_guessed(folder, tmp_path_factory, monkeypatch, source, message):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    name = str(write(tmp_path_factory.mktemp("source"), source)) if isinstance(source, dict) else source
    write(folder, {"config.json": {"_name_or_path": name}})
    with pytest.raises(AmissError, match=message):
        embedding.resolve(str(folder))


def test_a_network_that_gives_sentence_vectors_needs_no_pooling(folder, monkeypatch, caplog):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    write(folder, {"config.json": {"_name_or_path": "owner/model"}})
    original, expected = (folder / "model.onnx").read_bytes(), token_vectors(folder, HELLO_WORLD).max(axis=0)
    (folder / "model.onnx").write_bytes(original + max_pooled_output())
    model = embedding.resolve(str(folder))
    assert model.describe().endswith("(pooled by its own network, texts cut at 512 tokens)")
    assert "Could not fetch the settings of owner/model" in caplog.text
    np.testing.assert_allclose(
        embedding.load(model)(["Hello world"])[0], expected / np.linalg.norm(expected), atol=1e-5
    )
    (folder / "model.onnx").write_bytes(original)
    with pytest.raises(AmissError, match="no longer gives sentence vectors"):
        embedding.Embedder(model)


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
