import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from specmeter.instrumentation import checkout, names
from tests.support.git import git, repository

TICKETS = "[specs]\npatterns = ['PAY-\\d+']\n"


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", "feature/SPEC-AUTH-001")


def look(folder):
    return checkout.describe(str(folder), checkout.current_branch(str(folder)))


def test_a_subfolder_belongs_to_its_repository(shop):
    (shop / "src/api").mkdir(parents=True)
    assert look(shop / "src/api") == {
        names.REPOSITORY: "shop",
        names.BRANCH: "feature/SPEC-AUTH-001",
    }


@pytest.mark.parametrize(
    "place", ["shop/.claude/worktrees/t12", ".moai/worktrees/shop/t12", "elsewhere/t12"]
)
def test_a_worktree_has_its_own_branch_and_the_main_checkouts_name(shop, place):
    worktree = shop.parent / place
    git(shop, "worktree", "add", "-b", "WT-login", worktree)
    (worktree / "src").mkdir()
    assert look(worktree / "src") == {
        names.REPOSITORY: "shop",
        names.WORKTREE: "t12",
        names.BRANCH: "WT-login",
    }


@pytest.mark.parametrize("bare", ["bare/shop.git", "bare/shop/.bare"])
def test_a_worktree_of_a_bare_repository(shop, tmp_path, bare):
    git(tmp_path, "clone", "--bare", shop, bare)
    git(tmp_path / bare, "worktree", "add", "-b", "fix", tmp_path / "t3")
    assert look(tmp_path / "t3")[names.REPOSITORY] == "shop"


def test_a_checkout_whose_git_folder_is_elsewhere_is_no_worktree(shop, tmp_path):
    git(tmp_path, "clone", "--separate-git-dir", "store", shop, "library")
    assert look(tmp_path / "library") == look(shop) | {names.REPOSITORY: "library"}


@pytest.mark.parametrize(
    ("cwd", "worktree"),
    [
        ("/gone/shop", None),
        ("/gone/shop/", None),
        ("/gone/shop/.claude/worktrees/SPEC-A-001/src", "SPEC-A-001"),
        ("/gone/.moai/worktrees/shop/SPEC-A-001", "SPEC-A-001"),
        (r"C:\Users\dev\shop", None),
        (r"C:\Users\dev\shop\.claude\worktrees\t1", "t1"),
    ],
)
def test_a_folder_that_is_gone_is_described_from_its_path(cwd, worktree):
    found = checkout.describe(cwd, "main")
    assert (found[names.REPOSITORY], found.get(names.WORKTREE)) == ("shop", worktree)


def test_a_deleted_project_does_not_fall_to_a_home_under_version_control(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(repository(tmp_path / "dev", "dotfiles")))
    assert look(tmp_path / "dev/shop") == {names.REPOSITORY: "shop"}


def test_no_repository_is_invented(tmp_path, shop, monkeypatch):
    monkeypatch.chdir(shop)
    assert look(tmp_path) == look("") == {}


@pytest.mark.parametrize("cwd", ["/a\0b/shop", "/" + "x" * 5000 + "/shop"], ids=["nul", "long"])
def test_an_impossible_path_raises_nothing(cwd):
    assert look(cwd) == {names.REPOSITORY: "shop"}


def test_a_detached_head_is_no_branch(shop):
    git(shop, "checkout", "--detach")
    assert look(shop) == checkout.describe(str(shop), "HEAD") == {names.REPOSITORY: "shop"}


def test_a_reftable_repository_has_its_branch(tmp_path):
    try:
        git(tmp_path, "init", "--ref-format=reftable", "-b", "plan/SPEC-A-001")
    except subprocess.CalledProcessError:
        pytest.skip("reftables need git 2.45")
    assert checkout.current_branch(str(tmp_path)) == "plan/SPEC-A-001"


@pytest.mark.parametrize("text", [TICKETS, "\ufeff" + TICKETS.replace("\n", "\r\n")])
def test_a_repositorys_patterns_find_ids_in_the_branch_and_then_the_worktree(shop, text):
    (shop / "specmeter.toml").write_bytes(text.encode())
    worktree = shop / ".claude/worktrees/PAY-7"
    git(shop, "worktree", "add", "-b", "fix/PAY-123-refund", worktree)
    assert look(worktree)[names.REPOSITORY_SPEC_ID] == "PAY-123"
    assert checkout.describe(str(worktree), "main")[names.REPOSITORY_SPEC_ID] == "PAY-7"
    shutil.rmtree(worktree)
    assert checkout.describe(str(worktree), None)[names.REPOSITORY_SPEC_ID] == "PAY-7"


def test_patterns_also_work_off_the_main_thread(shop):
    (shop / "specmeter.toml").write_text(TICKETS)
    with ThreadPoolExecutor() as pool:
        found = pool.submit(checkout.describe, str(shop), "PAY-1").result()
    assert found[names.REPOSITORY_SPEC_ID] == "PAY-1"


@pytest.mark.parametrize(
    "content",
    [
        b"[specs",
        b"\xff\xfe",
        b"specs = 1",
        b"[specs]\npatterns = []",
        b"[specs]\npatterns = 'PAY'",
        b"[specs]\npatterns = [1]",
        b"[specs]\npatterns = ['(']",
        b"[specs]\npatterns = ['a{99999999999}']",
        b"[specs]\npatterns = ['(?:.*.*.*)*!']",
        pytest.param(b"a = " + b"[" * 100_000, id="nested"),
    ],
)
def test_a_bad_settings_file_changes_nothing(shop, content):
    without = look(shop)
    (shop / "specmeter.toml").write_bytes(content)
    assert look(shop) == without
