import math
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import HOME, OFFERS
from hypothesis import given
from hypothesis import strategies as st

import amiss
from amiss import samples
from amiss.text import corpus, embedding, masking, terms

METHODS = [{}, {"method": "mixture"}, {"method": "vmf"}, {"method": "vmf", "words": True}]


def grams(text):
    padded = f" {text} "
    return Counter(padded[at : at + n] for n in (1, 2, 3) for at in range(len(padded) - n + 1))


def words(text):
    return Counter(("word", word) for word in text.split())


def tf_idf(cut, text, texts, share):
    frequency = Counter(term for other in texts for term in cut(other))
    weights = {
        term: (1 + math.log(count)) * (1 + math.log((1 + len(texts)) / (1 + frequency[term])))
        for term, count in cut(text).items()
    }
    length = math.hypot(*weights.values()) / math.sqrt(share)
    return {term: weight / length for term, weight in weights.items()}


def vector(text, texts):
    known = {gram for other in texts for gram in grams(other)}
    unseen = np.mean([gram not in known for gram in grams(text)])
    return tf_idf(grams, text, texts, 0.25) | tf_idf(words, text, texts, 0.75), unseen


def naive_score(text, texts, vectors):
    own, unseen = vector(text, texts)
    cosines = sorted(sum(weight * other.get(gram, 0) for gram, weight in own.items()) for other in vectors)
    return 1 - np.mean(cosines[-3:]) + unseen


@given(st.lists(st.text(max_size=400), min_size=1, max_size=5))
def test_n_grams_match_a_naive_count(texts):
    found = terms.terms_of(texts, "characters")
    for text, start, stop in zip(texts, found.starts, found.starts[1:], strict=False):
        counts = dict(zip(found.keys[start:stop], found.counts[start:stop], strict=True))
        assert counts == Counter(terms.spans_of(text, "characters")[0])
        assert sorted(counts.values()) == sorted(grams(text).values())


def test_scores_and_their_calibration_match_the_definition(rng):
    normal, new = [text.lower() for text in HOME(rng, 45)], ["see you for dinner", "zebra crossing"]
    vectors, model = [vector(text, normal)[0] for text in normal], amiss.fit(normal)
    assert list(model.check(new)["score"]) == pytest.approx([naive_score(t, normal, vectors) for t in new], abs=1e-6)
    held_out = [
        naive_score(t, normal[:i] + normal[i + 1 :], vectors[:i] + vectors[i + 1 :]) for i, t in enumerate(normal)
    ]
    assert model.baselines.groups[0].detector.calibration.scores == pytest.approx(sorted(held_out), abs=1e-6)


def test_a_new_word_counts_though_its_n_grams_are_all_known(rng):
    normal = [" ".join(rng.permutation(["stone", "start", "parts", "stars", "pots"])[:3]) for _ in range(100)]
    known, new = "start pots stone", "starts pots stone"
    assert grams(new).keys() <= {gram for text in normal for gram in grams(text)}
    assert list(amiss.fit(normal).check([known, new], rate=0.05)["alarm"]) == [False, True]


def test_long_texts_do_not_look_more_normal_than_short_ones(rng):
    vocabulary = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(20_000)])
    shares = 1 / np.arange(1, len(vocabulary) + 1)
    sizes = np.exp(rng.uniform(np.log(150), np.log(2500), 400)).astype(int)
    texts = [" ".join(rng.choice(vocabulary, size, p=shares / shares.sum())) for size in sizes]
    scores = amiss.fit(texts[:200]).check(texts[200:])["score"]
    slope = np.polyfit(np.log(sizes[200:]), scores, 1)[0]
    assert abs(slope) < 0.01


def test_the_odd_words_are_blamed_as_they_were_written(rng):
    result = amiss.fit(HOME(rng, 300)).check(["See you soon, XYLOPHONE!", "see you 今天天气很好我们去公园"], rate=0.05)
    assert result["reason"][0] == "unusual: XYLOPHONE"
    assert len(result["cause"][1]) == 4
    assert result["cause"][1] in "今天天气很好我们去公园"


@pytest.mark.parametrize("options", METHODS)
def test_any_text_gets_a_finite_score_and_a_reason(rng, options):
    odd = ["", "  ", None, "ζζζ ξξξ", "\ud800\x00", "x" * 10**6, "ǆ ﬁ ¨ İ", "..."]
    result = amiss.fit(HOME(rng, 200), **options).check(odd, rate=0.5)
    assert np.isfinite(result["score"]).all()
    assert result["reason"].notna().all()
    assert set(result["reason"][:3]) == {"an empty text"}


@pytest.mark.parametrize("options", METHODS)
def test_the_model_file_holds_no_text(rng, tmp_path, options):
    amiss.fit([*HOME(rng, 100), "swordfish"], **options).save(tmp_path / "model")
    for encoding in ("utf-8", "utf-16-le", "utf-32-le"):
        assert "swordfish".encode(encoding) not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("times", [2, 7])
def test_texts_given_many_times_hold_the_rate(rng, times):
    normal, new = HOME(rng, 800), HOME(rng, 1500)
    model = amiss.fit(normal * times)
    assert 0.02 < model.check(new, rate=0.05)["alarm"].mean() < 0.08
    model.update(normal)
    assert 0.02 < model.check(new, rate=0.05)["alarm"].mean() < 0.08


def test_a_sample_of_a_large_set_keeps_the_common_lines(rng, monkeypatch):
    normal = HOME(rng, 3000) + ["zzz heartbeat"] * 1000
    monkeypatch.setattr(corpus, "MAX_CHARACTERS", 300 * sum(map(len, normal)) // len(normal))
    model = amiss.fit(normal)
    assert len(model.baselines.groups[0].detector.corpus.duplicates) < 300
    assert model.check(["zzz heartbeat"])["score"][0] == 0


@pytest.mark.parametrize(
    ("line", "steady", "changed"),
    [
        ("{t} request {n} status {code}", True, None),
        ('10.0.0.{n} - - [10/Oct/2025:13:55:36 +0000] "GET /a HTTP/1.1" {code} {n}', True, None),
        ("Tue Nov 25 10:00:0{n} UTC 2025 job {n} done", False, "Mon Jan 9 11:00:00 UTC 2026 job 5 done"),
        ("{t} web01 sshd[812]: opened {n}", False, "2031-05-06 web02 sshd[77]: opened 4"),
        ("{t} from 10.0.0.1 id {n}", False, "2031-05-06 from 172.16.3.9 id deadbeef-aaaa-bbbb-cccc-abcdefabcdef"),
    ],
)
@pytest.mark.parametrize("kind", [None, "text"])
def test_a_log_masks_what_moves_and_keeps_what_is_steady(line, steady, changed, kind):
    model = amiss.fit([line.format(t="2025-11-25", n=n, code=200) for n in range(300)], kind=kind)
    later = [line.format(t="2031-05-06", n=98765, code=code) for code in (200, 500)]
    result = model.check([*later, changed or later[0]])
    assert list(result["alarm"]) == [False, steady, False]
    assert not steady or result["cause"][1] == "500"


@given(st.text())
def test_masking_keeps_the_number_of_words(text):
    masked = masking.Masking.fit([masking.tidy(text)] * 20, is_log=True).apply([masking.tidy(text)])[0]
    assert len(masked.split()) == len(masking.words_of(text))


@pytest.mark.parametrize("method", ["neighbors", "mixture"])
def test_one_accepted_line_counts_and_blunts_nothing(rng, method):
    model = amiss.fit(samples.log(rng, 1000), method=method)
    model.update(samples.log(rng, 1, samples.ODD_LINES[:1]))
    later = [samples.log(rng, 1, (line,))[0] for line in samples.ODD_LINES]
    assert list(model.check(later, rate=0.001)["alarm"]) == [False, True, True]


def test_scan_finds_a_few_odd_lines_but_not_a_common_one(rng):
    odd = samples.log(rng, 6, samples.ODD_LINES[:1]) + samples.log(rng, 1, samples.ODD_LINES[2:])
    alarms = amiss.scan(odd + samples.log(rng, 2000) + ["2026-03-02 the same old line"] * 1000, kind="text")["alarm"]
    assert list(np.flatnonzero(alarms)) == list(range(7))


def test_lists_lines_and_tables_are_one_input(rng, tmp_path):
    normal, new = HOME(rng, 100), ["hello, you", "so long", 'a "quoted" word', *OFFERS(rng, 3)]
    (tmp_path / "new.log").write_text("\n".join(new) + "\n")
    table = pd.DataFrame({"msg_id": range(100), "level": "info", "message": normal})
    table[:6].assign(message=new).to_csv(tmp_path / "new.csv", index=False)
    expected = amiss.fit(normal).check(new)["score"]
    for model in (amiss.fit(normal), amiss.fit(table)):
        for data in (new, np.array(new), pd.Series(new), tmp_path / "new.log", tmp_path / "new.csv"):
            assert model.check(data)["score"].equals(expected)


def test_repeats_of_a_message_are_one_line_of_the_summary(command):
    command("demo", "log", "--folder", "demo")
    command("fit", "demo/normal.log", "--kind", "text", "-o", "texts")
    lines = [line for line in command("check", "texts", "demo/today.log").stdout.splitlines() if "unusual:" in line]
    assert len(lines) == 3
    assert sum(int(line.split("unusual:")[0].split()[-1]) for line in lines) == 24


def test_meaning_joins_the_characters_by_the_larger_z_score(minilm, tmp_path):
    pets, verbs = ["cat", "dog", "rabbit", "horse", "parrot"], ["feed", "wash", "walk", "brush", "train"]
    times = ["today", "tonight", "at noon", "later", "in the morning", "on sunday"]
    normal = [f"please {verb} the {pet} {time}" for verb in verbs for pet in pets for time in times]
    new = [
        "please groom the cat today",
        "the train is late today",
        "the horsepower in the morning",
        "sunday noon",
        *normal[::7],
    ]
    amiss.fit(normal, embed=minilm).save(tmp_path / "model")
    model, embed = amiss.load(tmp_path / "model"), embedding.load(embedding.resolve(minilm))
    meanings = 1 - np.sort(embed(new) @ embed(normal).T)[:, -3:].mean(axis=1)
    mean, spread = model.baselines.groups[0].detector.meanings.norms
    z_scores = (np.c_[amiss.fit(normal).check(new)["score"], meanings] - mean) / spread
    assert set(z_scores.argmax(axis=1)) == {0, 1}
    assert model.check(new)["score"].to_numpy() == pytest.approx(z_scores.max(axis=1), rel=1e-3)
    model.update(new[1:2])
    assert list(model.check(new[:2])["alarm"]) == [True, False]


def test_the_sms_example(rng, tmp_path, monkeypatch, capsys):
    lines = [f"ham\t{text}" for text in HOME(rng, 200)] + [f"spam\t{text}" for text in OFFERS(rng, 30)]
    (tmp_path / "sms").write_text("\n".join(lines), encoding="utf-8")
    monkeypatch.setattr(sys, "argv", ["sms_spam.py", str(tmp_path / "sms")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sms_spam.py"))
    assert "the default        AUROC 1.000" in capsys.readouterr().out


def test_digits_that_trail_a_uuid_are_masked_with_it():
    line = "trace 123e4567-e89b-12d3-a456-426614174000{:03} status {}".format
    fitted = masking.Masking.fit([line(number, 200) for number in range(100)], None)
    assert fitted.apply([line(700, 200), line(701, 500)]) == ["trace 0 status 200", "trace 0 status 500"]


@pytest.mark.parametrize("option", ["log", "words"])
def test_a_flag_given_as_text_is_refused_and_not_taken_for_true(option):
    texts = [f"order {number} is late" for number in range(100)]
    with pytest.raises(amiss.AmissError, match=f"{option} must be true or false, not 'False'"):
        amiss.fit(texts, kind="text", method="vmf", **{option: "False"})


def test_what_follows_a_long_standard_opening_is_read():
    normal, _ = samples.messages()
    opening = " ".join(normal["text"][:80])
    assert len(opening) > 2500
    letters = [f"{opening} {text}" for text in normal["text"]]
    result = amiss.fit(letters[:500], kind="text").check(
        [*letters[500:], f"{opening} WINNER!! Claim your FREE bitcoin"]
    )
    assert result["alarm"].iloc[-1]
    assert result["alarm"].sum() <= 5
    assert result["cause"].iloc[-1] in ("WINNER", "Claim", "FREE", "bitcoin")


def test_fewer_texts_are_stored_if_they_are_long(monkeypatch):
    texts = list(samples.messages()[0]["text"])
    monkeypatch.setattr(corpus, "MAX_CHARACTERS", sum(map(len, texts)) // 6)
    assert 50 < len(amiss.fit(texts, kind="text").baselines.groups[0].detector.corpus.duplicates) <= 102


def test_long_prose_that_holds_a_figure_is_no_log(rng):
    normal = [" ".join(HOME(rng, 8)) + f" for {price} euros" for price in range(200)]
    assert amiss.fit(normal, kind="text").check(["v1agra ch3ap c4sino b1tcoin fr33"])["alarm"][0]
