"""Names everything that derived data depends on, so that a change to any of it is noticed."""

import functools
import hashlib
from pathlib import Path

import duckdb
import msgspec

from specmeter import warehouse
from specmeter.instrumentation.spec_ids import search_pattern
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.settings import Settings

_MODULES = ("evidence", "staging", "resolver", "batch", "pipeline", "engine", "schema")


def current(home: Home, settings: Settings) -> str:
    """A digest of the code, the settings and the price table."""
    _check_patterns(home, settings.specs.patterns)
    fetched = home.price_table.stat() if home.price_table.exists() else None
    prices = fetched and (fetched.st_mtime_ns, fetched.st_size)
    specs = search_pattern(settings.specs.patterns)
    rules = [specs, settings.dialect, settings.team, settings.billing, settings.price]
    inputs = msgspec.json.encode([_code(), rules, prices])
    return hashlib.sha256(inputs).hexdigest()


@functools.cache
def _code() -> str:
    # The key index holds DuckDB's hashes, which may change with its version.
    digest = hashlib.sha256(duckdb.__version__.encode())
    package = Path(warehouse.__file__).parent
    sources = [
        *package.glob("sql/**/*.sql"),
        *package.glob("prices/*.py"),
        *package.glob("store/*.py"),
        *package.glob("subjects/*.toml"),
        *(package / f"{name}.py" for name in _MODULES),
        *Path(__file__).parent.glob("dialects/*.py"),
    ]
    for path in sorted(sources):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _check_patterns(home: Home, patterns: tuple[str, ...]) -> None:
    """Python accepts patterns that DuckDB does not, such as look-behind."""
    if patterns:
        try:
            duckdb.connect().execute("select regexp_matches('', ?)", [search_pattern(patterns)])
        except duckdb.Error as error:
            raise SpecmeterError(f"{home.settings}: a pattern under [specs]: {error}") from error
