"""Stated totals, checked against the rows and then left out."""

import bisect
import functools
import re
from decimal import Decimal

import polars as pl

from specmeter.warehouse.bills.bill import total
from specmeter.warehouse.bills.cells import Source
from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.tables.table import ROW
from specmeter.warehouse.bills.typed import TOTAL, TYPED, UNNAMED
from specmeter.warehouse.errors import SpecmeterError

_HALF_CENT = Decimal("0.005")
_GROUPS = ("day", "workspace", "api_key", "model", "service", "description", "type", TYPED)
# `Total VAT` and `VAT on the subtotal` are charges, unlike `Total with VAT`.
_CHARGE_ITSELF = re.compile(rf"(?i)\W*(total\W+)?({'|'.join(meaning.CHARGES.values())})\b")


def check(source: Source, rows: pl.DataFrame, stated: Decimal | None) -> pl.DataFrame:
    """The rows without totals. `stated` is the total above the table."""
    if stated is None and not rows[TYPED].count():
        return rows
    sums = _Sums(source, rows)
    last_dated = rows.select(pl.col(ROW).filter(pl.col("day").is_not_null()).max()).item() or 0
    charges: dict[int, str] = {}
    for at, row, typed, label, value in sums.totals.iter_rows():
        # Among the charges, words without a date are more likely a charge that lost its date.
        may_be_total = typed == TOTAL or label == "" or (label and row > last_dated)
        # A zero is a formula that no spreadsheet has calculated yet.
        if value == 0 or (value and may_be_total and sums.has(at, value, loosely=typed == TOTAL)):
            sums.end_section(at)
            continue
        cell = source.cell(source.measure, row)
        if typed == TOTAL and _CHARGE_ITSELF.match(label):
            charges[row] = meaning.charge(label)
        elif typed == TOTAL:
            raise sums.mismatch(f"{cell}, {label!r},", value, at)
        elif label and value and value < 0:
            charges[row] = "credit"
        else:
            raise SpecmeterError(
                f"{source.cell('day', row)} holds no date, and the row is not a total of the "
                "others. Give it a date, or a label such as Credit, Tax or Fee."
            )
        sums.add(value)
    if stated is not None and not sums.has(rows.height - 1, stated, loosely=True):
        raise sums.mismatch("The total above the table", stated, rows.height - 1)

    named = pl.col(ROW).replace_strict(charges, default=None, return_dtype=pl.String)
    rows = rows.with_columns(pl.coalesce(named.cast(pl.Categorical), TYPED).alias(TYPED))
    value = pl.col(source.measure)
    is_zero_footer = pl.col(TYPED).is_not_null() & pl.col("day").is_null() & (value == 0)
    rows = rows.filter(~_is_total(), ~is_zero_footer.fill_null(False))
    added = pl.col(TYPED).is_in(["credit", "discount"]) & (value > 0)
    for row, label, amount in rows.filter(added).select(ROW, "label", value).iter_rows():
        # Without a total that proves it, a credit without a sign could go either way.
        if sums.last_total_row < row:
            raise SpecmeterError(
                f"{source.cell(source.measure, row)} holds {label!r} as a positive amount. Write "
                f"-{_shown(amount)} if it lowers the bill, or label it Fee if it does not."
            )
    return rows


def _is_total() -> pl.Expr:
    return pl.col(TYPED).is_in([TOTAL, UNNAMED]).fill_null(False)


def _shown(value: Decimal) -> Decimal:
    return total(pl.Series([value]))


class _Sums:
    """Every sum that a total in the table could mean."""

    def __init__(self, source: Source, rows: pl.DataFrame) -> None:
        value = pl.col(source.measure)
        self.totals = (
            rows.with_row_index("at").filter(_is_total()).select("at", ROW, TYPED, "label", value)
        )
        groups = [role for role in _GROUPS if role in rows]
        self._rows = rows.select(
            *groups, value=pl.when(~_is_total()).then(value).otherwise(0).fill_null(0)
        )
        self._running = self._rows["value"].cum_sum()
        self._numbers = rows[ROW]
        self._places = self.totals["at"].to_list()
        self._starts = [Decimal(0)]
        self._added = Decimal(0)
        self._may_round = source.format.totals_rounded_rows
        self.last_total_row = 0

    def add(self, value: Decimal) -> None:
        """Count a row that looked like a total and is a charge."""
        self._added += value

    def end_section(self, at: int) -> None:
        bisect.insort(self._starts, self._up_to(at))

    def has(self, at: int, value: Decimal, *, loosely: bool) -> bool:
        """Whether `value` is the sum of the rows above, back to the top or to an earlier total.

        A row that calls itself a total may also be that of the rows below or of a group.
        """
        digits = -int(value.normalize().as_tuple().exponent)
        slack = max(Decimal("1e-6"), _HALF_CENT.scaleb(min(0, 2 - digits)))
        if self._may_round:
            slack = max(slack, self._rounding)
        if _is_near(self._starts, self._up_to(at) - value, slack):
            self.last_total_row = self._numbers[at]
            return True
        if not loosely:
            return False
        following = bisect.bisect(self._places, at)
        end = self._places[following] if following < len(self._places) else -1
        below = self._running[end] - self._running[at]
        return abs(below - value) <= slack or _is_near(self._of_groups, value, slack)

    def mismatch(self, what: str, value: Decimal, at: int) -> SpecmeterError:
        return SpecmeterError(
            f"{what} is {_shown(value)}, but the rows add up to "
            f"{_shown(self._up_to(at) or self._running[-1])}. "
            "Rows may be missing or filtered out: export it again, or correct the total."
        )

    def _up_to(self, at: int) -> Decimal:
        return Decimal(self._running[at] if at >= 0 else 0) + self._added

    @functools.cached_property
    def _rounding(self) -> Decimal:
        """How far a total can be from ours if the one adds rounded rows and the other does not."""
        values = self._rows["value"]
        errors = (values - values.round(2)).abs().sum()
        return Decimal(errors) + _HALF_CENT if errors else _HALF_CENT * int((values != 0).sum())

    @functools.cached_property
    def _of_groups(self) -> list[Decimal]:
        sums = [self._running[-1]]
        for role in self._rows.columns[:-1]:
            sums.extend(self._rows.group_by(role).agg(pl.sum("value"))["value"])
        return sorted(sums)


def _is_near(ordered: list[Decimal], value: Decimal, slack: Decimal) -> bool:
    return bisect.bisect_left(ordered, value - slack) < bisect.bisect_right(ordered, value + slack)
