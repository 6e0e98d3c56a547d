import pytest

from flawbench.core.errors import BenchError
from flawbench.core.jsonl import JsonlLog

RECORD = {"text": 'é😀 {"a": {}}\n', "cost": -1.5e-7, "inner": {"done": True}, "at": 1}


def test_truncation_at_any_byte_loses_only_that_record(tmp_path):
    path = tmp_path / "log.jsonl"
    JsonlLog(path, dict).append(RECORD)
    line = path.read_bytes()
    for size in range(len(line) - 1):
        path.write_bytes(line + line[:size])
        log = JsonlLog(path, dict)
        assert log.read_new() == [RECORD]
        log.append(RECORD)
        assert path.read_bytes() == line * 2


@pytest.mark.parametrize("content", [b'{"a": 1}\n{"a": 2,}', b'{"a": 1}\r{"a": 2}\r'])
def test_a_malformed_last_line_is_an_error(tmp_path, content):
    (tmp_path / "log.jsonl").write_bytes(content)
    with pytest.raises(BenchError, match="damaged"):
        JsonlLog(tmp_path / "log.jsonl", dict).read_new()
