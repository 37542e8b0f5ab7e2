"""The tally behind Pipeline health and `doctor`."""

from specmeter.warehouse import health, reader
from tests.support.server import request, serve, wait_for


def test_the_tally_outlives_the_server_and_holds_nothing_of_the_request(home, tmp_path):
    home.refused.write_text("{damaged")
    for _ in range(2):
        with serve(tmp_path, home=home) as server:
            assert request(f"{server.http_url}/v1/traces", b"a secret").status == 415
            wait_for(home.warehouse.exists)

    with reader.connect(home) as snapshot:
        found = health.problems(home, snapshot).records()
    assert [row["records"] for row in found if row["subject"] == "rejected requests"] == [2]
    assert "secret" not in home.refused.read_text()
