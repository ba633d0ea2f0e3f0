"""Check embeddings beside IsolationForest, ECOD and KNN."""

import numpy as np
from common import best_time, one_thread, print_table
from generated import embeddings

import amiss


def vectors(title, strength):
    from pyod.models.ecod import ECOD
    from pyod.models.knn import KNN
    from sklearn.ensemble import IsolationForest
    from sklearn.metrics import roc_auc_score

    rng, known = np.random.default_rng(0), np.arange(100)
    normal = embeddings(rng, 20_000, known, strength)
    new = np.vstack([embeddings(rng, 99_000, known, strength), embeddings(rng, 1000, np.arange(100, 400), strength)])
    model, forest = amiss.fit(normal), IsolationForest(random_state=0).fit(normal)
    mixture = amiss.fit(normal, method="mixture")
    scorers = {
        f"amiss `{model.method}`": lambda rows: model.check(rows)["score"],
        "amiss `mixture`": lambda rows: mixture.check(rows)["score"],
        "IsolationForest": lambda rows: -forest.score_samples(rows),
        "PyOD ECOD": ECOD().fit(normal).decision_function,
        "PyOD KNN": KNN().fit(normal).decision_function,
    }
    rows, times, scores = [], [], []
    for name, scorer in scorers.items():
        times.append(best_time(lambda scorer=scorer: scores.append(scorer(new)), repeats=1 if "PyOD" in name else 3))
        area = roc_auc_score(np.arange(len(new)) >= 99_000, scores[-1])
        rows.append((title, name, f"{times[-1]:.2f}", f"{times[-1] / times[0]:.1f}", f"{area:.3f}"))
    return rows


if __name__ == "__main__":
    one_thread()
    rows = vectors("Distinct", 0.9) + vectors("Faint", 0.55)
    print_table(["Topics", "100,000 × 384 against 20,000", "Seconds", "Times amiss's", "AUROC"], rows)
