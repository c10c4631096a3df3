"""Usage CSVs, as people and spreadsheets save them."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.base.errors import InputError
from extender.tools.simulate.scenario.traces import read_traces

HEADER = "trace,minute,cpu_percent,memory_percent\n"
HEADERS = [
    ["trace", "minute", "cpu percent", "memory percent"],
    ["Trace", "Minute", "CPU (%)", "Memory %"],
    ["TRACE", "minute", "cpuPercent", "memory-percent"],
]
TITLES = ["Usage, by minute; of each trace", "", "sep=;", '"Exported 3 May",,,', "# from Grafana"]
percents = st.integers(0, 800).map(lambda eighths: eighths / 8)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.none() | percents, st.none() | percents), max_size=5),
    st.lists(st.sampled_from(TITLES), max_size=3),
    st.sampled_from(HEADERS),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ".")]),
    st.sampled_from(["", " ", "N/A", "NaN", "-", "#N/A", "null"]),
)
def test_titles_and_spellings_change_nothing_and_a_gap_holds_the_last_reading(
    tmp_path_factory, readings, titles, header, marks, gap
):
    (delimiter, point), readings = marks, [(10.0, 20.0), *readings]
    rows = [
        ["web", str(minute), *(gap if one is None else str(one).replace(".", point) for one in reading)]
        for minute, reading in enumerate(readings)
    ]
    file = tmp_path_factory.getbasetemp() / "saved.csv"
    file.write_text("\n".join([*titles, *map(delimiter.join, [header, rows[0], header, *rows[1:]])]))
    traces, held = read_traces(file), readings[0]
    for minute, reading in enumerate(readings):
        held = [old if new is None else new for old, new in zip(held, reading, strict=True)]
        assert (100 * traces.at(60 * minute)[0]).tolist() == pytest.approx(held)


def test_a_gap_at_the_start_takes_the_first_reading(tmp_path):
    (tmp_path / "usage.csv").write_text(f"{HEADER}t,0,,10\nt,1,50,20")
    assert read_traces(tmp_path / "usage.csv").at(0).tolist() == [[0.5, 0.1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Usage\ntrace,minute,cpu,memory_percent\nt,0,1,5", "found no cpu_percent$"),
        ("trace,minute,cpu %,cpu_percent,memory %\nt,0,1,2,5", "line 1: the column cpu_percent appears twice"),
        (f"Usage\n\n{HEADER}t,0,high,5", "line 4: cpu_percent: expected a number"),
        (f"{HEADER}t,0,,5\nt,1,,5", "the trace 't' has no value for cpu_percent"),
        (f"{HEADER}t,,1,5", "line 2: minute: expected a number"),
        (f"{HEADER}t,0,1,5\n,1,1,5", "line 3: trace: expected a name"),
        (f'{HEADER}t,"1,440",1,5', "line 2: minute: '1,440' is ambiguous; write 1440 or 1.4400"),
        (HEADER.replace(",", ";") + "t;1.440;1;5", "line 2: minute: '1.440' is ambiguous"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "usage.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_traces(tmp_path / "usage.csv")


@pytest.mark.parametrize(
    ("start", "piece", "message"),
    [
        ("", "x" * 100, "line 1: the row is longer than the limit"),
        (HEADER, "," * 100, "line 2: the row is longer than the limit"),
        (HEADER, '"\n",' + "," * 300, r"line \d+: the row is longer than the limit"),
        (HEADER, "\n", "larger than the limit"),
        (HEADER, " " * 10_000 + "\n", "larger than the limit"),
    ],
    ids=range(5),
)
def test_the_limits_count_what_a_packed_file_expands_to(tmp_path, monkeypatch, start, piece, message):
    monkeypatch.setattr("extender.base.tables._MAX_LINES", 1000)
    monkeypatch.setattr("extender.base.tables.MAX_FILE_BYTES", 2**20)
    (tmp_path / "usage.csv.gz").write_bytes(gzip.compress((start + piece * 2000).encode()))
    with pytest.raises(InputError, match=message):
        read_traces(tmp_path / "usage.csv.gz")
