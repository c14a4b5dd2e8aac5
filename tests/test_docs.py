import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import QUICK_RECIPE, write_lesions
from test_pairs import write_pairs
from typer.main import get_command

from cofida_mobile.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "cofida_mobile/starter/MODEL_CARD.md"]
COMMANDS = get_command(app).commands
# The browser and device tests run these.
RUN_ELSEWHERE = {"app", "--kit", "--results"}


def commands_in(text):
    lines = re.findall(r"(?:^ *|`|&& |-m )cofida[-_]mobile ([a-z]+ [^`\n]+)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_every_command_that_the_docs_show_parses():
    lines = commands_in("\n".join(page.read_text(encoding="utf-8") for page in PAGES))
    assert len(lines) > 25
    for name, *arguments in lines:
        COMMANDS[name].make_context(name, arguments)


def test_the_walkthroughs_run_with_no_network_and_no_warnings(run, table, built_once, tmp_path):
    """Page by page. A tiny model and recipe stand in for the defaults, and drawn lesions for all data."""
    (recipe := tmp_path / "quick.toml").write_text(QUICK_RECIPE + "[tune]\nsteps = 2\n")
    photos, jobs = write_lesions(tmp_path / "unseen", 24, seed=21).parent, []
    pairs = built_once("pairs", write_pairs)
    for page in sorted(ROOT.glob("docs/walkthrough-*.md")):
        blocks = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
        lines = [line for line in commands_in(blocks) if not RUN_ELSEWHERE & set(line)]
        folder = shutil.copytree(photos, tmp_path / page.stem)
        for name in ("new", "old"):
            shutil.copytree(pairs / name, folder / f"{name}-phone")
        shutil.copytree(photos, folder / "photos", ignore=shutil.ignore_patterns("*.csv"))
        for name in set(re.findall(r"runs/(?:mine|candidate)", blocks)):
            shutil.copytree(run, folder / name)
        for line in lines:
            line = [{"starter": str(run), "melanoma=0.7": "melanoma=0.2"}.get(word, word) for word in line]
            if line[0] == "train" and "--out" in line:  # it learns next to nothing, so later commands use `run`
                line[line.index("--out") + 1] += "-quick"
            options = {parameter.name for parameter in COMMANDS[line[0]].params} - {word[2:] for word in line}
            defaults = {"recipe": recipe} | ({} if line[0] == "history" else {"model": run})
            jobs.append([folder, *line, *(f"--{name}={value}" for name, value in defaults.items() if name in options)])
    assert len(jobs) >= 14
    script = [sys.executable, Path(__file__).with_name("as_a_user.py")]
    result = subprocess.run(script, input=json.dumps(jobs, default=str), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    assert not re.findall(r".*(?:\wWarning|WARNING|INFO|\.(?:py|cc):\d+).*", result.stdout + result.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
