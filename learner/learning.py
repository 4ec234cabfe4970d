"""Logs in, an agent out."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from ..entities.agent import Agent
from ..entities.agent_file import AgentFile, Origin, Source, SteeringModel
from ..entities.cxbr.contexts import walk
from ..entities.cxbr.hierarchy import EmptyContext, Hierarchy, default_hierarchy, load_hierarchy, with_added_contexts
from ..entities.neural.networks import Variant
from ..protocol.documents import Model, validate
from ..protocol.errors import InputError
from .closed_loop.course import Drive
from .cluster.plugins import registered_plugins
from .coverage import coverage_notes
from .evaluation import drives_of, evaluate_on
from .gencl import checkpoint as checkpoints
from .gencl.stages import Device, GenCL
from .gpu import require_gpu
from .logs.options import AS_WRITTEN, Importing
from .logs.read import files_in, only_driver, tracks_by_driver
from .logs.track import Track
from .neural import calibrate_follower, learn_networks, learn_steering, why_no_steering
from .variability import variability
from .workers import Workers, open_workers

UNFINISHED = "unfinished"  # the key in an interrupted agent's settings


class Settings(Model):
    """All that decides which agent comes of some logs. Nothing here depends on the machine or the clock."""

    model: Literal["cxbr", "nn", "idm"] = "cxbr"
    steering: Literal["doctrine", "neural"] = "doctrine"  # a model of "nn" always steers by its network
    variant: Variant = "difference"  # the form of the networks' heading inputs
    seed: int = Field(default=0, ge=0, lt=2**63)
    islands: int = Field(default=8, ge=1, le=1024)
    effort: float = Field(default=1.0, gt=0, le=1000)  # scales each island's work
    device: Device = "cpu"  # a GPU breeds many rules at once, and so finds other agents


class Observer:
    """Hears how learning goes. This one stays silent."""

    def note(self, text: str) -> None:
        """A warning about the agent, which its file keeps too, or about reading a log, or about a wait for workers."""

    def progress(self, share_done: float, doing: str) -> None:
        """Called before each stage."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during evolution. `agent` is the best so far, with doctrine in the contexts not yet reached."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent


def learn(
    logs: str | Path | Sequence[str | Path],
    *,
    driver: str | None = None,
    hierarchy: str | Path | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    cluster_key: str | Path | None = None,
    checkpoint: str | Path | None = None,
    observer: Observer | None = None,
    importing: Importing = AS_WRITTEN,
    **settings: Any,
) -> Agent:
    """Learn an agent from logs of one driver, or folders of them; `settings` are those of `Settings`.

    `cluster` is the address of a Dask scheduler. The result depends on neither that nor `threads`. With `checkpoint`,
    a run that was killed goes on from that file.
    """
    paths = [Path(log) for log in ([logs] if isinstance(logs, str | Path) else logs)]
    if not paths:
        raise InputError("logs", "give at least one")
    chosen, observer = validate(Settings, settings, "settings"), observer or Observer()
    importing = replace(importing, warn=observer.note) if importing.warn is AS_WRITTEN.warn else importing
    material = Material.of(only_driver(tracks_by_driver(paths, driver, importing), paths), paths)
    with open_workers(threads, cluster, cluster_key, observer.note) as workers:
        return Learner(chosen, hierarchy, workers, observer).learn(material, Path(checkpoint) if checkpoint else None)


def source_of(path: Path) -> Source:
    with path.open("rb") as file:
        return Source(file=path.name, sha256=hashlib.file_digest(file, "sha256").hexdigest())


class Material(NamedTuple):
    """One driver's logs, read, so that learning from them needs no file."""

    driver: str
    tracks: list[Track]  # at 10 Hz
    logs: tuple[Source, ...]
    source: str  # what messages call it

    @classmethod
    def of(cls, tracks: list[Track], logs: Sequence[Path], driver: str = "") -> Self:
        return cls(driver or tracks[0].driver, tracks, tuple(map(source_of, files_in(logs))), ", ".join(map(str, logs)))


class Learner:
    def __init__(self, settings: Settings, hierarchy: str | Path | None, workers: Workers, observer: Observer) -> None:
        self.settings, self.workers, self.observer = settings, workers, observer
        self.hierarchy = with_added_contexts(load_hierarchy(hierarchy) if hierarchy else default_hierarchy())
        if settings.device == "cuda":
            if settings.model != "cxbr":
                raise InputError("device cuda", f"only rules evolve on a GPU, and not the model {settings.model}")
            workers.map(require_gpu, [settings.device])

    def varied(self, observer: Observer, **settings: Any) -> "Learner":
        other = copy.copy(self)
        other.observer, other.settings = observer, self.settings.model_copy(update=settings)
        return other

    def learn(self, material: Material, checkpoint: Path | None = None) -> Agent:
        settings, tracks, source = self.settings, material.tracks, material.source
        drives = drives_of(tracks, source)
        cannot_steer = why_no_steering(tracks)
        if cannot_steer and (settings.model == "nn" or settings.steering == "neural"):
            raise InputError(source, f"a network cannot learn to steer from it: {cannot_steer}")
        origin = self._origin(material)
        origin = self._noted(origin, _inferred(tracks, drives))
        origin = self._noted(origin, [] if settings.model == "nn" else coverage_notes(drives))
        tracks = [drive.track for drive in drives]
        # Steering owes nothing to the speed model, so it is begun when that leaves the workers idle.
        to_steer = [] if settings.model == "nn" or cannot_steer else [tracks]
        steering = cache(lambda: self.workers.start(partial(_steering, settings, self.workers), to_steer))
        if settings.model == "cxbr":
            file = self._evolve(material, drives, origin, checkpoint, steering)
        elif settings.model == "idm":
            from .idm import calibrate_idm  # scipy's optimisers take long to import

            self.observer.progress(0, "calibrating IDM")
            steering()
            speed, habits = calibrate_idm(drives, settings.seed)
            file = _file(origin, speed=speed, habits=habits)
        else:
            self.observer.progress(0, "training the networks")
            networks = learn_networks(tracks, settings.seed, settings.variant, self.workers.threads)
            file = _file(origin, speed=networks.speed, habits=networks.habits, steering=networks.steering)
        try:
            if to_steer:
                self.observer.progress(0.96, "learning to steer")
                file = file.model_copy(update={"steering": dict(steering())[0]})
            agent = self._measured(file, drives)
        except KeyboardInterrupt:
            raise self._interrupted(file, "before its steering and its fit were known") from None
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
        return agent

    def gencl_for(self, drives: list[Drive], source: str) -> GenCL:
        chosen = self.settings
        gencl = GenCL(drives, self.hierarchy, chosen.seed, chosen.islands, chosen.effort, chosen.device)
        if not gencl.plan.learned:
            raise InputError(source, "no context applies for 10 s of its driving, so there is nothing to learn")
        return gencl

    def has_made(self, agent: Agent, material: Material) -> bool:
        """Whether an agent is the finished result of these settings on these logs."""
        given = {"driver", "logs", "safsim", "settings"}
        return agent.file.origin.model_dump(include=given) == self._origin(material).model_dump(include=given)

    def digest_of(self, material: Material) -> str:
        """Of all that decides the agent, by which a checkpoint is known."""
        digest = hashlib.sha256((self._origin(material).model_dump_json() + self.hierarchy.model_dump_json()).encode())
        for plugin in registered_plugins():
            digest.update(plugin.source)
        for track in material.tracks:  # one file reads differently with other units, or on a map
            digest.update(track.observations().tobytes() + track["x"].tobytes() + track["y"].tobytes())
        return digest.hexdigest()

    def _origin(self, material: Material) -> Origin:
        return Origin(
            driver=material.driver,
            simulated=all(track.simulated for track in material.tracks),
            logs=material.logs,
            safsim=version("safsim"),
            settings=self.settings.model_dump(),
        )

    def _interrupted(self, file: AgentFile, when: str) -> Interrupted:
        origin = self._noted(file.origin, [f"Learning was interrupted {when}; this is the best so far."])
        origin = origin.model_copy(update={"settings": origin.settings | {UNFINISHED: True}})
        return Interrupted(Agent(file.model_copy(update={"origin": origin})))

    def _noted(self, origin: Origin, notes: Sequence[str]) -> Origin:
        for note in notes:
            self.observer.note(note)
        return origin.model_copy(update={"notes": (*origin.notes, *notes)})

    def _evolve(
        self,
        material: Material,
        drives: list[Drive],
        origin: Origin,
        checkpoint: Path | None,
        on_last_stage: Callable[[], object],
    ) -> AgentFile:
        gencl = self.gencl_for(drives, material.source)
        plan, state = gencl.plan, gencl.first_state
        origin, inputs = self._noted(origin, _unexercised(self.hierarchy, plan.learned)), self.digest_of(material)
        if checkpoint:
            state = checkpoints.resume(state, checkpoint, inputs)
            checkpoints.save(state, checkpoint, inputs)
        try:
            while state.done < len(plan.stages):
                self.observer.progress(plan.share_done(state.done), str(plan.stages[state.done]))
                if state.done == len(plan.stages) - 1:
                    on_last_stage()
                state = gencl.advance(state, self.workers)
                if checkpoint:
                    checkpoints.save(state, checkpoint, inputs)
        except KeyboardInterrupt:
            file = _file(origin, speed=state.draft.base, habits=state.draft.habits)
            raise self._interrupted(file, f"after {state.done} of {len(plan.stages)} stages") from None
        return _file(self._noted(origin, state.notes), speed=state.draft.base, habits=state.draft.habits)

    def _measured(self, file: AgentFile, drives: list[Drive]) -> Agent:
        """The agent with its fit and its driver's variability, both from a replay of the file as it will be saved."""
        result = evaluate_on(Agent.from_json(Agent(file).to_json()), drives)
        fit = {name: value for name, value in result.figures.items() if "rms" in name}
        origin = file.origin.model_copy(update={"fit": fit})
        if not result.figures["finished"] or result.figures.get("collisions"):
            fault = "hits its leader" if result.figures["finished"] else "does not reach the end"
            origin = self._noted(origin, [f"The agent {fault} when it drives its own log."])
        drift = {} if file.speed.kind == "neural" else variability(drives, result.own_drives)
        file = file.model_copy(update={"origin": origin, "habits": file.habits.model_copy(update=drift)})
        return Agent.from_json(Agent(file).to_json())


def _steering(settings: Settings, workers: Workers, tracks: list[Track]) -> SteeringModel:
    """The stock follower turns too late for a person's speed through a turn, and would leave the road."""
    if settings.steering == "neural":
        return learn_steering(tracks, settings.seed, settings.variant, workers.threads)
    return calibrate_follower(tracks)


def _file(origin: Origin, **parts: Any) -> AgentFile:
    return AgentFile(name=origin.driver[:200], origin=origin, **parts)


def _inferred(tracks: list[Track], drives: list[Drive]) -> list[str]:
    if any(track.has("speed_limit") for track in tracks) or not any(drive.track.has("speed_limit") for drive in drives):
        return []
    limits, stops, curves = (
        sum(len(getattr(drive.course, name)) for drive in drives) for name in ("limits", "lights", "turns")
    )
    return [
        f"The log has no road, so one was inferred (limits: {limits}, stops: {stops}, curves: {curves}). Those limits "
        "are the driver's own pace, so the agent keeps close to any limit; --map shows how they treat real ones."
    ]


def _unexercised(hierarchy: Hierarchy, learned: list[EmptyContext]) -> list[str]:
    left = [context for context in walk(hierarchy.contexts) if context not in learned]
    outcomes = {
        "doctrine stands in": [context.name for context in left if context.doctrine],
        "nothing was learned": [
            each.name for each in left if each in hierarchy.contexts and not (each.doctrine or each.contexts)
        ],
    }
    return [
        f"The log never exercised {', '.join(names)}, so {outcome} there."
        for outcome, names in outcomes.items()
        if names
    ]
