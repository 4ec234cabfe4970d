"""Simulated logs of any length, in each format that safsim imports."""

from collections.abc import Callable
from pathlib import Path

import dpkt
import numpy as np
import polars as pl
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.states import to_pdus
from safsim.protocol.geodesy import Frame
from safsim.protocol.records import ENTITY_STATE
from safsim.scenarios.scenario import dis_type_code

BLOCK_ROWS = 1_000_000
VEHICLES = 200  # at a time, in floating-car data; each stays for 500 steps
METRES_PER_DEGREE = 111_200
START_S = 1_700_000_000
ORIGIN = {"latitude": 36.6, "longitude": -121.9}  # of DIS traffic


def laps(first: int, rows: int) -> pl.DataFrame:
    """A car at 10 Hz on a ring of 2 km radius, with a receiver's noise."""
    t = np.arange(first, first + rows) / 10
    angle = (15 * t - 150 * np.cos(t / 30)) / 2000
    x, y = 2000 * np.array([np.cos(angle), np.sin(angle)]) + np.random.default_rng(first).normal(0, 0.3, (2, rows))
    columns = {"t": t, "x": x.round(2), "y": y.round(2), "speed": (15 + 5 * np.sin(t / 30)).round(2)}
    columns |= {"lat": 48.5 + y / METRES_PER_DEGREE, "lon": 11.5 + x / METRES_PER_DEGREE / np.cos(np.radians(48.5))}
    when = pl.from_epoch((1000 * (pl.col("t") + START_S)).round().cast(pl.Int64), "ms")
    return pl.DataFrame(columns).with_columns(pl.col("lat", "lon").round(7), when=when)


def lines(rows: pl.DataFrame, form: str, *values: str | pl.Expr) -> str:
    return rows.select(pl.format(form, *values)).write_csv(include_header=False, quote_style="never")


def tidy(rows: pl.DataFrame) -> str:
    return lines(rows, "simulated,1,{},{},{},{}", "t", "x", "y", "speed")


def phone(rows: pl.DataFrame) -> str:
    numbers = (pl.col(name).cast(pl.String).str.replace(".", ",", literal=True) for name in ("lat", "lon", "kmh"))
    rows = rows.with_columns(kmh=(3.6 * pl.col("speed")).round(1))
    return lines(rows, "{};{};{};{};512,3;9", pl.col("when").dt.strftime("%d.%m.%Y %H:%M:%S%.3f"), *numbers)


def nmea(rows: pl.DataFrame) -> str:
    def fixed(value: pl.Expr, digits: int) -> pl.Expr:
        return value.round().cast(pl.Int64).cast(pl.String).str.zfill(digits)

    lat, lon = (fixed((pl.col(name) // 1 * 100 + pl.col(name) % 1 * 60) * 1e5, 10) for name in ("lat", "lon"))
    place = lat.str.slice(1, 4), lat.str.slice(5), lon.str.head(5), lon.str.slice(5)
    form, clock = "GPGGA,{},{}.{},N,{}.{},E,1,09,0.9,512.3,M,47.0,M,,", pl.col("when").dt.strftime("%H%M%S%.3f")
    rows = rows.select(body=pl.format(form, clock, *place))
    sums = np.bitwise_xor.reduce(
        np.frombuffer(rows["body"].str.join().item().encode(), np.uint8).reshape(len(rows), -1), 1
    )
    return lines(
        rows.with_columns(sum=pl.Series([f"{n:02X}" for n in range(256)]).gather(sums)), "${}*{}", "body", "sum"
    )


def floating_cars(rows: pl.DataFrame) -> str:
    number = (10 * pl.col("t")).round().cast(pl.Int64)
    step, slot = number // VEHICLES, number % VEHICLES
    opens = pl.when(slot == 0).then(pl.format('<timestep time="{}">', step)).otherwise(pl.lit(""))
    closes = pl.when(slot == VEHICLES - 1).then(pl.lit("</timestep>")).otherwise(pl.lit(""))
    form = (
        '{}<vehicle id="car{}" x="{}" y="{}" angle="90.00" type="car" speed="15.00" pos="5.10" lane="a_0" slope="0"/>{}'
    )
    return lines(rows, form, opens, step // 500 * VEHICLES + slot, step % 500 * 15, slot * 4, closes)


def gpx(rows: pl.DataFrame) -> str:
    form = '<trkpt lat="{}" lon="{}"><ele>512.3</ele><time>{}</time></trkpt>'
    return lines(rows, form, "lat", "lon", pl.col("when").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))


def text_file(opening: str, body: Callable[[pl.DataFrame], str], closing: str = "") -> Callable[[Path, int], None]:
    def write(path: Path, rows: int) -> None:
        with path.open("w") as file:
            file.write(opening)
            file.writelines(body(laps(first, min(BLOCK_ROWS, rows - first))) for first in range(0, rows, BLOCK_ROWS))
            file.write(closing)

    return write


def workbook(path: Path, rows: int) -> None:
    laps(0, rows).select("t", "lat", "lon", "speed").write_excel(path)


def dis_traffic(count: int, seconds: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Cars that drive straight on, from anywhere on 10 km square: as entity states, and as PDUs."""
    random, states = np.random.default_rng(0), np.zeros(count, ENTITY_STATE)
    states["heading"], states["speed"] = random.uniform(-3, 3, count), random.uniform(1, 30, count)
    for axis, share in (("x", np.cos(states["heading"])), ("y", np.sin(states["heading"]))):
        states[axis] = random.uniform(-5000, 5000, count) + states["speed"] * share * seconds
    states["marking"], states["entity_type"] = b"car", dis_type_code("1.1.0.81.0.0.0")
    sent = to_pdus(states, Frame(**ORIGIN))
    sent["entity"][:, :2], sent["entity"][:, 2] = 2, 1 + np.arange(count)
    sent["timestamp"] = pdus.timestamp(seconds)
    return states, sent


def capture(path: Path, rows: int) -> None:
    """An Entity State in each packet, from each vehicle ten times a second."""
    datagram = codec.to_datagrams(dis_traffic(1)[1])[0]
    udp = dpkt.udp.UDP(sport=3000, dport=3000, ulen=8 + len(datagram), data=datagram)
    headers = bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=udp)))[: -len(datagram)]
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for seconds in np.arange(rows // VEHICLES) / 10:
            datagrams = codec.to_datagrams(dis_traffic(VEHICLES, seconds)[1])
            writer.writepkts((START_S + seconds, headers + each) for each in datagrams)


WRITERS = {
    "tidy.csv": text_file("driver,run,t,x,y,speed\n", tidy),
    "phone.csv": text_file("Time;Latitude;Longitude;Speed;Altitude;Satellites\n", phone),
    "receiver.nmea": text_file("", nmea),
    "sumo.xml": text_file("<fcd-export>\n", floating_cars, "</fcd-export>\n"),
    "track.gpx": text_file('<gpx version="1.1"><trk><trkseg>\n', gpx, "</trkseg></trk></gpx>\n"),
    "sheet.xlsx": workbook,
    "traffic.pcap": capture,
}
