"""Read a report's charts without a browser."""

import base64
import json
import re
import zlib


def charts_in(page, within=None):
    """Each as Plotly's JSON; or only those within the elements of a class."""
    parts = re.findall(rf'<details class="{within}".*?</details>', page, re.DOTALL) if within else [page]
    packed = [each for part in parts for each in re.findall(r'data-figure="([^"]+)"', part)]
    return [json.loads(zlib.decompress(base64.b64decode(each))) for each in packed]
