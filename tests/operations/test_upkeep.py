"""Backups that no mishap of the home can spoil, and pruning that leaves the books alone."""

import datetime as dt
import os
import shutil
from decimal import Decimal

import pytest

from specmeter.collector import loader
from specmeter.warehouse import inbox, jobs, reader
from specmeter.warehouse.backup import backup
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
from tests.support import finance, numbered
from tests.support.numbered import assert_loaded_once
from tests.support.server import environment, serve
from tests.support.shell import specmeter

NOBODY = 65534


def batch(number):
    return inbox.Request("traces", numbered.body(number))


def restored(folder):
    home = Home(shutil.copytree(folder, folder.with_name("restored")))
    loader.drain(home)
    return home


def test_a_backup_taken_while_serving_is_restored_at_another_path(tmp_path):
    with serve(tmp_path) as server:
        server.home.settings.write_text('[[team]]\nname = "platform"')
        for number in (0, 1):
            server.post(*batch(number))
            assert specmeter(server.env, "backup", tmp_path / "copy").returncode == 0
        server.post(*batch(2))
    shutil.rmtree(server.home.path)

    home = restored(tmp_path / "copy")
    assert_loaded_once(home, [0, 1])
    assert reader.query(home, "select distinct team from usage").rows == [("platform",)]
    # The restored home carries on with the same backup.
    assert backup(home, tmp_path / "copy") > 0


def test_a_backup_outlives_the_damage_and_the_loss_of_its_home(warehouse, home, tmp_path):
    warehouse.load(batch(0))
    backup(home, copy := tmp_path / "copy")

    for path in home.data.glob("records-*"):
        path.write_bytes(b"torn")
    backup(home, copy)

    # The disk is replaced, the service starts afresh, and the nightly job runs.
    shutil.rmtree(home.path)
    assert "does not exist" in specmeter(environment(tmp_path, home), "backup", copy).stderr
    home.create()
    with pytest.raises(SpecmeterError, match="backup of another home"):
        backup(home, copy)

    assert_loaded_once(restored(copy), [0])


def test_a_backup_mends_its_own_damage_and_takes_in_none(warehouse, home, tmp_path):
    warehouse.load(batch(0))
    backup(home, copy := tmp_path / "copy")

    for path in Home(copy).data.glob("*.parquet"):
        path.write_bytes(path.read_bytes()[:-400] + b"\xff" * 392 + path.read_bytes()[-8:])
    (home.data / manifest.load(home).parts("calls")[0]).unlink()
    backup(home, copy)
    assert_loaded_once(restored(copy), [0])

    for path in home.data.glob("records-*"):
        path.write_bytes(b"torn")
    with pytest.raises(SpecmeterError, match=r"records-.* cannot be read"):
        backup(home, tmp_path / "new")


def test_a_home_restored_for_a_drill_does_not_replace_a_newer_backup(warehouse, home, tmp_path):
    warehouse.load(batch(0))
    backup(home, copy := tmp_path / "copy")
    drill = restored(copy)
    warehouse.load(batch(1)).do(jobs.Prune(dt.datetime.fromisoformat("2027-01-01")))
    backup(home, copy)

    with pytest.raises(SpecmeterError, match="holds newer data"):
        backup(drill, copy)


def test_a_backup_never_overwrites_a_home_or_other_files(home, tmp_path):
    (papers := tmp_path / "papers").mkdir()
    (papers / "notes.txt").touch()
    backup(home, used := tmp_path / "used")
    Home(used).lock.touch()

    for folder, cause in (
        (home.path, "inside"),
        (home.data / "copy", "inside"),
        (papers, "other files"),
        (used, "used as a home"),
    ):
        with pytest.raises(SpecmeterError, match=cause):
            backup(home, folder)
    assert [path.name for path in papers.iterdir()] == ["notes.txt"]


def test_pruning_leaves_a_closed_month_as_it_was(warehouse, tmp_path):
    books, used = finance.Books(warehouse, tmp_path), finance.used(1, input=10**6)
    call = finance.call(used, "SPEC-A-001")
    warehouse.load(call)
    books.bill(used)
    books.close("2.00")

    warehouse.do(jobs.Prune(dt.datetime.fromisoformat("2026-12-01")))
    warehouse.load(call).do(jobs.Rebuild())

    assert warehouse.rows("from calls") == []
    # A million tokens at $2.
    assert books.bridge() == {"metered": 2, "billed": 2}
    assert books.bridge("adjustment_usd") == {}
    assert books.shares() == {"SPEC-A-001": Decimal(2)}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act in another user's home")
def test_root_leaves_no_file_in_the_home_of_the_service(home, tmp_path):
    for folder in (home.path, home.inbox, home.data):
        os.chown(folder, NOBODY, NOBODY)

    for command in (["rebuild"], ["backup", tmp_path / "copy"]):
        assert "as its owner" in specmeter(environment(tmp_path, home), *command).stderr
    assert {path.stat().st_uid for path in home.path.rglob("*")} == {NOBODY}
