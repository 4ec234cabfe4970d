import numpy as np
import pytest
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.reckoning import reckon
from safsim.protocol.dis.states import from_pdus, markings, to_pdus
from safsim.protocol.geodesy import Frame, euler_angles, from_ecef, rotation, to_ecef
from safsim.protocol.records import BRAKE_LIGHTS, ENTITY_STATE, PARKED
from safsim.scenarios.scenario import dis_type_code
from scipy.spatial.transform import Rotation

# Latitude, longitude, height; compass heading, pitch, roll; ECEF; psi, theta, phi. PROJ, KDIS and opendis agree.
REFERENCES = [
    ((0, 0, 0), (90, 0, 0), (6378137.000, 0.000, 0.000), (1.570796, 0.000000, -1.570796)),
    ((36.6, -121.9, 50), (45, 0, 0), (-2709104.438, -4352358.289, 3781878.932), (-0.019121, -0.603682, -2.380717)),
    ((-33.9, 151.2, 120), (250, 10, -5), (-4644033.309, 2553078.916, -3537312.277), (1.020920, 0.385929, 0.913486)),
    ((52.5, 13.4, 35), (0, -3, 2), (3785062.253, 901729.022, 5036892.352), (-2.907719, -0.602139, -3.106686)),
]
ORIGINS = [reference[0] for reference in REFERENCES]


def states(count=1, **fields):
    made = np.zeros(count, ENTITY_STATE)
    for name, value in fields.items():
        made[name] = value
    return made


def read_back(sent, frame, seconds=0.0):
    heard = codec.split(codec.pack(codec.to_datagrams(sent))).decode(pdus.STATE)
    return from_pdus(heard, reckon(heard, np.full(len(heard), seconds)), frame)


def degrees_apart(one, other):
    return np.degrees(np.abs(np.angle(np.exp(1j * (one.astype(float) - other)))))


@pytest.mark.parametrize(("place", "local", "location", "angles"), REFERENCES)
def test_the_reference_points(place, local, location, angles):
    compass, pitch, roll = np.radians(local)
    (sent,) = to_pdus(states(heading=np.pi / 2 - compass, pitch=pitch, speed=10), Frame(*place))
    assert sent["location"] == pytest.approx(location, abs=1e-3)
    assert to_ecef(*place) == pytest.approx(location, abs=1e-3)
    expected = Rotation.from_euler("ZYX", angles) * Rotation.from_euler("X", -roll)  # vehicles here do not roll
    assert (expected.inv() * Rotation.from_euler("ZYX", sent["orientation"])).magnitude() < 2e-6
    assert sent["velocity"] * np.cos(pitch) == pytest.approx(expected.apply([10, 0, 0]), abs=1e-4)


@pytest.mark.parametrize("origin", [*ORIGINS, (90, 0, 2800), (-16.8, 179.999, 0)])
@pytest.mark.parametrize("metres", [0, 100_000])
def test_a_vehicle_is_read_back_within_a_centimetre_and_a_hundredth_of_a_degree(origin, metres):
    random, frame = np.random.default_rng(0), Frame(*origin)
    place = metres * np.exp(2j * np.pi * random.random(200))
    sent = states(200, x=place.real, y=place.imag, z=random.uniform(-50, 900, 200), heading=np.arange(200) * np.pi / 20)
    sent["pitch"][40:], sent["speed"] = random.uniform(-0.3, 0.3, 160), random.uniform(0.1, 40, 200)
    sent["acceleration"], sent["yaw_rate"] = random.uniform(-1, 1, (2, 200))
    heard = read_back(to_pdus(sent, frame), frame)
    assert np.linalg.norm([heard[axis] - sent[axis] for axis in "xyz"], axis=0).max() < 0.01
    assert max(degrees_apart(heard[angle], sent[angle]).max() for angle in ("heading", "pitch")) < 0.01
    for name in ("speed", "acceleration", "yaw_rate"):
        assert heard[name] == pytest.approx(sent[name], abs=1e-4)


@pytest.mark.parametrize("origin", ORIGINS)
def test_100_km_out_a_vehicle_is_on_the_ground_level_and_facing_the_way_that_it_goes(origin):
    frame, heading = Frame(*origin), 0.7
    along = np.array([0, 10])
    here, there = to_pdus(
        states(2, x=70_700 + along * np.cos(heading), y=70_700 + along * np.sin(heading), heading=heading, speed=10),
        frame,
    )
    latitude, longitude, height = from_ecef(here["location"])
    forward, _, down = rotation(*here["orientation"]).T
    assert height == pytest.approx(origin[2], abs=1e-3)
    assert down == pytest.approx(to_ecef(latitude, longitude, 0) - to_ecef(latitude, longitude, 1), abs=1e-5)
    assert here["location"] + here["velocity"] == pytest.approx(there["location"], abs=3e-3)
    assert forward == pytest.approx(here["velocity"] / 10, abs=1e-6)


def test_a_left_turn_is_negative_about_the_axis_that_points_down():
    (sent,) = to_pdus(states(yaw_rate=0.5), Frame(52.5, 13.4))
    assert sent["angular_velocity"] == pytest.approx([0, 0, -0.5], abs=1e-6)


def test_angles_agree_with_scipy_even_in_gimbal_lock():
    angles = np.random.default_rng(1).uniform(-np.pi, np.pi, (300, 3))
    angles[:200, 1] = np.repeat([np.pi / 2, -np.pi / 2], 100)
    matrices = Rotation.from_euler("ZYX", angles).as_matrix()
    assert rotation(*angles.T) == pytest.approx(matrices, abs=1e-12)
    assert rotation(*euler_angles(matrices).T) == pytest.approx(matrices, abs=1e-12)


@pytest.mark.parametrize(
    ("dis_type", "appearance", "size", "flags", "lights"),
    [
        ("1.1.0.81.10.0.0", 0x4000, (4.5, 1.8), 0, BRAKE_LIGHTS),
        ("1.1.225.1.1.3.0", 0x8038, (7.9, 3.66), PARKED, 0),
        ("1.1.20000.82.0.0.0", 0x0002, (12, 2.5), PARKED, 0),
        ("1.1.0.81.10.0.0", 0x0010, (4.5, 1.8), 0, 0),  # moderate damage
        ("3.1.225.1.32.1.0", 0x4002, (0.6, 0.6), 0, 0),  # for a person those bits mean other things
        ("200.200.0.0.0.0.0", 0, (1, 1), 0, 0),
    ],
)
def test_type_and_appearance_give_the_size_wrecks_and_brake_lights(dis_type, appearance, size, flags, lights):
    frame = Frame(52.5, 13.4)
    sent = to_pdus(states(entity_type=dis_type_code(dis_type), force=5), frame)
    sent["appearance"] = appearance
    (heard,) = read_back(sent, frame)
    assert (heard["length"], heard["width"]) == pytest.approx(size)
    assert (heard["flags"], heard["lights"], heard["force"], heard["link"]) == (flags, lights, 2, -1)


@pytest.mark.parametrize(("turn", "speed", "heading"), [(np.pi, -3, 0), (0.2, 3, 0), (2.0, 3, 2.0)])
def test_an_entity_reverses_or_else_faces_the_way_that_it_moves(turn, speed, heading):
    frame = Frame(52.5, 13.4)
    sent = to_pdus(states(), frame)
    sent["velocity"] = to_pdus(states(heading=turn, speed=3), frame)["velocity"]
    (heard,) = read_back(sent, frame)
    assert (heard["speed"], heard["heading"]) == pytest.approx((speed, heading), abs=1e-4)


def test_a_marking_is_printable_and_ends_at_its_first_zero():
    heard = pdus.STATE.blank(3)
    heard["marking"] = b"Tank\0old", b"\x1b[2J\xff", b"eleven byte"
    assert markings(heard).tolist() == [b"Tank", b"?[2J?", b"eleven byte"]
