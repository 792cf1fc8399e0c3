"""One small network in many table formats, and tables that are ambiguous or invalid."""

import json

import numpy as np
import pandas as pd
import pytest

from streasoner.readers import limits, read, summarise
from streasoner.readers.formats import cells
from synth.common.errors import InputError

NAN = np.nan
VALUES = [[0, 1200.5, NAN, 3], [2.25, -1, 7, 0]]
DAYS = pd.date_range("2024-03-11", periods=4)
FRAME = pd.DataFrame(dict(zip(("Upper", "Lower"), VALUES, strict=True)), DAYS.rename("date"))
LONG = FRAME.reset_index().melt("date", var_name="station")
PLAIN = FRAME.to_csv()
HEADER, BODY = PLAIN.split("\n", 1)


def assert_network(observation):
    assert observation.names == ("Upper", "Lower")
    np.testing.assert_array_equal(observation.values, VALUES)
    np.testing.assert_array_equal(observation.times, DAYS)


TABLE_FORMATS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "tabs": FRAME.to_csv(sep="\t"),
    "spaces": FRAME.to_csv(sep=" ", na_rep="NaN"),
    "german": FRAME.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").replace("1200", "1.200"),
    "thousands": PLAIN.replace("1200.5", '"1,200.5"'),
    "day first": FRAME.to_csv(date_format="%d/%m/%Y"),
    "month first": FRAME.to_csv(date_format="%m/%d/%y %I:%M %p"),
    "month names": FRAME.to_csv(date_format="%B %d, %Y"),
    "compact dates": FRAME.to_csv(date_format="%Y%m%d"),
    "date and clock": FRAME.reset_index().assign(clock="00:00")[["date", "clock", *FRAME]].to_csv(index=False),
    "date in parts": FRAME.assign(Year=2024, Month=3, Day=DAYS.day).to_csv(index=False),
    "newest first": FRAME[::-1].to_csv(),
    "saved with an index": FRAME.reset_index().to_csv(),
    "status column": FRAME.assign(status="checked").to_csv(),
    "preamble": "Flow report\nExported:,2024-04-01\nRows,4\n\n" + PLAIN,
    "comments": "# by hand, twice, checked\n" + PLAIN,
    "units row": f"{HEADER}\n,m³/s,m³/s\n{BODY}",
    "a row of no units": f"{HEADER}\n,-,-\n{BODY}",
    "numeric quality flag": FRAME.assign(Quality=1).to_csv(),
    "a flag for each node": FRAME.assign(Upper_flag=0, Lower_flag=1).to_csv(),
    "long with coordinates": LONG.rename(columns={"value": "flow"}).assign(lat=51.1, lon=13.7).to_csv(index=False),
    "padded names": PLAIN.replace("Upper", "Upper\u00a0\x1b"),
    "group row": f"when,river,river\n{PLAIN}",
    "footer": PLAIN + "\n,,\nTotal,1203.5,8.25\nSource: the agency\n",
    "repeated row": PLAIN + BODY.split("\n")[0],
    "trailing commas": PLAIN.replace("\n", ",\n"),
    "long": LONG.to_csv(index=False),
    "long without its missing value": LONG.dropna().sort_values("date", kind="stable").to_csv(index=False),
    "long with unusual names": LONG.set_axis(["when", "where", "flow"], axis=1).assign(ok="y").to_csv(index=False),
    "a row for each node": FRAME.T.to_csv(),
    "a row for each node, with attributes": FRAME.T.assign(lat=[1.5, 2], size=7)[["lat", "size", *DAYS]].to_csv(),
    "commented header": "# " + FRAME.to_csv(sep=" ", na_rep="NA"),
    "spaces and tabs": FRAME.to_csv(sep=" ", na_rep="NA").replace(" 0.0", "\t0.0").replace(" 7", " \t7"),
    "empty columns": FRAME.assign(spare=NAN, unused="NA").to_csv(),
    "constant id": FRAME.assign(hru_id=4711).to_csv(),
    "constant id before the time": FRAME.assign(wban=94728).reset_index().set_index("wban").to_csv(),
    "repeated header": FRAME[:2].to_csv() + FRAME[2:].to_csv(),
    "quantity under each name": f"{HEADER}\n,flow,flow\n{BODY}",
    "quantity above each name": f",flow,flow\n{PLAIN}",
    "intervals": FRAME.to_csv(date_format="%d.%m.%Y 00:00 - %d.%m.%Y 24:00"),
    "ISO intervals": FRAME.to_csv(date_format="%Y-%m-%dT00:00/%Y-%m-%dT23:59"),
    "day of year": FRAME.assign(year=2024, doy=DAYS.day_of_year).to_csv(index=False),
    "netcdf fill value": FRAME.fillna(9.96921e36).to_csv(),
    "float32 minimum": FRAME.fillna(-3.4e38).to_csv(),
    "a block for each station": "".join(f"Station:,{name}\n{FRAME[name].rename('flow').to_csv()}\n" for name in FRAME),
    "a heading for each station": "".join(f"{name}\n{FRAME[name].rename('flow').to_csv()}" for name in FRAME),
    "long with an id and a name": LONG.assign(station_id=[5] * 4 + [6] * 4).to_csv(index=False),
}


@pytest.mark.parametrize("format_name", TABLE_FORMATS)
def test_table_formats_give_same_observation(read_text, format_name):
    assert_network(read_text(TABLE_FORMATS[format_name]))


@pytest.mark.parametrize("frame", [FRAME, FRAME.reset_index(), LONG, LONG.set_index(["date", "station"])])
def test_reads_dataframe_parquet_excel_and_json_records(frame, tmp_path):
    before = frame.copy()
    assert_network(read(frame))
    pd.testing.assert_frame_equal(frame, before)
    frame.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Data", merge_cells=False)
    frame.reset_index().to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    for path in tmp_path.iterdir():
        assert_network(read(path))


# The text, a pattern for the message, the options that resolve the ambiguity, and the expected values.
AMBIGUOUS_TABLES = [
    ("d,a,b\n01/02/2024,1,2\n01/03/2024,3,4\n", "--day-first", {"day_first": True}, [[1, 3], [2, 4]]),
    ("t;a;b\n0;1.234;2\n1;3;4\n", "--decimal", {"decimal": ","}, [[1234, 3], [2, 4]]),
    ('t,a,b\n0,"1,234",2\n1,3,4\n', "--decimal", {"decimal": "."}, [[1234, 3], [2, 4]]),
    ("t,a,b\n0,1,2\n1,-999,4\n", "--missing", {"missing": -999}, [[1, NAN], [2, 4]]),
    ("t,a,b\n0,1,2\n1,-999,4\n", "--missing, or add 'none'", {"missing": "none"}, [[1, -999], [2, 4]]),
    ("t,a,b\n0,1,2\n1,ice,4\n", "line 3, column 'a': 'ice'.*--missing", {"missing": "ice"}, [[1, NAN], [2, 4]]),
    ("t,a,b\n0,1,2\n1,99999,4\n", "add 99999 to --missing", {"missing": 99999}, [[1, NAN], [2, 4]]),
    ("t,a\n0,1\n1,1e20\n2,3\n", "--missing", {"missing": "1e20"}, [[1, NAN, 3]]),
    ("t,a,b\n0,1,9999\n1,3,9999\n2,5,4\n", "--missing", {"missing": 9999}, [[1, 3, 5], [NAN, NAN, 4]]),
    ("t,a,,b,\n,q,h,q,h\n0,1,9,2,9\n1,3,9,4,9\n", "--column", {"column": "q"}, [[1, 3], [2, 4]]),
    ("t,q,q,h,h\n,a,b,a,b\n0,1,2,9,9\n1,3,4,9,9\n", "--column", {"column": "q"}, [[1, 3], [2, 4]]),
    ("t,site,parameter,value\n0,a,60,1\n1,a,65,9\n2,a,60,3\n3,a,65,9\n", "--column", {"column": 60}, [[1, 3]]),
    ("t,site,kind,value\n0,a,q,1\n0,a,h,9\n0,b,q,3\n0,b,h,8\n", "--column", {"column": "q"}, [[1], [3]]),
    ("t,a,b\n0,1,2\n0,3,2\n1,5,6\n", "--duplicates", {"duplicates": "mean"}, [[2, 5], [2, 6]]),
    ("a,b\n1,2\n,\n3,4\n", "--empty-rows", {"empty_rows": "gap"}, [[1, NAN, 3], [2, NAN, 4]]),
    ("1,2,3\n4,5,6\n", "--nodes-in", {"nodes_in": "rows"}, [[1, 2, 3], [4, 5, 6]]),
    ("who,x,y\na,1,2\nb,3,4\n", "--nodes-in rows", {"nodes_in": "rows"}, [[1, 2], [3, 4]]),
    ("59,77\n1,2\n3,4\n2,2\n", "--header-line 1", {"header_line": 1}, [[1, 3, 2], [2, 4, 2]]),
    ("t,a,b\nutc,x,y\n0,1,2\n1,3,4\n", "--header-line", {"header_line": 1}, [[1, 3], [2, 4]]),
    ("t,site,q,h\n0,a,1,9\n0,b,2,9\n1,a,3,9\n1,b,4,9\n", "--column", {"column": "q"}, [[1, 3], [2, 4]]),
    ("flow\n1,5\n2,5\n3,25\n", "--separator", {"separator": ";"}, [[1.5, 2.5, 3.25]]),
    ("t,Mühle,b\n0,1,2\n1,3,4\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [[1, 3], [2, 4]]),
    ("when,a\n2024 d1,1\n2024 d2,3\n", "--time-format", {"time_format": "%Y d%j"}, [[1, 3]]),
    ("time,a\n45356,1\n45357,3\n", "--time-format serial", {"time_format": "serial"}, [[1, 3]]),
    ("#REF!,2.5\n1,2.5\n3,4.5\n", "--header-line 1", {"header_line": 1}, [[1, 3], [2.5, 4.5]]),
    ("0,5\n1,3\n2,8\n3,1\n4,1\n5,9\n6,2\n", "--time-column", {"time_column": 1}, [[5, 3, 8, 1, 1, 9, 2]]),
]


@pytest.mark.parametrize(("text", "flag", "option", "values"), AMBIGUOUS_TABLES)
def test_ambiguous_table_raises_and_names_option_that_resolves_it(read_text, text, flag, option, values):
    with pytest.raises(InputError, match=rf"flow\.csv.*{flag}"):
        read_text(text)
    np.testing.assert_array_equal(read_text(text, **option).values, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (PLAIN[:-5], "line 5: the last line has 2 of 3 fields.*truncated"),
        ("t,a\n" + "".join(f"{step},10.25\n" for step in range(9)) + "9,1", "line 11.*truncated"),
        ("t,a\n" + "".join(f"{step},{step / 4}\n" for step in range(9)) + "9,2", "line 11.*truncated"),
        ("t a b\n0 1 2\n1 4\n2 5 6\n", "line 3: a value is absent"),
        ('t,a,note\n0,1,x\n1,2,"y\n2,3,z\n', "line 3: a quotation mark is not closed"),
        ("t,a\n0,1e200\n1,2e200\n", r"past the limit of 1e\+30"),
        ("t,a\n0,1e-90\n1,2e-90\n", "below the limit of 1e-30"),
        ("t,a\n0,1\n1,2\n2,3\n5000000,4\n", "past the limit of 100 times as many.*jump from 2"),
        pytest.param("a," * 2000 + "\n" + "1,2\n" * 2000, "one line has 2,001 fields.*past the limit", id="ragged"),
        (HEADER, "no rows of numbers"),
        ("t,a,a\n0,1,2\n1,3,4\n", "2 nodes are named 'a'"),
        (PLAIN.replace("2024-03-13", "2024-13-13"), "line 4.*not a time"),
        (PLAIN.replace("2024-03-11", "yesterday"), "lines 1 and 2"),
        (PLAIN.replace("2024-03-13", ""), "line 4.*a time is required"),
        (PLAIN.replace("1200.5", "1e999"), "line 3.*not finite"),
        ("t,a,b\n0,1 mm,2\n1,3 mm,4\n", "'1 mm' is not a number"),
        ("date,a\n2024-03-11,1,5\n2024-03-12,2,5\n", "without a name"),
        ("t,a\n0,1\n1,2\n2,3\n900000000,4\n", "past the limit.*jump from 2"),
    ],
)
def test_invalid_table_raises_with_cause(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


@pytest.mark.parametrize("text", ["773869,767541\n1.5,2.0\n3.0,4.5\n", ",773869,767541\n0,1.5,2\n1,3,4.5\n"])
def test_numeric_ids_are_header_without_time_column(read_text, text):
    observation = read_text(text)
    assert (observation.names, observation.values.tolist()) == (("773869", "767541"), [[1.5, 3], [2, 4.5]])


def test_first_row_of_counts_is_not_header(read_text):
    assert read_text("7,3\n9,1\n4,6\n8,2\n").values.tolist() == [[7, 9, 4, 8], [3, 1, 6, 2]]


def test_sensor_files_are_aligned_by_time_and_named_by_stem(tmp_path):
    for name in FRAME:
        sensor = FRAME[name].dropna().rename("flow").to_frame().assign(level=9)
        (tmp_path / f"{name}.csv").write_text("Unit:,m³/s\n" + sensor.to_csv())
    observation = read([tmp_path / "Upper.csv", tmp_path / "Lower.csv"])
    assert_network(observation)
    assert observation.unit == "m³/s"
    assert np.nanmin(read(tmp_path, column="level").values) == 9


def test_wide_files_for_different_periods_are_merged(tmp_path):
    FRAME[:3].to_csv(tmp_path / "early.csv")
    FRAME[2:].to_csv(tmp_path / "late.csv")
    assert_network(read(tmp_path, layout="wide"))
    (FRAME[2:] + 1).to_csv(tmp_path / "late.csv")
    with pytest.raises(InputError, match="different value for 'Lower' at 2024-03-13"):
        read(tmp_path, layout="wide")


@pytest.mark.parametrize("frequency", ["15min", "D", "MS", "ME"])
def test_skipped_time_is_missing_value(frequency):
    times = pd.date_range("2024-01-01", periods=6, freq=frequency)
    observation = read(pd.DataFrame({"a": range(6)}, times).drop(times[2]))
    np.testing.assert_array_equal(observation.times, times)
    np.testing.assert_array_equal(observation.values, [[0, 1, NAN, 3, 4, 5]])


def test_uneven_times_are_kept_unless_interval_is_set():
    frame = pd.DataFrame({"a": [1, 3, 8]}, pd.to_datetime(["2024-01-01 00:02", "2024-01-01 00:41", "2024-01-01 01:07"]))
    assert (read(frame).steps, summarise(read(frame))["interval_seconds"]) == (3, None)
    assert read(frame, interval="1h").values.tolist() == [[2, 8]]


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("layout", ["wide", "long", "newest first"])
def test_clock_change_keeps_all_values_and_adds_no_missing_step(read_text, day, layout):
    times = pd.date_range(day, periods=12, freq="30min", tz="Europe/Berlin", name="time")
    wide = pd.DataFrame({"a": range(12), "b": range(12, 24)}, times)
    frame = {"wide": wide, "long": wide.melt(ignore_index=False), "newest first": wide[::-1]}[layout]
    local = frame.tz_localize(None).to_csv()
    for observation in (read(frame), read_text(frame.to_csv()), read_text(local, timezone="Europe/Berlin")):
        np.testing.assert_array_equal(observation.values, wide.T)
        np.testing.assert_array_equal(observation.times, times.tz_convert(None))
        assert summarise(observation)["start"] == times[0].isoformat()
    if day == "2024-10-27":
        with pytest.raises(InputError, match="--timezone"):
            read_text(local)


def test_parses_hour_24_and_unix_time(read_text):
    assert summarise(read_text("t,a\n31.12.2023 23:00,1\n31.12.2023 24:00,2\n"))["end"] == "2024-01-01T00:00:00"
    assert summarise(read_text("timestamp,a\n1704067200,1\n1704067260,2\n"))["start"] == "2024-01-01T00:00:00+00:00"


def test_array_has_steps_in_rows_unless_graph_size_implies_otherwise(tmp_path):
    values = np.array(VALUES)
    np.savez(tmp_path / "a.npz", data=np.stack([values.T * 0, values.T], axis=2))
    (tmp_path / "a.json").write_text(json.dumps(values.T.tolist()))
    for observation in (
        read(values.T),
        read(values, np.eye(2)),
        read(tmp_path / "a.npz", column=2),
        read(tmp_path / "a.json"),
    ):
        np.testing.assert_array_equal(observation.values, values)


def test_object_array_is_not_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", data=np.array([{}, {}]))
    with pytest.raises(InputError, match="pickled objects are never loaded"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("footer", ["", "\n", "Total,1,2\n", "Source: the agency\n"])
def test_arrow_and_csv_parsers_agree(read_text, footer, newline):
    frame = pd.DataFrame(
        {"a": np.arange(300) / 4, "b": [NAN, 1, 2] * 100}, pd.date_range("2024", periods=300, name="t")
    )
    lines = ("\ufeffA title\n\n" + frame.to_csv(quoting=2) + footer).splitlines()
    lines.insert(200, "")
    np.testing.assert_array_equal(read_text(newline.join(lines)).values, frame.T)
    lines[250] = lines[250].replace(",", ",0x", 1)
    with pytest.raises(InputError, match="line 251, column 'a': '0x"):
        read_text(newline.join(lines))


@pytest.mark.parametrize(
    ("header", "rows", "times"),
    [
        ("date,hour", ("2024-03-11,23", "2024-03-11,24"), ("2024-03-11 23:00", "2024-03-12")),
        ("Date,Hour,Minute", ("20240311,0,45", "20240311,1,0"), ("2024-03-11 00:45", "2024-03-11 01:00")),
        ("year,week", ("2020,53", "2021,1"), ("2020-12-28", "2021-01-04")),
        ("week", ("2020-W53", "2021-W01"), ("2020-12-28", "2021-01-04")),
    ],
)
def test_parses_hour_and_week_columns(read_text, header, rows, times):
    observation = read_text(f"{header},Upper,Lower\n{rows[0]},1,2\n{rows[1]},3,4\n")
    assert observation.names == ("Upper", "Lower")
    np.testing.assert_array_equal(observation.times, pd.to_datetime(times, format="ISO8601"))


def test_common_unit_is_removed_from_names(read_text):
    for edge in (("Upper", "Lower"), ("Upper (m³/s)", "Lower (m³/s)")):
        observation = read_text(FRAME.add_suffix(" (m³/s)").to_csv(), graph=[edge])
        assert_network(observation)
        assert (observation.unit, list(observation.edges)) == ("m³/s", [(0, 1)])
    assert read_text(FRAME.add_suffix(" (Elbe)").to_csv()).names == ("Upper (Elbe)", "Lower (Elbe)")


def test_mixed_quantities_are_not_reported_as_duplicates(read_text):
    mixed = pd.concat([LONG.assign(parameter="flow"), LONG.assign(parameter="level", value=1.0)])
    with pytest.raises(InputError, match="'parameter' mixes 'flow', 'level'"):
        read_text(mixed.to_csv(index=False))


def test_oversized_table_raises_before_parsing(read_text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 500_000)
    monkeypatch.delattr(cells, "_split_lines")
    with pytest.raises(InputError, match="past the limit of 500,000"):
        read_text("a,b\n" + "1,2\n" * 300_000)


@pytest.mark.parametrize("name", ["A|1", "Elbe; Mill", "Gauge 12", "7|8|9", "a;b;c;d"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_names_may_contain_other_separators(read_text, write_file, name, separator):
    names = (name, name + "2")
    edges = write_file(f"source{separator}target\n{separator.join(names)}\n", "edges.csv")
    for frame in (FRAME.set_axis(names, axis=1), FRAME.set_axis(names, axis=1).melt(ignore_index=False)):
        observation = read_text(frame.to_csv(sep=separator), graph=edges)
        assert (observation.names, observation.edges) == (names, [(0, 1)])
        np.testing.assert_array_equal(observation.values, VALUES)


def test_reads_header_of_thousands_of_nodes(read_text):
    names = [f"inductive loop detector {number:06}" for number in range(6000)]
    rows = [f"2024-01-0{day}," + ",".join([f"{day}.5"] * 6000) for day in (1, 2, 3)]
    observation = read_text("\n".join([",".join(["time", *names]), *rows, ""]))
    assert (list(observation.names), observation.values[-1].tolist()) == (names, [1.5, 2.5, 3.5])


@pytest.mark.parametrize(
    ("header", "expected"), [("t,Well", "Well"), ("t,value", "flow"), ("Site:,Ash\nt,level", "Ash")]
)
def test_single_column_is_named_by_title_header_or_stem(read_text, header, expected):
    assert read_text(f"{header}\n0,1\n1,2\n2,4\n").names == (expected,)


def test_empty_column_is_node_only_if_graph_links_it(read_text):
    text = FRAME.assign(Spare=NAN, Dead=NAN)[["Spare", "Upper", "Dead", "Lower"]].to_csv()
    observation = read_text(text, graph=[("Upper", "Dead"), ("Dead", "Lower")])
    assert (observation.names, observation.edges) == (("Upper", "Dead", "Lower"), [(0, 1), (1, 2)])


def test_constant_sensor_and_plausible_nines_are_kept(read_text):
    values = [[10000, 10000, 10000, 10000], [9950, 9999, 10040, 9800], [700, 999, 850, 400]]
    assert read_text(pd.DataFrame(values, list("abc"), DAYS).T.to_csv()).values.tolist() == values


def test_declaring_one_code_does_not_accept_another(read_text):
    with pytest.raises(InputError, match="add 9999 to --missing"):
        read_text("t,a\n0,1\n1,-999\n2,9999\n", missing=-999)


@pytest.mark.parametrize(
    ("header", "zones", "options"),
    [
        ("tz", ("EDT", "EST"), {}),
        ("clock", ("EDT", "EST"), {}),
        ("utc_offset", ("-4", "-5"), {}),
        ("Time Zone", ("-04:00", "-05:00"), {}),
        ("timezone", ("America/New_York",) * 2, {}),
        ("tz", ("summer", "winter"), {"timezone": "America/New_York"}),
    ],
)
def test_zone_column_gives_utc_times(read_text, header, zones, options):
    text = f"time,{header},a\n" + "".join(
        f"2024-11-03 0{hour}:00,{zones[step // 2]},{step}\n" for step, hour in enumerate([0, 1, 1, 2])
    )
    observation = read_text(text, **options)
    assert observation.values.tolist() == [[0, 1, 2, 3]]
    np.testing.assert_array_equal(observation.times, pd.date_range("2024-11-03 04:00", periods=4, freq="h"))
    if options:
        with pytest.raises(InputError, match="'summer' gives no definite UTC offset; set --timezone"):
            read_text(text)


def test_skipped_hour_is_dropped_only_if_empty(read_text):
    text = "time,a\n2024-03-31 01:00,1\n2024-03-31 02:00,{}\n2024-03-31 03:00,2\n"
    assert read_text(text.format(""), timezone="Europe/Paris").values.tolist() == [[1, 2]]
    with pytest.raises(InputError, match=r"line 3.*does not exist in Europe/Paris"):
        read_text(text.format(5), timezone="Europe/Paris")


@pytest.mark.parametrize(
    ("options", "expected_end"),
    [
        ({"start": "2024-01-31", "step": "1month"}, "2024-04-30T00:00:00"),
        ({"start": "2024-01-01 06:00", "step": "90 minutes"}, "2024-01-01T10:30:00"),
        ({"start": "2024-03-31 00:00", "step": "1h", "timezone": "Europe/Berlin"}, "2024-03-31T04:00:00+02:00"),
        ({"start": "2024-03-30", "step": "1d", "timezone": "Europe/Berlin"}, "2024-04-02T00:00:00+02:00"),
    ],
)
def test_start_and_step_date_an_undated_table(read_text, options, expected_end):
    for text in ("a\n1\n2\n3\n5\n", "step,a\n7,1\n8,2\n9,3\n10,5\n"):
        assert summarise(read_text(text, **options))["end"] == expected_end
    with pytest.raises(InputError, match="has dates"):
        read_text(PLAIN, **options)


def test_interval_resolves_nodes_that_share_no_times():
    times = pd.date_range("2024", periods=4000, freq="s")
    frame = pd.DataFrame({"time": times, "sensor": [f"s{row % 400}" for row in range(4000)], "value": 1.0})
    with pytest.raises(InputError, match=r"share too few times.*--interval"):
        read(frame)
    assert read(frame, interval="1h").values.shape == (400, 2)
