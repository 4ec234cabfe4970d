import struct

import dpkt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safsim.learner.logs.capture import read_capture
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.capture import is_capture, read_datagrams
from safsim.protocol.dis.playback import Playback
from safsim.protocol.dis.states import to_pdus
from safsim.protocol.errors import InputError
from safsim.protocol.geodesy import Frame
from safsim.protocol.records import ENTITY_STATE, PARKED, REMOVED
from safsim.scenarios.scenario import dis_type_code
from structlog.testing import capture_logs

FRAME = Frame(48.0, 11.0, 500.0)
MAC = bytes(12)
LINKS = {
    "ethernet": (1, MAC + b"\x08\x00"),
    "vlan": (1, MAC + b"\x81\x00\x00\x05\x08\x00"),
    "loopback": (0, b"\x02\0\0\0"),
    "raw": (101, b""),
    "any": (113, bytes(14) + b"\x08\x00"),
    "any-2": (276, b"\x08\x00" + bytes(18)),
}


def updates(times, number=1, marking=b"Truck", dis_type="1.1.0.83.0.0.0", pdu=None, **fields):
    """Pairs of a time and a datagram."""
    states = np.zeros(len(times), ENTITY_STATE)
    for name, value in (fields | {"marking": marking, "entity_type": dis_type_code(dis_type)}).items():
        states[name] = value
    sent = to_pdus(states, FRAME)
    for name, value in ({"entity": (1, 2, number), "timestamp": pdus.timestamp(times)} | (pdu or {})).items():
        sent[name] = value
    return list(zip(times, codec.to_datagrams(sent), strict=True))


def cruise(seconds=10, **options):
    times = np.arange(seconds + 1.0)
    return updates(times, x=10 * times, speed=10, **options)


def packets(datagram, most=1480):
    whole = struct.pack(">4H", 3000, 3000, 8 + len(datagram), 0) + datagram
    for start in range(0, len(whole), most):
        piece, more = whole[start : start + most], start + most < len(whole)
        yield (
            struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(piece), 7, more << 13 | start // 8, 64, 17, 0) + bytes(8) + piece
        )


def write(path, timed, link="ethernet", writer=dpkt.pcap.Writer):
    with path.open("wb") as file:
        capture = writer(file, snaplen=65535, linktype=LINKS[link][0])
        for time, datagram in sorted(timed, key=lambda each: each[0]):
            for packet in packets(datagram):
                capture.writepkt(LINKS[link][1] + packet, 1.7e9 + time)
    return path


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_each_kind_of_capture_gives_the_same_track(tmp_path, link, writer):
    path = write(tmp_path / "drive.cap", [(0.5, b"not DIS at all"), *cruise()], link, writer)
    (track,) = read_capture(path)
    assert is_capture(path)
    assert (track.driver, track.run) == ("Truck", "drive")
    assert track["t"] == pytest.approx(np.arange(101) / 10)
    assert track["x"] - track["x"][0] == pytest.approx(np.arange(101), abs=0.02)
    assert track["speed"] == pytest.approx(10, abs=1e-3)


@pytest.mark.parametrize("order", "<>")
def test_each_interface_of_a_pcapng_has_its_own_link_type_and_clock(tmp_path, order):
    def block(kind, layout, *values, tail=b""):
        body = struct.pack(order + layout, *values) + tail + bytes(-len(tail) % 4)
        return struct.pack(f"{order}2I{len(body)}sI", kind, 12 + len(body), body, 12 + len(body))

    def packet(interface, ticks, link):
        frame = LINKS[link][1] + next(packets(link.encode()))
        return block(6, "5I", interface, *divmod(ticks, 2**32), len(frame), len(frame), tail=frame)

    section = block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)
    ethernet, radio, raw = (block(1, "HHI", link_type, 0, 0) for link_type in (1, 105, 101))
    loopback_in_nanoseconds = block(1, "HHIHHB3xI", 0, 0, 0, 9, 1, 9, 0)
    first = section + ethernet + loopback_in_nanoseconds + radio + packet(0, 5 * 10**6, "ethernet")
    first += packet(1, 6 * 10**9, "loopback") + packet(2, 0, "raw")
    (path := tmp_path / "several.pcapng").write_bytes(first + section + raw + packet(0, 7 * 10**6, "raw"))
    with capture_logs() as logs:
        assert list(read_datagrams(path)) == [(5, b"ethernet"), (6, b"loopback"), (7, b"raw")]
    assert "1 of its packets are of link type 105" in logs[0]["event"]
    path.write_bytes(section + radio + packet(0, 0, "raw"))
    with pytest.raises(InputError, match="has link type 105; capture on an Ethernet"):
        read_capture(path)


def test_entity_states_that_were_cut_short_are_not_lost_in_silence(tmp_path):
    timed = [(time, datagram[: 96 if time in (3, 4) else None]) for time, datagram in cruise()]
    with capture_logs() as logs:
        read_capture(write(tmp_path / "cut.pcap", timed))
    assert "2 of its Entity States cannot be read: the capture cut them short" in logs[0]["event"]


def test_a_bundle_in_fragments_is_put_together(tmp_path):
    bundle = b"".join(datagram for _, datagram in cruise(30))
    assert [payload for _, payload in read_datagrams(write(tmp_path / "big.pcap", [(0, bundle)]))] == [bundle]


def test_braking_that_dead_reckoning_hid_is_rebuilt(tmp_path):
    def truth(t):
        braked = np.maximum(t - 3, 0)
        return {"x": 15 * t - braked**2, "speed": 15 - 2 * braked, "acceleration": -2 * (braked > 0)}

    times = np.array([0.0, 4.0, 9.0])  # the second is sent when the miss reaches 1 m
    (track,) = read_capture(write(tmp_path / "braking.pcap", updates(times, **truth(times))))
    assert track["speed"] == pytest.approx(truth(track["t"])["speed"], abs=0.02)
    assert track["x"] - track["x"][0] == pytest.approx(truth(track["t"])["x"], abs=0.02)


def test_a_sender_of_places_alone_has_its_speed_worked_out(tmp_path):
    times = np.arange(11.0)
    (track,) = read_capture(write(tmp_path / "static.pcap", updates(times, x=8 * times, pdu={"algorithm": 1})))
    assert track["speed"] == pytest.approx(8, abs=0.01)


def test_each_land_vehicle_is_a_driver_and_nothing_else_is(tmp_path):
    timed = [*cruise(number=1), *cruise(number=2), *cruise(number=3, marking=b"Jeep"), *cruise(number=4, marking=b"")]
    timed += [*cruise(number=5, dis_type="1.2.0.20.0.0.0"), *cruise(number=6, dis_type="3.1.0.1.0.0.0")]
    drivers = [track.driver for track in read_capture(write(tmp_path / "many.pcap", timed))]
    assert drivers == ["Truck 1:2:1", "Truck 1:2:2", "Jeep", "1:2:4"]


def test_no_driving_is_invented_through_a_silence_a_freeze_or_a_move(tmp_path):
    times = np.array([0, 2, 30, 32, 33, 36, 38, 39, 41.0])
    looks = np.where(times == 33, pdus.FROZEN, 0)
    timed = updates(times, x=10 * times + 500 * (times > 38), speed=10, pdu={"appearance": looks})
    before, after = read_capture(write(tmp_path / "gaps.pcap", timed))
    assert before["t"] == pytest.approx(np.r_[0:21, 300:321, 360:381] / 10)
    assert (after.driver, after.run, after["t"][0]) == ("Truck", "gaps-2", pytest.approx(39))


def test_only_the_busiest_exercise_is_read(tmp_path):
    path = write(tmp_path / "two.pcap", [*cruise(3, marking=b"Other"), *cruise(pdu={"exercise": 9})])
    with capture_logs() as logs:
        assert [track.driver for track in read_capture(path)] == ["Truck"]
    assert "holds exercises 1, 9, and only the busiest, 9, is read" in logs[0]["event"]


@pytest.mark.parametrize(
    ("timed", "cause"),
    [
        ([(0, b"a question for a name server")], "has no DIS Entity State of version 5, 6 or 7 in its 1 UDP"),
        ([(time, datagram[:54]) for time, datagram in cruise()], "11 of its Entity States cannot be read"),
        (cruise(pdu={"location": (11, 48, 0)}), "DIS wants earth-centred metres"),
        (cruise(dis_type="1.2.0.20.0.0.0"), "has no land vehicle"),
        (updates(np.array([0, 1e8])), "more than the limit of 30 days"),
    ],
)
def test_a_capture_with_no_driving_says_why(tmp_path, timed, cause):
    with pytest.raises(InputError, match=rf"empty\.pcap: .*{cause}"):
        read_capture(write(tmp_path / "empty.pcap", timed))


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@settings(max_examples=60)
@given(damage=st.lists(st.tuples(st.integers(4, 2200), st.integers(0, 255)), max_size=12), keep=st.integers(4, 4000))
def test_a_damaged_capture_gives_finite_tracks_or_one_message(tmp_path_factory, writer, damage, keep):
    path = write(tmp_path_factory.getbasetemp() / "damaged.pcap", cruise(), writer=writer)
    data = bytearray(path.read_bytes())
    for place, byte in damage:
        data[place] = byte
    path.write_bytes(data[:keep])
    try:
        with capture_logs():
            tracks = read_capture(path)
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert all(np.isfinite(values).all() for track in tracks for values in track.columns.values())


def test_the_real_patrol_drives_as_fast_as_its_places_say(shared):
    (track,) = read_capture(shared / "data/dis/captures/vrforces-v7-patrol.pcap")
    covered = np.hypot(np.diff(track["x"]), np.diff(track["y"])) / 0.1
    assert (track.driver, len(track)) == ("UtilVeh 1", 940)
    assert covered == pytest.approx((track["speed"][1:] + track["speed"][:-1]) / 2, abs=0.5)


def test_a_real_battle_is_played_back_with_its_shot(shared):
    playback = Playback(shared / "data/dis/captures/vrforces-v5-battle.pcap")
    assert playback.origin[:2] == pytest.approx((36.0023, -122.9935), abs=1e-3)
    early, flying, late, after = playback.at(np.array([-1.0, 5.0, 10.0, 30.0]))
    assert (len(early), flying["marking"].tolist(), len(after)) == (0, [b"M1A2 1", b"CISARW 1"], 0)
    fire, hit = (batch.records[0] for topic, batch in playback.batches() if topic == "event")
    assert fire["text"] == b"CISARW 1 fired 2.2.222.1.8.0.0 at M1A2 1"
    assert hit["text"] == b"CISARW 1's 2.2.222.1.8.0.0 hit M1A2 1"
    assert late[0]["flags"] == PARKED and np.hypot(late[0]["x"] - hit["x"], late[0]["y"] - hit["y"]) < 5


def test_a_playback_removes_a_silent_entity_and_passes_over_days_with_none(tmp_path):
    playback = Playback(write(tmp_path / "days.pcap", updates(np.array([0, 1e6]), speed=1)), FRAME.origin)
    published = [(batch.step, batch.records["flags"].item()) for _, batch in playback.batches()]
    assert (published[0], *published[-2:]) == ((0, 0), (120, REMOVED), (10**7, 0))
