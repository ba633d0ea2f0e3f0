"""Mark the words to blame in a text."""

import re
import unicodedata

from amiss.alerting.tracker import Incident
from amiss.reporting.charts.figures import Detail
from amiss.reporting.charts.findings import Findings
from amiss.text.masking import LONGEST
from amiss.text.word_blame import LONGEST_WORD, UNSPACED


def text_detail(findings: Findings, episode: Incident) -> Detail:
    """The words that the reason names are marked."""
    explanation, text = findings.explanation(episode), findings.subject(episode)[:LONGEST]
    words = (explanation.named or [[]])[0]
    whole = "|".join(map(_pattern, sorted(map(str, words), key=len, reverse=True))) or "(?!)"
    return Detail(marked=re.split(f"({whole})", unicodedata.normalize("NFKC", text)))


def _pattern(word: str) -> str:
    """A whole word, also if its name was cut short. A script without spaces has no edges to respect."""
    if UNSPACED.search(word):
        return re.escape(word)
    rest = r"\S*" if len(word) >= LONGEST_WORD else ""
    return rf"(?<![^\W_]){re.escape(word)}{rest}(?![^\W_])"
