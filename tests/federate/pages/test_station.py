import csv
import io
import json
import math
import re
import time

import numpy as np
import pytest
from commands import for_live_learning
from matplotlib.image import imread
from playwright.sync_api import expect
from safsim.federate import Federate
from safsim.learner.study.subjects import find_drivers
from safsim.protocol.events import INPUT_DEVICE, is_driven
from safsim.protocol.messages import Freeze, Reset, Start, Transfer
from safsim.protocol.observation import GREEN
from safsim.protocol.recording import Recording
from waiting import until

PATIENCE_S = 60
SMALL = {"width": 480, "height": 320}  # a software renderer's work goes by the pixel
ROAD = "[[map.roads]]\none_way = true\nlane_width = 7\npoints = [[0, 0], [5000, 0]]\n"
LIGHT_AND_TURN = """
duration = 900
map.signals = [{ at = [45, 0], trigger = 14, phases = [["red", 3], ["green", 0]] }]
map.roads = [{ one_way = true, lane_width = 7, speed_limit = 7, points = [[0, 0], [85, 0], [85, 2000]] }]
operators = [{ route = [[0, 0], [85, 2000]] }]
"""
# A wheel whose pedals are a second device: one runs backwards, one trembles, and both read 0 until they first move.
WHEEL = """
window.wheel = { id: "Test wheel", mapping: "", axes: [0, 0, 0.02], buttons: [{ value: 0 }] };
window.pedals = { id: "Test pedals", mapping: "", axes: [0, 0], buttons: [] };
const trembling = (value) => value && value + (Math.random() - 0.5) * 0.1;
const buttons = Array.from({ length: 17 }, () => ({ value: 0 }));
window.gamepad = { id: "Test pad", mapping: "standard", axes: [0.6, 0, 0, 0], buttons };
window.plugged = null;
navigator.getGamepads = () =>
    plugged ?? [null, wheel, { ...pedals, axes: [pedals.axes[0], trembling(pedals.axes[1])] }];
"""
KEEP_SOCKETS = "window.WebSocket = class extends WebSocket { constructor(url) { super(url); window.link = this; } }"


@pytest.fixture
def station(start, tmp_path):
    """Starts `safsim station`, with the text of a scenario if one is given."""

    def station(scenario, *arguments, **options):
        if scenario:
            (tmp_path / "mine.toml").write_text(scenario)
        scenarios = ["mine.toml"] if scenario else []
        return start("station", *scenarios, *arguments, "--no-browser", **options)

    return station


def shown(page):
    return page.evaluate("() => import('/page/app.js').then((app) => app.shown())")


def watching(page):
    """What the page shows, again and again."""
    deadline, now = time.monotonic() + PATIENCE_S, None
    while time.monotonic() < deadline:
        if now := shown(page):
            yield now
        page.wait_for_timeout(50)
    pytest.fail(f"it never happened; the page shows {now}")


def showing(page, condition):
    return next(now for now in watching(page) if condition(now))


def speed_up(page, speed=4):
    page.keyboard.down("ArrowUp")
    reached = showing(page, lambda now: now["driver"] == "you" and now["speed"] > speed)
    page.keyboard.up("ArrowUp")
    showing(page, lambda now: now["acceleration"] < -0.29)
    return reached


def until_stopped(page):
    return showing(page, lambda now: now["driver"] is None and now["speed"] == 0)


def pause_with_the_throttle_held(page):
    page.keyboard.down("ArrowUp")
    page.click("#pause")
    until_stopped(page)
    page.keyboard.down("ArrowUp")  # as a held key repeats
    since = shown(page)["secondsToEnd"]
    assert showing(page, lambda now: now["secondsToEnd"] < since - 0.5)["driver"] is None
    page.keyboard.up("ArrowUp")


def stretches(recording):
    """Whether each stretch of a recording is the person's driving."""
    driven = is_driven(Recording(recording).observations())
    return driven[np.r_[True, np.diff(driven)]].tolist()


def keys_for(now):
    """A simulated driver's choice of keys."""
    seen, speed = now["seen"], now["speed"]
    to_light, wanted = seen["light_distance"], 4.0 if (now["turn"]["distance"] or 99) < 25 else 6.0
    if to_light is not None and seen["light_state"] != GREEN:
        wanted = min(wanted, math.sqrt(2 * max(to_light - 9, 0)))
    heading = seen["segment_heading"] - max(min(0.12 * seen["centre_offset"], 0.6), -0.6)
    error = math.remainder(
        (seen["next_heading"] if seen["waypoint_distance"] < 9 else heading) - now["heading"], math.tau
    )
    steering = max(min(0.8 * error, 0.4), -0.4) - now["yawRate"]
    return {
        "ArrowUp": speed < wanted - 0.3 and now["acceleration"] < 1.5,
        "ArrowDown": speed > wanted + 0.5 or wanted == 0,
        "ArrowLeft": steering > 0.04,
        "ArrowRight": steering < -0.04,
    }


@pytest.mark.slow
def test_a_keyboard_drive_through_a_light_and_a_turn_is_learned_and_injected(station, start, browser, tmp_path):
    command = station(LIGHT_AND_TURN, "--driver", "<b>Anna</b>", **for_live_learning(0.03))
    page = browser.open(command.page_url("station"), **SMALL, frame_ms=40)
    held = dict.fromkeys(("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"), False)
    for now in watching(page):
        for key, is_wanted in keys_for(now).items():
            if is_wanted != held[key]:
                held[key] = is_wanted
                (page.keyboard.down if is_wanted else page.keyboard.up)(key)
        if now["y"] > 50:
            break
    for key in held:
        page.keyboard.up(key)
    expect(page.locator("#driver")).to_have_text("<b>Anna</b>")
    expect(page.locator("#recording")).to_contain_text("safe on disk")
    expect(page.locator("#goals")).to_contain_text("Turns1/6")
    page.keyboard.press("p")
    stopped = until_stopped(page)

    page.click(".learn-start")
    expect(page.frame_locator("dialog.report iframe").locator("body")).to_contain_text("<b>Anna</b>", timeout=400_000)
    page.click("text=Inject this agent")
    (agent,) = showing(page, lambda now: now["others"])["others"]
    console = browser.open(start("console", "--join", command.address, "--no-browser").page_url("console"))
    places = ({each["id"]: each["y"] for each in now} for now in watching(console))
    first = next(now[agent] for now in places if agent in now)
    assert first > stopped["y"] and next(now for now in places if now[agent] > first + 10)

    assert "Recorded in drive-001.mcap" in command.interrupt().stdout
    recording = Recording(tmp_path / "drive-001.mcap")
    log = recording.observations()
    log = log[is_driven(log)]
    assert log["speed"][log["light_state"] == 2].min() < 1 and log["segment_heading"][-1] == pytest.approx(math.pi / 2)
    assert len(np.unique(log["throttle"].round(2))) > 10, "keys are ramped"
    assert [(each.name, each.scripted) for each in recording.operators] == [("<b>Anna</b>", False)]


@pytest.mark.slow
def test_a_signal_can_be_read_at_100_m_and_the_chase_view_shows_brake_lights(station, browser):
    def red_pixels(rows):
        picture = imread(io.BytesIO(page.screenshot()))[rows, 500:780]
        return np.count_nonzero((picture[..., 0] > 0.9) & (picture[..., 1:3].max(axis=2) < 0.3))

    signal = 'map.signals = [{ at = [104, 0], phases = [["red", 9]] }]\n'
    page = browser.open(station(signal + ROAD).page_url("station"), width=1280, height=720)
    assert 95 < showing(page, lambda now: now["seen"]["light_distance"])["seen"]["light_distance"] <= 100
    showing(page, lambda _: red_pixels(slice(280, 360)) > 60)
    assert red_pixels(slice(400, 560)) == 0
    page.keyboard.press("c")
    showing(page, lambda _: red_pixels(slice(400, 560)) > 1000)


@pytest.mark.slow
def test_a_gamepad_drives_at_once_and_a_wheel_once_calibrated_is_remembered(station, browser, tmp_path):
    def with_wheel(command):
        page = browser.open("about:blank", **SMALL)
        page.add_init_script(WHEEL)
        page.goto(command.page_url("station"))
        return page

    page = with_wheel(first := station(ROAD))
    page.evaluate("gamepad.buttons[7].value = 1; plugged = [gamepad]")
    showing(page, lambda now: now["speed"] > 1 and now["heading"] < -0.05)
    page.evaluate("plugged = null")
    showing(page, lambda now: now["driver"] is None)

    page.evaluate("pedals.axes = [1, -0.9]")
    page.click("#calibrate")
    page.click("#setup-start")
    for asked, axis, full, rest in (
        ("far left", "wheel.axes[2]", 0.8, 0.02),
        ("to the right", "wheel.axes[2]", -0.8, 0.02),
        ("throttle", "pedals.axes[0]", -1, 1),
        ("brake", "pedals.axes[1]", 0.9, -0.9),
    ):
        expect(page.locator("#setup-ask")).to_contain_text(asked)
        page.evaluate(f"""async () => {{
            {axis} = {full};
            for (let tick = 0; tick < 4; tick++) await new Promise((resolve) => setTimeout(resolve, 20));
            {axis} = {rest};
        }}""")
    expect(page.locator("#setup-ask")).to_contain_text("remembered")
    page.close()
    first.interrupt()

    page = with_wheel(second := station(ROAD, "--vehicle", "tracked", "--record", "wheel.mcap"))
    assert showing(page, lambda now: now["storedSeconds"] > 1)["driver"] is None, "pedals that read 0 are not pressed"
    page.evaluate("pedals.axes = [-1, -0.9]; wheel.axes[2] = 0.41")
    showing(page, lambda now: now["heading"] > 0.5 and now["speed"] > 1)
    second.interrupt()
    recording = Recording(tmp_path / "wheel.mcap")
    log = recording.observations()
    usual = [np.median(log[name][is_driven(log)]) for name in ("throttle", "brake", "steering")]
    assert usual == pytest.approx([1, 0, 0.5], abs=0.01)
    events = np.concatenate([batch.records for batch in recording.batches("event")])
    assert events["text"][events["kind"] == INPUT_DEVICE].tolist() == [b"Test wheel"]
    intervals = np.concatenate([batch.records["interval"] for batch in recording.batches("frame")])
    assert len(intervals) > 3 and 0.004 < np.median(intervals) < 1


@pytest.mark.slow
def test_a_dropped_hidden_stalled_or_closed_page_stops_the_vehicle_and_a_reload_continues(station, browser, tmp_path):
    command = station(ROAD)
    page = browser.open("about:blank", **SMALL)
    page.add_init_script(KEEP_SOCKETS)
    page.goto(url := command.page_url("station"))
    assert page.request.get(url.partition("?")[0]).status == 403
    showing(page, lambda now: now["driver"] is None)
    page.evaluate("""() => ["controls", "frames", "calibrate", "drivePart", "unheard of"].forEach((kind) =>
        link.send(JSON.stringify({ kind, throttle: 9, brake: 0, steering: null, part: -1, calibration: [] })))""")
    hide = "(value) => Object.defineProperty(document, 'hidden', { value, configurable: true })"
    places = []
    for leave in (
        lambda: page.evaluate("link.close()"),
        lambda: (page.evaluate(hide, True), until_stopped(page), page.evaluate(hide, False)),
        lambda: page.evaluate("for (const until = performance.now() + 1200; performance.now() < until; );"),
        page.reload,
        lambda: pause_with_the_throttle_held(page),
    ):
        speed_up(page)
        leave()
        places.append(until_stopped(page)["x"])
    speed_up(page)
    page.close()
    page = browser.open(url, **SMALL)
    places.append(until_stopped(page)["x"])
    assert np.diff(places).min() > 3
    command.interrupt()

    log = Recording(tmp_path / "drive-001.mcap").observations()
    assert np.array_equal(log["sequence"], np.arange(len(log))) and log["x"][-1] == pytest.approx(places[-1], abs=0.01)
    assert stretches(tmp_path / "drive-001.mcap").count(True) >= 6 and np.nanmax(log["throttle"]) <= 1
    assert log["speed"][is_driven(log)].max() > 3.5 and np.diff(log["speed"])[is_driven(log)[:-1]].min() > -0.04


@pytest.mark.slow
def test_two_stations_join_an_exercise_with_no_seat_and_see_each_other(station, start, cli, browser, tmp_path):
    (tmp_path / "ring.toml").write_text("duration = 900\n[map.grid]\nsize = [2, 2]\nblock = 200\n")
    exercise = start("run", "ring.toml", "--no-browser", "--record", "both.mcap")
    until((tmp_path / "both.mcap").exists)  # a station that came before the recorder would record too
    refused = station(None, "--join", exercise.address, "--vehicle", "tracked", "--record", "no.mcap")
    joined = [station(None, "--join", exercise.address, "--driver", name) for name in ("Anna", "=Ben")]
    pages = [browser.open(each.page_url("station"), **SMALL) for each in joined]
    ids = [speed_up(page)["id"] for page in pages]
    for page, other in zip(pages, ids[::-1], strict=True):
        showing(page, lambda now, other=other: now["others"] == [other] and now["recording"] == "safe")
    second_tab = browser.open(joined[0].page_url("station"), **SMALL)
    pages[0].keyboard.down("ArrowDown")
    expect(second_tab.locator("#card")).to_contain_text("Another page has the controls")
    second_tab.keyboard.press("r")
    expect(second_tab.locator(".toast")).to_contain_text("Another page has the controls")

    assert "laid out for car, not 'tracked'" in refused.wait().stderr
    joined[1].interrupt()
    showing(pages[0], lambda now: not now["others"])
    exercise.interrupt()
    assert joined[0].wait().returncode == 0
    expect(pages[0].locator("#link")).to_contain_text("ended")
    cli("convert", tmp_path / "both.mcap", tmp_path / "both.csv")
    with (tmp_path / "both.csv").open() as file:
        assert {row["driver"] for row in csv.DictReader(file)} == {"Anna", "'=Ben"}
    assert [path.name for path in tmp_path.glob("*.mcap")] == ["both.mcap"]


@pytest.mark.slow
def test_a_saf_vehicle_is_taken_over_and_handed_back_and_a_reset_starts_afresh(station, start, browser, tmp_path):
    (tmp_path / "road.toml").write_text(
        f"duration = 900\n{ROAD.replace('5000', '300')}".replace("[300, 0]]", "[300, 0], [300, 3000]]")
        + "[[convoys]]\nname = 'one'\ncount = 1\nspeed = 5\nroute = [[300, 100]]\n"
    )
    exercise = start("run", "road.toml", "--no-browser")
    command = station(None, "--join", exercise.address, "--driver", "Anna")
    page = browser.open(command.page_url("station"), **SMALL)
    own = showing(page, lambda now: now["storedSeconds"] > 0)
    with Federate(exercise.address, "instructor") as instructor:
        name = next(member.name for member in instructor.members if member.operators)
        assert not instructor.ask(Transfer(entity=int(own["id"]))).done, "its own vehicle is not a SAF's"
        assert instructor.ask(Transfer(entity=1000, to=name)).done
        expect(page.locator("#card")).to_contain_text("taken over entity 1000")
        assert until_stopped(page)["id"] == "1000"
        borrowed = speed_up(page, 2)
        assert borrowed["acceleration"] <= 1.21, "it is a truck"

        page.keyboard.press("h")
        showing(page, lambda now: now["id"] == own["id"] and now["y"] == pytest.approx(own["y"], abs=0.1))
        assert instructor.ask(Transfer(entity=1000, to=name)).done, "the SAF has it again"
        assert showing(page, lambda now: now["id"] == "1000")["y"] > borrowed["y"]

        instructor.ask(Freeze())
        expect(page.locator("#notice")).to_contain_text("frozen")
        instructor.ask(Start())
        instructor.ask(Reset())
    showing(page, lambda now: now["id"] != "1000" and now["secondsToEnd"] > own["secondsToEnd"] - 3)
    speed_up(page)
    assert command.interrupt().stdout.splitlines() == [f"Recorded in Anna-{end}.mcap" for end in ("001", "001-002")]
    assert all(True in stretches(path) for path in tmp_path.glob("Anna-*.mcap"))


@pytest.mark.slow
def test_a_study_guides_the_driver_through_its_parts_over_two_sittings_and_one_is_redone(station, browser, tmp_path):
    parts = [{"name": "training", "instructions": "<i>Go</i> straight on."}, {"name": "validation"}]
    protocol = "".join(
        "[[parts]]\n" + "".join(f"{key} = {json.dumps(text)}\n" for key, text in each.items()) for each in parts
    )
    for sitting in ([("<i>Go</i> straight on.", "Redo training"), ("<i>Go</i>", "Finish")], [("Validation", "Finish")]):
        command = station(f"{ROAD}[[operators]]\nroute = [[0, 0], [8, 0]]\n{protocol}", "--driver", "Anna")
        page = browser.open(command.page_url("station"), **SMALL)
        card = page.locator("#card")
        for begins, then in sitting:
            expect(card).to_contain_text(re.compile(f"{begins}.*set off"))
            page.keyboard.down("ArrowUp")
            expect(card).to_contain_text("complete")
            page.keyboard.up("ArrowUp")
            expect(card.locator(".primary")).to_have_text("Finish" if begins == "Validation" else "Start validation")
            card.get_by_text(then).click()
        assert command.wait().returncode == 0
        page.close()

    ((anna,), problems) = find_drivers(tmp_path, tmp_path / "out")
    assert (anna.name, problems, len(list(tmp_path.glob("*.mcap")))) == ("Anna", [], 3)
    assert [path.name for logs in anna.logs.values() for path in logs] == [
        "Anna-training-002.mcap",
        "Anna-validation-001.mcap",
    ]


@pytest.mark.slow
def test_two_people_who_give_no_name_are_two_drivers(station, tmp_path):
    protocol = f'{ROAD}[[operators]]\nroute = [[0, 0], [8, 0]]\n[[parts]]\nname = "training"\n'
    for folder in "ab":
        command = station(protocol, "--record", f"{folder}/drive.mcap")
        command.page_url("station")
        command.wait_for("Recording in")
        command.interrupt()
    drivers, _ = find_drivers(tmp_path, tmp_path / "out")
    assert sorted(path.parent.name for each in drivers for path in each.logs["training"][:1]) == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["city", "--join", "tcp://127.0.0.1:1"], "leave out SCENARIO"),
        (["city", "--driver", "\x1b[2J"], "printable"),
        (["city", "--vehicle", "boat"], "'boat' is not one of car, truck, tracked"),
        (["city", "--record", "taken.mcap"], "already exists"),
    ],
)
def test_a_mistake_gives_one_line_and_costs_no_recording(cli, tmp_path, arguments, cause):
    (tmp_path / "taken.mcap").write_text("mine")
    result = cli("station", *arguments, "--no-browser", cwd=tmp_path, fails=True)
    assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1
    assert [path.read_text() for path in tmp_path.glob("*.mcap")] == ["mine"]
