import datetime as dt
import json

import pytest
from click.testing import CliRunner

from specmeter.cli.demo import quality, stage
from specmeter.cli.group import specmeter
from specmeter.warehouse import reader, subjects, work
from tests.support import server

NOW = dt.datetime(2026, 12, 30, tzinfo=dt.UTC)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with server.serve(tmp_path_factory.mktemp("quality")) as running:
        ledger = quality.play(running.http_url, 1, NOW)
        stage.wait_until_loaded(running.home)
    return running.home, ledger


def run(home, *words):
    result = CliRunner().invoke(specmeter, words, env={"SPECMETER_HOME": str(home.path)})
    assert result.exit_code == 0, result.output
    return result.output


def test_the_triage_agent_is_billed_as_its_provider_says_and_shows_what_was_planted(played):
    home, ledger = played

    def rows(sql):
        return reader.query(home, sql).rows

    assert rows("select sum(calls), sum(cost_usd) from usage") == [
        (len(ledger), sum(entry.cost_usd for entry in ledger))
    ]
    assert rows("select count(*), sum(cost_usd) from evaluated_cases") == rows(
        "select count(distinct conversation_id), sum(cost_usd) from calls"
    )
    assert {cause for (cause,) in rows("select cause from work_findings")} == {
        *("oversized_results", "unused_server", "repeated_tool_calls", "iteration_cap", "spike"),
        *("mcp_version_errors", "tool_list_churn", "unapproved_calls", "rollout_regression"),
    }
    assert rows("select count(*) from tool_calls where hazard is not null") == [(11,)]
    assert rows("select count(*) from unapproved_calls") == [(3,)]
    assert rows("select distinct gate, owasp_class from guardrail_decisions order by 1") == [
        *[("input", "LLM01"), ("limit", "LLM10"), ("output", "LLM02"), ("permission", "LLM06")]
    ]


def test_the_two_commands_show_every_section_and_each_column_is_explained(played):
    home, _ = played
    tools, layers = run(home, "tools"), run(home, "layers")

    assert "estimates" in tools
    assert "Nothing recorded for: delegation." in layers
    assert [n for n, s in work.SECTIONS.items() if f"{s.title}\n" not in tools + layers] == [
        "delegation"
    ]
    for name, each in work.SECTIONS.items():
        own = [
            subjects.RELATIONS[r]["columns"]
            for r in ("loops", "spikes", "prompt_overhead", "tool_usage")
        ]
        explained = set(subjects.COLUMNS).union(*own)
        assert set(reader.query(home, each.select).columns) <= explained, name
    (loaded, _) = json.loads(run(home, "tools", "loaded", "--format", "json"))
    assert (loaded["mcp_server"], loaded["calls"]) == ("wiki", 0)
    assert "within these filters" in run(home, "layers", "delegation", "--agent", "triage")
