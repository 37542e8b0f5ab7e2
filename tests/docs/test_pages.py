import re
import subprocess
import sys

import pytest

from specmeter.warehouse import settings
from tests.support import corpus
from tests.support.pages import DOCS, ROOT, blocks

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def test_the_references_are_current(tmp_path):
    # In a process of its own, since click remembers how a command was first run.
    subprocess.run([sys.executable, DOCS / "generate.py", tmp_path], check=True)

    for name in ("cli.md", "schema.md"):
        assert (DOCS / name).read_text() == (tmp_path / name).read_text(), "run `make docs`"


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "instrumentation/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text())

    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


def test_the_queries_run(warehouse):
    warehouse.load(*corpus.requests("otlp", "claude-code-all-signals"))
    queries = [query for page in PAGES for query in blocks(page, "sql")]

    answered = [query for query in queries if warehouse.rows(query)]

    assert len(answered) > 3


def test_the_settings_are_valid(home):
    examples = [text for page in PAGES for text in blocks(page, "toml")]
    assert examples

    for text in examples:
        home.settings.write_text(text)
        assert settings.load(home) != settings.Settings(), text
