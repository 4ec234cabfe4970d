"""The neural movement model beside the doctrine follower: its line through real turns, and its cost in a fleet.

The file is a tidy log of vehicles passing one junction, a run for each. Every vehicle that makes one turn is driven
by models that never saw it, at its recorded speed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from safsim.entities import Agent, doctrine_agent
from safsim.entities.agent_file import DoctrineSteering
from safsim.entities.traffic import Exercise
from safsim.learner.logs.read import tracks_by_driver
from safsim.learner.logs.track import Track
from safsim.learner.neural import calibrate_follower, drive_route, learn_networks, learn_steering
from safsim.learner.route import line_of, turns_of
from safsim.scenarios import load_scenario

SEEDS = FOLDS = 3
VEHICLES = 5_000
SETTLING_STEPS, TIMED_STEPS, ROUNDS = 300, 50, 10

STEERING = {
    "stock follower": lambda tracks, seed: DoctrineSteering(),
    "calibrated follower": lambda tracks, seed: calibrate_follower(tracks),
    "network": lambda tracks, seed: learn_steering(tracks, seed),
    "network, ratio variant": lambda tracks, seed: learn_steering(tracks, seed, "ratio"),
}


def compare_lines(tracks: list[Track]) -> None:
    turning = [track for track in tracks if (line := line_of(track)) and len(turns_of(line)) == 1]
    print(f"{len(turning)} turns of {len(tracks)} vehicles, {FOLDS} folds; mean lateral RMS for each seed")
    stock = None
    for name, learn in STEERING.items():
        errors = np.zeros((SEEDS, len(turning)))
        for seed in range(SEEDS):
            for fold in np.array_split(np.random.default_rng(seed).permutation(len(turning)), FOLDS):
                unseen = {turning[at].run for at in fold}
                steering = learn([track for track in tracks if track.run not in unseen], seed)
                agent = Agent(doctrine_agent().file.model_copy(update={"steering": steering}))
                errors[seed, fold] = [drive_route(agent, turning[at], own_speed=False).lateral_rms for at in fold]
        stock = stock or errors.mean()
        print(f"{name:23} {errors.mean(axis=1).round(2)} m  {errors.mean() / stock:.2f} times the stock follower's")


def compare_costs(tracks: list[Track]) -> None:
    """Both fleets steer for themselves, and are timed in turn so that a busy machine slows them alike."""
    exercises = []
    with tempfile.TemporaryDirectory() as folder:
        for number, agent in enumerate((doctrine_agent(), Agent(learn_networks(tracks)))):
            agent.save(path := Path(folder, f"{number}.json"))
            scenario = load_scenario("city", vehicles=VEHICLES, agents=[path])
            exercises.append(Exercise(scenario.model_copy(update={"steering": "agent"})))

    def seconds(exercise: Exercise, steps: int) -> float:
        start = time.process_time()
        for _ in range(steps):
            exercise.step()
        return time.process_time() - start

    rounds = [[seconds(each, steps) for each in exercises] for steps in (SETTLING_STEPS, *[TIMED_STEPS] * ROUNDS)]
    doctrine, networks = np.median(rounds[1:], axis=0) * 1e9 / (TIMED_STEPS * VEHICLES)
    print(f"a vehicle's step: doctrine {doctrine:.0f} ns, networks {networks:.0f} ns, {networks / doctrine:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, metavar="TRACKS.csv")
    everyone = [track for drives in tracks_by_driver([parser.parse_args().log]).values() for track in drives]
    compare_lines(everyone)
    compare_costs(everyone)
