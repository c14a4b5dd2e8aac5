"""Self-contained HTML pages, and Markdown. What the user wrote stays text in both."""

import base64
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

BLUE, GREY, RED, AMBER = "#2563eb", "#94a3b8", "#dc2626", "#d97706"
MARK = "by cofida-mobile, which may replace this file"


def render_page(template: Path, **values: Any) -> str:
    """`template` extends page.html."""
    loader = FileSystemLoader([template.parent, Path(__file__).parent])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    # What stands between backticks is a command.
    environment.filters["commands"] = lambda text: Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))
    return environment.get_template(template.name).render(**values)


def render_markdown(template: Path, **values: Any) -> str:
    """The template passes the user's words through the filter `text`."""
    environment = Environment(loader=FileSystemLoader(template.parent), undefined=StrictUndefined)
    environment.filters["text"] = lambda words: re.sub(
        r"[\\`*\[\]<>|#&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(words).split())
    )
    return f"<!-- Written {MARK}. -->\n{environment.get_template(template.name).render(**values).strip()}\n"


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
