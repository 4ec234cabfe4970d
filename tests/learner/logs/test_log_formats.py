import re
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pynmea2
import pytest
from safsim.learner.logs import formats
from safsim.learner.logs.read import read_log, tracks_by_driver
from safsim.protocol.errors import InputError

START = datetime(2023, 12, 31, 23, 59, tzinfo=UTC)


def gpx(drive, speed=""):
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{START + timedelta(seconds=t):%Y-%m-%dT%H:%M:%SZ}</time>'
        f"{speed.format(v)}</trkpt>\n"
        for t, lat, lon, v in zip(drive.t, drive.lat, drive.lon, drive.speed, strict=True)
    )
    return f'<?xml version="1.0"?>\n<gpx version="1.1" xmlns:a="urn:app"><trk><trkseg>{points}</trkseg></trk></gpx>'


def nmea(drive, kinds):
    lines = []
    for t, lat, lon, speed, bearing in zip(drive.t, drive.lat, drive.lon, drive.speed, drive.bearing, strict=True):
        time, date = (START + timedelta(seconds=t)).strftime("%H%M%S.00 %d%m%y").split()
        place = f"{int(-lat):02}{-lat % 1 * 60:09.6f}", "S", f"{int(-lon):03}{-lon % 1 * 60:09.6f}", "W"
        fields = {
            "GGA": (time, *place, "1", "08", "1.0", "500", "M", "30", "M", "", ""),
            "RMC": (time, "A", *place, f"{speed * 3600 / 1852:.3f}", f"{bearing:.1f}", date, "", ""),
            "GLL": (*place, time, "A"),
            "GNS": (time, *place, "AAN", "08", "1.0", "500", "30", "", ""),
            "GSA": ("A", "3", *[""] * 15),
        }
        lines += [f"{getattr(pynmea2, kind)('GN', kind, fields[kind])}\r\n" for kind in kinds]
    return "".join(lines)


def floating_cars(drive):
    steps = "".join(
        f'<timestep time="{t}"><person id="p" x="1" y="1" speed="1" angle="0"/>'
        f'<vehicle id="car" x="{x}" y="{y}" angle="{bearing}" speed="{speed}" lane="a_0"/>'
        f'<vehicle id="jammed" x="{t}" y="9" angle="90" speed="1" lane="b_0"/></timestep>\n'
        for t, x, y, speed, bearing in zip(drive.t, drive.x, drive.y, drive.speed, drive.bearing, strict=True)
    )
    return f'<?xml version="1.0"?>\n<!-- <configuration/> -->\n<fcd-export>{steps}</fcd-export>'


def test_gpx_with_a_speed_among_its_extensions_or_none(read, trip, assert_same):
    assert_same(read(gpx(trip(), "<extensions><a:point><a:speed>{}</a:speed></a:point></extensions>")), trip())
    (track,) = read(gpx(trip()))
    assert track["speed"][1:-1] == pytest.approx(trip().speed[1:-1], abs=0.03)
    assert track.origin == pytest.approx((-33.9, -70.7))


STRAY_POINT = '<trkpt lat="1" lon="2"><time>2020-01-01T00:00:00Z</time></trkpt>'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"', "'"),
        (" lon=", "\r\n\tlon = "),
        ("<time>", "<ele/><time >\n "),
        ("Z<", ".000+05:30<"),
        ("Z<", "<"),
        ("<trk>", '<time>2020-01-01T00:00:00Z</time><wpt lat="1" lon="2"><time>2020-01-01T00:00:00Z</time></wpt><trk>'),
        ("<trkseg>", f"<trkseg><!-- {STRAY_POINT} --><!-- plain -->"),
        ("<time>", f'<desc><![CDATA[17" rims {STRAY_POINT}]]></desc><time>'),
        ("</trkpt>", "<a:speedAccuracy>3</a:speedAccuracy></trkpt></trkseg><trkseg>"),
        ("</trkseg>", '<trkpt lat="1" lon="2"/><extensions><a:speed>99</a:speed></extensions></trkseg>'),
        ("</trkseg>", '<trkpt lat="1" lon="2"><time>2024-01-01T00:01:00Z</time><fix>none</fix></trkpt></trkseg>'),
    ],
    ids=range(11),
)
def test_gpx_reads_the_same_however_its_xml_is_written(read, trip, assert_same, old, new):
    assert_same(read(gpx(trip(), "<speed>{}</speed>").replace(old, new)), trip())
    assert "spikes" not in read.told


def test_gpx_with_a_prefix_on_every_element(read, trip, assert_same):
    text = gpx(trip(), "<speed>{}</speed>").replace("xmlns:a", "xmlns")
    assert_same(read(ElementTree.tostring(ElementTree.fromstring(text))), trip())


def test_a_gpx_name_in_another_encoding_does_no_harm(read, trip, assert_same):
    assert_same(read(gpx(trip(), "<speed>{}</speed><name>Café</name>").encode("cp1252")), trip())


def test_each_gpx_track_is_a_run(read, trip, assert_same):
    text = gpx(trip(), "<speed>{}</speed>")
    first, second = read(text.replace("</gpx>", text[text.index("<trk>") :]))
    assert (first.run, second.run) == ("log-1", "log-2")
    assert_same([second], trip())


@pytest.mark.parametrize("kinds", [["RMC"], ["GGA", "GSA", "RMC"], ["GGA"], ["GLL"], ["GNS"]], ids=" ".join)
def test_nmea_that_pynmea2_wrote(read, trip, assert_same, kinds):
    columns = ("t", "x", "y", *(("speed", "heading") if "RMC" in kinds else ()))
    assert_same(read(nmea(trip(), kinds)), trip(), columns)


@pytest.mark.parametrize("between", [b"", b"\r", b"\r\n\xb5b\x00$\x00*\xff", b",1700000000\n"], ids=range(4))
def test_nmea_with_anything_between_its_sentences(read, trip, assert_same, between):
    assert_same(read(nmea(trip(), ["RMC"]).encode().replace(b"\r\n", between)), trip())


def test_nmea_without_checksums(read, trip, assert_same):
    assert_same(read("*** Log ***\n" + re.sub(r"\*..", "", nmea(trip(), ["GLL"]))), trip(), ("t", "x", "y"))
    with pytest.raises(InputError, match="sentence with a valid fix"):
        read(re.sub(r"\*..", "", nmea(trip(), ["GNS"])).replace("AAN", "NNN"))


def test_nmea_sentences_that_are_damaged_or_have_no_fix_are_left_out(read, trip):
    lines = nmea(trip(), ["RMC"]).splitlines()
    lines[5] = lines[5].replace(",S,", ",N,")
    lines[9] = str(pynmea2.RMC("GN", "RMC", lines[9].replace(",A,", ",V,").split("*")[0].split(",")[1:]))
    (track,) = read("7.1,S*4A\n" + "".join(f"[port 1] {line}\n" for line in lines))
    assert sorted({*range(120)} - {*track["t"]}) == [5, 9]
    assert "damaged records: 1" in read.told


def test_floating_cars_are_one_driver_each_however_slow(read, trip, assert_same):
    car, jammed = read(floating_cars(trip()))
    assert_same([car], trip(), ("t", "x", "y", "speed", "heading"))
    assert (car.driver, jammed.driver, len(jammed)) == ("car", "jammed", 120)


@pytest.mark.parametrize("write", [gpx, floating_cars, lambda drive: nmea(drive, ["GGA"])], ids=["GPX", "SUMO", "NMEA"])
def test_a_file_that_is_cut_short_or_too_large_is_refused(read, trip, write, monkeypatch):
    with pytest.raises(InputError, match="cut short"):
        read(write(trip())[:3000])
    monkeypatch.setattr(formats, "MAX_BYTES", dict.fromkeys(formats.MAX_BYTES, 3000))
    with pytest.raises(InputError, match="larger than the limit"):
        read(write(trip()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE gpx [<!ENTITY a "aaaa">]><gpx><trk><name>&a;</name></trk></gpx>', "entities"),
        ('<!DOCTYPE fcd-export [<!ENTITY a SYSTEM "other.txt">]><fcd-export>&a;</fcd-export>', "entities"),
        ("<html><body/></html>", "its XML holds <html>"),
        ('<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>', "no track points with a time"),
        ('<gpx><trk><trkseg><trkpt lat="north" lon="2"/></trkseg></trk></gpx>', "not valid GPX"),
        ("<gpx><trk></gpx>", "not valid XML .*line 1"),
        ("<fcd-export/>", "no vehicle"),
        ("$GPGGA,120000,,,,,0,00\n" * 3, "no whole .* sentence with a valid fix"),
    ],
    ids=range(8),
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_folder_of_several_formats_is_one_drivers(tmp_path, trip):
    (folder := tmp_path / "anna" / "may").mkdir(parents=True)
    files = {
        "drive.GPX": gpx(trip()),
        "drive.nmea": nmea(trip(), ["RMC"]),
        "map.png": "",
        "README.txt": "Hello",
        "._a.gpx": "",
        "planned.gpx": '<gpx><rte><rtept lat="1" lon="2"/></rte></gpx>',
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    assert [track.run for track in tracks_by_driver([tmp_path / "anna"])["anna"]] == ["drive", "may-drive-2/drive"]
    with pytest.raises(InputError, match="has no log in it"):
        (tmp_path / "none").mkdir()
        read_log(tmp_path / "none")


def test_convert_says_what_it_understood_and_writes_a_log_that_reads_the_same(cli, tmp_path, trip, assert_same):
    (tmp_path / "in.txt").write_text(nmea(trip(), ["RMC"]))
    said = cli("convert", tmp_path / "in.txt", tmp_path / "out.csv").stdout
    assert f"NMEA, 120 rows at 1 Hz: {np.trapezoid(trip().speed) / 1000:.2f} km in 119 s" in said
    assert "speed in knots" in said
    assert_same(read_log(tmp_path / "out.csv"), trip(), ("t", "x", "y", "speed", "heading"))


@pytest.mark.parametrize(
    ("name", "km", "seconds"),
    [
        ("around-visnjan-with-car.gpx", 2.7, 514),
        ("torque-nordschleife.csv", 21, 680),
        ("racechrono-tianma.csv", 2.3, 84),
        ("dataset1_car.csv", 3, 342),
    ],
)
def test_real_files_give_the_drive_that_their_sources_describe(shared, name, km, seconds):
    (track,) = read_log(shared / "data" / "logs" / name)
    assert (track.travelled()[-1] / 1000, np.ptp(track["t"])) == pytest.approx((km, seconds), rel=0.04)
