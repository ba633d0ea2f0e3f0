"""Express what an earlier release stored in today's terms. No other code knows of old format versions.

A change to a stored record, or to the meaning of a position in a stored array, raises `VERSION` and adds one
module here. Its functions take the content as plain dicts, lists and arrays, and return the next version's.
"""

from typing import Any

from amiss.core.storage.migrations import to_2, to_3

STEPS = [to_2.STEPS, to_3.STEPS]  # for each version after the first, and each format, the step from the version before
VERSION = 1 + len(STEPS)


def migrated(content: dict[str, Any], format_name: str, version: int) -> dict[str, Any]:
    """The content of a file of that version, as the current version would hold it."""
    for step in STEPS[version - 1 :]:
        content = step[format_name](content)
    return content
