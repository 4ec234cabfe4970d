"""The commands at the top of each guide, run as tests/manual.py says. Three machines' are in machines/."""

import importlib.util
import math
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
from manual import files_of, guide_of
from ports import free_port
from safsim.protocol.dis import codec, pdus
from safsim.protocol.recording import Recording


@pytest.fixture
def follow(cli, safsim, start, tmp_path):
    """Writes a page's files, and then runs its commands one by one. Each gives what it printed."""

    def follow(page, edit=lambda text: text):
        for name, text in files_of(page).items():
            (tmp_path / name).write_text(edit(text), encoding="utf-8")
        for (program, *words), is_left_running in guide_of(page):
            if is_left_running:
                (command := start(*words)).page_url("console")
                yield command
            elif program == "python":
                yield subprocess.check_output([sys.executable, *words], cwd=tmp_path, text=True)
            else:
                yield (safsim if "--plugin" in words else cli)(*words, cwd=tmp_path).stdout

    return follow


def creeping_starts():
    """A simulated driver who creeps for the first seconds of every start, which no bundled sensor can see."""
    rows = ["run,t,speed,speed_limit"]
    for run, limit in enumerate((8, 11, 14, 17, 20, 23)):
        speed = 0.0
        for step in range(300):
            rows.append(f"{run},{step / 10},{speed},{limit}")
            speed += 0.1 * min(0.5 * (limit - speed), 0.3 if step < 63 else 2.5)
    return "\n".join(rows)


def test_record_yourself(follow, tmp_path):
    steps = follow("station")
    assert next(steps) == "Recorded in drive.mcap\n"
    assert [(each.name, each.scripted) for each in Recording(tmp_path / "drive.mcap").operators] == [("me", False)]
    (tmp_path / "drive.mcap").write_text(creeping_starts())  # nobody was at the keys; pages/test_station.py drives
    _, ran = steps
    assert "Steps decided by evolved code" in ran


def test_learn_from_a_gps_file(follow, tmp_path):
    metres = np.cumsum([10 - 8 * math.cos(second / 10) for second in range(120)])
    points = "".join(
        f'<trkpt lat="{50 + north / 111_200:.7f}" lon="8">'
        f"<time>2024-05-01T08:{at // 60:02}:{at % 60:02}Z</time></trkpt>"
        for at, north in enumerate(metres)
    )
    (tmp_path / "commute.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')
    _, figures, road, ran = follow("logs")
    assert re.search(r"finished +True", figures) and "Wrote commute.toml: 1.2" in road
    assert "Steps decided by evolved code" in ran


@pytest.mark.skipif(not importlib.util.find_spec("sumo"), reason="needs the osm extra")
def test_fill_your_own_map(follow, tmp_path):
    (tmp_path / "town.osm").write_text("""<osm version="0.6">
        <node id="1" lat="50" lon="8"/><node id="2" lat="50.01" lon="8"/>
        <way id="1"><nd ref="1"/><nd ref="2"/><tag k="highway" v="residential"/></way></osm>""")
    _, ran = follow("scenarios")
    assert (tmp_path / "town.png").read_bytes().startswith(b"\x89PNG")
    assert "150 vehicle steps" in ran  # 2.2 km of lane


def test_join_a_dis_exercise(follow):
    port = free_port(socket.SOCK_DGRAM)
    with socket.socket(type=socket.SOCK_DGRAM) as other_simulator:
        other_simulator.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        other_simulator.bind(("127.255.255.255", port))
        other_simulator.settimeout(400)
        steps = follow("dis", lambda text: text.replace("port = 3000", f"port = {port}"))
        next(steps)
        heard = codec.split(codec.pack([other_simulator.recv(65_535)])).decode(pdus.STATE)
        assert heard["entity"][0, :2].tolist() == [1, 2]
        (status,) = steps
    assert re.search(r"saf-1 .*\n", status) and re.search(r"\n  gateway ", status)


def test_write_a_federate(follow, tmp_path):
    exercise, caught = follow("federates")
    assert 10 <= int(caught.removesuffix(" vehicles caught\n")) <= 200
    done, steps_later = subprocess.check_output([sys.executable, "instructor.py"], cwd=tmp_path, text=True).split()
    assert done == "True" and int(steps_later) >= 20
    ended = exercise.wait()
    assert ended.returncode == 0 and "malformed" not in ended.stderr


def test_add_a_sensor(follow, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")  # as narrow as Windows makes a pipe
    (tmp_path / "drive.mcap").write_text(creeping_starts())
    _, shown, ran = follow("extending")
    assert "Pulling-Away (learned)" in shown and "Time since the vehicle last stood still." in shown
    assert "[m/s²]" in shown and "Steps decided by evolved code" in ran
    assert "unknown sensor 'time_moving'" in cli("show", tmp_path / "agent.json", fails=True).stderr
    script = """if True:
        import pulling_away
        from safsim.entities import load_agent
        from safsim.entities.export import as_python
        agent, exported = load_agent("agent.json"), {}
        exec(as_python(agent.file), exported)
        for each in agent, exported["Agent"]():
            action = each.step({"speed": 0.5, "speed_limit": 14})
            print(action.context, action.acceleration < 0.8)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "Pulling-Away True\n" * 2
