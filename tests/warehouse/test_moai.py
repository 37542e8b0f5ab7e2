import pytest

from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.moai import progress, specs

# The figures of a SPEC in MoAI-ADK's own repository.
ACCOUNTING = progress.Accounting(2301120, 474670, 0, 27528256, sessions=2, is_confident=True)
SECTION = """## §I Token Accounting

- tokens_spent: 30304046
- tokens_input: 2301120
- tokens_output: 474670
- tokens_cache_creation: 0
- tokens_cache_read: 27528256
- cache_hit_ratio: 0.9229
- token_attribution: session-set
- token_attribution_confidence: high
- token_session_count: 2
"""
OLD = "## §I Token Accounting\n\n_<pending>_\n"
CLEAN = "---\nid: SPEC-A-001\ntitle: Log in\nstatus: draft\ntier: M\n---\n# Heading\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / ".moai/specs/SPEC-A-001"
    folder.mkdir(parents=True)
    return folder


def read(folder, text):
    (folder / "spec.md").write_bytes(text.encode())
    (spec,) = specs.find(folder)
    return spec[1:4]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff\n" + CLEAN.replace("\n", " \r\n"),
        "<!-- generated -->\n" + CLEAN,
        CLEAN.replace("Log in", '"Log in"  # short').replace("tier: M", "tier: 'm'"),
        CLEAN.replace("Log in", ">-\n  Log\n\n  in\n"),
        CLEAN.replace("status: draft", "Status:\tDraft"),
        CLEAN.replace("tier", "created: 2026-13-45\nauthor: @me\nnote: a: b\ntier"),
        CLEAN.replace("tier: M", "tier: M\nhistory:\n  - status: rejected\n    title: Old"),
        CLEAN + "\n---\nstatus: rejected\n---\n",
    ],
)
def test_frontmatter_as_people_write_it(folder, text):
    assert read(folder, text) == ("Log in", "draft", "M")


@pytest.mark.parametrize(
    "title",
    ["Auth: log in", "[P0] Log in", "`login` form", "1.10", "no", "ログイン", "[" * 3000],
    ids=lambda title: title[:20],
)
def test_a_title_stays_text(folder, title):
    assert read(folder, CLEAN.replace("Log in", title)) == (title, "draft", "M")


def test_what_is_missing(folder):
    assert specs.find(folder)[0][:4] == ("SPEC-A-001", None, None, None)
    assert read(folder, "# Heading\n") == ("Heading", None, "L")
    assert read(folder, "---\ntitle: null\nstatus: ~\ntier:\n---\n") == (None, None, "L")
    assert read(folder, CLEAN.replace("tier: M", "tier: 2"))[2] == "2"


def test_no_two_folders_share_an_id(folder):
    for name, declared in [("SPEC-A-001-ARCHIVED", "SPEC-A-001"), ("SPEC-B-002-x", "SPEC-B-002")]:
        folder.with_name(name).mkdir()
        (folder.with_name(name) / "spec.md").write_text(f"---\nid: {declared}\n---\n")
    folder.with_name("_archive").mkdir()
    found = [spec.id for spec in specs.find(folder)]
    assert found == ["SPEC-A-001", "SPEC-A-001-ARCHIVED", "SPEC-B-002"]


def test_the_search_for_specs_ends_at_the_repository(folder, tmp_path):
    (tmp_path / "inner/.git").mkdir(parents=True)
    with pytest.raises(SpecmeterError, match=r"no \.moai/specs"):
        specs.find(tmp_path / "inner")


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(
    ("before", "old", "gap", "after"),
    [
        ("# Progress\n", "", "\n", ""),
        ("# Progress\n\n", "", "", ""),
        ("# Progress\n\nno last newline", "", "\n\n", ""),
        ("", OLD, "", ""),
        ("## §E.1 Plan  \n\x0c\u2028\n", OLD + "\n### Detail\n", "", "\n## §J\ntext"),
        ("# Progress\n", "##  §i token accounting ##\nold\n\n", "", "\n# Appendix\n"),
        ("", OLD + "```sh\n## comment\n```\n\n", "", "\n## §E.2\n"),
        (f"````md\n```\n{OLD}```\n````\n", "", "\n", ""),
        (f"- ~~~\n  {OLD}  ~~~\n```code``` inline\n", OLD, "", ""),
        (f"<!--\n{OLD}-->\n", "", "\n", ""),
        ("## §I Token Accounting notes\nmine\n", "", "\n", ""),
    ],
)
def test_only_the_section_changes(folder, mark, newline, before, old, gap, after):
    def saved(text):
        return (mark + text.replace("\n", newline)).encode()

    path = folder / "progress.md"
    path.write_bytes(saved(before + old + after))
    assert progress.write(folder, ACCOUNTING)
    assert path.read_bytes() == saved(before + gap + SECTION + after)
    written = path.stat()
    assert not progress.write(folder, ACCOUNTING)
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{OLD}```\n## §E.2\nevidence\n".encode(), "line 4 is never closed"),
        (b"<!-- note\n", "line 1 is never closed"),
        (OLD.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_a_rewrite_could_damage_is_refused(folder, content, cause):
    (folder / "progress.md").write_bytes(content)
    with pytest.raises(SpecmeterError, match=cause):
        progress.write(folder, ACCOUNTING)
    assert (folder / "progress.md").read_bytes() == content


def test_a_link_out_of_the_specs_is_not_followed(folder, tmp_path):
    (tmp_path / "profile").write_text("mine\n")
    (folder / "progress.md").symlink_to(tmp_path / "profile")
    with pytest.raises(SpecmeterError, match="links to a file outside"):
        progress.write(folder, ACCOUNTING)
    assert (tmp_path / "profile").read_text() == "mine\n"
