"""What real SDKs and coding agents emitted, against what the API really served."""

import random

import pytest

from specmeter.warehouse import jobs
from specmeter.warehouse.home import Home
from tests.support import corpus
from tests.support.warehouse import opened

CASES = [
    *(("otlp", case) for case in corpus.OTLP_CASES),
    *(("transcripts", case) for case in corpus.TRANSCRIPT_CASES),
]


@pytest.mark.parametrize(("source", "case"), CASES)
def test_a_capture_gives_its_true_counts_when_shuffled_and_doubled(warehouse, source, case):
    requests = corpus.requests(source, case) * 2
    random.Random(case).shuffle(requests)
    cut = len(requests) // 3

    warehouse.load(*requests[:cut]).load(*requests[cut:])

    corpus.check(warehouse.records, corpus.expected(source, case))


@pytest.mark.parametrize("order", [("otlp", "transcripts"), ("transcripts", "otlp")], ids="+".join)
@pytest.mark.parametrize("case", corpus.TRANSCRIPT_CASES)
def test_both_sources_of_a_run_count_once_and_complete_each_other(warehouse, case, order):
    for source in order:
        warehouse.load(*corpus.requests(source, case))

    corpus.check(warehouse.records, corpus.expected_of_both(case))


def test_the_whole_corpus_in_any_batches_equals_one_load_and_one_rebuild(warehouse, tmp_path):
    requests = [request for case in CASES for request in corpus.requests(*case)]
    with opened(Home(tmp_path / "at-once")) as at_once:
        expected = at_once.load(*requests).snapshot()
    chance = random.Random(1)
    arrivals = requests + chance.sample(requests, len(requests) // 3)
    chance.shuffle(arrivals)

    for start in range(0, len(arrivals), 25):
        warehouse.load(*arrivals[start : start + 25])
    assert warehouse.snapshot() == expected

    warehouse.do(jobs.Rebuild())
    assert warehouse.snapshot() == expected


@pytest.mark.parametrize("case", ["claude-code-all-signals", "claude-code-interactive"])
def test_cost_equals_what_claude_code_itself_worked_out(warehouse, case):
    warehouse.load(*corpus.requests("otlp", case))

    theirs = warehouse.value("select sum(value) from metric_points where name like '%.cost.usage'")
    assert float(warehouse.value("select sum(cost_usd) from usage")) == pytest.approx(theirs)
    assert warehouse.rows("select distinct cost_basis from calls") == [("exact",)]


def test_no_content_of_any_capture_is_stored(warehouse):
    requests = [request for case in CASES for request in corpus.requests(*case)]
    said = ["login", "git status", "JOB-a", "JOB-b", "Five attempts", "/home/dev", "text removed"]
    assert all(any(text.encode() in request.body for request in requests) for text in said)

    warehouse.load(*requests)

    stored = repr(warehouse.rows("from stored_records()"))
    assert [text for text in said if text in stored] == []
    assert list(warehouse.home.inbox.iterdir()) == []
