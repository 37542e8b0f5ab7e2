import pytest

from tests.support.finance import Books


@pytest.fixture
def books(warehouse, tmp_path):
    return Books(warehouse, tmp_path)
