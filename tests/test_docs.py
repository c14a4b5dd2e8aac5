import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from cofida_mobile.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "cofida_mobile/starter/MODEL_CARD.md"]


def test_every_command_that_the_docs_show_parses():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    lines = re.findall(r"(?:^ *|`|&& |-m )cofida[-_]mobile ([a-z]+ [^`\n]+)", text, re.MULTILINE)
    assert len(lines) > 25
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
