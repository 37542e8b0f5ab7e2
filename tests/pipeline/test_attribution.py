"""Which SPEC, agent and team a call belongs to."""

import datetime as dt

from specmeter.instrumentation import names
from specmeter.warehouse import jobs
from specmeter.warehouse.store.manifest import Assignment
from tests.support.telemetry import CLAUDE_CODE, NOON, SONNET, agent, event, span, usage

HOOK = f"{names.HOOK_SCOPE}.claude-code"
TRANSCRIPT = f"{names.TRANSCRIPT_SCOPE}.claude-code"
SPECS = "select spec_id, spec_source from calls order by started_at"


def request(at, conversation="s", resource=None, **attributes):
    counts = {"input_tokens": 10 + at, "output_tokens": 5, "model": SONNET}
    attributes = counts | {"session.id": conversation, **attributes}
    return event("api_request", attributes, at=at, scope=CLAUDE_CODE, resource=resource)


def hook(name, at, attributes, conversation="s"):
    return event(name, {names.CONVERSATION_ID: conversation, **attributes}, at=at, scope=HOOK)


def context(at, branch, worktree=None, conversation="s"):
    where = {names.BRANCH: branch, names.WORKTREE: worktree, names.REPOSITORY: "shop"}
    return hook(names.CONTEXT_EVENT, at, where, conversation)


def prompt(at, spec):
    return hook(names.PROMPT_EVENT, at, {names.PROMPT_SPEC_ID: spec, names.SPEC_PHASE: "run"})


def test_a_late_ancestor_names_its_descendants_at_any_depth(warehouse):
    chain = [span(f"s{n}", {}, parent=f"s{n - 1}") for n in range(1, 300)]
    warehouse.load(span("call", usage(100, 10), parent="s299"), *chain)
    assert warehouse.rows("select spec_id, agent from spec_usage") == [(None, None)]

    warehouse.load(span("s0", agent("lead") | {"spec.id": "SPEC-A-001"}, at=-5 * 86400))

    for relation in ("calls", "usage", "spec_usage", "spans"):
        named = warehouse.rows(f"select distinct spec_id, agent from {relation}")
        assert named == [("SPEC-A-001", "lead")]


def test_record_beats_ancestor_beats_resource(warehouse):
    sender = {"resource": {"spec.id": "SPEC-RESOURCE-001"}}
    warehouse.load(
        span("run", {"spec.id": "SPEC-ANCESTOR-001"}, **sender),
        span("a", usage(1, 1) | {"spec.id": "SPEC-RECORD-001"}, parent="run", **sender),
        span("b", usage(2, 1), parent="run", at=1, **sender),
        span("c", usage(3, 1), at=2, **sender),
    )

    assert warehouse.rows(SPECS) == [
        ("SPEC-RECORD-001", "record"),
        ("SPEC-ANCESTOR-001", "ancestor"),
        ("SPEC-RESOURCE-001", "resource"),
    ]


def test_a_conversation_is_split_where_it_moves(warehouse):
    warehouse.load(*(request(at) for at in (1, 11, 21, 31, 41)))
    warehouse.load(request(51, resource={"spec.id": "SPEC-RUN-001"}))

    warehouse.load(context(30, "feature/SPEC-B-002-sync", "SPEC-W-001"), prompt(10, "SPEC-P-001"))
    warehouse.load(context(5, "main"), context(20, "t12", "SPEC-W-001"))
    warehouse.load(context(40, "plan/SPEC-C-003"))

    assert warehouse.rows(SPECS) == [
        (None, None),
        ("SPEC-P-001", "prompt"),
        ("SPEC-W-001", "worktree"),
        ("SPEC-B-002", "branch"),
        ("SPEC-C-003", "branch"),
        ("SPEC-RUN-001", "resource"),
    ]
    assert warehouse.rows(
        "select distinct repository, phase from calls where spec_id is not null"
    ) == [("shop", "run")]


def test_a_hook_knows_the_branch_before_the_transcript_does(warehouse):
    lagging = usage(10, 5) | {names.CONVERSATION_ID: "s", names.BRANCH: "feat/SPEC-OLD-001"}

    warehouse.load(
        context(0, "feat/SPEC-OLD-001"),
        context(5, "feat/SPEC-NEW-001"),
        event(names.CALL_EVENT, lagging, at=6, scope=TRANSCRIPT),
    )

    assert warehouse.rows("select spec_id, branch from calls") == [
        ("SPEC-NEW-001", "feat/SPEC-NEW-001")
    ]


def test_a_hook_names_a_subagent_that_telemetry_withholds(warehouse):
    warehouse.load(request(1, agent_id="a1", **{"agent.name": "custom"}), request(2))

    warehouse.load(
        hook(names.THREAD_EVENT, 0, {names.THREAD_ID: "a1", names.AGENT_NAME: "reviewer"})
    )

    threads = warehouse.rows("select agent, thread_id from calls order by started_at")
    assert threads == [("reviewer", "a1"), ("main", "s")]


def test_a_new_pattern_makes_ticket_keys_specs_in_the_past_too(warehouse):
    warehouse.load(context(0, "fix/PAY-123-refunds"), request(1))

    warehouse.configure("[specs]\npatterns = ['PAY-\\d+']")

    assert warehouse.rows(SPECS) == [("PAY-123", "branch")]


def test_an_assignment_beats_everything_and_covers_what_comes_later(warehouse):
    tagged = {"resource": {"spec.id": "SPEC-A-001"}}
    warehouse.load(request(1, **tagged), request(2, "other", **tagged))
    now = NOON.replace(tzinfo=None)
    moved = Assignment(
        assignment_id="x", spec_id="SPEC-B-001", conversation_id="s", assigned_at=now
    )

    warehouse.do(jobs.Assign(moved))
    warehouse.load(request(3, **tagged))
    assert warehouse.rows(SPECS) == [
        ("SPEC-B-001", "assignment"),
        ("SPEC-A-001", "resource"),
        ("SPEC-B-001", "assignment"),
    ]

    warehouse.do(jobs.Undo("x", now + dt.timedelta(hours=1)))
    assert warehouse.rows(SPECS) == [("SPEC-A-001", "resource")] * 3


def test_dated_rules_give_teams_and_plans(warehouse):
    warehouse.configure("""
        [[team]]
        name = "payments"
        cost_centre = "CC-1"
        spec = "SPEC-PAY-*"
        until = 2026-12-10

        [[team]]
        name = "platform"
        user = "*@example.com"

        [[billing]]
        account = "seats"
        plan = "Claude Max"
        service = "claude-code"
        from = 2026-12-11
    """)
    who = {"spec.id": "SPEC-PAY-001", "user.email": "Dev@Example.com"}

    warehouse.load(request(0, **who), request(86400, **who), request(86401, "other"))

    assert warehouse.rows(
        "select team, cost_centre, billing_mode, cost_usd > 0, list_usd > 0 "
        "from calls order by started_at"
    ) == [
        ("payments", "CC-1", "per_token", True, True),
        ("platform", None, "plan", False, True),
        (None, None, "plan", False, True),
    ]
