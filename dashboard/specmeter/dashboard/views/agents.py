"""Providers side by side, and the other layers of an agent system."""

import streamlit as st

from specmeter.dashboard import charts, data, parts, place, show, words
from specmeter.instrumentation import routing
from specmeter.warehouse import alternatives, drift
from specmeter.warehouse.home import Home
from specmeter.warehouse.views import spend, tools

AMOUNTS = ["cost_usd", "new_cost_usd", "saving_usd"]
DRIFT = ["agent", "drift", "declared_model", "declared_effort", "model", "effort", "calls"]

filters, _ = show.usage_or_stop()
if names := place.opened(gate="gate", owasp_class="owasp"):
    title = " · ".join(words.spell(column, name) for column, name in names.items() if name)
    show.heading(title, "Agents and models", "agents")
    show.table(
        "Decisions",
        data.query(tools.decisions(filters, names, 500)),
        relation="guardrail_decisions",
        opens=place.open_conversation,
        caption="Blocks first. Click a row to open its conversation.",
        empty="There are none within these filters.",
        most=14,
    )
    st.stop()

measure = show.measure(filters)
is_flat = measure != "cost_usd"
models, delegation, quality, guardrails, routes, what_if = st.tabs(
    [
        "Models",
        "Delegation and loops",
        "Evaluations and versions",
        "Guardrails",
        "Routing",
        "What if",
    ],
    key="tab",
    bind="query-params",
)

if models.open:
    for box, name in zip(models.columns(2), ("agent", "model"), strict=True):
        with box:
            ranking = data.query(spend.ranking(filters, name, measure=measure))
            caption = "Click a bar to see its SPECs."
            opens = place.narrow_to_specs
            title = f"{words.label(measure)} by {name}"
            charts.bars(title, ranking, name, measure, opens=opens, caption=caption)
    with models:
        parts.section("providers", filters, "No single calls are known.", opens=opens)

if delegation.open:
    with delegation:
        parts.section(
            "delegation", filters, "No agent handed work on.", opens=place.narrow_to_specs
        )
        parts.section(
            "loops",
            filters,
            "No agent looped or stalled.",
            opens=place.open_call,
            hidden=("call_id",),
        )
        parts.section("spikes", filters, "No day stood out.", opens=place.narrow_to_specs)

if quality.open:
    with quality:
        parts.section(
            "evaluations",
            filters,
            "No `gen_ai.evaluation.result` has arrived.",
            opens=place.narrow_to_specs,
        )
        parts.section("rollouts", filters, "No agent names a version.", opens=place.narrow_to_specs)

if guardrails.open:
    with guardrails:
        parts.section(
            "guardrails", filters, "No decision of a guardrail has arrived.", opens=place.open_gate
        )
        parts.section("unapproved", filters, "There are none.", opens=place.open_conversation)

if routes.open:
    with routes:
        try:
            declared = routing.load(None, home=Home.default().path)
        except routing.RoutingError as error:
            show.problem(str(error))
            st.stop()
        found = data.Result(
            data.computed(lambda home, *_: drift.check(home, declared, filters), filters),
            data.last_step("drift"),
        )
        show.table(
            "Declared against observed routing",
            found,
            DRIFT + (["drift_list_usd"] if is_flat else ["cost_usd", "drift_usd"]),
            opens=place.narrow_to_specs,
            caption="By the home's routing. For a repository's, use `specmeter route --check`.",
            empty="There are no calls to compare.",
        )
        st.text("\n".join(drift.summary(found.rows)))

if what_if.open:
    with what_if:
        changes = {
            "Every call through a batch API": alternatives.batch,
            "GLM's calls on the Claude leader": alternatives.without_workers,
        }
        models_seen = [name for (name,) in data.query(spend.names("model")).rows.rows]
        change = st.selectbox(
            "The same tokens, priced another way",
            [*changes, *models_seen],
            format_func=lambda name: name if name in changes else f"Every call on {name}",
            key="change",
            bind="query-params",
            width=400,
        )
        if change in changes:
            repriced = data.computed(changes[change], filters)
        else:
            repriced = data.computed(alternatives.other_model, filters, change)
        amounts = ["list_saving_usd"] if is_flat else AMOUNTS
        if repriced.rows:
            show.metrics(repriced.records()[-1], amounts)
        # A batch API keeps each call on its model.
        is_batch = changes.get(change) is alternatives.batch
        show.table(
            "By agent and model",
            data.Result(repriced._replace(rows=repriced.rows[:-1]), data.last_step("alternatives")),
            [
                "agent",
                "model",
                *["new_model"] * (not is_batch),
                "calls",
                *amounts,
                "unpriced_calls",
            ],
            opens=place.narrow_to_specs,
            caption=None if is_batch else "Another model would not use exactly the same tokens.",
            empty="No call would change.",
        )
