from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from tests.support import server, shell

CALLS = "select count(*) from calls"


def test_a_backup_taken_while_serving_is_restored_at_another_path(tmp_path):
    with server.serve(tmp_path) as running:
        running.home.settings.write_text('[[team]]\nname = "platform"')
        for case in ("anthropic-sdk", "otel-anthropic"):
            running.post_folder(server.CORPUS / case)
            assert shell.specmeter(running.env, "backup", tmp_path / "copy").returncode == 0
        running.post_folder(server.CORPUS / "otel-openai")
    running.home.path.rename(tmp_path / "lost")

    restored = Home((tmp_path / "copy").rename(tmp_path / "restored"))
    report = shell.specmeter(server.environment(tmp_path, restored), "report", "--by", "team")

    assert "platform" in report.stdout
    assert reader.query(restored, CALLS).rows == [(6 + 4,)]


def test_a_backup_never_overwrites_a_home_or_other_files(tmp_path, home):
    environment = server.environment(tmp_path, home)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "notes.txt").touch()

    for folder in (home.path, home.data / "copy", tmp_path / "papers"):
        assert shell.specmeter(environment, "backup", folder).returncode == 1
    assert [path.name for path in (tmp_path / "papers").iterdir()] == ["notes.txt"]
