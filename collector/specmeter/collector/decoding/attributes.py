"""Sorts a batch's attributes into evidence fields, kept attributes and dropped content."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specmeter.collector.decoding import plan, values
from specmeter.collector.decoding.values import Ints, Mask, Values
from specmeter.instrumentation import allowed
from specmeter.warehouse import evidence

_ABSENT = np.iinfo(np.int64).max
_POSITION_BITS = 40


class Attributes:
    """The attribute lists of a batch of records, flattened: one position an attribute."""

    def __init__(self, lists: pa.ListArray, dialects: Ints, keep: tuple[str, ...]) -> None:
        self._records = len(lists)
        keys, struct = lists.flatten().flatten()
        self._keys = keys.fill_null("").dictionary_encode()
        self._values = Values(struct)
        self._owner: Ints = pc.list_parent_indices(lists).to_numpy()
        self._names: list[str] = values.as_stored(self._keys.dictionary).to_pylist()

        # One plan for each pair of a dialect and a key.
        spoken, dialect_codes = np.unique(dialects, return_inverse=True)
        self._dialects: list[int] = spoken.tolist()
        self._pair = dialect_codes[self._owner] * len(self._names) + self._keys.indices.to_numpy()
        plans = [plan.plan(d, name, keep) for d in self._dialects for name in self._names]
        columns = np.array(plans, np.int16).reshape(-1, len(plan.Plan._fields)).T
        self._plans = dict(zip(plan.Plan._fields, columns, strict=True))

    def sort(self) -> dict[str, pa.Array]:
        """The fields that these attributes fill, and under `attributes` all that is left."""
        is_taken = np.zeros(len(self._owner), bool)
        fields = {}
        for field, positions in self._winners().items():
            fields[field] = self._read(field, positions)
            is_taken[positions.drop_null().to_numpy()] = True
        for field, recovered in self._recovered():
            fields[field] = pc.coalesce(fields[field], recovered) if field in fields else recovered
        if self._plans["is_api_name"].any():
            users = self._owner[self._planned("is_api_name")]
            fields["has_api_names"] = pa.array(np.bincount(users, minlength=self._records) > 0)
        if self._plans["is_secret"].any():
            is_taken |= self._planned("is_secret")
        return {**fields, "attributes": self._rest(~is_taken)}

    def joined(self) -> pa.Array:
        """For each record, bytes that differ when any of its attributes do."""
        keys = self._keys.dictionary_decode().cast(pa.binary())
        pairs = pc.binary_join_element_wise(keys, self._values.raw(), b"\0")
        return pc.binary_join(pa.ListArray.from_arrays(self._offsets(self._owner), pairs), b"\0")

    def _planned(self, flag: str) -> Mask:
        result: Mask = self._plans[flag].astype(bool)[self._pair]
        return result

    def _offsets(self, owners: Ints) -> pa.Array:
        counts = np.bincount(owners, minlength=self._records)
        return pa.array(np.concatenate([[0], np.cumsum(counts)]), pa.int32())

    def _winners(self) -> dict[str, pa.Array]:
        """For each field in use, the position of each record's best attribute for it."""
        in_use, slots = np.unique([plan.NO_FIELD, *self._plans["field"]], return_inverse=True)
        slot = slots[1:][self._pair]
        has_value = self._values.are("integer", "real", "boolean")
        has_value |= values.mask(pc.greater(self._values.sizes(), 0))
        preferences = self._plans["preference"][self._pair]
        # A name that only looks like a count is none if it holds a boolean, and yields if 0.
        is_guess = preferences >= plan.BY_RULE
        has_value &= ~(is_guess & self._values.are("boolean"))
        positions = np.flatnonzero((slot > 0) & has_value)
        preference = preferences[positions].astype(np.int64)
        preference[is_guess[positions] & self._values.are_zero()[positions]] += 2 * plan.BY_RULE
        best = np.full(len(in_use) * self._records, _ABSENT)
        cells = slot[positions] * self._records + self._owner[positions]
        np.minimum.at(best, cells, preference << _POSITION_BITS | positions)
        return {
            plan.FIELDS[field]: pa.array(row & (1 << _POSITION_BITS) - 1, mask=row == _ABSENT)
            for field, row in zip(in_use[1:], best.reshape(len(in_use), -1)[1:], strict=True)
        }

    def _read(self, field: str, positions: pa.Array) -> pa.Array:
        if field in evidence.COUNT_FIELDS:
            return self._values.counts(positions, whole=field != "duration_ms")
        if field in evidence.FLAG_FIELDS:
            return self._values.flags(positions)
        text = values.as_stored(self._values.text(positions))
        if field in ("error_type", "event_name", "entity"):
            return values.each_distinct(text, allowed.label, pa.string())
        return pc.utf8_trim_whitespace(text) if field == "spec_id" else text

    def _recovered(self) -> list[tuple[str, pa.Array]]:
        """Fields read out of the text of content, best first."""
        codes = {name: code for code, name in enumerate(self._names)}
        found = []
        for place, dialect in enumerate(self._dialects):
            for key, reader in plan.readers(dialect).items():
                if key not in codes:
                    continue
                positions = np.flatnonzero(self._pair == place * len(codes) + codes[key])
                texts = self._values.text(pa.array(positions)).dictionary_encode()
                facts = [reader(text) for text in texts.dictionary.to_pylist()]
                of_record = np.full(self._records, -1)
                of_record[self._owner[positions]] = texts.indices.fill_null(-1).to_numpy()
                choice = pa.array(of_record, mask=of_record < 0)
                for fact in sorted({name for known in facts for name in known}, key=_plainest):
                    if field := plan.field_of(fact):
                        column = _column(field, [known.get(fact) for known in facts])
                        found.append((field, column.take(choice)))
        return found

    def _rest(self, is_left: Mask) -> pa.MapArray:
        """Numbers, booleans and allowed text as they are; other text as `<key>.length`."""
        is_sized = self._values.are("text", "array", "pairs", "binary")
        is_kept = ~is_sized | self._planned("keeps_text")
        maybe = np.flatnonzero(is_left & ~is_kept & self._planned("keeps_digits"))
        is_kept[maybe] = values.mask(
            pc.match_substring_regex(self._values.text(pa.array(maybe)), values.NUMBER)
        )

        positions = np.flatnonzero(is_left)
        spelled = [*self._names, *(f"{name}.length" for name in self._names)]
        names = pa.array(spelled, pa.string()).dictionary_encode()
        codes = self._keys.indices.to_numpy()[positions] + ~is_kept[positions] * len(self._names)
        codes = names.indices.to_numpy()[codes]
        # A map holds a key once. Codex sends `thread.id` twice; the last one stands.
        cells = self._owner[positions] * len(names) + codes
        if (np.diff(np.sort(cells)) == 0).any():
            last = np.sort(len(cells) - 1 - np.unique(cells[::-1], return_index=True)[1])
            positions, codes = positions[last], codes[last]

        text = self._values.text(pa.array(positions, mask=~is_kept[positions]))
        sizes = self._values.sizes().take(pa.array(positions, mask=is_kept[positions]))
        return pa.MapArray.from_arrays(
            self._offsets(self._owner[positions]),
            names.dictionary.take(codes),
            pc.coalesce(values.as_stored(text), sizes.cast(pa.string())),
        )


def _plainest(name: str) -> tuple[int, str]:
    return len(name), name


def _column(field: str, facts: list[str | int | None]) -> pa.Array:
    if field in evidence.COUNT_FIELDS:
        counts = [
            f if isinstance(f, int) and abs(f) < values.LARGEST_COUNT else None for f in facts
        ]
        return pa.array(counts, pa.int64())
    return values.as_stored(pa.array([str(f) if f else None for f in facts], pa.string()))
