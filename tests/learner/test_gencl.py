import json

import numpy as np
import pytest
from safsim.entities import Agent, doctrine_agent, load_agent
from safsim.entities.cxbr.contexts import Habits, walk
from safsim.entities.cxbr.hierarchy import default_hierarchy, default_text
from safsim.entities.export import as_python
from safsim.entities.programs.expression import nodes, size_of, text_of
from safsim.learner import Interrupted, Observer, evaluate, learn
from safsim.learner.closed_loop.course import drives_from
from safsim.learner.closed_loop.episodes import pack
from safsim.learner.closed_loop.rollout import score
from safsim.learner.gencl import trees
from safsim.learner.gencl.checks import Checks, Manner, checks_for
from safsim.learner.gencl.draft import Draft
from safsim.learner.gencl.island import Search, fitness
from safsim.learner.gencl.rule_search import Island, RuleSearch
from safsim.learner.gencl.segmentation import Segments
from safsim.learner.logs.tidy import write_tidy
from safsim.protocol.errors import InputError

QUICK = {"effort": 0.25, "islands": 3}
DOCTRINE = Draft(doctrine_agent().file.speed.context_base(), Habits())


@pytest.fixture(scope="module")
def track(drive_through):
    lights = [(300 * number, (70, 15, 55)[number % 3], 12) for number in range(1, 7)]
    return drive_through(doctrine_agent(limit_factor=1.1), 2000, lights)


@pytest.fixture(scope="module")
def log(track, tmp_path_factory):
    write_tidy([track], path := tmp_path_factory.mktemp("gencl") / "log.csv")
    return path


@pytest.fixture(scope="module")
def unbroken(log):
    return learn(log, threads=1, **QUICK).to_json()


@pytest.fixture(scope="module")
def red_light(track):
    segments = Segments(drives_from([track]), default_hierarchy(), Habits())
    lanes = pack(segments.episodes("Red-Light-Driving", [], 20, np.random.default_rng(0)))
    scales = {"otherwise": 1.0, "speed": 10.0, "light_distance": 40.0}
    functions = [*default_hierarchy().functions, "select"]
    return RuleSearch(DOCTRINE, "Red-Light-Driving", "action", functions, scales, lanes), lanes


def test_offspring_keep_within_the_limits_and_the_largest_still_runs(red_light):
    search, state = red_light[0], np.array([1], np.uint64)
    pool = np.zeros((8, trees.BUFFER_NODES), trees.NODE)
    for tree in pool:
        trees.random_rule(tree, search.grammar, state)
    largest = 0.0
    for step in range(100_000):
        size = trees.vary(pool[step % 8], pool[(step + 1) % 8], pool[(step + 3) % 8], search.grammar, state)
        assert 1 <= size <= trees.MAX_NODES
        if size == trees.MAX_NODES:
            largest = search.expression(pool[step % 8])
    assert size_of(largest) == trees.MAX_NODES
    file = {"name": "large", "speed": {"kind": "cxbr", "contexts": [{"name": "A", "action": text_of(largest)}]}}
    agent, module = Agent.from_json(json.dumps(file)), {}
    exec(as_python(agent.file), module)
    assert module["Agent"]().step({"speed": 3, "light_distance": 20}) == agent.step({"speed": 3, "light_distance": 20})


def test_a_rule_spliced_into_the_kernel_scores_as_it_does_in_a_whole_agent(red_light):
    search, lanes = red_light
    survivors = [one for seed in range(6) for one in search.survivors(Island(Search(40, 30, 40, 0, 0.01), [], seed))]
    assert len({one.rule for one in survivors}) > 30
    for one in survivors:
        loss, _ = score(DOCTRINE.changed("Red-Light-Driving", action=one.rule).program(), lanes)
        assert one.fitness == fitness(loss, size_of(one.rule), 0.01)


def test_doctrine_passes_the_checks_and_bad_extrapolation_does_not():
    def failed(context, doctrine, action=None):
        draft = DOCTRINE if action is None else DOCTRINE.changed(context, action=action)
        manner = Manner(limit_share=1, turn_speed=6, rest_gap=2, time_gap=1.3)
        return Checks(checks_for(doctrine, manner)).failed_by(draft)

    contexts = {context.name: context.doctrine for context in walk(default_hierarchy().contexts) if context.doctrine}
    assert [name for pair in contexts.items() for name in failed(*pair)] == []
    assert "reaches a limit of 90 km/h from 90 km/h" in failed("Urban-Driving", "cruise", ("subtract", 13.9, "speed"))
    assert "starts from rest 2 m before a turn" in failed("Intersection-Turning", "turn", -0.5)
    assert any(
        "braking hard" in name for name in failed("Car-Following", "follow", ("multiply", -0.1, "closing_speed"))
    )
    assert any("waits at a red light" in name for name in failed("Red-Light-Driving", "stop", "otherwise"))


def test_a_learned_agent_drives_like_its_driver_in_rules_that_fit_a_page(learned_path, training_recording):
    agent = load_agent(learned_path)
    learned, stock = (evaluate(each, training_recording).figures for each in (agent, doctrine_agent()))
    assert learned["finished"] and learned["collisions"] == 0 and learned["evolved_share"] == 1
    assert learned["speed_rms_kmh"] < min(4.0, 0.75 * stock["speed_rms_kmh"])
    assert learned["gap_rms_m"] < 0.75 * stock["gap_rms_m"]
    assert all(size_of(context.action) <= trees.MAX_NODES for context in walk(agent.file.speed.contexts))
    assert agent.file.origin.simulated and agent.file.habits.speed_spread > 0


def test_a_context_that_the_log_never_exercised_is_doctrine_and_the_file_says_so(unbroken):
    file = Agent.from_json(unbroken).file
    on_doctrine = [context.name for context in walk(file.speed.contexts) if context.source == "doctrine"]
    assert on_doctrine == ["Intersection-Turning", "Car-Following"]
    assert (
        "The log never exercised Intersection-Turning, Car-Following, so doctrine stands in there." in file.origin.notes
    )


def test_one_seed_gives_one_file_on_any_number_of_threads(log, unbroken):
    assert learn(log, threads=3, **QUICK).to_json() == unbroken
    assert learn(log, seed=1, **QUICK).file.speed != Agent.from_json(unbroken).file.speed


class StopAt(Observer):
    def __init__(self, stage):
        self.stage, self.stages = stage, 0

    def progress(self, share_done, doing):
        self.stages += 1
        if self.stages == self.stage:
            raise KeyboardInterrupt


def test_an_interrupted_run_keeps_the_best_so_far_and_resumes_to_the_same_file(log, unbroken, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    for stages in (2, 4):
        with pytest.raises(Interrupted) as stop:
            learn(log, checkpoint=checkpoint, observer=StopAt(stages), **QUICK)
    assert stop.value.agent.file.speed.find("Red-Light-Driving").source == "evolved"
    kept = checkpoint.read_bytes()
    with pytest.raises(InputError, match="other logs or settings"):
        learn(log, checkpoint=checkpoint, seed=9, **QUICK)
    assert checkpoint.read_bytes() == kept
    assert learn(log, checkpoint=checkpoint, **QUICK).to_json() == unbroken
    assert not checkpoint.exists()


def test_an_edited_hierarchy_decides_the_contexts_and_what_their_rules_read(log, tmp_path):
    text = default_text().replace("Urban-Driving", "Cruising").replace('"speed", "speed_limit", "limit_share", ', "")
    (tmp_path / "own.toml").write_text(text)
    cruising = learn(log, hierarchy=tmp_path / "own.toml", **QUICK).file.speed.find("Cruising")
    assert {node for node in nodes(cruising.action) if isinstance(node, str)} == {"below_limit"}
    (tmp_path / "own.toml").write_text(text.replace('"below_limit"', '"below_limt"'))
    with pytest.raises(InputError, match=r"own.toml: contexts\[1\].evolve.action\[1\]: .*did you mean 'below_limit'"):
        learn(log, hierarchy=tmp_path / "own.toml")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text + '[[contexts]]\nname = "School"\n', "School could never be engaged"),
        (lambda text: text.replace('"below_limit"', '"free_road"'), "is itself free_road"),
        (lambda text: text.replace('"cruise"', '"follow"'), "is itself free_road"),
    ],
)
def test_a_hierarchy_that_could_not_work_is_refused(log, tmp_path, edit, message):
    (tmp_path / "own.toml").write_text(edit(default_text()))
    with pytest.raises(InputError, match=message):
        learn(log, hierarchy=tmp_path / "own.toml")
