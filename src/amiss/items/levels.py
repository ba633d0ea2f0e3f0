"""The levels of a log's events."""

import re

PLAIN, WARNING, ERROR = range(3)  # severities
SEVERITIES = {
    **dict.fromkeys(("trace", "debug", "fine", "verbose", "info", "information", "notice", "log"), PLAIN),
    **dict.fromkeys(("warn", "warning"), WARNING),
    **dict.fromkeys(("error", "err", "severe", "fatal", "critical", "crit", "alert", "emerg", "panic"), ERROR),
}
BY_NUMBER = {"10": "TRACE", "20": "DEBUG", "30": "INFO", "40": "WARN", "50": "ERROR", "60": "FATAL"}  # as pino has them
BY_LETTER = {"W": WARNING, "E": ERROR, "F": ERROR}
NAMES = ("level", "lvl", "severity", "levelname", "loglevel", "log_level", "log.level")  # of a field

ANY = "|".join(SEVERITIES)
AT_START = re.compile(rf"(?:[\d:.,]+ +)?(?:\[?(?:{ANY.upper()})\b|\[(?:{ANY})\]|(?:\w+=\S+ )?level=)")
WRITTEN = re.compile(rf"\b({ANY.upper()})\b|[\[:]({ANY})\]|^([VDIWEF]) ")


def severity_of(text: str) -> int:
    """By the first level that its start names."""
    if (found := WRITTEN.search(text[:100])) is None:
        return PLAIN
    return BY_LETTER.get(found[3], PLAIN) if found[3] else SEVERITIES[(found[1] or found[2]).lower()]
