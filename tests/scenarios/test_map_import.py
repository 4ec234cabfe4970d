import importlib.util

import numpy as np
import pytest
from pyproj import Geod
from safsim.entities.traffic import Exercise
from safsim.protocol.errors import InputError
from safsim.scenarios import Scenario, load_scenario
from safsim.scenarios.network import build_network

needs_netconvert = pytest.mark.skipif(not importlib.util.find_spec("sumo"), reason="needs the osm extra")

NODES = {1: (50.0, 7.997), 2: (50.0, 8.0), 3: (50.0, 8.003), 4: (49.998, 8.0), 5: (50.002, 8.0)}


def osm(*ways):
    nodes = "".join(f'<node id="{number}" lat="{lat}" lon="{lon}"/>' for number, (lat, lon) in NODES.items())
    tags = [
        "".join(f'<nd ref="{node}"/>' for node in refs) + "".join(f'<tag k="{k}" v="{v}"/>' for k, v in tags.items())
        for refs, tags in ways
    ]
    return (
        '<osm version="0.6">'
        + nodes
        + "".join(f'<way id="{n}">{way}</way>' for n, way in enumerate(tags, 1))
        + "</osm>"
    )


def sumo_net(*edges, rest=""):
    lanes = [
        f'<edge id="{name}" from="{name}0" to="{name}1"><lane id="{name}_0" speed="10" length="1" {more}/></edge>'
        for name, more in edges
    ]
    return '<net version="1.9">' + "".join(lanes) + rest + "</net>"


@pytest.fixture
def load(tmp_path):
    def load(name, text, more=""):
        (tmp_path / name).write_text(text)
        (tmp_path / "s.toml").write_text(f'[map]\nfile = "{name}"\n{more}')
        return Scenario.from_json(load_scenario(tmp_path / "s.toml").to_json())

    return load


def test_a_sumo_network_brings_its_lanes_and_its_programme(load):
    rest = (
        '<tlLogic id="t" type="static" programID="0" offset="4"><phase duration="30" state="G"/>'
        '<phase duration="3" state="y"/><phase duration="9" state="r"/></tlLogic>'
        '<connection from="a" to="b" fromLane="0" toLane="0" tl="t" linkIndex="0" dir="s" state="O"/>'
    )
    edges = (
        ("a", 'shape="0,0,0 100,0,5"'),
        ("b", 'shape="110,0,5 200,0,5"'),
        ("c", 'shape="0,9 9,9" allow="pedestrian"'),
    )
    graph = build_network(load("m.net.xml", sumo_net(*edges, rest=rest)))
    assert graph.lanes["length"].tolist() == [100, 90]
    assert graph.links[["next_lane", "signal"]].tolist() == [(1, 0), (-1, -1)]
    assert graph.phases.tolist() == [(300, 0), (330, 1), (420, 2)]
    assert graph.signals["offset"] == -40
    assert graph.points["pitch"][0] == pytest.approx(np.arctan(0.05))


def test_a_map_alone_is_filled_with_traffic_by_its_length(tmp_path):
    (path := tmp_path / "town.net.xml").write_text(sumo_net(("a", 'shape="0,0 3000,0"')))
    assert [load_scenario(path, vehicles=given).vehicle_count for given in (None, 0, 7)] == [20, 0, 7]


def test_roads_that_cross_with_no_junction_get_a_bridge(load):
    text = sumo_net(("a", 'shape="-200,0 200,0"'), ("b", 'shape="0,-200 0,200"'))
    exercise = Exercise(load("m.net.xml", text, "[[populations]]\ncount = 30"))
    heights = []
    for _ in range(600):
        exercise.step()
        heights.append(exercise.states["z"].max())
    assert (max(heights), exercise.counters.collisions) == (5, 0)


@needs_netconvert
def test_openstreetmap_is_placed_at_its_own_origin_in_true_metres(load):
    scenario = load("m.osm", osm(((1, 2, 3), {"highway": "primary"}), ((4, 2, 5), {"highway": "residential"})))
    assert (scenario.origin.latitude, scenario.origin.longitude) == pytest.approx((50.0, 8.0), abs=1e-4)
    graph = build_network(scenario)
    places = np.concatenate(graph.centre_lines())
    assert np.ptp(places[:, 0]) == pytest.approx(Geod(ellps="WGS84").inv(7.997, 50, 8.003, 50)[2], abs=0.1)
    from_side_road = (np.abs(graph.links["y"]) > 100) & (graph.links["next_lane"] >= 0)
    assert np.array_equal(graph.links["control"] > 0, from_side_road)


@needs_netconvert
def test_a_map_of_footpaths_is_refused(load):
    with pytest.raises(InputError, match="has no road that a car may drive on"):
        load("m.osm", osm(((1, 2, 3), {"highway": "footway"})))


def test_without_netconvert_one_line_says_how_to_install_it(load, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(InputError, match="pip install eclipse-sumo"):
        load("m.osm", osm())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.net.xml", "", "line 1: not valid XML"),
        ("m.net.xml", sumo_net(("a", 'shape="0,0 9,0"'))[:-20], "not valid XML"),
        ("m.net.xml", "<routes/>", "has no road that a car may drive on"),
        ("m.net.xml", sumo_net(("a", 'shape="0,0 x,0"')), "not a usable SUMO network"),
        ("m.shp", "", "must be a SUMO .net.xml or an OpenStreetMap .osm"),
    ],
)
def test_a_bad_map_file_is_refused_with_the_cause(load, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(name, text)


@pytest.mark.parametrize(("driver", "name"), [("GTiff", "ground.tif"), ("DTED", "ground.dt0")])
def test_terrain_gives_height_above_the_ellipsoid_and_pitch(tmp_path, driver, name):
    rasterio = pytest.importorskip("rasterio")
    cell = 1 / 120
    transform = rasterio.Affine(cell, 0, 8 - cell / 2, 0, -cell, 1 + cell / 2)
    with rasterio.open(tmp_path / name, "w", driver, 121, 121, 1, "EPSG:4326", transform, "int16") as file:
        file.write(np.tile(40 * np.arange(121, dtype=np.int16), (121, 1)), 1)  # rises 40 m a post to the east
    text = (
        "origin = { latitude = 0.5, longitude = %s, height = 2000 }\n"
        "populations = [{ count = 5 }]\nmap.roads = [{ points = [[0, 0], [2000, 0]], one_way = true }]\n"
        f'map.heights = {{ file = "{name}", datum = "geoid", geoid_height = 12 }}'
    )
    (tmp_path / "s.toml").write_text(text % 8.5)
    states = Exercise(load_scenario(tmp_path / "s.toml")).states
    slope = 40 / Geod(ellps="WGS84").inv(8.5, 0.5, 8.5 + cell, 0.5)[2]
    assert states["z"] == pytest.approx(2400 + 12 - 2000 + slope * states["x"], abs=0.1)
    assert states["pitch"] == pytest.approx(slope, abs=0.003)

    (tmp_path / "s.toml").write_text(text % 8.995)
    with pytest.raises(InputError, match="must cover the whole map"):
        load_scenario(tmp_path / "s.toml")


@pytest.mark.parametrize("name", ["ingolstadt1.net.xml", pytest.param("neukolln.osm", marks=needs_netconvert)])
def test_traffic_flows_on_a_real_map(shared, tmp_path, name):
    text = f"duration = 900\nmap.file = '{shared / 'data' / 'maps' / name}'\npopulations = [{{ count = 25 }}]"
    (tmp_path / "s.toml").write_text(text)
    exercise = Exercise(load_scenario(tmp_path / "s.toml"))
    while not exercise.finished:
        exercise.step()
    summary = exercise.counters.summary()
    assert (summary["collisions"], summary["off_road"], summary["stuck"]) == (0, 0, 0)
    assert summary["mean_speed"] > 4
    assert summary["entered"] > 100
