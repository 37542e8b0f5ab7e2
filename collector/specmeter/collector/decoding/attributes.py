"""Sorts a batch's attributes into evidence fields, kept attributes and dropped content."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specmeter.collector.decoding import plan, values, wire
from specmeter.collector.decoding.values import Ints, Mask, Values
from specmeter.instrumentation import allowed, hidden
from specmeter.warehouse import evidence

_ABSENT = np.iinfo(np.int64).max
_POSITION_BITS = 40


class Attributes:
    """The attribute lists of a batch of records, flattened: one position an attribute.

    Most attributes repeat, key and value alike. So all that needs no record is worked out once for
    each entry: a distinct attribute in one dialect.
    """

    def __init__(self, lists: pa.ListArray, dialects: Ints, keep: tuple[str, ...]) -> None:
        self._records = len(lists)
        self._owner: Ints = pc.list_parent_indices(lists).to_numpy()
        encoded = lists.flatten()
        spoken, dialect_codes = _distinct(dialects)
        self._dialects: list[int] = spoken.tolist()
        sent = encoded.indices.to_numpy().astype(np.int64) * len(spoken)
        entries, self._entry = _distinct(sent + dialect_codes[self._owner])
        attribute, dialect = np.divmod(entries, len(spoken))

        keys, struct = wire.read_attributes(encoded.dictionary.take(attribute))
        self._keys = keys.fill_null("").dictionary_encode()
        self._values = Values(struct)
        self._names: list[str] = values.as_stored(self._keys.dictionary).to_pylist()

        # One plan for each pair of a dialect and a key.
        self._pair = dialect * len(self._names) + self._keys.indices.to_numpy()
        plans = [plan.plan(d, name, keep) for d in self._dialects for name in self._names]
        columns = np.array(plans, np.int16).reshape(-1, len(plan.Plan._fields)).T
        self._plans = dict(zip(plan.Plan._fields, columns[:, self._pair], strict=True))

    def sort(self) -> dict[str, pa.Array]:
        """The fields that these attributes fill, and under `attributes` all that is left."""
        is_left = ~self._planned("is_secret")[self._entry]
        fields = {}
        for field, winners in self._winners().items():
            is_left[winners[winners >= 0]] = False
            fields[field] = self._each(functools.partial(self._read, field), winners)
        for field, recovered in self._recovered():
            fields[field] = pc.coalesce(fields[field], recovered) if field in fields else recovered
        if (is_api_name := self._planned("is_api_name")).any():
            users = self._owner[is_api_name[self._entry]]
            fields["has_api_names"] = pa.array(np.bincount(users, minlength=self._records) > 0)
        return {**fields, "attributes": self._rest(np.flatnonzero(is_left))}

    def joined(self) -> pa.Array:
        """For each record, bytes that differ when any of its attributes do."""
        keys = self._keys.dictionary_decode().cast(pa.binary())
        pairs = pc.binary_join_element_wise(keys, self._values.raw(), b"\0").take(self._entry)
        return pc.binary_join(pa.ListArray.from_arrays(self._offsets(self._owner), pairs), b"\0")

    def _planned(self, flag: str) -> Mask:
        result: Mask = self._plans[flag].astype(bool)
        return result

    def _offsets(self, owners: Ints) -> pa.Array:
        counts = np.bincount(owners, minlength=self._records)
        return pa.array(np.concatenate([[0], np.cumsum(counts)]), pa.int32())

    def _entries(self, positions: Ints) -> tuple[pa.Array, pa.Array]:
        """The entries at `positions`, and which of them is at each. At -1 it is NULL."""
        found, choice = _distinct(np.where(positions < 0, 0, self._entry[positions] + 1))
        return pa.array(found - 1, mask=found == 0), pa.array(choice)

    def _each(self, read: Callable[[pa.Array], pa.Array], positions: Ints) -> pa.Array:
        entries, choice = self._entries(positions)
        return read(entries).take(choice)

    def _winners(self) -> dict[str, Ints]:
        """For each field in use, the position of each record's best attribute for it, or -1."""
        has_value = self._values.are("integer", "real", "boolean")
        has_value |= values.mask(pc.greater(self._values.sizes(), 0))
        preference = self._plans["preference"].astype(np.int64)
        # A name that only looks like a count is none if it holds a boolean, and yields if 0.
        is_guess = preference >= plan.BY_RULE
        has_value &= ~(is_guess & self._values.are("boolean"))
        preference[is_guess & self._values.are_zero()] += 2 * plan.BY_RULE

        field = np.where(has_value, self._plans["field"], plan.NO_FIELD)
        in_use = np.union1d(plan.NO_FIELD, field)
        cells = (in_use.searchsorted(field) * self._records)[self._entry] + self._owner
        bids = (preference << _POSITION_BITS)[self._entry] | np.arange(len(cells))
        best = np.full((len(in_use), self._records), _ABSENT)
        np.minimum.at(best.ravel(), cells, bids)
        return {
            plan.FIELDS[field]: np.where(row == _ABSENT, -1, row & (1 << _POSITION_BITS) - 1)
            for field, row in zip(in_use[1:], best[1:], strict=True)
        }

    def _read(self, field: str, entries: pa.Array) -> pa.Array:
        if field in evidence.COUNT_FIELDS:
            return self._values.counts(entries, whole=field != "duration_ms")
        if field in evidence.FLAG_FIELDS:
            return self._values.flags(entries)
        text = values.as_stored(self._values.text(entries))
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
                is_read = self._pair == place * len(codes) + codes[key]
                positions = np.flatnonzero(is_read[self._entry])
                of_record = np.full(self._records, -1)
                of_record[self._owner[positions]] = positions
                entries, choice = self._entries(of_record)
                texts = self._values.text(entries).to_pylist()
                facts = [hidden.read(reader, text) for text in texts]
                for fact in sorted({name for known in facts for name in known}, key=_plainest):
                    if field := plan.field_of(fact):
                        column = _column(field, [known.get(fact) for known in facts])
                        found.append((field, column.take(choice)))
        return found

    def _rest(self, positions: Ints) -> pa.MapArray:
        """Numbers, booleans and allowed text as they are; other text as `<key>.length`."""
        is_sized = self._values.are("text", "array", "pairs", "binary")
        is_kept = ~is_sized | self._planned("keeps_text")
        maybe = np.flatnonzero(~is_kept & self._planned("keeps_digits"))
        is_kept[maybe] = values.mask(
            pc.match_substring_regex(self._values.text(pa.array(maybe)), values.NUMBER)
        )

        spelled = [*self._names, *(f"{name}.length" for name in self._names)]
        names = pa.array(spelled, pa.string()).dictionary_encode()
        codes = self._keys.indices.to_numpy() + ~is_kept * len(self._names)
        codes = names.indices.to_numpy()[codes][self._entry[positions]]
        # A map holds a key once. Codex sends `thread.id` twice; the last one stands.
        cells = self._owner[positions] * len(names) + codes
        if (np.diff(np.sort(cells)) == 0).any():
            last = np.sort(len(cells) - 1 - np.unique(cells[::-1], return_index=True)[1])
            positions, codes = positions[last], codes[last]

        def stored(entries: pa.Array) -> pa.Array:
            text = self._values.text(pc.if_else(is_kept[entries], entries, None))
            sizes = self._values.sizes().take(pc.if_else(is_kept[entries], None, entries))
            return pc.coalesce(values.as_stored(text), sizes.cast(pa.string()))

        return pa.MapArray.from_arrays(
            self._offsets(self._owner[positions]),
            names.dictionary.take(codes),
            self._each(stored, positions),
        )


def _distinct(codes: Ints) -> tuple[Ints, Ints]:
    """Like `np.unique` with its inverse, and far faster for small whole numbers."""
    is_used = np.zeros(codes.max(initial=0) + 1, bool)
    is_used[codes] = True
    used, places = np.flatnonzero(is_used), np.empty(len(is_used), np.intp)
    places[used] = np.arange(len(used))
    return used, places[codes]


def _plainest(name: str) -> tuple[int, str]:
    return len(name), name


def _column(field: str, facts: list[str | int | None]) -> pa.Array:
    if field in evidence.COUNT_FIELDS:
        counts = [
            f if isinstance(f, int) and abs(f) < values.LARGEST_COUNT else None for f in facts
        ]
        return pa.array(counts, pa.int64())
    return values.as_stored(pa.array([str(f) if f else None for f in facts], pa.string()))
