import pytest

from specmeter.warehouse.home import Home

pytest.register_assert_rewrite("tests.support")


@pytest.fixture
def home(tmp_path):
    """An empty home."""
    home = Home(tmp_path / "home")
    home.create()
    return home


@pytest.fixture
def warehouse(home):
    """A loader on the empty home."""
    from tests.support.warehouse import opened

    with opened(home) as warehouse:
        yield warehouse
