"""The levers on the shapes that results and definitions come in."""

import copy
import json

import jsonschema
import pytest
import toon_format
from hypothesis import given, settings
from hypothesis import strategies as st

from specmeter.instrumentation.mcp_economy.menu import Levers, Menu, Offer
from specmeter.instrumentation.mcp_economy.shrinker import reshape
from tests.support.mcp_canned import tool
from tests.support.mcp_shop import invoices

IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}


def result_of(*texts, structured=None):
    blocks = [{"type": "text", "text": t if isinstance(t, str) else json.dumps(t)} for t in texts]
    return {"content": blocks} | ({} if structured is None else {"structuredContent": structured})


def shrunk(result, wanted=(), output=None, **levers):
    offer = Offer(tool("t", output), Levers(select=bool(wanted), **levers))
    return reshape(result, offer, levers.get("toon", False), list(wanted), "ticket").result


def texts(result):
    return [block.get("text") for block in result["content"]]


def test_the_notice_follows_the_data_and_counts_the_rows():
    data, notice = texts(shrunk(result_of(invoices(4_250)), limit=50))
    assert json.loads(data) == invoices(50)
    assert notice.startswith("Showing 50 of 4250 rows; 4200 hidden.")


def test_toon_of_fifty_invoices():
    indented = json.dumps(invoices(50), indent=2)
    (text,) = texts(shrunk(result_of(indented), toon=True))
    assert (len(indented), len(text)) == (3_493, 771)
    assert text.startswith("[50|]{id|status|amount_cents}:\n  1|paid|1001\n")


def test_other_blocks_keep_their_place():
    result = result_of("Found these:", invoices(3))
    result["content"].insert(1, IMAGE)
    content = shrunk(result, limit=1)["content"]
    assert (content[:2], json.loads(content[2]["text"])) == (result["content"][:2], invoices(1))


@pytest.mark.parametrize(
    "result",
    [
        result_of("plain words"),
        result_of(invoices(9)) | {"isError": True},
        result_of("1. paid\n2. paid\n3. paid", structured={"rows": invoices(3)}),
        result_of('[{"n": 0.1234567890123456789012}, {"n": 2}, {"n": 3}]'),
        result_of('[{"n": 1e999}, {"n": 2}, {"n": 3}]'),
        result_of('[{"n": 1, "n": 4}, {"n": 2}, {"n": 3}]'),
        result_of("[" * 100_000),
        result_of([{"a": 1}, {"b": [2]}]),
        {"resultType": "input_required", "requestState": "s"},
    ],
)
def test_what_cannot_be_shrunk_safely_stays_as_it_is(result):
    assert shrunk(result, limit=2, toon=True) is result


def test_a_result_is_never_made_invalid():
    last = {"type": "array", "contains": {"const": 3}}
    result = result_of({"n": [1, 2, 3]}, structured={"n": [1, 2, 3]})
    assert shrunk(result, output={"type": "object", "properties": {"n": last}}, limit=2) is result


def test_fixed_lists_and_column_names_are_not_cut():
    data = {"box": [1, 2, 3, 4], "columns": ["a", "b", "c"], "rows": [[1, 2, 3]] * 5}
    output = {"type": "object", "properties": {"box": {"type": "array", "minItems": 4}}}
    text = texts(shrunk(result_of(data, structured=data), output=output, limit=2))[0]
    assert json.loads(text) == data | {"rows": [[1, 2, 3]] * 2}


@pytest.mark.parametrize(
    ("data", "wanted", "kept"),
    [
        ({"id": 1, "name": "a", "tags": ["x"]}, ["id"], {"id": 1}),
        ({"result": {"id": 1, "name": "a"}}, ["id"], {"result": {"id": 1}}),
        ({"rows": invoices(1), "next": "c"}, ["id"], {"rows": [{"id": 1}], "next": "c"}),
        ({"rows": invoices(1), "total": 1}, ["total"], {"total": 1}),
        ({"rows": invoices(1), "links": [{"to": 2}]}, ["to"], {"links": [{"to": 2}]}),
    ],
)
def test_select(data, wanted, kept):
    assert json.loads(texts(shrunk(result_of(data), wanted))[0]) == kept


def test_a_wrong_guess_at_a_field_loses_nothing():
    data, notice = texts(shrunk(result_of(invoices(2)), ["id", "amount"]))
    assert (json.loads(data), "No field amount" in notice) == (invoices(2), True)


CELLS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
CELLS |= st.text(max_size=6) | st.sampled_from(["1", "true", "a|b", " ", "-", "007", "\n", "#"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.fixed_dictionaries({"a": CELLS, "b c": CELLS}), max_size=8), st.integers(1, 6))
def test_text_and_structured_content_hold_the_same_rows(rows, limit):
    result = result_of(*rows, structured={"result": rows})
    before = copy.deepcopy(result)
    after = shrunk(result, limit=limit, toon=True)
    blocks = texts(after)[: -1 if len(rows) > limit else None]
    is_toon = blocks and not blocks[0].startswith("{")
    shown = toon_format.decode(blocks[0]) if is_toon else list(map(json.loads, blocks))
    assert shown == after["structuredContent"]["result"] == rows[:limit]
    assert sum(map(len, blocks)) <= sum(map(len, texts(before)))
    assert result == before


def taking(name, required=(), **fields):
    return tool(name, inputSchema={"type": "object", "properties": fields, "required": required})


def test_a_field_keeps_each_actions_own_type():
    tools = [
        taking("a", id={"type": "integer", "title": "Id"}),
        taking("b", id={"type": "string"}),
        taking("c"),
    ]
    (group,) = Menu(tools, Levers(group=True)).listed
    assert group["inputSchema"]["properties"]["id"] == {
        "anyOf": [
            {"type": "integer", "description": "(a)"},
            {"type": "string", "description": "(b)"},
        ]
    }
    jsonschema.Draft202012Validator.check_schema(group["inputSchema"])
    assert group["annotations"]["destructiveHint"] is True


@pytest.mark.parametrize(
    "loner",
    [
        taking("x", action={"type": "string"}),
        taking("x", a={"$ref": "#/properties/b"}, b={"type": "string"}),
        taking("x", a={"type": "string", "x-mcp-header": "A"}),
        tool("x", inputSchema={"type": "object", "oneOf": [{"required": ["a"]}]}),
        tool("x", execution={"taskSupport": "required"}),
        tool("x", _meta={"ui": {}}),
        tool("x", annotations={"readOnlyHint": True}),
    ],
)
def test_a_tool_that_a_group_would_misstate_stays_alone(loner):
    group, alone = Menu([tool("a"), loner, tool("b")], Levers(group=True)).listed
    assert (group["inputSchema"]["properties"]["action"]["enum"], alone) == (["a", "b"], loner)


def test_actions_are_a_toon_table_only_where_it_is_smaller():
    def listing(count):
        tools = [taking(f"t{n}", ["a", "b"][: n % 9]) for n in range(count)]
        (group,) = Menu(tools, Levers(group=True, toon=True)).listed
        return group["description"].split("\n\n")[1]

    assert listing(2).startswith("- t0: ")
    assert listing(9).startswith(
        '[9|]{action|desc|required}:\n  t0|Fetch the customer\'s open orders.|""\n'
    )
    assert toon_format.decode(listing(9))[2]["required"] == "a,b"


def test_nulls_for_empty_parts_of_a_schema():
    tools = [
        tool(n, inputSchema={"type": "object", "properties": None, "required": None}) for n in "ab"
    ]
    (group,) = Menu(tools, Levers(5, True, True, True)).listed
    assert list(group["inputSchema"]["properties"]) == ["action", "_select", "_rest"]
