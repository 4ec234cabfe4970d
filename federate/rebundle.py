"""Remakes the bundled agents, each learned from one scripted stand-in: `python -m safsim.federate.rebundle`."""

import tempfile
from pathlib import Path

from ..entities.traffic.operated.stand_in import STYLES
from ..learner import learn
from ..scenarios import load_scenario
from ..scenarios.loading import BUNDLED_FOLDER
from .launcher import run_exercise


def main() -> None:
    scenario = load_scenario("training-drive")
    for style in STYLES:
        name = f"stand-in-{style}"
        operator = scenario.operators[0].model_copy(update={"name": name, "stand_in": style})
        with tempfile.TemporaryDirectory() as folder:
            recording = Path(folder, f"{name}.mcap")
            run_exercise(scenario.model_copy(update={"operators": (operator,)}), lockstep=True, record=recording)
            learn(recording).save(BUNDLED_FOLDER / f"{name}.json", overwrite=True)
        print(f"Remade {name}")


if __name__ == "__main__":
    main()
