"""Routes that are ordered during an exercise. Each fleet numbers their goals in its own way."""

from collections.abc import Sequence

import numpy as np

from ....scenarios.routes import Routes

Places = tuple[tuple[float, float], ...]
Page = tuple[int, Places, int]  # a route's first goal, its places, and whether to LEAVE or ROAM after them


class RouteBook:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._first_goals: dict[tuple[Places, int], int] = {}

    def goal_for(self, places: Sequence[Sequence[float]], then: int, where: str = "route") -> int:
        key = tuple((x, y) for x, y in places), then
        if key not in self._first_goals:
            self._first_goals[key] = self._routes.add_goals(key[0], where, then=then)
        return self._first_goals[key]

    def pages(self, goals: np.ndarray) -> list[Page]:
        """The routes that any of these goals belong to."""
        pages = [(first, places, then) for (places, then), first in self._first_goals.items()]
        return [page for page in pages if _among(goals, page).any()]

    def translate(self, goals: np.ndarray, pages: Sequence[Page]) -> np.ndarray:
        """Another fleet's goals, as this one numbers them."""
        own = goals.copy()
        for page in pages:
            first, places, then = page
            own[_among(goals, page)] += self.goal_for(places, then) - first
        return own


def _among(goals: np.ndarray, page: Page) -> np.ndarray:
    first, places, _ = page
    return (goals >= first) & (goals < first + len(places))
