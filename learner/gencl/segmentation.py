"""Cuts logs into episodes by context. The paper did this by hand; here a context's `needs` say where it applies."""

from collections.abc import Collection, Sequence

import numpy as np

from ...entities.cxbr.contexts import Habits, key_of, walk
from ...entities.cxbr.hierarchy import Hierarchy
from ...entities.programs.assembler import ACTIONS, Listing, assemble
from ...entities.programs.lanes import NO_DRAWS, decide_lanes
from ...entities.programs.rows import LANES
from ...protocol.observation import LIGHT_STATE, YELLOW
from ..closed_loop.course import Drive
from ..closed_loop.episodes import COMPARE_EVERY, Episode, following, logged_episode
from ..logs.track import spells
from .draft import Draft

# By a context's doctrine. Braking for a light, waiting and pulling away takes long, and a gap settles slower still.
EPISODE_STEPS = {"cruise": 160, "turn": 180, "stop": 240, "follow": 400, None: 240}
CHOICE_STEPS = 140  # long enough for a choice to show
SHORTEST_STEPS = 30
RUN_UP_STEPS = (3, 20)  # an episode starts this long before its context can engage
WARM_UP_STEPS = 100  # sensors with memory are replayed from this far back


def replay(listing: Listing, name: str, observations: np.ndarray) -> np.ndarray:
    """The value that a listing gives `name` at each step of observations [columns, steps]."""
    program = assemble(listing | {ACTIONS[0]: name}, ACTIONS[:1])
    steps = observations.shape[1]
    share = -(-steps // LANES)
    # Each lane replays its own stretch of the log.
    at = np.arange(LANES) * share + np.arange(-WARM_UP_STEPS, share)[:, None]
    memory, actions = np.zeros((len(program.memory), LANES), np.float32), np.zeros((len(at), 1, LANES), np.float32)
    for step, indices in enumerate(np.clip(at, 0, steps - 1)):
        observed = np.ascontiguousarray(observations[:, indices])
        decide_lanes(*program.layout, observed, NO_DRAWS, memory, actions[step], 0, LANES)
    return actions[WARM_UP_STEPS:, 0].T.ravel()[:steps]


class Segments:
    """The steps of some drives, end to end, and for each context those at which it could be engaged."""

    def __init__(self, drives: Sequence[Drive], hierarchy: Hierarchy, habits: Habits) -> None:
        self.drives = drives
        self.observations = np.hstack([drive.track.observations() for drive in drives])
        self._ends = np.cumsum([len(drive.track) for drive in drives])
        self._listing = Draft(hierarchy.filled(None), habits).listing()
        self._scales: dict[tuple[str, str], float] = {}
        self.steps = {context.name: EPISODE_STEPS[context.doctrine] for context in walk(hierarchy.contexts)}
        self.applies = {
            context.name: self.where(context.name, self.observations) for context in walk(hierarchy.contexts)
        }
        self.absent = [name for name, applies in self.applies.items() if not applies.any()]
        self._may_matter = dict(self.applies)
        for context in walk(hierarchy.contexts):
            if context.doctrine == "follow":  # a distant leader shows nothing of following, yet may hold one back
                for where, reach in ((self.applies, 1), (self._may_matter, 2)):
                    where[context.name] = where[context.name] & np.hstack(
                        [following(drive, reach=reach) for drive in drives]
                    )
        # An agent that started at a yellow light, or on the way out of a turn, would lack its driver's memory of it.
        self._may_start = (self.observations[LIGHT_STATE] != YELLOW) & (self.sensor("turn_distance") >= 0)

    def where(self, context: str, observations: np.ndarray) -> np.ndarray:
        return replay(self._listing, f"{key_of(context)}_engaged", observations) > 0

    def sensor(self, name: str) -> np.ndarray:
        return replay(self._listing, name, self.observations)

    def scale(self, context: str, sensor: str) -> float:
        """A sensor's typical size where a context applies."""
        if (context, sensor) not in self._scales:
            sizes = np.abs(self.sensor(sensor)[self.applies[context]])
            self._scales[context, sensor] = max(float(np.quantile(sizes, 0.75)), 0.05)
        return self._scales[context, sensor]

    def clear_of(self, contexts: Collection[str]) -> np.ndarray:
        return ~np.any([np.zeros(self._ends[-1], bool), *(self._may_matter[name] for name in contexts)], axis=0)

    def episodes(
        self, context: str, avoiding: Collection[str], count: int, random: np.random.Generator, steps: int = 0
    ) -> list[Episode]:
        """`count` episodes spread over where a context applies; each ends where one of `avoiding` would begin.

        A short log is covered several times, from different starts.
        """
        clear, steps = self.clear_of(avoiding), steps or self.steps[context]
        windows: list[tuple[int, int]] = []
        while len(windows) < count:
            cover = self._cover(self.applies[context], clear, steps, random)
            if not cover:
                break
            windows += [cover[at] for at in random.permutation(len(cover))]
        return [self._episode(*window) for window in sorted(windows[:count])]

    def onsets(self, context: str, most: int, random: np.random.Generator) -> list[Episode]:
        """An episode from just before each moment at which a context could engage, in the driver's own state."""
        windows = self._cover(self.applies[context], self.clear_of(()), CHOICE_STEPS, random, onsets_only=True)
        return [self._episode(*windows[at]) for at in random.permutation(len(windows))[:most]]

    def all_episodes(self, steps: int, random: np.random.Generator) -> list[Episode]:
        """Every sample of every drive, at least once."""
        everywhere = self.clear_of(())
        return [self._episode(*window) for window in self._cover(everywhere, everywhere, steps, random)]

    def _cover(
        self, wanted: np.ndarray, clear: np.ndarray, steps: int, random: np.random.Generator, onsets_only: bool = False
    ) -> list[tuple[int, int]]:
        windows = []
        for begin, end in zip(np.r_[0, self._ends[:-1]], self._ends, strict=True):
            for first, last in begin + spells(clear[begin:end]):
                for onset, release in first + spells(wanted[first:last]):
                    start = max(first, onset - int(random.integers(*RUN_UP_STEPS)))
                    stride = int(random.integers(steps // 4, steps))  # so that each cover has other starts
                    while start == first or start < max(release - SHORTEST_STEPS, onset):
                        earlier = np.flatnonzero(self._may_start[max(first, start - steps // 2) : start + 1][::-1])
                        opens = start - (earlier[0] if len(earlier) else 0)
                        stop = min(opens + steps + 1, last)
                        if stop - opens >= min(SHORTEST_STEPS, end - begin) and stop - opens > COMPARE_EVERY:
                            windows.append((int(opens), int(stop)))
                        if stop >= release or onsets_only:
                            break
                        start, stride = max(opens + stride, start + 1), steps
        return windows

    def _episode(self, start: int, stop: int) -> Episode:
        number = int(np.searchsorted(self._ends, start, side="right"))
        begin = self._ends[number] - len(self.drives[number].track)
        return logged_episode(self.drives[number], start - begin, stop - begin)
