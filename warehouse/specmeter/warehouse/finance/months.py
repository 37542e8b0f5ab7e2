"""One month, compared once and then read in many ways."""

import contextlib
import datetime as dt
from collections.abc import Iterator
from decimal import Decimal

import duckdb

from specmeter.warehouse import reader
from specmeter.warehouse.engine import like, literal, model
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows, usd
lazy from specmeter.warehouse.bills import spellings

DIMENSIONS = ("spec", "agent", "user", "team", "cost_centre")

_USD = (
    "metered_usd, unmetered_usage_usd, unbilled_usage_usd, rate_difference_usd, discount_usd, "
    "tool_fees_usd, fixed_fees_usd, credits_usd, tax_usd, rounding_usd, unexplained_usd, billed_usd"
)
CELL_COLUMNS = f"day, line_type, plan, model, token_kind, metered_tokens, billed_tokens, {_USD}"


def billed_months(home: Home) -> list[dt.date]:
    """The months that have a bill, latest first."""
    found = reader.query(home, "select distinct month from bill_days order by month desc")
    return [month for (month,) in found.rows]


def owned_by(provider: str | None, account: str | None) -> str:
    """A SQL condition. An account also chooses those that it is compared together with."""
    conditions = []
    if provider:
        conditions.append(f"provider = {literal(spellings.provider(provider))}")
    if account:
        conditions.append(f"contains(' + ' || account || ' + ', {literal(f' + {account} + ')})")
    return " and ".join(conditions) or "true"


def narrowed_to(day: dt.date | None, model: str | None) -> str:
    """A SQL condition. A model may have `*`, or be spelled as on a bill."""
    conditions = [f"day = {literal(day)}"] if day else []
    if model:
        conditions.append(
            f"(lower(model) like lower({literal(like(model))}) escape '!' "
            f"or model = {literal(spellings.model_id(model))})"
        )
    return " and ".join(conditions) or "true"


class Month:
    """The public relations of finance on a snapshot, cut down to a month and its accounts.

    Each is run from its own SQL into a temporary table of its name, so the heavy step is done
    once and reads only the month's calls.
    """

    def __init__(
        self,
        snapshot: duckdb.DuckDBPyConnection,
        month: dt.date,
        provider: str | None = None,
        account: str | None = None,
    ) -> None:
        self.month = month.replace(day=1)
        self.snapshot = snapshot
        first = f"date {literal(self.month)}"
        self._scope = f"month = {first} and {owned_by(provider, account)}"
        # A provider's day begins within a day of UTC's.
        around = f"between {first} - 1 and last_day({first}) + 2"
        snapshot.execute(f"""
            create temp macro stored_calls() as table
                from warehouse.main.stored_calls() where started_at {around};
            create temp view usage_detail as
                from warehouse.main.usage_detail where quarter_hour {around};
            create temp view bill_lines as from warehouse.main.bill_lines where month = {first}
        """)
        self._keep("bill_sides", "closings", "bill_comparison", "bridge", "bill_months")
        if (provider or account) and not self.accounts().rows:
            wanted = " ".join(filter(None, (provider, account and f"account {account}")))
            raise SpecmeterError(
                f"{self.month:%Y-%m} has no bill and no usage for {wanted}. `specmeter reconcile "
                f"--month {self.month:%Y-%m}` lists the providers and accounts."
            )

    def fetch(self, sql: str, *parameters: object) -> Rows:
        return reader.fetch(self.snapshot, sql, parameters)

    def accounts(self) -> Rows:
        """Each account's status, coverage and cache hit ratios."""
        return self.fetch("select * exclude (month) from bill_months order by provider, account")

    def bridge(self) -> Rows:
        """`provider`, `line` and `usd`; in a closed month, also `adjustment_usd`."""
        is_closed = self.fetch("from bill_months where status = 'closed'").rows
        adjustment = ", sum(adjustment_usd) as adjustment_usd" if is_closed else ""
        return self.fetch(
            f"select provider, line, sum(usd) as usd {adjustment} from bridge "
            "group by provider, position, line order by provider, position"
        )

    def bridge_for_people(self) -> Rows:
        """In cents, and without the providers that have no bill."""
        billed = self.fetch("select provider from bill_months where account <> 'no bill'").rows
        columns, rows = self.bridge()
        return in_cents(Rows(columns, [row for row in rows if (row[0],) in billed]))

    def detail(self, day: dt.date | None = None, model: str | None = None) -> Rows:
        """The bridge by day, model and token kind; of a closed account, as frozen."""
        return self.fetch(
            f"""
            with closed as (from closings where reopened_at is null)
            from (
                select provider, account, {CELL_COLUMNS}
                from bill_comparison anti join closed using (provider, account)
                union all
                select provider, account, {CELL_COLUMNS}
                from ledger_closed_cells() inner join closed using (closing_id)
            )
            where {narrowed_to(day, model)}
            order by provider, account, day, line_type <> 'usage', line_type, model, token_kind
            """
        )

    def lines(self, day: dt.date | None = None, model: str | None = None) -> Rows:
        """The bill's own lines, each with its file and row."""
        return self.fetch(
            f"""
            select
                file, source_row, l.provider, account, day, line_type, workspace, api_key, model,
                token_kind, tokens, list_usd, billed_usd, description
            from bill_lines as l
            inner join ledger_bill_imports() using (import_id)
            semi join bill_sides as s on (l.provider, l.account) = (s.provider, s.own_account)
            where {narrowed_to(day, model)} and l.kind <> 'estimate' and line_type <> 'other'
            order by all
            """
        )

    def plans(self) -> Rows:
        """Each flat plan's fee against the value that was used."""
        return self.fetch(
            f"select * exclude (month) from ({model('public/plan_usage')}) "
            "where month = $1 order by plan",
            self.month,
        )

    def chargeback(self, by: str) -> Rows:
        """Each invoice shared over one of `DIMENSIONS`, largest share first."""
        if by not in DIMENSIONS:
            raise SpecmeterError(f"--by takes one of {', '.join(DIMENSIONS)}; not {by!r}.")
        self._keep("chargeback")
        return self.fetch(
            f"""
            select
                strftime(month, '%Y-%m') as month, provider, account, invoice,
                coalesce(name, '(' || replace(share, '_ai', ' AI') || ')') as "{by}",
                amount, currency, share
            from chargeback
            where dimension = $1
            order by provider, account, share, amount desc, name
            """,
            by,
        )

    def beyond(self, tolerance: Decimal, is_percent: bool = False) -> list[str]:
        """A sentence for each bill whose differences, signs aside, exceed the tolerance.

        A month with no bill at all fails too, so that a broken import is noticed.
        """
        found = self.fetch(
            """
            select
                provider,
                abs(sum(unmetered_usage_usd)) + abs(sum(unbilled_usage_usd))
                + abs(sum(rate_difference_usd)) + abs(sum(unexplained_usd)),
                abs(sum(billed_usd))
            from bill_comparison
            semi join (from bill_months where status <> 'no bill') using (provider, account)
            -- A provider's reports lag by up to a day.
            where day < cast(timezone('UTC', now()) as date) - 1
            group by provider
            order by provider
            """
        )
        if not self.fetch("from bill_months where status <> 'no bill'").rows:
            return [f"{self.month:%Y-%m} has no bill to check."]
        return [
            f"{provider}: the differences come to ${usd(gap, 2)}, which is over the tolerance."
            for provider, gap, billed in found.rows
            if gap > (billed * tolerance / 100 if is_percent else tolerance)
        ]

    def _keep(self, *relations: str) -> None:
        for name in relations:
            self.fetch(
                f"create temp table if not exists {name} as "
                f"from ({model(f'public/{name}')}) where {self._scope}"
            )


@contextlib.contextmanager
def opened(
    home: Home, month: dt.date, provider: str | None = None, account: str | None = None
) -> Iterator[Month]:
    with reader.connect(home) as snapshot:
        yield Month(snapshot, month, provider, account)


def in_cents(bridge: Rows) -> Rows:
    """A bridge for people: in whole cents that still add up, `rounding` taking the difference."""
    cent = Decimal("0.01")
    rows = [
        [*row[:2], *(v and v.quantize(cent, "ROUND_HALF_UP") + 0 for v in row[2:])]
        for row in bridge.rows
    ]
    for row in rows:
        if row[1] == "rounding":
            for at in range(2, len(row)):
                if row[at] is not None:
                    *steps, billed = (each[at] for each in rows if each[0] == row[0])
                    row[at] += billed - sum(steps)
    return Rows(bridge.columns, rows)
