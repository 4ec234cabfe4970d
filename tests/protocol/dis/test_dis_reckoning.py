import numpy as np
import pytest
from safsim.protocol.dis import codec, pdus, tracker
from safsim.protocol.dis.capture import read_datagrams
from safsim.protocol.dis.reckoning import reckon
from safsim.protocol.dis.tracker import Tracker, states_and_updates
from scipy.integrate import quad_vec
from scipy.spatial.transform import Rotation

ALGORITHMS = range(1, 10)
MOTION = {
    "location": (4e6, 1e6, 5e6),
    "orientation": (0.4, -0.6, 2.5),
    "velocity": (12.0, -3.0, 1.0),
    "acceleration": (1.5, 2.0, -0.5),
    "angular_velocity": (0.125, -0.25, 0.5),
}


def state(count=1, pdu_type=pdus.STATE, **fields):
    made = pdu_type.blank(count)
    for name, value in (MOTION | {"entity": (1, 2, 3), "algorithm": 2} | fields).items():
        if name in made.dtype.names:
            made[name] = value
    return made


def hear(into, arrivals, *records):
    wire = codec.pack([datagram for each in records for datagram in codec.to_datagrams(each)])
    return into.hear(states_and_updates(codec.split(wire))[0], np.array(arrivals, float))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_agrees_with_numerical_integration(algorithm):
    start = Rotation.from_euler("ZYX", MOTION["orientation"])
    velocity, acceleration, spin = (np.array(MOTION[name]) for name in ("velocity", "acceleration", "angular_velocity"))

    def attitude(seconds):
        return start * Rotation.from_rotvec(spin * seconds)

    def speed(seconds):
        if algorithm <= 5:
            return (algorithm > 1) * velocity + (algorithm > 3) * acceleration * seconds
        return attitude(seconds).apply(velocity + (algorithm > 7) * (acceleration - np.cross(spin, velocity)) * seconds)

    motion = reckon(state(algorithm=algorithm), np.array([4.0]))
    assert motion.location[0] - MOTION["location"] == pytest.approx(quad_vec(speed, 0, 4)[0], abs=1e-4)
    assert motion.velocity[0] == pytest.approx(speed(4.0), abs=1e-4)
    assert motion.acceleration[0] == pytest.approx((speed(4.001) - speed(3.999)) / 0.002, abs=1e-4)
    assert motion.forward[0] == pytest.approx(attitude(4.0 * (algorithm in (3, 4, 7, 8))).apply([1, 0, 0]), abs=1e-6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_is_finite_and_continuous_as_it_stops_turning(algorithm):
    rates = np.array([0, 1e-30, 1e-9, 1e-6, 1.9e-4, 2.1e-4, 1e-3])
    motion = reckon(state(7, algorithm=algorithm, angular_velocity=rates[:, None] * [0, 0, 1]), np.full(7, 5.0))
    for values in motion:
        assert (np.linalg.norm(values - values[0], axis=1) <= 400 * rates + 1e-9).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_turning_leaves_any_angle_unchanged(algorithm):
    angles = [0, 1e-7, np.pi / 2, np.pi - 1e-6, np.pi, -np.pi, -np.pi / 2]
    orientations = np.stack(np.meshgrid(angles, angles, angles), axis=-1).reshape(-1, 3)
    still = state(len(orientations), algorithm=algorithm, orientation=orientations, angular_velocity=0)
    now, later = (reckon(still, np.full(len(still), seconds)).forward for seconds in (0.0, 12.0))
    assert np.array_equal(now, later)


@pytest.mark.parametrize("fields", [{"algorithm": 4, "appearance": pdus.FROZEN}, {"algorithm": 0}, {"algorithm": 200}])
def test_a_frozen_entity_and_an_unknown_algorithm_stay(fields):
    assert reckon(state(**fields), np.array([3.0])).location[0].tolist() == list(MOTION["location"])


def test_real_updates_are_foreseen_from_the_ones_before(shared):
    arrivals, datagrams = zip(*read_datagrams(shared / "data/dis/captures/vrforces-v7-block.pcap"), strict=True)
    states, within = states_and_updates(codec.split(codec.pack(datagrams)))
    states, times = Tracker().hear(states, np.array(arrivals)[within])
    misses = np.linalg.norm(reckon(states[:-1], np.diff(times)).location - states["location"][1:], axis=1)
    assert len(states) == 191
    assert np.median(misses) < 0.02
    assert misses.max() < 1.5


def test_stamps_take_out_the_networks_jitter_across_the_hour():
    sent = np.arange(100) * 0.5
    delays = np.r_[0, np.random.default_rng(0).uniform(0, 0.2, 99)] * (np.arange(100) % 3 > 0)
    _, times = hear(Tracker(), 50 + sent + delays, state(100, timestamp=pdus.timestamp(3600 - 25.2 + sent)))
    assert times == pytest.approx(50 + sent, abs=0.012)


@pytest.mark.parametrize("stamps", [np.zeros(50), 2 * np.arange(50), np.arange(50) * 2654435761 % 2**32])
@pytest.mark.parametrize("interval", [0.016, 0.7])
def test_a_sender_whose_stamps_are_no_clock_still_moves(stamps, interval):
    arrivals = 9 + interval * np.arange(50)
    assert hear(Tracker(), arrivals, state(50, timestamp=stamps))[1] == pytest.approx(arrivals)


def test_a_late_pdu_undoes_nothing_but_a_restarted_sender_is_believed():
    tracked = Tracker()
    stamps, looks = pdus.timestamp([100, 100.4, 100.2]), [0, pdus.DEACTIVATED, 0]
    hear(tracked, [0, 0.4, 0.41], state(3, timestamp=stamps, appearance=looks))
    assert (tracked.states["appearance"][0], tracked.refused[tracker.OUT_OF_ORDER]) == (pdus.DEACTIVATED, 1)
    hear(tracked, [0.5], state(timestamp=pdus.timestamp(0)))
    assert (tracked.states["appearance"][0], tracked.times[0]) == (0, 0.5)


def test_an_update_moves_an_entity_but_cannot_introduce_one():
    tracked, update = Tracker(), state(pdu_type=pdus.STATE_UPDATE, location=(7e6, 0, 0))
    hear(tracked, [0], update)
    assert (len(tracked.ids), tracked.refused[tracker.UNKNOWN]) == (0, 1)
    news, _ = hear(tracked, [1, 2, 3, 4], state(marking=b"old"), update, state(marking=b"new", algorithm=4), update)
    assert news["marking"].tolist() == [b"old", b"old", b"new", b"new"]
    assert news["location"][:, 0].tolist() == [4e6, 7e6, 4e6, 7e6]
    update["location"] = 8e6, 0, 0
    hear(tracked, [5], update)
    (newest,) = tracked.states
    assert (newest["marking"], newest["algorithm"], newest["location"][0]) == (b"new", 4, 8e6)


def test_entities_time_out_except_those_at_rest_in_version_7():
    tracked = Tracker()
    entities = state(3, entity=[(1, 1, 1), (1, 1, 2), (1, 1, 3)], version=[7, 6, 7], velocity=[[1], [0], [0]])
    hear(tracked, [0, 0, 0], entities)
    assert [tracked.time_out(now) for now in (11.9, 12.1, 143, 145)] == [0, 2, 0, 1]
    hear(tracked, [200, 200, 200], entities)
    assert tracked.time_out(202.1, timeout_s=2) == 3


def test_a_frozen_entity_is_at_rest_and_one_that_pulls_away_is_not():
    frozen, pulling_away = state(appearance=pdus.FROZEN), state(velocity=0, algorithm=4)
    assert tracker.usual_timeouts(np.concatenate([frozen, pulling_away])).tolist() == [144, 12]


def test_the_entities_kept_are_bounded_and_those_known_still_move():
    tracked, count = Tracker(), tracker.ENTITY_LIMIT + 500
    flood = state(count, entity=np.stack([np.ones(count), *np.divmod(np.arange(count), 60_000)], axis=1))
    tracked.hear(flood, np.zeros(count))
    news, _ = tracked.hear(flood[[0, -1]], np.ones(2))
    assert (len(tracked.ids), tracked.refused[tracker.NO_ROOM], len(news)) == (tracker.ENTITY_LIMIT, 501, 1)
