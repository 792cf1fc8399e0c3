"""Directories, compressed files, arrays with names, NetCDF, HDF5, and the files that `simulate` writes."""

import csv
import gzip
import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from streasoner.readers import read, summarise
from streasoner.readers.formats import files
from streasoner.workflows.scenario_export import write_world
from synth.common.errors import InputError
from synth.scenario import Scenario

DAYS = pd.date_range("2024-03-11", periods=3, name="time")
VALUES = np.array([[1, 2], [3, np.nan], [5, 6]])
FRAME = pd.DataFrame(VALUES, DAYS, ["a", "b"])


def assert_frame(observation):
    assert observation.names == ("a", "b")
    np.testing.assert_array_equal(observation.values, VALUES.T)
    np.testing.assert_array_equal(observation.times, DAYS)


def test_directory_of_text_files_skips_notes(write_file, tmp_path, caplog):
    write_file(FRAME["a"].to_csv(sep=" "), "a.txt")
    write_file(gzip.compress(FRAME["b"].to_csv().encode()), "b.dat.gz")
    write_file("Version 2\n1 2 3\n", "README.txt")
    write_file("Collected in spring.\n", "notes.txt")
    assert_frame(read(tmp_path))
    assert "notes.txt" in caplog.text


def test_period_files_raise_unless_layout_is_wide(write_file, tmp_path):
    write_file(FRAME[:1].to_csv(), "early.csv")
    write_file(FRAME[1:].assign(b=[7, 6]).to_csv(), "late.csv")
    with pytest.raises(InputError, match=r"different periods.*--layout wide"):
        read(tmp_path)


def test_sensor_files_with_different_column_order_raise(write_file, tmp_path):
    write_file("t,flow,level\n0,1,8\n1,2,9\n", "a.csv")
    write_file("t,level,flow\n0,8,3\n1,9,4\n", "b.csv")
    with pytest.raises(InputError, match=r"different columns.*--column"):
        read(tmp_path)
    assert read(tmp_path, column="flow").values.tolist() == [[1, 2], [3, 4]]


def test_archive_members_stay_in_temporary_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("../a.csv", FRAME["a"].to_csv())
        archive.writestr("data/b.csv", FRAME["b"].to_csv())
        archive.writestr("__MACOSX/._b.csv", "\0")
    assert_frame(read(tmp_path / "data.zip"))
    assert [path.name for path in tmp_path.iterdir()] == ["data.zip"]


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zip"])
def test_compressed_file_is_limited_and_must_be_complete(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"flow.csv{suffix}"
    FRAME.to_csv(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "MAX_UNPACKED_BYTES", 20)
        with pytest.raises(InputError, match="unpacks past the limit"):
            read(path)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=r"flow\.csv.*cannot be read"):
        read(path)


@pytest.mark.parametrize(("name", "message"), [("a.pkl", "pickle"), ("a.png", "image"), ("a.nc", "cannot be read")])
def test_unsupported_file_raises(write_file, name, message):
    with pytest.raises(InputError, match=message):
        read(write_file(b"\x89PNG", name))


@pytest.mark.parametrize("text", ["0071\n0072\n", "0071,0072", "index,sensor_id,lat\n0,0071,51\n1,0072,52\n"])
@pytest.mark.parametrize("edge", [("0072", "0071"), (1, 0)])
def test_names_file_names_array_columns(write_file, text, edge):
    observation = read(VALUES.T, [edge], names=write_file(text, "ids.txt"))
    assert (observation.names, observation.edges, observation.steps) == (("0071", "0072"), [(1, 0)], 3)


def test_names_must_fit_unnamed_series():
    with pytest.raises(InputError, match="4 names for 2 series"):
        read(VALUES, names=list("wxyz"))
    with pytest.raises(InputError, match="names its nodes"):
        read(FRAME, names=["x", "y"])
    with pytest.raises(InputError, match="--names"):
        read(VALUES, [("x", "y")])


STATIONS = xr.Dataset(
    {"flow": (("time", "station"), VALUES, {"units": "m3 s-1"})}, {"time": DAYS, "station": ["a", "b"]}
)
OBSERVATIONS = {"time": ("obs", np.tile(DAYS, 2)), "flow": ("obs", VALUES.T.reshape(-1)), "name": ("site", ["a", "b"])}
DATASETS = {
    "stations": (STATIONS, {}),
    "transposed": (STATIONS.transpose(), {}),
    "two variables": (STATIONS.assign(level=STATIONS.flow + 1), {"column": "flow"}),
    "flags": (STATIONS.assign(qc=(STATIONS.flow > 2).astype("i1").assign_attrs(flag_values=[0, 1])), {}),
    "members": (xr.concat([STATIONS + 1, STATIONS], pd.Index(["low", "high"], name="member")), {"column": "high"}),
    "character ids": (STATIONS.drop_vars("station").assign(station_id=("station", np.array([b"a", b"b"]))), {}),
    "a variable for each node": (FRAME.to_xarray(), {}),
    "HDF5 without dimensions": (
        xr.Dataset({"flow": (("i", "j"), VALUES), "time": ("i", list(map(str, DAYS))), "ids": ("j", ["a", "b"])}),
        {},
    ),
    "pandas store": (
        xr.Dataset(
            {
                "axis0": ("j", ["a", "b"]),
                "axis1": ("i", DAYS.as_unit("ns").asi8, {"kind": "datetime64"}),
                "block0_items": ("j", ["b", "a"]),
                "block0_values": (("i", "j"), VALUES[:, ::-1]),
            }
        ),
        {},
    ),
    "default fill value": (STATIONS.fillna(9.969209968386869e36), {}),
    "noleap calendar": (STATIONS.convert_calendar("noleap"), {}),
    "indexed ragged": (
        xr.Dataset(OBSERVATIONS | {"i": ("obs", [0] * 3 + [1] * 3, {"instance_dimension": "site"})}),
        {},
    ),
    "contiguous ragged": (xr.Dataset(OBSERVATIONS | {"n": ("site", [3, 3], {"sample_dimension": "obs"})}), {}),
}


@pytest.mark.parametrize("name", DATASETS)
def test_netcdf_layouts_give_same_observation(tmp_path, name):
    dataset, options = DATASETS[name]
    dataset.to_netcdf(tmp_path / "flow.nc")
    assert_frame(read(tmp_path / "flow.nc", **options))
    if options:
        with pytest.raises(InputError, match="--column"):
            read(tmp_path / "flow.nc")


def test_netcdf_packing_groups_and_grids(tmp_path):
    path = tmp_path / "flow.h5"
    STATIONS.to_netcdf(
        path, group="observed", encoding={"flow": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    )
    assert_frame(read(path))
    assert read(path).unit == read(STATIONS.flow).unit == "m3 s-1"
    grid = STATIONS.rename(station="lon").assign_coords(lon=[7.5, 8.0]).expand_dims(lat=[51.0])
    grid.to_netcdf(path, group="model", mode="a")
    with pytest.raises(InputError, match=r"'observed', 'model'.*--sheet"):
        read(path)
    assert read(path, sheet="model").names == ("51.0, 7.5", "51.0, 8.0")


def test_oversized_netcdf_variable_raises_before_loading(tmp_path):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as dataset:
        dataset.createDimension("step", 10**6)
        dataset.createDimension("node", 10**4)
        dataset.createVariable("flow", "f8", ("step", "node"), zlib=True)
    with pytest.raises(InputError, match="past the limit"):
        read(tmp_path / "huge.nc")


def test_simulated_names_stay_text_and_read_back(tmp_path):
    names = ("=1+1", "+49", "-x", "@SUM(A1)", "'=2", "'s-Hertogenbosch", "source", "target", "a,b", "1.10", "1.1")
    edges = [{"source": source, "target": names[0]} for source in names[1:]]
    scenario = Scenario(steps=6, substeps=16, nodes=[{"name": name, "initial": 2} for name in names], edges=edges)
    simulated = write_world(scenario, tmp_path / "out")
    for path in (tmp_path / "out").glob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    observation = read(tmp_path / "out/series.csv", tmp_path / "out/edges.csv")
    assert observation.names == names
    assert summarise(observation)["edges"] == summarise(simulated)["edges"]
