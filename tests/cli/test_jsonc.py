import json
import random

import pytest

from specmeter.cli.connect import jsonc

GAPS = ["", "", " ", "\n", "\n\t", ' // a, "b} \n', " // \n  ", "/* ], // */", "\n/* x\n */\n"]
SCALARS = [1, None, "", "http://a/*b*/", 'q"},\\', "設計"]


def tree(rng, depth):
    if not depth:
        return rng.choice(SCALARS)
    items = [tree(rng, rng.randrange(depth)) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else {f"k{at}": item for at, item in enumerate(items)}


def typed(rng, value):
    """`value` as JSON with white space and comments in every place that allows them."""
    if isinstance(value, dict):
        pairs = [f"{typed(rng, key)}:{typed(rng, item)}" for key, item in value.items()]
        text = f"{{{','.join(pairs) or rng.choice(GAPS)}}}"
    elif isinstance(value, list):
        text = f"[{','.join(typed(rng, item) for item in value) or rng.choice(GAPS)}]"
    else:
        text = json.dumps(value)
    return rng.choice(GAPS) + text + rng.choice(GAPS)


@pytest.mark.parametrize("seed", range(4))
def test_edits_mean_what_they_mean_on_the_parsed_value(seed):
    rng = random.Random(seed)
    for _ in range(300):
        value = {"top": tree(rng, 3)}
        text, path, parent = typed(rng, value), [], value
        while parent:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not isinstance(parent[key], dict | list) or rng.random() < 0.3:
                break
            path, parent = [*path, key], parent[key]
        new = tree(rng, 2)
        if parent and rng.random() < 0.6:
            parent[key] = new
            assert jsonc.loads(jsonc.put(text, [*path, key], new)) == value
            del parent[key]
            assert jsonc.loads(jsonc.remove(text, [*path, key])) == value
        else:
            key = "new" if isinstance(parent, dict) else len(parent)
            added = jsonc.put(text, [*path, key], new)
            removed = jsonc.remove(added, [*path, key])
            assert jsonc.loads(removed) == value
            assert "".join(removed.split()) == "".join(text.split())
            parent.update(new=new) if isinstance(parent, dict) else parent.append(new)
            assert jsonc.loads(added) == value


def test_a_new_member_follows_the_files_indentation_and_the_last_comment():
    text = '{\n\t"a": {\n\t\t"b": 1 // why\n\t}\n}\n'
    added = jsonc.put(text, ["a", "c"], [2])
    assert added == '{\n\t"a": {\n\t\t"b": 1, // why\n\t\t"c": [\n\t\t\t2\n\t\t]\n\t}\n}\n'
    assert jsonc.remove(added, ["a", "c"]) == text
