"""The console as an instructor uses it: `safsim run`, and a real browser."""

import json
import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from safsim.entities import doctrine_agent
from safsim.federate import ENTITIES, Federate
from safsim.federate.hooks import NotOwned
from safsim.protocol.classes import COLLISIONS, EVENTS
from safsim.protocol.dis.ids import to_ids
from safsim.protocol.events import BOOKMARK, DETONATION, FIRE
from safsim.protocol.messages import Operator, Start, Transfer
from safsim.protocol.recording import Recording
from safsim.protocol.records import BY_OPERATOR, PARKED
from safsim.scenarios.scenario import dis_type_code
from waiting import until

MARKUP = '<img src=x onerror="alert(1)">'
TOWN = """
version = 1
name = '{name}'
duration = 3000
map.grid = {{ size = [3, 3], block = 100, green = 4, yellow = 1, all_red = 0 }}
populations = [{{ count = {count} }}]
{more}
"""


def seconds_in(text):
    minutes, seconds = re.match(r"(\d+):(\d\d)", text).groups()
    return 60 * int(minutes) + int(seconds)


class Console:
    def __init__(self, command, browser):
        self.command, self.page = command, browser.open(command.page_url("console"), width=1200, height=720)
        expect(self.page.locator("#state")).to_have_text(re.compile("Running|Replaying|Paused"), timeout=400_000)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    @property
    def time(self):
        return seconds_in(self["#clock"].text_content())

    def call(self, call):
        return self.page.evaluate(f"() => import('/page/app.js').then((app) => app.{call})")

    def shown(self):
        return {int(each["id"]): each for each in self.call("shown()")}

    def click_at(self, x, y):
        self.page.mouse.click(*self.call(f"pixelOf({x}, {y})"))

    def colour_at(self, x, y):
        """Of the map's upper canvas."""
        read = """([left, top]) => { const canvas = document.getElementById('map');
            const box = canvas.getBoundingClientRect();
            const copy = new OffscreenCanvas(1, 1).getContext('2d');
            copy.drawImage(canvas, -Math.floor(left - box.left), -Math.floor(top - box.top));
            return `rgb(${copy.getImageData(0, 0, 1, 1).data.slice(0, 3).join(', ')})` }"""
        return self.page.evaluate(read, self.call(f"pixelOf({x}, {y})"))

    def legend_colour(self, name):
        return self["#legend-entries .row"].filter(has_text=name).locator(".dot").evaluate("(dot) => dot.style.color")

    def find(self, text):
        self["#find"].fill(str(text))
        self["#find"].press("Enter")

    def toast(self, pattern):
        (toast := self[".toast"].filter(has_text=re.compile(pattern)).last).wait_for()
        return re.search(pattern, toast.text_content())

    def confirm(self, button):
        self[button].click()
        self["#confirm-yes"].click()

    def freeze(self):
        """Gives where everything has come to rest."""
        self["#freeze"].click()
        expect(self["#state"]).to_have_text("Frozen")

        def places():
            return {entity: (round(each["x"], 2), round(each["y"], 2)) for entity, each in self.shown().items()}

        def settled():
            before = places()
            self.page.wait_for_timeout(400)
            return before == places() and before

        return until(settled)


@pytest.fixture
def town(start, browser, tmp_path):
    def run(*options, name="town", count=4, more="", **settings):
        (tmp_path / "town.toml").write_text(TOWN.format(name=name, count=count, more=more))
        return Console(start("run", "town.toml", "--no-browser", *options, **settings), browser)

    return run


@pytest.fixture(scope="module")
def common_town(start_for_module, tmp_path_factory):
    (path := tmp_path_factory.mktemp("town") / "town.toml").write_text(TOWN.format(name="town", count=4, more=""))
    return start_for_module("run", path, "--no-browser")


@pytest.fixture
def console(common_town, browser):
    """A new page on one running exercise, for tests that leave it with its four vehicles."""
    yield Console(common_town, browser)
    with Federate(common_town.address, "instructor") as instructor:
        assert instructor.ask(Start()).done


@pytest.mark.slow
def test_a_reset_keeps_the_page_and_begins_a_numbered_recording(town, tmp_path):
    console = town("--record", "drive.mcap")
    connections = []
    console.page.on("websocket", connections.append)
    console["#bookmark-text"].fill("före")
    console["#bookmark"].click()
    expect(console["#events"]).to_contain_text("före")
    console["#inject"].click()
    console.click_at(50, -2)
    expect(console["#legend"]).to_contain_text("5 entities")
    until(lambda: console.time >= 3)

    console.freeze()
    console.confirm("#reset")
    expect(console["#run"]).to_contain_text("run 2")
    expect(console["#clock"]).to_have_text("0:00")
    expect(console["#legend"]).to_contain_text("4 entities")
    expect(console["#marks > *"]).to_have_count(0)
    until(lambda: [each["speed"] for each in console.shown().values()] == [0] * 4)
    console["#start"].click()
    until(lambda: any(each["speed"] > 1 for each in console.shown().values()))

    console.confirm("#stop")
    expect(console["#link"]).to_have_text("The exercise has ended.")
    done = console.command.wait()
    assert (done.returncode, connections) == (0, [])
    assert "Recorded in drive.mcap, drive-002.mcap" in done.stdout
    first, second = (Recording(tmp_path / name) for name in ("drive.mcap", "drive-002.mcap"))
    assert first.whole and second.whole and not list(second.batches(EVENTS.name))
    ((event,),) = (batch.records for batch in first.batches(EVENTS.name))
    assert (event["kind"], event["text"].decode()) == (BOOKMARK, "före")


def test_an_agent_file_is_injected_routed_and_removed(town, tmp_path):
    console, agent = town(count=0), json.loads(doctrine_agent().to_json()) | {"name": "Zoë"}
    refused = {
        "wide.json": (json.dumps(agent).encode("utf-16"), "not UTF-8 text"),
        "huge.json": (b" " * (2**20 + 1), "larger than the limit of 1 MiB"),
    }
    for name, (content, cause) in refused.items():
        console["#agent-file"].set_input_files({"name": name, "mimeType": "application/json", "buffer": content})
        console.toast(f"{name}: {cause}")
    (tmp_path / "other.json").write_text('{"format": "another"}')
    console["#agent-file"].set_input_files(tmp_path / "other.json")
    expect(console["#prompt"]).to_contain_text("other.json")
    console.click_at(20, -2)
    console.toast("other.json: not a safsim agent file")

    (tmp_path / "zoe.json").write_text(json.dumps(agent, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    console["#agent-file"].set_input_files(tmp_path / "zoe.json")
    expect(console["#prompt"]).to_contain_text("zoe.json")
    console.click_at(20, -2)
    entity = int(console.toast(r"Injected zoe.json as entity (\d+)")[1])
    first = until(lambda: console.shown().get(entity))
    assert first["y"] == pytest.approx(-1.75, abs=0.5) and first["x"] < 60
    expect(console["#selected-name"]).to_have_text("Zoë")

    console["#route"].click()
    for place in ((150, -2), (102, 30)):
        console.click_at(*place)
        console.page.keyboard.press("Backspace")
    console.click_at(102, 30)
    console["#prompt-done"].click()
    console.toast(f"Entity {entity} has its new route")
    until(lambda: (now := console.shown().get(entity)) and abs(now["x"] - 102) < 3 and 10 < now["y"] < 40)

    console["#inject"].click()
    console.click_at(20, 98)
    other = int(console.toast(rf"as entity (?!{entity})(\d+)")[1])
    until(lambda: other in console.shown())
    console["#remove"].click()
    until(lambda: other not in console.shown())
    expect(console["#inspector"]).to_be_hidden()


@pytest.mark.slow
def test_a_convoy_takes_orders(town):
    console = town(count=0, more="convoys = [{ name = 'alpha', count = 2, interval = 8, route = [[70, -2]] }]")
    card = console["#convoys .card"]

    def leader():
        return console.shown().get(1000) or {"x": 0, "y": 0, "speed": 0}

    card.get_by_text("Route…").click()
    console.click_at(102, 80)
    console["#prompt-done"].click()
    console.toast("alpha has its new route")
    until(lambda: abs(leader()["x"] - 102) < 3 and 5 < leader()["y"] < 80)
    card.get_by_text("Halt").click()
    console.find(1000)
    expect(console["#selected-facts"]).to_have_text("Entity 1000 · in alpha · parked")
    until(lambda: leader()["speed"] == 0)
    card.locator("input").fill("9")
    card.get_by_text("Set speed").click()
    console.toast("alpha is ordered to keep 9 km/h")
    card.get_by_text("Resume").click()
    halted = leader()
    until(lambda: math.dist(*((each["x"], each["y"]) for each in (halted, leader()))) > 8)
    assert leader()["speed"] < 9 / 3.6 + 0.6


class Outsider(Federate):
    """A person on foot and a wreck, and then some fire."""

    publishes, fires = (ENTITIES, EVENTS, COLLISIONS), False
    person, wreck = to_ids([[1, 3001, 105], [1, 3001, 106]]).tolist()

    def step(self):
        states = np.zeros(2, ENTITIES.dtype)
        states["id"], states["time"], states["link"], states["leaving"] = [self.person, self.wreck], self.time, -1, -1
        states["x"], states["y"], states["length"], states["width"] = [40, 150], 50, [0.6, 8], [0.6, 3.6]
        states["entity_type"] = [dis_type_code("3.1.225.1.32.1.0"), dis_type_code("1.1.225.1.1.3.0")]
        states["flags"], states["marking"] = [0, PARKED], [b"<b>walker", b"hulk"]
        self.publish(ENTITIES, states)
        if self.fires:
            self.fires = False
            events = [(self.time, self.person, self.wreck, 40, 50, FIRE, MARKUP.encode())]
            events += [(self.time, self.person, self.wreck, 150, 50, DETONATION, b"a hit")]
            self.publish(EVENTS, np.array(events, EVENTS.dtype))
            self.publish(COLLISIONS, np.array([(self.person, self.wreck, self.time, 60, 50, 2.5)], COLLISIONS.dtype))

    def notes(self):
        return [MARKUP]


@pytest.mark.slow
def test_outside_entities_and_events_show_live_and_in_review(town, federation, start, browser):
    console = town("--record", "drive.mcap", count=1)
    federation.start(outsider := Outsider(console.command.address, "outsider"))
    expect(console["#legend-entries"]).to_contain_text("Outside entities2")
    until(lambda: console.colour_at(40, 50) == console.legend_colour("Outside entities"))
    console.click_at(150, 50)
    expect(console["#selected-facts"]).to_have_text("Outside entity 1:3001:106 · other · wreck")
    expect(console["#actions"]).to_be_hidden()
    joined_s = outsider.time
    until(lambda: outsider.time > joined_s + 4)
    outsider.fires = True
    expect(console["#marks > *"]).to_have_count(3)
    console["#bookmark"].click()
    expect(console["#marks > *"]).to_have_count(4)
    live = console["#events button"].all_text_contents()
    for told in ("Detonation: a hit", f"Fire: {MARKUP}", "Collision of 1:3001:105 and 1:3001:106: closing at 2.5 m/s"):
        assert any(line.endswith(told) for line in live)
    fired_s = seconds_in(next(line for line in live if "Fire" in line))
    console.confirm("#stop")
    console.command.wait()

    review = Console(start("replay", "drive.mcap", "--no-browser", "--speed", 0, "--hold"), browser)
    expect(review["#state"]).to_have_text("Paused")
    expect(review["#events button"]).to_have_count(4)
    review["#events button"].filter(has_text="Fire").click()
    until(lambda: review.time == fired_s - 3)
    expect(review["#selected-name"]).to_have_text("<b>walker")
    review["#seek"].fill("0")
    expect(review["#clock"]).to_have_text("0:00")
    review["#replay-speed"].select_option("2")
    review["#play"].click()
    expect(review["#state"]).to_have_text("Replaying")
    expect(review["#state"]).to_have_text("Paused")  # at the end
    assert review.time >= fired_s
    assert review["#events button"].count() == 4  # what has just been played is not listed again
    review.find(1_000_000)
    expect(review["#selected-name"]).to_have_text("doctrine")
    expect(review["#actions"]).to_be_hidden()


def test_markup_in_names_stays_text(town, federation, tmp_path):
    (tmp_path / "agent.json").write_text(json.dumps(json.loads(doctrine_agent().to_json()) | {"name": MARKUP}))
    more = f"convoys = [{{ name = '{MARKUP}', count = 1, route = [[20, -2]] }}]\noperators = [{{ name = '{MARKUP}' }}]"
    console = town("--agent", "agent.json", name=MARKUP, more=more)
    federation.start(Outsider(console.command.address, "outsider"))
    console["#bookmark-text"].fill(MARKUP)
    console["#bookmark"].click()
    console.find(1_000_000)
    console["#convoys"].get_by_text("Halt").click()
    for part in [
        "#scenario",
        "#operators",
        "#convoys",
        "#federates",
        "#events",
        "#legend",
        "#selected-name",
        ".toasts",
    ]:
        expect(console[part]).to_contain_text(MARKUP)
    assert console["img"].count() == 1 and MARKUP in console.page.title()


def test_the_map_is_explored_and_an_entity_inspected(console):
    expect(console["#legend"]).to_contain_text("4 entities")
    expect(console[".federate"].filter(has_text="saf-1")).to_contain_text(re.compile(r"4 entities · lag \d+\.\d s"))
    until(lambda: max((each["speed"] for each in console.shown().values()), default=0) > 5)
    entity, (x, y) = next(iter(console.freeze().items()))

    console.page.mouse.move(*(before := console.call(f"pixelOf({x}, {y})")))
    console.page.mouse.wheel(0, -500)
    until(lambda: console.call(f"pixelOf({x + 10}, {y})")[0] - before[0] > 50)
    assert console.call(f"pixelOf({x}, {y})") == pytest.approx(before, abs=3)
    console.page.mouse.down()
    console.page.mouse.move(600, 300, steps=3)
    console.page.mouse.up()
    assert console.call(f"pixelOf({x}, {y})") == pytest.approx([600, 300], abs=4)
    expect(console["#inspector"]).to_be_hidden()

    console.click_at(x, y)
    expect(console["#selected-facts"]).to_have_text(f"Entity {entity}")
    expect(console["#selected-name"]).to_have_text("doctrine")
    expect(console["#selected-speed"]).to_have_text(f"{round(console.shown()[entity]['speed'] * 3.6)} km/h")
    context = console["#contexts .active"].text_content()
    assert context in doctrine_agent().context_names
    expect(console["#rule"]).to_contain_text("acceleration [m/s²] =")
    until(lambda: console.colour_at(x, y) == console.legend_colour("doctrine"))
    console["#by-context"].click()
    until(lambda: console.colour_at(x, y) == console.legend_colour(context))

    console["#follow"].click()
    console["#start"].click()
    moved = until(lambda: (now := console.shown()[entity]) and math.dist((now["x"], now["y"]), (x, y)) > 20 and now)
    box = console["#map"].bounding_box()
    assert moved["pixel"] == pytest.approx([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2], abs=40)


class Cabin(Federate):
    """Holds whatever is taken over, where it was."""

    publishes, obeys, held = (ENTITIES,), (Transfer,), None
    operators = (Operator(name=MARKUP, entity=100, scripted=False),)

    def adopt(self, handover):
        self.held = handover._replace(states=handover.states.copy())
        self.held.states["speed"] = self.held.states["acceleration"] = 0
        self.held.states["decided_by"] = BY_OPERATOR

    def release(self, entity):
        if self.held is None:
            raise NotOwned("nothing is held")
        held, self.held = self.held, None
        return held

    def step(self):
        if self.held:
            self.held.states["time"] = self.time
        self.publish(ENTITIES, self.held.states if self.held else np.zeros(0, ENTITIES.dtype))


def test_a_vehicle_is_taken_over_and_handed_back(console, federation):
    entity = until(lambda: min(console.shown(), default=0))
    console.find(entity)
    expect(console["#take-over"]).to_be_disabled()
    cabin, before, after = (Cabin(console.command.address, name) for name in ("cabin", "before", "after"))
    before.operators = after.operators = ()
    federation.start(before)
    expect(console["#station"]).to_have_value("before")
    federation.start(cabin)
    console["#station"].select_option("cabin")
    federation.start(after)  # which must not change the choice
    expect(console["#station option"]).to_have_count(3)
    console["#take-over"].click()
    expect(console["#selected-facts"]).to_have_text(f"Entity {entity} · driven at cabin")
    expect(console["#selected-name"]).to_have_text(MARKUP)
    expect(console["#selected-speed"]).to_have_text("0 km/h")
    assert cabin.held.states["id"].tolist() == [entity]
    console["#hand-back"].click()
    expect(console["#selected-name"]).to_have_text("doctrine")
    until(lambda: console.shown()[entity]["speed"] > 1)
    expect(console["#total"]).to_have_text("4 entities")
    assert cabin.held is None


DRIVER = """
    import sys, numpy as np
    from safsim.federate import OBSERVATIONS, Federate
    from safsim.protocol.messages import Operator

    address, name, entity = *sys.argv[1:3], int(sys.argv[3])

    class Driver(Federate):
        publishes, operators, count = (OBSERVATIONS,), (Operator(name="anna", entity=entity, scripted=False),), 0

        def step(self):
            seen = np.zeros(1, OBSERVATIONS.dtype)
            seen["id"], seen["sequence"], seen["time"] = entity, self.count, self.time
            seen["speed"] = 5 if self.count < 30 else 0
            self.publish(OBSERVATIONS, seen)
            self.count += 1

    Driver(address, name).run()
"""


def test_a_lost_federate_is_named_and_its_driver_stays_listed_once(console, federation):
    station = federation.spawn(DRIVER, console.command.address, "booth", 200)
    expect(console["#operators .badge"]).to_have_text("person")
    expect(console["#operators"]).to_contain_text(re.compile(r"0:(?!00)\d\d of driving so far"))
    station.kill()
    console.toast("booth fell silent")
    expect(console[".federate"].filter(has_text="booth")).to_have_text("boothlost")
    expect(console["#operators .badge"]).to_have_text("has left")
    console[".learn-start"].click()
    console.toast(r"anna has driven for only \d s")
    federation.spawn(DRIVER, console.command.address, "another-booth", 201)
    expect(console["#operators .badge"]).to_have_text(["person"])


def test_the_console_refuses_what_is_malformed_or_too_large(console):
    asks = {
        "knows no 'join'": ("join", {}),
        "'entity': Input should be a valid integer": ("remove", {"entity": "one"}),
        "no SAF drives an entity 12345": ("remove", {"entity": "12345"}),
        "at most 200 places": ("route", {"entity": "1000000", "route": [[0, 0]] * 2000}),
        "202 bytes, and the limit is 200": ("bookmark", {"text": "é" * 101}),
        "'box": ("view", {"box": [0, 0]}),
        "'entity': Field required": ("learn", {}),
        "link was lost": ("inject", {"name": "vast.json", "text": " " * 3 * 2**20}),
    }
    script = """async (asks) => { const socket = new (await import('/web/socket.js')).Socket();
        await new Promise((go) => socket.on('open', go)); const refusals = [];
        for (const ask of asks) refusals.push(await socket.ask(...ask).catch((error) => error.message));
        return refusals }"""
    for cause, refusal in zip(asks, console.page.evaluate(script, list(map(list, asks.values()))), strict=True):
        assert cause in refusal
    console["#freeze"].click()
    expect(console["#state"]).to_have_text("Frozen")
