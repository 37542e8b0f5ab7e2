"""The captures, and how a warehouse is held against their `expected.json`."""

import json
from collections import Counter
from pathlib import Path

from specmeter.collector import otlp, transcripts

CORPUS = Path(__file__).parents[1] / "corpus"
OTLP_CASES = sorted(path.name for path in (CORPUS / "otlp").iterdir())
TRANSCRIPT_CASES = sorted(path.name for path in (CORPUS / "transcripts").iterdir())

# Name in expected.json -> column.
TOKENS = {
    "input_tokens": "uncached_input_tokens",
    "cache_read_tokens": "cache_read_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "output_tokens": "output_tokens",
    "cache_write_1h_tokens": "cache_write_long_tokens",
    "reasoning_tokens": "reasoning_tokens",
}


def requests(source, case):
    folder = CORPUS / source / case
    if source == "transcripts":
        return list(transcripts.read(folder))
    return [
        otlp.to_request(path.suffixes[0][1:], path.read_bytes(), is_json=path.suffix == ".json")
        for path in sorted(folder.glob("*.*.*"))
    ]


def expected(source, case):
    return json.loads((CORPUS / source / case / "expected.json").read_text())


def expected_of_both(case):
    """With both sources of a run, only what neither has is out of reach."""
    live, written = expected("otlp", case), expected("transcripts", case)
    missing = set(live["not_on_the_wire"]) & set(written["not_on_the_wire"])
    return live | {"not_on_the_wire": missing}


def check(query, truth):
    """Hold a warehouse against `truth`. `query` gives the rows of some SQL as dicts."""
    missing = set(truth["not_on_the_wire"])
    best = truth.get("best_possible", {})
    kinds = [kind for kind in TOKENS if kind in best or not (best or kind in missing)]
    sums = ", ".join(f"coalesce(sum({TOKENS[kind]}), 0) as {kind}" for kind in kinds)

    (totals,) = query(f"select {sums} from spec_usage")
    assert totals == {kind: best.get(kind, sum(c[kind] for c in truth["calls"])) for kind in kinds}

    specs = query("select spec_id from usage union select spec_id from tool_calls")
    assert specs == [{"spec_id": None if "spec_id" in missing else truth["spec_id"]}]

    if "tool_calls" not in missing:
        assert len(query("from tool_calls")) == truth["tool_calls"]
    assert query("from set_aside") == []
    if best:
        return

    keys = ["provider", "model"]
    if "agent" not in missing and any(call.get("agent") for call in truth["calls"]):
        keys.append("agent")
    used = query(f"select {', '.join(keys)}, {sums} from usage group by all")
    assert _summed(used, keys, kinds) == _summed(truth["calls"], keys, kinds)

    if "calls" not in missing:
        columns = ", ".join([*keys, *(f"coalesce({TOKENS[k]}, 0) as {k}" for k in kinds)])
        calls = query(f"select {columns} from calls")
        assert _counted(calls, keys + kinds) == _counted(truth["calls"], keys + kinds)
        assert query("from usage where is_remainder") == []


def _summed(rows, keys, kinds):
    sums = Counter()
    for row in rows:
        sums.update({(*(row.get(key) for key in keys), kind): row[kind] for kind in kinds})
    return sums


def _counted(rows, columns):
    return Counter(tuple(row.get(column) for column in columns) for row in rows)
