"""Faults that users of other evolutionary learners have reported."""

import itertools
import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numba
import numpy as np
import pytest
from safsim.entities import Agent, doctrine_agent
from safsim.entities.cxbr.contexts import Habits
from safsim.entities.cxbr.hierarchy import default_hierarchy, default_text
from safsim.entities.export import as_python
from safsim.entities.programs.expression import MAX_DEPTH, parse, size_of, text_of, with_leaves
from safsim.entities.programs.registry import OPERATIONS
from safsim.learner import Observer, evaluate, learn
from safsim.learner.closed_loop.course import drives_from
from safsim.learner.closed_loop.episodes import logged_episode, pack
from safsim.learner.evaluation import evaluate_on
from safsim.learner.gencl import trees
from safsim.learner.gencl.draft import Draft
from safsim.learner.gencl.island import Search
from safsim.learner.gencl.rule_search import Island, RuleSearch
from safsim.learner.learning import Learner, Material, Settings
from safsim.learner.logs.read import tracks_by_driver
from safsim.learner.logs.tidy import write_tidy
from safsim.learner.study.run import run_study
from safsim.learner.workers import Threads
from safsim.protocol.errors import InputError

QUICK = {"effort": 0.05, "islands": 3}
LIGHTS = [(300 * number, (70, 15, 55)[number % 3], 12) for number in range(1, 5)]
TURNS = [(450, 1.5), (915, -1.2)]
OVERFLOW = ("square", ("square", ("multiply", 1e20, ("add", "speed", 1.0))))


def agent_of(action):
    speed = {"kind": "cxbr", "contexts": [{"name": "Always", "action": text_of(action)}]}
    return Agent.from_json(json.dumps({"name": "made up", "speed": speed}))


@pytest.fixture(scope="module")
def track(drive_through):
    return drive_through(doctrine_agent(limit_factor=1.1), 1400, LIGHTS, TURNS)


@pytest.fixture(scope="module")
def log(track, tmp_path_factory):
    write_tidy([track], path := tmp_path_factory.mktemp("faults") / "log.csv")
    return path


@pytest.fixture(scope="module")
def learned(log):
    return learn(log, threads=1, **QUICK)


def material_of(log):
    return Material.of(tracks_by_driver([log])["simulated"], [log])


def search_on(track, context, functions, scales):
    lanes = pack([logged_episode(drives_from([track])[0], 100, 150)])
    draft = Draft(doctrine_agent().file.speed.context_base(), Habits())
    return RuleSearch(draft, context, "action", functions, scales, lanes)


def test_a_founder_is_kept_though_its_simplest_form_needs_another_function(track):
    search = search_on(track, "Urban-Driving", ["add", "multiply"], {"speed": 8.0})
    rule = ("add", 1.0, ("multiply", -0.125, "speed"))
    assert [each.rule for each in search.survivors(Island(Search(0, 0, 0, 0, 0.01), [rule], 0))] == [rule]


@numba.njit
def count_breaches(pool, grammar, state, rounds):
    breaches = 0
    for step in range(rounds):
        child = pool[step % 8]
        if step % 25 == 0:
            size = trees.random_rule(child, grammar, state)
        else:
            size = trees.vary(child, pool[(step + 7) % 8], pool[(step + 3) % 8], grammar, state)
        breaches += not (1 <= size <= trees.MAX_NODES and trees.subtree_end(child, grammar.arity, 0) == size)
    return breaches


def test_every_operator_keeps_within_the_size_and_so_within_the_depth(track):
    """The rarest has a share of 4% here, so each is applied over 100,000 times."""
    scales = {"otherwise": 1.0, "speed": 10.0, "light_distance": 40.0}
    grammar = search_on(track, "Red-Light-Driving", [*default_hierarchy().functions, "select"], scales).grammar
    pool, state = np.zeros((8, trees.BUFFER_NODES), trees.NODE), np.array([2], np.uint64)
    for tree in pool:
        trees.random_rule(tree, grammar, state)
    assert count_breaches(pool, grammar, state, 2_600_000) == 0
    assert trees.MAX_NODES <= MAX_DEPTH


@pytest.mark.parametrize("functions", [("negate",), ("sqrt", "abs", "negate"), ("subtract", "divide", "less")], ids=str)
def test_the_deepest_rule_prints_parses_exports_and_runs(functions):
    rule = "speed"
    for name in itertools.cycle(functions):
        deeper = (name, *[float(np.float32(-1.2345678e-20))] * (len(OPERATIONS[name].operands) - 1), rule)
        if size_of(deeper) > trees.MAX_NODES:
            break
        rule = deeper
    assert parse(text_of(rule)) == rule
    agent, module = agent_of(rule), {}
    exec(as_python(agent.file), module)
    assert module["Agent"]().step({"speed": 3}) == agent.step({"speed": 3})


@pytest.mark.parametrize("name", [name for name, each in OPERATIONS.items() if not each.is_sensor])
def test_no_primitive_lets_an_extreme_value_reach_the_vehicle(name, track):
    # Each depends on the speed, so that the kernel computes it and not the assembler.
    one = ("less", -1.0, "speed")
    zero, infinite = ("subtract", one, 1.0), ("multiply", one, OVERFLOW)
    denormal, huge = (("multiply", ("multiply", one, size), size) for size in (1e-21, 1e19))
    extremes = [zero, denormal, huge, infinite, ("negate", infinite), ("multiply", zero, infinite)]
    drive, arity = drives_from([track.part(slice(150))]), len(OPERATIONS[name].operands)
    for first, others in itertools.product(extremes, extremes if arity > 1 else [zero]):
        agent = agent_of((name, first, *[others] * (arity - 1)))
        assert -9.001 <= agent.step({"speed": 5}).acceleration <= 4.001
        own = evaluate_on(agent, drive).own_drives[0]
        assert np.isfinite(own.position).all() and np.isfinite(own.track["speed"]).all()


def test_a_candidate_that_is_not_finite_ranks_last_with_the_pedal_that_it_would_floor(track):
    search = search_on(track, "Urban-Driving", ["subtract", "square"], {"speed": 10.0})

    def fitness_of(rule):
        [candidate] = search.survivors(Island(Search(0, 0, 0, 0, 0.0), [rule], 0))
        return candidate.fitness

    wild = [
        fitness_of(rule)
        for rule in (OVERFLOW, ("subtract", 0.0, OVERFLOW), ("subtract", OVERFLOW, ("square", OVERFLOW)))
    ]
    assert wild == [fitness_of(pedal) for pedal in (4.0, -9.0, -9.0)]
    assert max(map(fitness_of, (("subtract", 15.0, "speed"), 0.5, -0.5))) < min(wild) and max(wild) < np.inf


def test_the_reported_fit_is_that_of_the_saved_agent_driven_step_by_step(learned, track, drive_through):
    replay = drive_through(Agent.from_json(learned.to_json()), 1400, LIGHTS, TURNS)
    places = np.arange(0, 1398, 2.0)
    driver, agent = (np.interp(places, each.travelled(), each["speed"]) for each in (track, replay))
    assert learned.file.origin.fit["speed_rms_kmh"] == pytest.approx(3.6 * np.sqrt(np.mean((agent - driver) ** 2)), 0.1)


@pytest.mark.parametrize("start", [100, 130, 160, 520])
def test_an_agent_at_constant_speed_has_no_correlation_with_its_driver(track, start):
    figures = evaluate_on(agent_of(0.0), drives_from([track.part(slice(start, None))])).figures
    assert figures["correlation"] == 0 and figures["speed_rms_kmh"] > 5


class Backwards(Threads):
    def start(self, function, jobs):
        copy = pickle.loads(pickle.dumps(function)) if jobs else None
        return ((number, copy(job)) for number, job in reversed(list(enumerate(jobs))))


def test_the_order_in_which_islands_end_changes_nothing(log, learned):
    learner = Learner(Settings(**QUICK), None, Backwards(1), Observer())
    material = material_of(log)
    assert learner.learn(material).to_json() == learned.to_json()


KILLED_MID_WRITE = """
import itertools, os, sys
from safsim.learner import learn
writes = itertools.count()
def die_in_the_fifth_write(descriptor):
    if next(writes) == 4:
        os.ftruncate(descriptor, 100)
        os._exit(9)
os.fsync = die_in_the_fifth_write
learn(sys.argv[1], checkpoint=sys.argv[2], effort=0.05, islands=3)
"""


def test_a_run_killed_mid_write_resumes_and_any_change_is_refused(log, learned, tmp_path, monkeypatch):
    checkpoint = tmp_path / "checkpoint"
    assert subprocess.run([sys.executable, "-c", KILLED_MID_WRITE, log, checkpoint], check=False).returncode == 9
    kept = checkpoint.read_bytes()
    assert json.loads(kept)["done"] == 3
    (tmp_path / "log.csv").write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    (tmp_path / "own.toml").write_text(default_text().replace("Urban-Driving", "Cruising"))
    for change in ({"logs": tmp_path / "log.csv"}, {"hierarchy": tmp_path / "own.toml"}, {"islands": 4}):
        with pytest.raises(InputError, match="other logs or settings"):
            learn(**{"logs": log, "checkpoint": checkpoint} | QUICK | change)
    assert checkpoint.read_bytes() == kept
    assert learn(log, checkpoint=checkpoint, **QUICK).to_json() == learned.to_json()


def test_an_edited_plugin_is_a_change_too(log, tmp_path, monkeypatch):
    learner, material = Learner(Settings(), None, Threads(1), Observer()), material_of(log)
    digests = set()
    for factor in (2, 3):
        (plugin := tmp_path / "mine.py").write_text(f"def times(a):\n    return {factor} * a\n")
        exec(compile(plugin.read_text(), plugin, "exec"), module := {"__name__": "mine"})
        monkeypatch.setitem(OPERATIONS, "times", replace(OPERATIONS["copy"], name="times", function=module["times"]))
        digests.add(learner.digest_of(material))
    assert len(digests) == 2


DRIVEN_ANEW = """
import json, sys
from exported import Agent
from safsim.entities import load_agent
rows = json.load(sys.stdin)
print(json.dumps([[agent.step(row) for row in rows] for agent in (load_agent("agent.json"), Agent())]))
"""


def test_a_fresh_process_and_the_export_drive_as_the_agent_that_was_saved(learned, drive_through, tmp_path):
    action = learned.file.speed.find("Urban-Driving").action
    precise = with_leaves(action, lambda leaf: leaf if isinstance(leaf, str) else float(np.float32(leaf * 1.0012345)))
    speed = learned.file.speed.changed("Urban-Driving", action=precise)
    agent = Agent(learned.file.model_copy(update={"speed": speed}))
    agent.save(tmp_path / "agent.json")
    (tmp_path / "exported.py").write_text(as_python(agent.file), encoding="utf-8")
    own = drive_through(agent, 700, LIGHTS, TURNS)
    rows = [{name: float(values[at]) for name, values in own.columns.items()} for at in range(len(own))]
    output = subprocess.check_output([sys.executable, "-c", DRIVEN_ANEW], cwd=tmp_path, input=json.dumps(rows).encode())
    agent.reset()
    assert json.loads(output) == [[list(agent.step(row)) for row in rows]] * 2
    assert precise != action and Agent.from_json(agent.to_json()).file.speed.find("Urban-Driving").action == precise


def with_speeds(log, path, cell, lines):
    """The log with other text for the speed on some lines, or without those lines."""
    header, *rows = (line.split(",") for line in log.read_text().splitlines())
    for row in rows[lines.start - 2 : lines.stop - 2]:
        row[header.index("speed")] = cell
    path.write_text("".join(",".join(row) + "\n" for row in [header, *rows] if None not in row))
    return path


@pytest.mark.parametrize("cell", ["NaN", "", None], ids=["nan", "empty", "dropped"])
def test_a_gap_splits_the_log_with_a_warning_and_spoils_no_fitness(cli, log, tmp_path, cell):
    gapped, out = with_speeds(log, tmp_path / "gap.csv", cell, range(500, 560)), tmp_path / "agent.json"
    assert "Split at 1 dropout;" in cli("learn", gapped, "--out", out, "--effort", 0.02, "--islands", 2).stderr
    result = evaluate(Agent.from_json(out.read_text(encoding="utf-8")), gapped)
    assert len(result.drives) == 2 and result.figures["finished"] and result.figures["speed_rms_kmh"] < 10


def test_a_cell_that_is_no_number_is_refused_by_line_and_column(log, tmp_path):
    with pytest.raises(InputError, match="line 500, column speed"):
        learn(with_speeds(log, tmp_path / "bad.csv", "fast", range(500, 501)))


def test_a_log_with_no_leader_and_no_light_is_learned_with_a_warning(drive_through, tmp_path):
    write_tidy([drive_through(doctrine_agent(), 600)], tmp_path / "open-road.csv")
    origin = learn(tmp_path / "open-road.csv", **QUICK).file.origin
    assert any("Red-Light-Driving, Car-Following, so doctrine stands in" in note for note in origin.notes)
    assert origin.fit["speed_rms_kmh"] < 2


@pytest.fixture(scope="module")
def evolved(log, learned, learned_path):
    """The least effort leaves the most to chance."""
    hasty = [learn(log, seed=seed, effort=0.005, islands=1) for seed in range(4)]
    return [learned, Agent.from_json(learned_path.read_text(encoding="utf-8")), *hasty]


@pytest.mark.parametrize("line_m", [0.5, 3, 10, 40])
@pytest.mark.parametrize("turn", [None, 1.6, -1.6])
def test_every_evolved_agent_leaves_a_standstill_within_5_s_of_green(evolved, line_m, turn):
    seen = {"speed_limit": 13.9, "light_distance": line_m} | {"turn_distance": turn and line_m + 10, "turn_angle": turn}
    for number, agent in enumerate(evolved):
        agent.reset()
        speed = 0.0
        for _ in range(100):
            agent.step(seen | {"speed": 0.0, "light_state": "red"})
        for _ in range(50):
            speed = max(speed + 0.1 * agent.step(seen | {"speed": speed, "light_state": "green"}).acceleration, 0)
        assert speed > 1, number


class HearsTheImport(Observer):
    """Keeps the notes that name a file, and stops before any learning."""

    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes += [text] * (".csv" in text)

    def progress(self, share_done, doing):
        raise StopIteration


@pytest.mark.parametrize("through", ["learn", "study"])
def test_the_observer_hears_what_the_import_split_and_dropped(log, tmp_path, through):
    lines = log.read_text().splitlines(keepends=True)
    (folder := tmp_path / "drivers" / "A").mkdir(parents=True)
    (folder / "training.csv").write_text("".join(lines[:100] + lines[99:400] + lines[600:]))
    (folder / "validation.csv").write_text("".join(lines))
    observer = HearsTheImport()
    with pytest.raises(StopIteration):
        if through == "learn":
            learn(folder / "training.csv", observer=observer, threads=1)
        else:
            run_study(folder.parent, tmp_path / "out", Learner(Settings(), None, Threads(1), observer))
    (note,) = observer.notes
    assert "training.csv: Split at 1 dropout" in note and "Dropped" in note
