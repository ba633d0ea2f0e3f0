"""Write the search index as a script. A page that is opened from its folder may load those, but fetch nothing."""

import html
import json
import re
from pathlib import Path

HEADING = re.compile(r'<h[1-4] id="([^"]*)"[^>]*>(.*?)</h[1-4]>', re.DOTALL)
sections = []


def on_pre_build(config):
    sections.clear()


def on_page_content(content, page, config, files):
    _, *pieces = HEADING.split(content)
    for anchor, heading, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        title = anchor if anchor.startswith("amiss.") else text_of(heading)
        sections.append({"url": f"{page.url}#{anchor}", "page": page.title, "title": title, "text": text_of(body)})


def on_post_build(config):
    Path(config.site_dir, "sections.js").write_text(f"const SECTIONS = {json.dumps(sections)};\n", "utf-8")


def text_of(markup):
    spaced = re.sub(r"</(?:td|th|p|li)>", " ", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())
