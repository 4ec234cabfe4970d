import io
from datetime import datetime, timedelta

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from safsim.protocol.errors import InputError

START = datetime(2024, 3, 1) - timedelta(seconds=50)  # so that every log crosses midnight on a leap day


def stamps(trip, form):
    return [(START + timedelta(seconds=t)).strftime(form) for t in trip.t]


def text_of(columns, separator=",", above="", below_header="", end=""):
    header, *rows = [columns, *zip(*columns.values(), strict=True)]
    lines = [separator.join(map(str, row)) + "\n" for row in (header, *rows)]
    return above + lines[0] + below_header + "".join(lines[1:]) + end


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f-03:00",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%Y %H:%M:%S.000",
        "%a %b %d %H:%M:%S GMT+02:00 %Y",
        "%d-août-%Y %H:%M:%S",
        "%H:%M:%S",
        "%H:%M:%S:000",
        "%H%M%S.00",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d_%H-%M-%S",
        "%Y:%m:%d %H:%M:%S",
    ],
)
def test_clock_times_and_dates(read, trip, assert_same, form):
    drive = trip()
    assert_same(read({"Time": stamps(drive, form), "Lat": drive.lat, "Lon": drive.lon, "Speed": drive.speed}), drive)


@pytest.mark.parametrize(
    ("start", "factor"),
    [(0, 1), (0, 1e3), (1.7e9, 1), (1.7e9, 1e3), (1.7e9, 1e9), (3.9e9, 1 / 86400), (4e4, 1 / 86400)],
)
def test_counted_times_get_the_unit_that_their_size_or_the_positions_show(read, trip, assert_same, start, factor):
    drive = trip()
    assert_same(read({"timestamp": (start + drive.t) * factor, "x": drive.x, "y": drive.y, "v": drive.speed}), drive)


def test_ngsims_columns_are_known_with_their_feet_and_milliseconds(read, trip, assert_same):
    drive, foot = trip(np.arange(600) / 10), 0.3048
    columns = {
        **{"Vehicle_ID": [7] * 600, "Frame_ID": range(600), "Global_Time": 1118846980200 + 100 * np.arange(600)},
        **{"Local_X": [16.5] * 600, "Local_Y": np.cumsum(drive.speed) / 10 / foot},
        **{"Global_X": drive.x / foot, "Global_Y": drive.y / foot, "v_Length": [14.5] * 600},
        **{"v_Vel": drive.speed / foot, "Lane_ID": [2] * 600, "Direction": [0] * 600, "Space_Headway": [0] * 600},
    }
    assert_same(read(columns), drive)


def test_a_change_to_summer_time_is_no_gap(read):
    (track,) = read("time,mph\n2024-03-31T01:59:59+01:00,10\n2024-03-31T03:00:00+02:00,10\n")
    assert track["t"].tolist() == [0, 1]


@pytest.mark.parametrize("header", ["Speed", "speed (m/s)"])
@pytest.mark.parametrize(("unit", "factor"), [("m/s", 1), ("km/h", 3.6), ("mph", 2.23694), ("knots", 1.94384)])
def test_positions_settle_the_unit_of_speed(read, trip, assert_same, header, unit, factor):
    drive = trip()
    assert_same(read({"time": drive.t, "lat": drive.lat, "lng": drive.lon, header: drive.speed * factor}), drive)
    assert f"in {unit}" in read.told
    assert ("The header says m/s" in read.told) == (header != "Speed" and unit != "m/s")


@pytest.mark.parametrize(
    ("header", "factor"),
    [
        ("Vehicle speed (MPH)", 2.23694),
        ("SPEED_KPH", 3.6),
        ("Speed (OBD)(km/h)", 3.6),
        ("GPS Speed (Meters/second)", 1),
        ("locationSpeed(m/s)", 1),
        ("Geschwindigkeit [km/h]", 3.6),
        ("speed_m_s", 1),
        ("kmh", 3.6),
    ],
)
def test_a_header_names_the_unit(read, trip, assert_same, header, factor):
    drive = trip()
    columns = {"Time (sec)": drive.t, "Engine speed (RPM)": drive.t, "Average speed (km/h)": drive.t}
    columns |= {
        "Lat (G)": drive.t / 100,
        "Long (G)": drive.t / 100,
        "Trip (km)": drive.t // 9,
        "Direction": ["NE"] * 120,
    }
    assert_same(read(columns | {header: drive.speed * factor}), drive, ("t", "speed"))


def lap_timer(drive):
    columns = {"timestamp": 1.7e9 + drive.t, "elapsed_time": drive.t % 50, "speed": drive.speed * 0 + 9}
    columns |= {"latitude": drive.lat, "longitude": drive.lon, "speed ": drive.speed, "bearing": drive.bearing}
    units = "unix time,s,m/s,deg,deg,m/s,deg\n,,200: obd,100: gps,100: gps,100: gps,100: gps\n"
    return text_of(columns, above='Made by an app\nSession title,"Sunday"\nDriver name,\n\n', below_header=units)


def with_remarks_and_held_fixes(drive):
    columns = {
        '"Time"': drive.t,
        '"Latitude"': drive.lat,
        '"Longitude"': drive.lon,
        '"Speed (Km/h)"': drive.speed * 3.6,
    }
    text = text_of(columns | {'"Heading"': drive.bearing}, above="# An app 4.1\n# GPS: on\n", end="# Session End\n")
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:30], "# Lap 1: 00:00:27.354\n", lines[2], *lines[30:]])


def gps_logger(drive):
    columns = {"INDEX": drive.t, "DATE": stamps(drive, "%y%m%d"), "TIME": stamps(drive, "%H%M%S")}
    columns |= {
        "LATITUDE N/S": [f"{-lat:.7f}S" for lat in drive.lat],
        "LONGITUDE E/W": [f"0{-lon:.7f}W" for lon in drive.lon],
    }
    return text_of(columns | {"SPEED": [f"{3.6 * v:.2f}\0\0" for v in drive.speed], "HEADING": drive.bearing})


def continental(drive):
    columns = {"Datum": stamps(drive, "%d/%m/%Y"), "Uhrzeit": stamps(drive, "%H:%M:%S"), "Breite": drive.lat}
    columns |= {"Länge": drive.lon, "Speed": [f"{3.6 * v:.2f} km/h" for v in drive.speed], "Kurs": drive.bearing}
    return "\ufeffsep=;\r\n" + text_of(columns, ";", end=";;;;;\nSumme;;;;;\n").replace(".", ",").replace("\n", "\r\n")


def simulator(drive):
    columns = {"SimTime": drive.t, "Position X (ft)": drive.x / 0.3048, "Position Y (ft)": drive.y / 0.3048}
    return text_of(columns | {"Velocity": drive.speed, "Yaw": np.degrees(drive.heading)}, "\t")


def game(drive):
    columns = {
        "time": drive.t,
        "pos_x": drive.x,
        "pos_y": drive.t / 50,
        "pos_z": drive.y,
        "speedKmh": drive.speed * 3.6,
    }
    return text_of(columns | {"heading": drive.heading}, "   ", above="# ")


def gis(drive):
    return text_of(
        {"id": drive.t, "X": drive.lon, "Y": drive.lat, "time": drive.t, "spd": drive.speed, "course": drive.bearing}
    )


def with_a_summary_and_a_footer(drive):
    columns = {"Hour": stamps(drive, "%H"), "Minute": stamps(drive, "%M"), "Second": stamps(drive, "%S")}
    columns |= {
        "gpslat": drive.lat,
        "gpslon": drive.lon,
        "Speed": [*drive.speed[:9] * 3.6, "#DIV/0!", *drive.speed[10:] * 3.6],
    }
    return text_of(columns | {"Course": drive.bearing}, above="Date,Speed\n2024-02-29,43\n\n", end="Made by App 3.1\n")


def with_ranges_in_its_header(drive):
    columns = {'"Utc"|"ms"|0|0|1': 1.7e12 + drive.t * 1000, '"Speed"|"MPH"|0.0|150.0|10': drive.speed * 2.23694}
    columns |= {'"Latitude"|"Degrees"|-180|180|10': drive.lat, '"Longitude"|"Degrees"|-180|180|10': drive.lon}
    return text_of(columns | {'"Heading"|"Degrees"|0|360|10': drive.bearing})


def aligned(drive):
    columns = {"Time (h)": drive.t / 3600, "X (yd)": drive.x / 0.9144, "Y": drive.y / 0.9144, "Lat": drive.t / 99}
    columns |= {"Long": drive.t / 99, "Speed [km/h]": drive.speed * 3.6, "Yaw": drive.heading}
    return text_of(columns, "  ", below_header="h yd - G G km/h rad\n")


@pytest.mark.parametrize(
    "saved",
    [
        *(lap_timer, with_remarks_and_held_fixes, gps_logger, continental, simulator, game, gis),
        *(with_a_summary_and_a_footer, with_ranges_in_its_header, aligned),
    ],
)
def test_tables_as_apps_and_people_save_them(read, trip, assert_same, saved):
    assert_same(read(saved(trip())), trip(), ("t", "x", "y", "speed", "heading"))


def test_an_obd_app_with_a_row_for_each_reading(read, trip, assert_same):
    drive = trip()
    readings = [("Engine RPM", 9, "rpm"), ("Average speed", 0, "km/h"), ("Vehicle speed", 3.6, "km/h")]
    text = '"SECONDS";"PID";"VALUE";"UNITS";"LATITUDE";"LONGTITUDE";\n' + "".join(
        f'"{t}";"{name}";"{speed * factor}";"{unit}";"{lat}";"{lon}";\n'
        for t, speed, lat, lon in zip(drive.t, drive.speed, drive.lat, drive.lon, strict=True)
        for name, factor, unit in readings
    )
    assert_same(read(text), drive)
    assert_same(read(text.replace("Vehicle speed", "Nopeus"), columns={"speed": "nopeus"}), drive)


def test_a_spreadsheet_with_a_cover_a_title_and_real_dates(read, trip, assert_same):
    drive, file = trip(np.arange(240) / 2), io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet().write_row(0, 0, ["Notes", "none"])
        sheet = book.add_worksheet("Drive")
        sheet.write(0, 1, "My drive")
        sheet.write_row(2, 1, ["Time", "Latitude", "Longitude", "Speed (km/h)"])
        for column, values in enumerate(
            ([START + timedelta(seconds=t) for t in drive.t], drive.lat, drive.lon, drive.speed * 3.6), 1
        ):
            sheet.write_column(3, column, values)
    assert_same(read(file.getvalue()), drive)
    with pytest.raises(InputError, match="not a whole spreadsheet"):
        read(file.getvalue()[:2000])


def test_many_vehicles_in_one_file(read, trip, assert_same):
    drives = {"a": trip(), "b": trip(speed=lambda t: 20 + 0 * t)}
    columns = {
        name: np.ravel([getattr(each, name) for each in drives.values()], "F") for name in ("t", "x", "y", "speed")
    }
    for track in read({"Vehicle_ID": [*drives] * 120} | columns):
        assert_same([track], drives[track.driver])
    with pytest.raises(InputError, match=r"several vehicles share its times.* --column driver=NAME"):
        read({"who": [*drives] * 120} | columns)
    assert [each.driver for each in read({"who": [*drives] * 120} | columns, columns={"driver": "who"})] == ["a", "b"]


@pytest.mark.parametrize(("ahead_m", "later_s"), [(-10, 0), (20, 0), (40, 0.5)])
def test_unnamed_vehicles_in_convoy_are_not_taken_for_one(read, trip, ahead_m, later_s):
    drive = trip()
    pairs = {"time": (drive.t, drive.t + later_s), "x": (drive.x, drive.x + ahead_m), "y": (drive.y, drive.y)}
    with pytest.raises(InputError, match=r"several vehicles.* --column driver=NAME"):
        read({name: np.ravel(pair, "F") for name, pair in pairs.items()})


def test_one_vehicle_under_a_clock_of_whole_seconds_is_one(read, trip):
    drive, errors = trip(np.arange(1200) / 10), np.random.default_rng(0).normal(0, 2, (2, 1200))
    (track,) = read({"time": drive.t // 1, "x": drive.x + errors[0], "y": drive.y + errors[1]})
    assert track.travelled()[-1] == pytest.approx(np.trapezoid(trip().speed), rel=0.02)


def test_a_drive_across_a_continent_keeps_its_length(read):
    t = np.arange(0, 200_000, 10)
    (track,) = read({"time (s)": t, "lat": t * 0, "lon": (150 + t * 25 / 111_319.49 + 180) % 360 - 180})
    assert track["speed"] == pytest.approx(25, abs=0.01)


@pytest.mark.parametrize(
    ("columns", "message", "options"),
    [
        (lambda d: {"Time": d.t, "Speed": d.speed * 3.6}, "no unit.* --unit speed=km/h", {"units": {"speed": "km/h"}}),
        (lambda d: {"Time": d.t * 20, "v (m/s)": d.speed}, "steps of 20.* --unit t=s", {"units": {"t": "20Hz"}}),
        (lambda d: {"t": d.t, "x": d.x, "y": d.y, "speed": d.speed * 3.6}, "0.28 times", {"units": {"speed": "kph"}}),
        (lambda d: {"t": d.t, "x": d.x * 100, "y": d.y * 100}, "no land vehicle.* --unit x=cm", {"units": {"x": "cm"}}),
        (
            lambda d: {"t": d.t, "lat": d.lat * 1e7, "lon": d.lon * 1e7},
            "--unit latitude=",
            {"units": {"latitude": "e7"}},
        ),
        (lambda d: {"Time": d.t / 86400, "m/s": d.speed}, "--unit t=days", {"units": {"t": "days"}}),
        (lambda d: {"aika": d.t, "m/s": d.speed}, "--column t=NAME", {"columns": {"t": "Aika"}}),
        (
            lambda d: {"t": d.t, "speed": d.t, "Speed": d.speed},
            "two columns",
            {"columns": {"speed": "3"}, "units": {"speed": "m/s"}},
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(read, trip, columns, message, options):
    with pytest.raises(InputError, match=message):
        read(columns(trip()))
    (track,) = read(columns(trip()), **options)
    assert (track["t"][-1], *track["speed"][1:-1]) == pytest.approx((119, *trip().speed[1:-1]), abs=0.03)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Dear Anna,\nthank you.\n", {}, "no column for the time"),
        (bytes(range(256)), {}, "not a log: it is binary"),
        ("time,x,y,z\n0,0.1,0.3,9.8\n1,0.3,0.1,9.7\n2,0,0,9.8\n", {}, "a sensor's axes"),
        ("time,lat,lon\n0,50,8\n1,50,8.00001\n2,50,8\n", {}, "positions hardly move"),
        ("time,mph\n" + "".join(f"1/2/2024 10:0{n // 9},{n}\n" for n in range(40)), {}, "no seconds"),
        ('t,speed\n0,"1\n1,2\n2,3\n', {}, "quote"),
        ("t,speed\n0,1\n1,2\n", {"units": {"sped": "mph"}}, "nearest valid one is 'speed'"),
        ("t,speed\n0,1\n1,2\n", {"units": {"speed": "mach"}}, "no unit of speed, which takes km/h"),
        ("t,speed\n0,1\n1,2\n", {"columns": {"driver": "who"}}, "no column 'who'"),
        ("time,rpm,mph\n0,900,30\n1,900,30\ntime,mph,rpm\n2,30,90\n", {}, "line 4.* another header"),
        ("time,mph\n1.7E+12,1\n1.7E+12,2\n1.7E+12,3\n", {}, "all its rows have one time"),
        ("time,lat,lon\n" + "".join(f"{n},0.84,{0.2 + n / 4e5}\n" for n in range(99)), {}, "hardly move"),
        ("time,x (px),y (px)\n0,0,0\n1,30,0\n2,60,0\n", {}, "no column for a speed or a position"),
    ],
    ids=range(13),
)
def test_other_refusals_name_their_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


CELLS = ["", "0", "1", "2.5", "-1", "1e9", "50.001", "50.002", "10:00:01", "1/2/24 3:04", "x", '"', "1,5", "1e400"]
HEADERS = [
    "time",
    "t",
    "date",
    "lat",
    "lon",
    "x",
    "y",
    "z",
    "speed",
    "mph",
    "heading",
    "id",
    "lead_gap",
    "pid;value;units",
]


@given(
    st.lists(st.sampled_from(HEADERS), max_size=4),
    st.sampled_from(["time;lat;lon", "t;speed", "time;x;y;v"]),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=4, max_size=4), max_size=8),
)
def test_any_table_reads_or_gives_an_input_error(read, more, header, rows):
    try:
        tracks = read("\n".join(map(";".join, [[header, *more], *rows])) + "\n")
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all((np.diff(track["t"]) > 0).all() and (track["speed"] <= 100).all() for track in tracks)


def test_an_x_that_must_be_the_latitude_and_an_id_that_counts_packets(trip, read, assert_same):
    drive = trip(start=(35.7, 139.7))
    assert_same(
        read({"id": drive.t // 4, "time": drive.t, "x": drive.lat, "y": drive.lon, "speed": drive.speed}), drive
    )
