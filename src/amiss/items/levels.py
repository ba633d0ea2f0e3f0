"""The levels of a log's events. One is known by its word in any case, by its number, or by its usual field."""

import re

DEBUG, PLAIN, WARNING, ERROR = range(-1, 3)  # severities
SEVERITIES = {
    **dict.fromkeys(("trace", "debug", "fine", "verbose"), DEBUG),
    **dict.fromkeys(("info", "information", "notice", "log"), PLAIN),
    **dict.fromkeys(("warn", "warning"), WARNING),
    **dict.fromkeys(("error", "err", "severe", "fatal", "critical", "crit", "alert", "emerg", "panic"), ERROR),
}
SHORT = {  # as Serilog, zerolog and .NET write them
    **dict.fromkeys(("trc", "trce", "vrb", "dbg", "dbug", "finer", "finest"), DEBUG),
    "inf": PLAIN,
    "wrn": WARNING,
    **dict.fromkeys(("eror", "erro", "fail", "fata", "ftl", "crt", "pnc", "dpanic", "emergency"), ERROR),
}
WORDS = SEVERITIES | SHORT
BY_LETTER = {"V": DEBUG, "D": DEBUG, "I": PLAIN, "W": WARNING, "E": ERROR, "F": ERROR}

USUAL_NAMES = "level", "lvl", "severity", "levelname", "loglevel", "log_level", "log.level"  # of a field, in lower case
NAMES = (
    *("level_name", "severity_text", "severitytext", *USUAL_NAMES),
    *("@level", "@l", "error_severity", "severity_number", "severitynumber", "levelno", "s"),
)
OF_SYSLOG = "EMERG", "ALERT", "CRIT", "ERROR", "WARN", "NOTICE", "INFO", "DEBUG"
OF_OPEN_TELEMETRY = "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"  # four numbers each, from 1
OF_PYTHON = {10: "DEBUG", 20: "INFO", 30: "WARN", 40: "ERROR", 50: "FATAL"}
OF_PINO = {10: "TRACE", 20: "DEBUG", 30: "INFO", 40: "WARN", 50: "ERROR", 60: "FATAL"}  # and of Bunyan
OF_MONOLOG = {100: "DEBUG", 200: "INFO", 250: "NOTICE", 300: "WARN", 400: "ERROR", 500: "CRIT", 550: "ALERT"}
BY_NUMBER = dict(enumerate(OF_SYSLOG)) | OF_PINO | OF_MONOLOG  # their numbers do not overlap
REACH = 100  # characters of a message in which its level is looked for

ANY = "|".join(SEVERITIES)
_ANY_WORD = "|".join(WORDS)
AT_START = re.compile(
    r"(?:[\d:.,]+ +)?"  # perhaps a clock or a counter
    rf"(?:\[?(?:{_ANY_WORD.upper()})\b"  # in capitals
    rf"|(?i:\[(?:{_ANY_WORD})\]|(?:{_ANY_WORD})(?:: |\t))"  # set apart
    r"|(?:\w+=\S+ )?level=)"  # logfmt
)
WRITTEN = re.compile(
    rf"\b({ANY.upper()})\b"  # in capitals
    rf"|(?i:[\[:<|(] ?({_ANY_WORD}) *[\]>|)]|\blevel=\"?({_ANY_WORD})\b)"  # set apart
    rf"|^(?:\S+ ){{0,3}}?(?:({_ANY_WORD.upper()})\b|(?i:({_ANY_WORD}):)(?: |$))"  # early, and marked
    rf"|^(?:\* )?(?i:({ANY}))\b|^([VDIWEF])[ /,]"  # first
)
SOURCE = re.compile(r"[ *]{0,9}(?:\S{1,200}(?::| -) )?")


def written_in(text: str) -> int | None:
    """The severity of the first level that the start of a message or a template names."""
    match = WRITTEN.search(text[:REACH])
    if match is None:
        return None
    word = next(filter(None, match.groups()))
    return BY_LETTER[word] if len(word) == 1 else WORDS.get(word.lower())


def start_of_message(text: str) -> int:
    """Find where a text goes on after its level, and after a source such as `shop.api:` that follows."""
    level = WRITTEN.search(text[:REACH])
    source = SOURCE.match(text, level.end()) if level else None
    return source.end() if source else 0


def severity_of(text: str) -> int:
    return written_in(text) or PLAIN


def word_for(value: str, name: str = "level") -> str:
    """Give the level in a field as a word in capitals. The field's name tells whose numbers it holds."""
    if not (value.isascii() and value.isdigit() and len(value) < 4):
        return value.upper()
    number = int(value)
    if name.lower().endswith("number") and 1 <= number <= 24:
        return OF_OPEN_TELEMETRY[(number - 1) // 4]
    return (OF_PYTHON if name == "levelno" else BY_NUMBER).get(number, value)


def is_level(value: str, name: str) -> bool:
    word = word_for(value, name)
    return word.lower() in WORDS or word in BY_LETTER
