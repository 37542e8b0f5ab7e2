import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from tests.support.server import environment

EXAMPLE = Path(__file__).parents[2] / "examples" / "spend_less.py"


def test_each_lever_lowers_the_metered_cost_of_the_same_job(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE, "json"], env=environment(tmp_path), cwd=tmp_path
    )
    steps = json.loads(printed)
    before, routed, dieted, staggered = (Decimal(step["metered_usd"]) for step in steps)
    assert [step["metered_usd"] for step in steps] == [step["billed_usd"] for step in steps]
    assert before > routed > dieted > staggered
    # Five followers read 20,000 tokens at Sonnet 5's $0.20 instead of writing them at $2.50.
    assert dieted - staggered == Decimal("0.23")
    assert [path.name for path in tmp_path.iterdir()] == ["user"]
