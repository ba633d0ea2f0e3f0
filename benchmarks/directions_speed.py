"""Check embeddings beside PyOD's KNN, and show how text scales."""

import sys

import numpy as np
from common import best_time, one_thread, peak_memory, print_table

import amiss


def embeddings(rng, count, topics, strength):
    """Unit vectors in 384 dimensions: topics of uneven size and tightness, each spread along a few directions."""
    shared = np.random.default_rng(1)
    centres, spreads, axes = (
        shared.normal(size=(400, 384)),
        shared.uniform(0.8, 1.6, 400),
        shared.normal(size=(24, 384)),
    )
    shares = 1 / np.sqrt(np.arange(1, len(topics) + 1))
    chosen = rng.choice(topics, count, p=shares / shares.sum())
    noise = rng.normal(size=(count, 24)) @ axes / 5 + rng.normal(size=(count, 384))
    points = (strength * centres[chosen] + spreads[chosen, None] * noise).astype(np.float32)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def vectors(title, strength):
    from pyod.models.knn import KNN
    from sklearn.metrics import roc_auc_score

    rng, known = np.random.default_rng(0), np.arange(100)
    normal = embeddings(rng, 20_000, known, strength)
    new = np.vstack([embeddings(rng, 99_000, known, strength), embeddings(rng, 1000, np.arange(100, 400), strength)])
    model, peer, scores, rows = amiss.fit(normal), KNN().fit(normal), {}, []
    own = best_time(lambda: scores.update(amiss=model.check(new)["score"]), repeats=3)
    theirs = best_time(lambda: scores.update(peer=peer.decision_function(new)), repeats=1)
    for name, key, seconds in ((f"amiss `{model.method}`", "amiss", own), ("PyOD KNN", "peer", theirs)):
        area = roc_auc_score(np.arange(len(new)) >= 99_000, scores[key])
        rows.append((title, name, f"{seconds:.2f}", f"{seconds / own:.1f}", f"{area:.3f}"))
    return rows


def fit_and_check_texts(count):
    """Messages of 4 to 16 made-up words, whose letters and words are as uneven as a language's."""
    rng, letters = np.random.default_rng(0), 1 / np.arange(2, 28)
    alphabet = list("etaoinshrdlcumwfgypbvkjxqz")
    words = np.array(
        ["".join(rng.choice(alphabet, rng.integers(2, 9), p=letters / letters.sum())) for _ in range(30_000)]
    )
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(len(words), (2 * count, 16), p=shares / shares.sum())
    texts = [" ".join(words[row[: rng.integers(4, 17)]]) for row in drawn]
    amiss.fit(texts[:count]).check(texts[count:])


def texts():
    rows, first = [], None
    for count in (20_000, 200_000):
        peaks = []
        seconds = best_time(
            lambda n=count, p=peaks: p.append(peak_memory([sys.executable, __file__, str(n)])), repeats=1
        )
        first = first or seconds
        rows.append((f"{count:,}", f"{seconds:.0f}", f"{seconds / first:.1f}", f"{peaks[0]:.0f}"))
    print_table(["Texts fitted, and as many checked", "Seconds", "Times the first", "Peak MB"], rows)


if __name__ == "__main__":
    one_thread()
    if sys.argv[1:]:
        fit_and_check_texts(int(sys.argv[1]))
    else:
        fit_and_check_texts(100)  # compile
        rows = vectors("Distinct", 0.9) + vectors("Faint", 0.55)
        print_table(["Topics", "100,000 × 384 against 20,000", "Seconds", "Times amiss's", "AUROC"], rows)
        print()
        texts()
