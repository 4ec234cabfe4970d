"""Learns a study's agents side by side, and saves each as it ends, so that a study that was stopped can go on."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from ...entities.agent import Agent, load_agent
from ...protocol.documents import Model, from_json
from ...protocol.errors import InputError
from ...protocol.files import read_text, write_whole
from ..gencl.checkpoint import MAX_CHECKPOINT_BYTES
from ..learning import Learner, Material, Observer

CHECKPOINT = "study.checkpoint"
_COSTS = {"cxbr": 6, "nn": 2, "idm": 1}  # roughly, at the default effort


class Order(NamedTuple):
    """One agent to learn."""

    material: Material
    stem: str
    model: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.stem}-{self.model}-seed-{self.seed}"


class _Checkpoint(Model):
    version: Literal[1] = 1
    inputs: str  # a hash of the logs, the settings and safsim's version
    finished: tuple[str, ...] = ()  # the folder may also hold agents of an earlier study


def learn_all(orders: Sequence[Order], learner: Learner, out: Path, overwrite: bool) -> dict[str, Agent]:
    """By the orders' names. The caller removes the checkpoint once the rest of the study is written."""
    materials = {order.stem: order.material for order in orders}.values()
    given = [*map(learner.digest_of, materials), *(order.name for order in orders)]
    checkpoint = _resumed(out / CHECKPOINT, hashlib.sha256(repr(given).encode()).hexdigest(), overwrite)
    paths = {order.name: out / "agents" / f"{order.name}.json" for order in orders}
    agents = {name: load_agent(paths[name]) for name in checkpoint.finished if paths[name].exists()}

    def save_checkpoint() -> None:
        text = _Checkpoint(inputs=checkpoint.inputs, finished=tuple(agents)).model_dump_json()
        write_whole(out / CHECKPOINT, text, overwrite=True)

    save_checkpoint()
    # The longest go first, so that the short ones fill the gaps at the end.
    wanted = sorted((order for order in orders if order.name not in agents), key=lambda order: -_COSTS[order.model])
    observer, cost, spent, said = learner.observer, sum(_COSTS[order.model] for order in wanted), 0, set[str]()
    observer.progress(0, f"learning {len(wanted)} of {len(orders)} agents")
    for number, agent in learner.workers.start(partial(_learn, learner.varied(Observer())), wanted):
        order = wanted[number]
        agent.save(paths[order.name], overwrite=True)
        agents[order.name] = agent
        save_checkpoint()
        for note in [f"{order.material.driver}: {note}" for note in agent.file.origin.notes]:
            if note not in said:
                said.add(note)
                observer.note(note)
        spent += _COSTS[order.model]
        observer.progress(0.9 * spent / cost, f"learned {len(agents)} of {len(orders)} agents")
    return agents


def _resumed(path: Path, inputs: str, overwrite: bool) -> _Checkpoint:
    if path.exists():
        saved = from_json(_Checkpoint, read_text(path, MAX_CHECKPOINT_BYTES), path)
        if saved.inputs == inputs:
            return saved
        if not overwrite:
            raise InputError(path, "is from a study with other logs or settings; repeat that one, or pass --overwrite")
    return _Checkpoint(inputs=inputs)


def _learn(learner: Learner, order: Order) -> Agent:
    return learner.varied(Observer(), model=order.model, seed=order.seed).learn(order.material)
