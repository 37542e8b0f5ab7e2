"""`rebuild --from`, on one machine."""

import datetime as dt
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from specmeter.collector import loader
from specmeter.instrumentation import names
from specmeter.warehouse import inbox, jobs, reader
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
from tests.support import server, shell
from tests.support.telemetry import CUMULATIVE, SONNET, agent, event, point, span, usage

DAY = 86400  # Times count from noon on 10 December.
OUTPUT = "select cast(hour as date)::varchar, sum(output_tokens) from usage group by all order by 1"


@pytest.fixture
def collector(tmp_path):
    def collector(name, *requests):
        home = Home(tmp_path / name)
        home.create()
        inbox.post(home, requests)
        loader.drain(home)
        return home

    return collector


@pytest.fixture
def rebuild(home, tmp_path):
    def rebuild(*options, sources=()):
        homes = (word for source in sources for word in ("--from", source.path))
        return shell.specmeter(server.environment(tmp_path, home), "rebuild", *homes, *options)

    return rebuild


def test_a_served_home_takes_in_two_collectors_and_goes_on_loading(collector, rebuild, tmp_path):
    call = span("a", usage(10, 1, id="msg_1"), parent="run")
    east = collector("east", call, span("run", agent("lead") | {"spec.id": "SPEC-A-001"}))
    west = collector("west", call, span("b", usage(20, 2), parent="run"))

    with server.serve(tmp_path) as running:
        running.post(*span("c", usage(30, 4), parent="run"))
        with ThreadPoolExecutor(1) as beside:
            merging = beside.submit(rebuild, sources=[east, west])
            # The inbox never empties, and the merge must end all the same.
            while not merging.done():
                running.post(*span("c", usage(30, 4), parent="run"))
                time.sleep(0.02)
        assert "3 new records. Model calls: 3;" in merging.result().stdout
        running.post(*span("d", usage(40, 8), parent="run"))
        running.wait_until_loaded()

    spent = reader.query(running.home, "select spec_id, agent, output_tokens from spec_usage")
    assert spent.rows == [("SPEC-A-001", "lead", 15)]


def test_days_are_added_one_at_a_time_and_leave_the_others_alone(collector, rebuild, home):
    east = collector(
        "east",
        *(span(f"c{n}", usage(10, 10**n), at=n * DAY, trace=f"t{n}") for n in range(3)),
        span("late", usage(10, 5), at=DAY, parent="run"),
        span("run", agent("lead"), at=0, lasts=2 * DAY),
    )

    rebuild("--since", "2026-12-11", "--until", "2026-12-11", sources=[east])
    assert reader.query(home, OUTPUT).rows == [("2026-12-11", 15)]
    assert reader.query(home, "select agent from calls where output_tokens = 5").rows == [("lead",)]
    (first,) = manifest.load(home).segments

    rebuild("--since", "2026-12-11", sources=[east])
    assert reader.query(home, OUTPUT).rows == [("2026-12-11", 15), ("2026-12-12", 100)]
    assert manifest.load(home).segments[0] == first


def test_a_day_knows_the_branch_and_the_running_totals_of_the_night_before(
    collector, rebuild, home
):
    night, talk = DAY / 2 - 60, {names.CONVERSATION_ID: "talk"}
    written = {"scope": f"{names.TRANSCRIPT_SCOPE}.claude-code"}
    series = {names.TOKEN_TYPE: "output", names.REQUEST_MODEL: SONNET}
    east = collector(
        "east",
        event(names.CONTEXT_EVENT, talk | {names.BRANCH: "SPEC-B-001"}, **written),
        event(names.CALL_EVENT, talk | usage(10, 1, id="before"), at=night, **written),
        event(names.CALL_EVENT, talk | usage(20, 2, id="after"), at=DAY, **written),
        *(
            point("gen_ai.client.token.usage", series, value, at=at, temporality=CUMULATIVE)
            for at, value in [(DAY / 4, 5000), (DAY, 5300), (2 * DAY, 9000)]
        ),
    )

    rebuild("--since", "2026-12-11", "--until", "2026-12-11", sources=[east])

    assert reader.query(home, "select call_id, spec_id from calls").rows == [
        ("after", "SPEC-B-001")
    ]
    assert reader.query(home, OUTPUT).rows[1:] == [("2026-12-11", 302)]


def test_a_pruned_home_keeps_the_branch_that_it_learnt_before_the_horizon(collector, rebuild):
    talk, scope = {names.CONVERSATION_ID: "talk"}, f"{names.TRANSCRIPT_SCOPE}.claude-code"
    home = collector(
        "home",
        event(names.CONTEXT_EVENT, talk | {names.BRANCH: "SPEC-B-001"}, scope=scope),
        event(names.CALL_EVENT, talk | usage(20, 2, id="after"), at=DAY, scope=scope),
    )
    loader.submit(home, jobs.Prune(dt.datetime.fromisoformat("2026-12-11")))

    merged = rebuild(sources=[collector("east", span("pruned", usage(10, 1)))])

    assert "0 new records" in merged.stdout
    assert reader.query(home, "select spec_id, calls from spec_usage").rows == [("SPEC-B-001", 1)]


def test_assignments_come_along_and_so_does_undoing_one(collector, rebuild, home):
    east, now = collector("east", span("a", usage(10, 1))), dt.datetime(2027, 1, 1)  # noqa: DTZ001
    decision = manifest.Assignment(assignment_id="one", spec_id="SPEC-A-001", assigned_at=now)

    for job, spec in [(jobs.Assign(decision), "SPEC-A-001"), (jobs.Undo("one", now), None)]:
        loader.submit(east, job)
        rebuild("--since", "2026-12-10", sources=[east])
        assert reader.query(home, "select spec_id from calls").rows == [(spec,)]


def test_a_damaged_source_is_named_and_nothing_is_taken_in(collector, rebuild, home):
    east, west = (collector(name, span(name, usage(10, 1))) for name in ("east", "west"))
    (damaged,) = manifest.load(west).parts("records")
    (west.data / damaged).write_bytes(b"PAR")

    failed = rebuild(sources=[east, west])

    assert (failed.returncode, damaged in failed.stderr) == (1, True)
    assert manifest.load(home).segments == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "today"], "need --from"),
        (["--from", "/"], "no specmeter home"),
        (["--from", "/", "--since", "today", "--until", "yesterday"], "is after --until"),
    ],
)
def test_mistakes_are_named(rebuild, options, cause):
    assert cause in rebuild(*options).stderr
