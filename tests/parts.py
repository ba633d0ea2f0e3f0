"""Real outside parts, such as a model or a server: optional on a laptop, required in CI."""

import os
from collections import Counter

import pytest

ABSENT = "absent part: "


def need(name, available):
    """Skip the test if the part is absent, or fail it when CI is set."""
    if available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"{name} is absent, and CI must test with it", pytrace=False)
    pytest.skip(ABSENT + name)


def summary(skipped):
    """One line on the parts that the skipped tests needed, or nothing. Reports cross from xdist's workers."""
    names = Counter(report.longrepr[2].partition(ABSENT)[2] for report in skipped)
    counts = ", ".join(f"{name} ({count})" for name, count in sorted(names.items()) if name)
    return counts and f"Tests skipped for want of: {counts}. See .ci/run for how to get each."


SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}
