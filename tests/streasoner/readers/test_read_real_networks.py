"""Known properties of real networks, and the expected values of the shared input cases."""

import json

import typer
from typer.testing import CliRunner

from streasoner.cli.inspect import inspect
from streasoner.readers import read, summarise


def get_sizes(summary):
    return len(summary["nodes"]), summary["steps"], summary["interval_seconds"], summary["missing"]


def test_reads_elbe_flood(shared_data):
    summary = summarise(read(shared_data / "elbe_flood/series.csv", shared_data / "elbe_flood/edges.csv"))
    assert get_sizes(summary) == (42, 3010, 900, 29)
    assert summary["peaks"]["176"] == {"value": 1710, "time": "2024-09-18T18:45:00"}
    assert len(summary["edges"]) == 42
    assert ["393", "175"] in summary["edges"]


def test_reads_hungary_chickenpox(shared_data):
    directory = shared_data / "hungary_chickenpox"
    summary = summarise(read(directory / "hungary_chickenpox.csv", directory / "hungary_county_edges.csv"))
    assert get_sizes(summary) == (20, 522, 7 * 86400, 0)
    assert summary["peaks"]["BUDAPEST"] == {"value": 479, "time": "2008-01-14T00:00:00"}
    assert [target for source, target in summary["edges"] if source == "BUDAPEST"] == ["PEST"]


def test_reads_montevideo_bus(shared_data):
    observation = read(shared_data / "montevideo_bus/montevideo_bus.json")
    assert get_sizes(summarise(observation)) == (675, 744, None, 0)
    assert round((observation.values == 0).mean(), 1) == 0.8
    assert len(observation.edges) == 690


def test_reads_england_covid(shared_data):
    path = shared_data / "england_covid/england_covid.json"
    observation = read(path)
    assert get_sizes(summarise(observation)) == (129, 61, None, 0)
    days = json.loads(path.read_text())["edge_mapping"]["edge_index"]
    for day in (0, 9, 10, 60):
        present = {link[:2] for link in observation.links if link.start <= day < (link.stop or 61)}
        assert present == {(source, target) for source, target in days[str(day)] if source != target}


def test_reads_agency_export(shared_data):
    directory = shared_data / "agency_export"
    summary = summarise(read(directory, directory / "edges.csv"))
    assert (*get_sizes(summary), summary["unit"]) == (3, 120, 86400, 1, "m³/s")
    assert summary["peaks"]["Oberau"] == {"value": 67.91, "time": "2023-04-20T00:00:00"}
    assert summary["peaks"]["Unterau"]["time"] == "2023-04-22T00:00:00"
    assert summary["edges"] == [["Oberau", "Unterau"], ["Muehlbach", "Unterau"]]


def test_input_cases_give_expected_values(shared_data, monkeypatch):
    app = typer.Typer()
    app.command()(inspect)
    paths = sorted(shared_data.glob("input_cases/*/expected.json"))
    assert paths
    for path in paths:
        monkeypatch.chdir(path.parent)
        expected = json.loads(path.read_text())
        result = CliRunner().invoke(app, [*expected["args"], "--json"])
        if expected.get("stderr_contains") == "distances":  # read only once the user confirms that they are edges
            assert "distances" in str(result.exception)
            result = CliRunner().invoke(app, [*expected["args"], "--json", "--all-edges"])
        assert result.exception is None, path
        summary = json.loads(result.stdout)
        for key in ("nodes", "steps", "missing", "edges"):
            assert summary[key] == expected[key], path
        assert summary["peaks"][expected["peak"].pop("node")] == expected["peak"], path
