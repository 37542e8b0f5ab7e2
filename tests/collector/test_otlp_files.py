import gzip
import json

import pytest

from specmeter.collector import otlp, otlp_files
from specmeter.warehouse.errors import SpecmeterError
from tests.support.server import CORPUS

BODIES = sorted((CORPUS / "claude-code-http-json").glob("0*"))
DOCUMENTS = [json.loads(path.read_bytes()) for path in BODIES]
LINES = [json.dumps(document) + "\n" for document in DOCUMENTS]
TEXT = "".join(LINES)


def as_posted(path):
    signal, encoding = path.name.split(".")[1:]
    return otlp.to_request(signal, path.read_bytes(), is_json=encoding == "json")


REQUESTS = [as_posted(path) for path in BODIES]


def saved(folder, content, name="out.json"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def test_only_the_corpus_bodies_are_recognised_and_they_read_as_if_posted():
    files = {path for path in CORPUS.parent.rglob("*") if path.is_file()}
    bodies = set(CORPUS.glob("*/*.*.*"))
    assert {path for path in files if otlp_files.recognises(path)} == bodies
    for path in bodies:
        assert list(otlp_files.read(path)) == [as_posted(path)]


SAVED_AS = {
    "plain": TEXT,
    "no last newline": TEXT.rstrip(),
    "blank lines and CRLF": "\r\n" + TEXT.replace("\n", "\r\n \r\n"),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip appended to": b"".join(gzip.compress(line.encode()) for line in LINES),
    "empty requests": "{}\n" + TEXT + "{}\n",
    "indented": "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS),
    "unindented": "\n".join(json.dumps(document, indent=0) for document in DOCUMENTS),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_mixed_signals_however_they_were_saved(tmp_path, how):
    path = saved(tmp_path, SAVED_AS[how], "traces.json")
    assert otlp_files.recognises(path)
    assert list(otlp_files.read(path)) == REQUESTS
    assert [request.signal for request in REQUESTS] == ["logs", "traces", "logs", "metrics"]


def test_a_last_line_cut_anywhere_is_left_for_later(tmp_path, caplog):
    last = (
        '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"flags":10,"body":{"stringValue":"é\\u00e9'
    )
    last = (last + '"},"a":null,"b":-1.5e3,"c":true}]}]}]}').encode()
    for cut in range(1, len(last)):
        caplog.clear()
        assert list(otlp_files.read(saved(tmp_path, TEXT.encode() + last[:cut]))) == REQUESTS
        assert "line 5: half written" in caplog.text


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"resourceLogs":[{},', "truncated"),
        (b'{"resourceLogs":7}', "Expected `array"),
        (b'{"resource_logs":[]}', "found 'resource_logs'"),
        (b'{"resourceLogs":[{"schemaUrl":"\xe9"}]}', "UTF-8"),
        (b"exporter stopped", "malformed"),
    ],
)
def test_a_bad_line_is_named_and_the_others_are_read(tmp_path, bad, cause):
    path = saved(tmp_path, f"{LINES[0]}\n".encode() + bad + "".join(["\n", *LINES[1:]]).encode())
    requests = []
    with pytest.raises(SpecmeterError, match=rf"out\.json, line 3: .*{cause}"):
        requests.extend(otlp_files.read(path))
    assert requests == REQUESTS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("one.json", LINES[0][:-9], "line 1: .*truncated"),
        ("cut.json.gz", gzip.compress(TEXT.encode())[:-20], "ended before"),
        ("1.traces.pb", b"\n\xff", "not valid OTLP traces"),
        ("capture.pb", REQUESTS[0].body, "put traces, logs or metrics in the name"),
    ],
    ids=["json", "gzip", "protobuf", "unnamed"],
)
def test_a_damaged_file_is_an_error_that_names_it(tmp_path, name, content, cause):
    path = saved(tmp_path, content, name)
    assert otlp_files.recognises(path)
    with pytest.raises(SpecmeterError, match=f"{name}.*{cause}"):
        list(otlp_files.read(path))


@pytest.mark.parametrize("name", ["big.json.gz", "big.logs.pb.gz"])
def test_the_size_limit_holds_after_decompression(tmp_path, name):
    path = saved(tmp_path, gzip.compress(b"x" * (1 << 20)) * 65, name)
    with pytest.raises(SpecmeterError, match="over 64 MiB"):
        list(otlp_files.read(path))


def test_compressed_protobuf_takes_the_last_signal_in_its_name(tmp_path):
    path = saved(tmp_path, gzip.compress(REQUESTS[1].body), "logs-service.Traces.PB.gz")
    assert list(otlp_files.read(path)) == [REQUESTS[1]]
