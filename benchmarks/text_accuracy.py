"""AUROC on labelled text, beside PyOD's KNN on TF-IDF.

Usage: text_accuracy.py FOLDER, which holds SET/train.csv.gz (`text`) and SET/test.csv.gz (`text`, `label`).
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table
from pyod.models.knn import KNN
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import amiss
from amiss.text import embedding

MODEL = "Xenova/all-MiniLM-L6-v2"
SETS = ("sms_spam", "clinc150", "bgl_logs", "thucnews_zh", "xsid_ja")


def own(train, test, **options):
    return amiss.fit(train, **options).check(test)["score"]


def peer(train, test, **options):
    """PyOD takes dense rows, so the vocabulary is capped."""
    encoder = TfidfVectorizer(max_features=3000, sublinear_tf=True, dtype=np.float32, **options).fit(train)
    return KNN().fit(encoder.transform(train).toarray()).decision_function(encoder.transform(test).toarray())


@cache
def meanings(texts):
    return embedding.load(embedding.resolve(MODEL))(texts)


def on_meanings(score, train, test):
    return score(meanings(tuple(train)), meanings(tuple(test)))


METHODS = {
    "amiss": own,
    "amiss with `--embed`": partial(own, embed=MODEL),
    "amiss `mixture`": partial(own, method="mixture"),
    "amiss `vmf`": partial(own, method="vmf"),
    "amiss `vmf` on words": partial(own, method="vmf", words=True),
    "PyOD KNN on word TF-IDF": peer,
    "PyOD KNN on character TF-IDF": partial(peer, analyzer="char", ngram_range=(1, 3)),
    "amiss `mixture` of 256 on the embeddings alone": partial(
        on_meanings, partial(own, method="mixture", components=256)
    ),
    "PyOD KNN on the embeddings alone": partial(on_meanings, lambda a, b: KNN().fit(a).decision_function(b)),
}


def area(method, folder):
    train, test = (
        pd.read_csv(folder / f"{part}.csv.gz", dtype={"text": str}, na_filter=False) for part in ("train", "test")
    )
    return roc_auc_score(test["label"], method(list(train["text"]), list(test["text"])))


if __name__ == "__main__":
    areas = {name: [area(method, Path(sys.argv[1]) / each) for each in SETS] for name, method in METHODS.items()}
    rows = [(name, *(f"{value:.3f}" for value in [*values, np.mean(values)])) for name, values in areas.items()]
    print_table(["Method", *SETS, "Mean"], rows)
