"""report, sql, export, explain, doctor, assign and rebuild, as a user runs them."""

import csv
import datetime as dt
import json
import shutil
from decimal import Decimal

import duckdb
import pytest

from specmeter.collector import loader
from specmeter.warehouse import inbox, reader, reports
from specmeter.warehouse.home import Home
from tests.support import corpus, server, shell
from tests.support.telemetry import span, usage
from tests.support.work import Thread

HOSTILE = "=cmd|' /C calc'!A0\x1b[2J"
HOUR = 3600


def call(name, spec, agent, counts, hours=0, **more):
    labels = {"spec.id": spec, "gen_ai.agent.name": agent, "gen_ai.conversation.id": f"talk-{name}"}
    return span(name, counts | labels | more, trace=name, at=hours * HOUR)


@pytest.fixture
def specmeter(home, tmp_path):
    """Sonnet 5 costs $2 a million in, $0.20 from the cache and $10 out."""
    calls = [
        call("a", "SPEC-A-001", "lead", usage(100_000, 1000, read=90_000, id="msg_a")),
        # 18:20 and 18:40 UTC lie either side of midnight in India.
        call("b", "SPEC-B-001", "lead", usage(50_000, 0), hours=6 + 1 / 3),
        call("c", "SPEC-B-001", HOSTILE, usage(150_000, 0), hours=6 + 2 / 3),
        call("d", None, None, usage(500, 0, model="acme-1"), hours=24),
        call("e", None, None, usage(5, 0, read=6)),
        span("f", {"acme.prompt_tokens": 12}),
    ]
    inbox.post(home, calls)
    loader.drain(home)
    environment = server.environment(tmp_path, home)

    def run(*arguments, fails=False, **options):
        result = shell.specmeter(environment, *arguments, **options)
        assert bool(result.returncode) == fails, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr if fails else result.stdout

    return run


def costs(specmeter, key, *options):
    rows = json.loads(specmeter("report", "--format", "json", *options))
    return [(row[key], row["cost_usd"]) for row in rows]


def test_report_shows_the_total_and_what_is_not_in_it(specmeter):
    lines = specmeter("report", "--by", "spec").splitlines()

    assert [line.split() for line in lines[2:6]] == [
        ["SPEC-B-001", "2", "200,000", "0", "0", "0", "0.0%", "0.4000", "0"],
        ["SPEC-A-001", "1", "10,000", "90,000", "0", "1,000", "90.0%", "0.0480", "0"],
        ["(unattributed)", "1", "500", "0", "0", "0", "0.0%", "-", "500"],
        ["total", "4", "210,500", "90,000", "0", "1,000", "30.0%", "0.4480", "500"],
    ]
    assert "Not in the total: 500 unpriced tokens (acme-1)." in lines
    assert "Not in the total: records set aside as impossible (1)." in lines


def test_report_cuts_days_in_the_users_time_zone(specmeter):
    assert costs(specmeter, "day", "--by", "day") == [("2026-12-10", "0.448"), ("2026-12-11", None)]
    india = ("--tz", "Asia/Kolkata")
    assert costs(specmeter, "day", "--by", "day", *india) == [
        ("2026-12-10", "0.148"),
        ("2026-12-11", "0.3"),
    ]
    one_day = ("--since", "2026-12-10", "--until", "2026-12-10", "--spec", "spec-b-*")
    assert costs(specmeter, "spec_id", *one_day, *india) == [("SPEC-B-001", "0.1")]


def test_bad_input_names_its_cause(specmeter, home):
    assert "'colour' is not one of" in specmeter("report", "--by", "colour", fails=True)
    assert "Unknown time zone" in specmeter("report", "--tz", "Mars/Base", fails=True)
    assert "nowhere" in specmeter("sql", "from nowhere", fails=True)
    assert "read-only" in specmeter("sql", "create table mine (x int)", fails=True)
    assert "no call" in specmeter("explain", "msg_none", fails=True)
    assert "No conversation" in specmeter("assign", "X", "--conversation", "nope", fails=True)
    assert "Several" in specmeter("assign", "X", "--conversation", "talk", fails=True)
    assert "No usage matches" in specmeter("report", "--spec", "x' or true --")
    (mine := home.path.with_name("mine.duckdb")).write_text("not an export")
    assert "other than an export" in specmeter("export", mine, fails=True)
    home.settings.write_text("[specs]\npatterns = ['(?<=x)y']")
    assert "specs" in specmeter("report", fails=True)


def test_names_stay_text_in_the_terminal_and_in_spreadsheets(specmeter, tmp_path):
    assert "\x1b" not in specmeter("report")
    specmeter("export", tmp_path / "usage.csv")

    for text in (specmeter("report", "--format", "csv"), (tmp_path / "usage.csv").read_text()):
        assert f"'{HOSTILE}" in [row["agent"] for row in csv.DictReader(text.splitlines())]


def test_sql_takes_a_query_or_standard_input(specmeter):
    query = "select cost_usd, started_at from calls where call_id = 'msg_a'"
    row = {"cost_usd": "0.048", "started_at": "2026-12-10T12:00:00"}

    assert json.loads(specmeter("sql", query, "--format", "json")) == [row]
    assert json.loads(specmeter("sql", "--format", "json", stdin=query)) == [row]
    assert "202" in specmeter("sql", "select now()")


def test_an_export_has_keyed_tables_and_needs_nothing_from_the_home(specmeter, home, tmp_path):
    specmeter("export", tmp_path / "copy.duckdb")
    specmeter("export", tmp_path / "out", "--format", "parquet")
    shutil.rmtree(home.path)

    with duckdb.connect(tmp_path / "copy.duckdb") as copy:
        assert copy.sql("from duckdb_views() where not internal").fetchall() == []
        for source in ("usage", f"'{tmp_path}/out/usage.parquet'"):
            assert copy.sql(f"select sum(cost_usd) from {source}").fetchall() == [
                (Decimal("0.448"),)
            ]
        with pytest.raises(duckdb.ConstraintException):
            copy.execute("insert into calls from calls limit 1")


def test_a_change_of_settings_reprices_history_with_no_server(specmeter, home):
    home.settings.write_text('[[price]]\nmodel = "claude-*"\ndiscount_percent = 50')

    assert costs(specmeter, "provider", "--by", "provider")[0] == ("anthropic", "0.224")
    assert "Model calls: 4" in specmeter("rebuild")


def test_assign_moves_work_and_can_be_undone(specmeter):
    before = costs(specmeter, "spec_id", "--by", "spec")

    said = specmeter("assign", "SPEC-C-001", "--since", "2026-12-10T18:30", "--until", "2026-12-10")
    assert "Calls moved to SPEC-C-001: 1 ($0.3000" in said
    specmeter("assign", "SPEC-D-001", "--conversation", "talk-a")
    assert "assigned by hand" in specmeter("explain", "msg_a")

    for assignment in json.loads(specmeter("assign", "--format", "json")):
        specmeter("assign", "--undo", assignment["assignment_id"])
    assert costs(specmeter, "spec_id", "--by", "spec") == before


def test_doctor_gives_each_gap_a_next_step(specmeter):
    rows = json.loads(specmeter("doctor", "--format", "json"))

    steps = {row["topic"]: row["next_step"] for row in rows if row["topic"] != "pipeline"}
    assert steps.keys() == {"arrives", "unpriced", "unattributed", "set aside", "not understood"}
    assert "[[price]]" in steps["unpriced"]
    assert "acme.prompt_tokens looks like usage" in specmeter("doctor")


def test_an_empty_home_says_how_to_start(tmp_path):
    environment = server.environment(tmp_path, Home(tmp_path / "new"))
    what_ifs = [f"advise --what-if {change}" for change in ("cache", "batch", "model=haiku")]

    for command in ("report", "doctor", "advise", "cache", "tools", "layers", *what_ifs):
        assert "specmeter import" in shell.specmeter(environment, *command.split()).stdout, command


def test_a_filter_that_matches_nothing_is_not_a_clean_result(specmeter):
    assert specmeter("advise", "--spec", "SPEC-A-001") == "No findings.\n"
    for command in ("advise", "cache", "tools"):
        assert specmeter(command, "--spec", "SPEC-A").startswith("No usage matches")


def test_report_groups_by_conversation_and_keeps_the_dearest(specmeter):
    assert costs(specmeter, "conversation_id", "--by", "conversation") == [
        *[("talk-c", "0.3"), ("talk-b", "0.1"), ("talk-a", "0.048"), ("talk-d", None)]
    ]
    india = ("--by", "day", "--tz", "Asia/Kolkata")
    assert costs(specmeter, "day", *india, "--top", "1") == [("2026-12-11", "0.3")]
    lines = specmeter("report", "--by", "spec", "--top", "1").splitlines()
    assert [(line.split()[0], line.split()[-2]) for line in lines[2:4]] == [
        *[("SPEC-B-001", "0.4000"), ("total", "0.4480")]
    ]


def test_a_table_stops_at_the_thousand_dearest_rows_and_its_total_is_of_all(warehouse, tmp_path):
    # SPEC n costs n cents, so all of them cost 1002 * 1003 / 2.
    warehouse.load(*(call(f"c{n}", f"SPEC-A-{n}", "a", usage(5000 * n, 0)) for n in range(1, 1003)))
    environment = server.environment(tmp_path, warehouse.home)

    def report(*options):
        lines = shell.specmeter(environment, "report", *options).stdout.splitlines()
        return [line for line in lines if "SPEC-A-" in line], lines

    rows, lines = report()
    assert [row.split()[0] for row in rows] == [f"SPEC-A-{n}" for n in range(1002, 2, -1)]
    assert lines[1002].startswith("total of all")
    assert lines[1002].endswith("5,025.03")
    assert "These are the 1,000 dearest rows" in lines[1004]
    for options in (["--top", "2000"], ["--format", "csv"], ["--by", "day,spec"]):
        rows, lines = report(*options)
        assert (len(rows), "dearest" in "".join(lines)) == (1002, False), options


@pytest.mark.parametrize("case", ["claude-code-all-signals", "claude-code-metrics-cumulative"])
def test_conversations_add_up_to_the_total(warehouse, case):
    warehouse.load(*corpus.requests("otlp", case))

    def report(*by):
        return reader.query(warehouse.home, reports.usage(by, reports.Filters())).records()

    (total,) = report()
    for measure in total.keys() - {"cache_hit_ratio"}:
        assert sum(row[measure] or 0 for row in report("conversation")) == total[measure], measure


def test_by_takes_commas_or_repeats_in_every_command(specmeter):
    for command in ("report", "cache"):
        listed = specmeter(command, "--by", "model,spec")
        assert listed.split()[:2] == ["model", "spec_id"]
        assert specmeter(command, "--by", "model", "--by", "spec") == listed


def test_days_may_be_words_or_far_away(specmeter):
    before, yesterday = dt.datetime.now(dt.UTC), reports.day("Yesterday", "Pacific/Kiritimati")
    moments = (before, dt.datetime.now(dt.UTC))
    assert yesterday in {(now + dt.timedelta(hours=14 - 24)).date() for now in moments}
    ever = ("--since", "0001-01-01", "--until", "9999-12-31", "--tz", "America/New_York")
    assert specmeter("report", *ever).splitlines()[:6] == specmeter("report").splitlines()[:6]
    assert "not a day like" in specmeter("report", "--since", "01/12/2026", fails=True)


def test_under_a_flat_plan_report_shows_the_value_of_each_row(specmeter, home):
    home.settings.write_text('[[billing]]\naccount = "seats"\nplan = "Claude Max"')

    heading, _, first, *_ = specmeter("report", "--by", "spec").splitlines()

    row = dict(zip(heading.split(), first.split(), strict=True))
    assert (row["spec_id"], row["cost_usd"], row["list_usd"]) == ("SPEC-B-001", "0.00", "0.4000")


def test_under_a_flat_plan_tools_and_advice_show_list_values(specmeter, home):
    home.settings.write_text('[[billing]]\naccount = "seats"\nplan = "Claude Max"')
    inbox.post(home, Thread().turn().tool("dump", 58_000).turn(70_000).requests)

    # The result is sent once, at $2 a million tokens; 50,000 of them are too many.
    _, heading, _, row, *_ = specmeter("tools", "tools", "--agent", "coder").splitlines()
    assert (heading.split()[-2:], row.split()[-1]) == (["risk", "plan_carried_usd"], "0.1160")
    advice = specmeter("advise", "--agent", "coder")
    assert "1 finding, worth $0.1000 at list price under flat plans." in advice


def test_doctor_says_whether_a_server_is_running(tmp_path):
    with server.serve(tmp_path) as running:
        assert "Server: running" in shell.specmeter(running.env, "doctor").stdout
    assert "Server: not running" in shell.specmeter(running.env, "doctor").stdout
