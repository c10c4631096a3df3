"""Other people's text in a terminal."""

import io
import json
import logging
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.table import Table

from extender.base.escapes import LogFormatter, printable
from extender.base.terminal import Terminal
from tests.support import build
from tests.support.processes import extender_command, write_yaml

pytestmark = pytest.mark.slow

NASTY = "a\x1b[2J\x9b\u202e\r\x07"
SHOWN = r"a\u001b[2J\u009b\u202e\u000d\u0007"
TURNING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


@given(st.text(st.characters() | st.characters(categories=["Cc", "Cf", "Zl", "Zp"])))
def test_no_control_is_left_and_json_keeps_its_meaning(text):
    shown = printable(text).replace("\t", "")
    assert not any(unicodedata.category(one) == "Cc" or unicodedata.bidirectional(one) in TURNING for one in shown)
    assert len(shown.splitlines()) <= 1
    assert json.loads(printable(json.dumps([text], ensure_ascii=False, indent=1), keep="\n")) == [text]


def test_every_script_is_left_alone():
    text = "节点\u3000é\u00a0می\u200cروم [bold] \\"
    assert printable(text) == text


def test_lines_and_tables_are_escaped_before_they_are_laid_out(capsys):
    table = Table(NASTY, "x", box=None, pad_edge=False)
    table.add_row("b", NASTY)
    Terminal().print(NASTY, table)
    first, header, row = capsys.readouterr().out.splitlines()
    assert (first, header.split(), row.split()) == (SHOWN, [SHOWN, "x"], ["b", SHOWN])
    assert header.index("x") == row.index(SHOWN)


def test_a_name_cannot_forge_a_line_of_the_log():
    error = ValueError(NASTY)
    record = logging.LogRecord("", logging.ERROR, "", 0, "pod %s", ("p\nINFO fine",), (ValueError, error, None))
    assert LogFormatter().format(record).splitlines() == [r"pod p\u000aINFO fine", f"ValueError: {SHOWN}"]


def test_a_letter_that_the_locale_lacks_is_spelled_out(monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii"))
    Terminal().print("Zoë")
    assert output.buffer.getvalue() == b"Zo\\xeb\n"


def test_the_commands_escape_names_in_output_warnings_and_errors(tmp_path):
    objects = build.node(NASTY), build.pod(NASTY, {"app": "web"}, cpu=99), build.policy({}, name=NASTY), {"kind": NASTY}
    cluster, scenario = (
        write_yaml(tmp_path / "c.yaml", *objects),
        write_yaml(tmp_path / "s.yaml", {"description": NASTY}),
    )
    for arguments in (
        ("simulate", scenario, "--cluster", cluster),
        ("simulate", scenario, "--cluster", cluster, "--json"),
        ("simulate", write_yaml(tmp_path / "bad.yaml", {NASTY: 1})),
        ("explain", NASTY, "--cluster", cluster),
    ):
        result = extender_command(*arguments, check=False)
        printed = result.stdout + result.stderr
        assert r"a\u001b[2J\u009b\u202e" in printed and printable(printed, keep="\n") == printed
