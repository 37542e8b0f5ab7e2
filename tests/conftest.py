import shutil

import pytest

from specmeter.warehouse.home import Home

pytest.register_assert_rewrite("tests.support")


@pytest.fixture
def home(tmp_path):
    """An empty home."""
    home = Home(tmp_path / "home")
    home.create()
    return home


@pytest.fixture(scope="session")
def blank_home(tmp_path_factory):
    from specmeter.collector import loader

    home = Home(tmp_path_factory.mktemp("blank"))
    loader.drain(home)
    return home


@pytest.fixture
def warehouse(home, blank_home):
    """A loader on the empty home."""
    from tests.support.warehouse import opened

    shutil.copytree(blank_home.data, home.data, dirs_exist_ok=True)
    shutil.copy(blank_home.manifest, home.manifest)
    with opened(home) as warehouse:
        yield warehouse
