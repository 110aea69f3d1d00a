"""A command's log gives back what went in, from any offset."""

import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hypervisor.commands import log
from hypervisor.commands.log import Cursor, OutputLog


def read_all(output, offset):
    cursor = Cursor(output, offset)
    return [(chunk.stream, byte) for chunk in iter(cursor.read, None) for byte in chunk.data]


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(min_size=1, max_size=40))), st.integers(0, 400))
def test_any_offset_reads_the_rest_even_after_reopening(writes, offset):
    with tempfile.TemporaryDirectory() as folder:
        output = OutputLog(Path(folder))
        for stream, data in writes:
            output.append(stream, data)
        output.close()

        expected = [(stream, byte) for stream, data in writes for byte in data]
        assert read_all(OutputLog(Path(folder)), offset) == expected[offset:]


def test_past_the_cap_the_oldest_output_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "SEGMENT_BYTES", 10)
    monkeypatch.setattr(log, "KEPT_SEGMENTS", 2)
    output = OutputLog(tmp_path)

    for number in range(10):
        output.append(1, bytes([number]) * 10)

    assert (output.first_offset, output.end) == (70, 100)
    assert Cursor(output, 0).read() == (1, 70, bytes([7]) * 10)


def test_half_a_record_left_by_a_crash_is_written_over(tmp_path):
    OutputLog(tmp_path).append(1, b"whole")
    with (tmp_path / "0.log").open("ab") as file:
        file.write(b"\x01\x00\x00\x00\x09hal")

    reopened = OutputLog(tmp_path)
    reopened.append(1, b" again")

    assert Cursor(reopened, 0).read().data == b"whole again"
