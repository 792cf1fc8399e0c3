"""Invented values in the layouts that agencies publish. Each holds the same two series."""

import gzip

import numpy as np
import pandas as pd
import pytest

from streasoner.readers import read
from synth.common.errors import InputError

VALUES = {"0711": [5.5, 7.25, 9.0, 6.5], "0712": [20.0, np.nan, 31.5, 28.0]}
DAYS = pd.date_range("2021-03-20", periods=4)
HOURS = pd.date_range("2021-10-31 01:00", periods=4, freq="h", tz="Europe/Brussels")  # 02:00 occurs twice


def format_rows(template, sites=tuple(VALUES), times=DAYS, missing=""):
    return "".join(
        template.format(site=site, time=time, end=time + times.freq, value=missing if np.isnan(value) else value) + "\n"
        for site in sites
        for time, value in zip(times, VALUES[site], strict=True)
    )


def format_usgs_block(site, parameter="00060"):
    column = f"{int(site)}_{parameter}_00003"
    header = f'# Site {site}, "provisional"\n#\n'
    header += f"agency_cd\tsite_no\tdatetime\t{column}\t{column}_cd\n5s\t15s\t20d\t14n\t10s\n"
    return header + format_rows("DEMO\t{site}\t{time:%Y-%m-%d}\t{value}\tA", [site], missing="Ice")


def format_grdc_file(site):
    header = f"# Station: Place {site}\n# Unit of measure: m³/s\n# DATA\nYYYY-MM-DD;hh:mm; Value\n"
    return (header + format_rows("{time:%Y-%m-%d};--:--;  {value:.2f}", [site], missing=-999)).encode("cp1252")


def format_openaq_file(site, days):
    rows = format_rows('{site},{site}1,"{site}",{time:%Y-%m-%dT%H:%M},1.5,pm25,µg/m³,{value}', [site]).splitlines()[
        days
    ]
    rows += [row.replace(f",{site}1,", f",{site}2,").replace("pm25", "o3") for row in rows]
    return gzip.compress(
        "\n".join(["location_id,sensors_id,location,datetime,lat,parameter,units,value", *rows, ""]).encode()
    )


# The files, the options, and the expected times.
FORMATS = {
    "USGS": ({"dv.txt": "".join(map(format_usgs_block, VALUES))}, {"missing": "Ice"}, DAYS),
    "GRDC": (
        {f"{site}_Q_Day.txt": format_grdc_file(site) for site in VALUES},
        {"encoding": "cp1252", "missing": -999},
        DAYS,
    ),
    "CAMELS": (
        {f"{site}_qc.txt": format_rows("{site} {time:%Y %m %d}  {value} A", [site], missing=-999) for site in VALUES},
        {"missing": -999},
        DAYS,
    ),
    "CAMELS forcing": (
        {
            f"{site}.txt": " 46.8\n 353.0\nYear Mnth Day Hr dayl(s) prcp(mm/day)\n"
            + format_rows("{time:%Y %m %d} 0\t31000.5\t{value}", [site], missing="NaN")
            for site in VALUES
        },
        {"column": "prcp"},
        DAYS,
    ),
    "ENTSO-E": (
        {
            "load.csv": '"MTU (CET/CEST)","Area","Load (MW)"\n'
            + format_rows(
                '"{time:%d/%m/%Y %H:%M} - {end:%d/%m/%Y %H:%M}","{site}","{value}"', times=HOURS, missing="n/e"
            )
        },
        {},
        HOURS.tz_convert(None),
    ),
    "interval column": (
        {
            "load.csv": "Date,Period,site,load\n"
            + format_rows("{time:%d.%m.%Y},{time:%H:%M}-{end:%H:%M},{site},{value}", times=HOURS)
        },
        {"timezone": "Europe/Brussels"},
        HOURS.tz_convert(None),
    ),
    "PeMS": (
        {"d04.txt.gz": gzip.compress(format_rows("{time:%m/%d/%Y %H:%M:%S},{site},4,N,ML,.3,{value},,").encode())},
        {"column": 7},
        DAYS,
    ),
    "OpenAQ": (
        {f"{site}-{day}.csv.gz": format_openaq_file(site, slice(day, day + 2)) for site in VALUES for day in (0, 2)},
        {"column": "pm25"},
        DAYS,
    ),
    "KNMI": (
        {"day.txt": "# Source\n# STN,YYYYMMDD,  TG\n#\n" + format_rows(" {site},{time:%Y%m%d}, {value}")},
        {},
        DAYS,
    ),
    "JHU": (
        {
            "cases.csv": "State,Country,Lat,3/20/21,3/21/21,3/22/21,3/23/21\n"
            ",0711 Land,1.5,5.5,7.25,9,6.5\n0712 North,0711 Land,,20,,31.5,28\n"
        },
        {},
        DAYS,
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_agency_format_gives_expected_series(write_file, tmp_path, name):
    files, options, times = FORMATS[name]
    for file_name, content in files.items():
        write_file(content, file_name)
    observation = read(tmp_path, **options)
    assert [name[:4] for name in observation.names] == list(VALUES)
    np.testing.assert_array_equal(observation.values, list(VALUES.values()))
    np.testing.assert_array_equal(observation.times, times)


def test_graph_may_name_files_by_their_number_or_title(write_file, tmp_path):
    for site in VALUES:
        write_file(format_grdc_file(site), f"{site}_Q_Day.txt")
    observation = read(tmp_path, [("0712", "Place 0711")], encoding="cp1252", missing=-999)
    assert (observation.edges, observation.unit) == ([(1, 0)], "m³/s")


def test_blocks_of_different_quantities_raise_unless_one_is_selected(read_text):
    text = format_usgs_block("0711", "00065") + format_usgs_block("0712")
    with pytest.raises(InputError, match=r"'00065_00003', '00060_00003'; set --column"):
        read_text(text, missing="Ice")
    assert read_text(text, missing="Ice", column="00060").names == ("0712",)


def test_join_of_two_name_columns_is_unique(read_text):
    text = "State,Country,1/20/21,1/21/21,1/22/21\n,Arland,1,2,3\nNorth,Borvia,4,5,6\nSouth,Borvia,7,8,9\n"
    assert read_text(text).names == ("Arland", "North, Borvia", "South, Borvia")
