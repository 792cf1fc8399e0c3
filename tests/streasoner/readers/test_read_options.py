"""Each read option is a parameter, a flag and a form field, and messages name it accordingly."""

import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from streasoner.cli.reading import with_reading_flags
from streasoner.readers import read
from streasoner.readers.options import ReadOptions, get_option_specs, use_interface
from synth.common.errors import InputError


def parse_arguments(arguments):
    received = {}

    @with_reading_flags
    def command(**read_options):
        received.update(read_options)

    app = typer.Typer()
    app.command()(command)
    assert CliRunner().invoke(app, arguments).exit_code == 0
    return received


def test_every_option_is_a_flag():
    arguments = []
    for spec in get_option_specs():
        arguments.append("--" + spec.name.replace("_", "-"))
        if spec.kind not in ("switch", "boolean"):
            arguments.append(spec.choices[0] if spec.choices else "1")
    assert parse_arguments(arguments).keys() == ReadOptions.model_fields.keys()
    assert parse_arguments(["--month-first", "--missing", "-999"]) == {"day_first": False, "missing": ["-999"]}


def test_options_do_not_import_pandas():
    code = "import sys, streasoner.cli.reading; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("interface", "expected"),
    [
        ("python", "set `day_first=True` or `day_first=False`"),
        ("cli", "set --day-first or --month-first"),
        ("web", "set “Day first” to yes or “Day first” to no"),
    ],
)
def test_message_names_option_as_interface_does(read_text, interface, expected):
    with use_interface(interface), pytest.raises(InputError, match=expected):
        read_text("d,a\n01/02/2024,1\n01/03/2024,3\n")


def test_empty_form_values_are_unset():
    assert (
        ReadOptions.from_arguments({"encoding": "", "missing": [], "undirected": None, "names": None}) == ReadOptions()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nearest": 0}, "--nearest: .*greater than or equal to 1"),
        ({"start": "2024-01-01"}, "--start and --step must be set together"),
        ({"start": "soon", "step": "1h"}, "--start: 'soon'"),
        ({"start": "2024-01-01", "step": "5"}, "--step: '5' is not a duration"),
        ({"nearest": 1, "all_edges": True}, "cannot be combined"),
        ({"timezone": "Mars/Olympus"}, "--timezone: 'Mars/Olympus'"),
        ({"dayfirst": True}, "nearest valid one is 'day_first'"),
    ],
)
def test_invalid_option_raises(read_text, options, message):
    with pytest.raises(InputError, match=message):
        read_text("a\n1\n2\n", **options)


@pytest.mark.parametrize(
    ("content", "options", "useless_flags"),
    [
        ("t,a\n2024-10-27 02:00,1\n2024-10-27 02:00,2\n", {"timezone": "UTC"}, ["--timezone", "--node-column"]),
        ("t,a\n2024-06-01,1\n2024-06-01,2\n", {}, ["--timezone", "--node-column"]),
        ("t,a\n0,1\n0,2\n1,2\n", {}, ["--timezone"]),
        ("t,a\n2024 d1,1\nlater,2\n", {"time_format": "%Y d%j"}, ["--time-format"]),
        ("t,a\n2024-01-01,1\n2024-01-32,2\n2024-01-03,3\n", {}, ["--time-format"]),
        ("t,a\n0,1\n1,2\n2,3\n9000000,4\n", {}, ["--interval"]),
        ("t;a\n0;1,5\n1;2.25\n", {"decimal": ","}, ["--decimal"]),
        (b"t,a\n0,\x81\n", {"encoding": "cp1252"}, ["--encoding"]),
        ("source,target\na,b\n", {"graph": []}, ["--graph"]),
        ("a,b\n1,2\n3,4\n", {"graph": [("x", "y")]}, ["--drop-unknown"]),
    ],
)
def test_message_omits_options_that_are_set_or_cannot_help(read_text, content, options, useless_flags):
    with pytest.raises(InputError) as error:
        read_text(content, **options)
    assert not [flag for flag in useless_flags if flag in str(error.value)]


def test_edge_list_as_series_suggests_graph(write_file):
    with pytest.raises(InputError, match="provide it as --graph"):
        read(write_file("source,target\na,b\n"))
