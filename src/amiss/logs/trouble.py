"""How bad a template is, by its level or else by its words."""

import re

from amiss.items import levels
from amiss.logs.shapes import FIELD

CRASH_IN_TRACE = re.compile(rf"{FIELD}(exception=|then=(?i:.*(panic|fatal|fault|error|abort|killed|traceback)))")
CRASH = re.compile(r"[a-z](?:Error|Exception)\b|(?i:panicked|seg(?:mentation )?fault|core[ -]dump|out of memory)")
TELLING_FIELD = re.compile(r"(?i)err|exc|cause|reason|stack|detail|then|code|status|m(?:sg|essage)")


def severity_of(template: str, is_known: bool) -> int:
    """The severity of the level that a template names. A trace, or a new message without one, may tell of a crash."""
    if template.startswith(FIELD):
        return levels.ERROR if CRASH_IN_TRACE.match(template) else levels.PLAIN
    written = levels.written_in(template)
    if written is not None:
        return written
    return levels.ERROR if not is_known and CRASH.search(template) else levels.PLAIN


def field_of(template: str) -> str | None:
    """The name of the field that has this template or shape, or None for a message."""
    return template.partition("=")[0][1:] if template.startswith(FIELD) else None


def may_be_error(template: str) -> bool:
    """Whether a template can say what went wrong: a message, a trace, or a field such as `error`."""
    field = field_of(template)
    return field is None or bool(TELLING_FIELD.search(field))
