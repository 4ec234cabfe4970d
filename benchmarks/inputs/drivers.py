"""Simulated drivers, and their tidy logs. A seed draws both the driver's habits and the road.

They share no code or formula with safsim's models. Each aims for a wandering speed, plans even braking for what is
ahead, follows by Helly's linear rule, and works the pedal late and unsteadily.
"""

import math
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

STEP_S = 0.1
SIGHT_M = 100.0
YELLOW_S = 3.0
FORESIGHT_S = 0.9
TURN_RADIUS_M = 15.0
LIMITS = (8.3, 13.9, 13.9, 16.7)  # m/s


class Driver:
    def __init__(self, seed: int) -> None:
        draw = np.random.default_rng([seed, 0]).uniform
        self.share_of_limit = draw(0.9, 1.15)
        self.throttle, self.braking = draw(1.2, 2.4), draw(1.3, 2.4)  # m/s^2
        self.hardest_stop = draw(2.5, 4.0)  # m/s^2: a yellow light that needs more is run
        self.cornering = draw(1.8, 3.2)  # m/s^2 sideways
        self.headway_s, self.standing_gap_m = draw(1.0, 1.9), draw(2.0, 4.0)
        self.speed = self.position = 0.0
        self._intended = deque([0.0] * int(draw(3, 6)))  # a reaction time's worth
        self._pedal = self._whim = 0.0

    def cruise(self, limit: float) -> float:
        wanted = limit * self.share_of_limit * (1 + 0.03 * self._whim)
        return self.throttle * math.tanh((wanted - self.speed) / 4)

    def slow_to(self, speed: float, metres: float) -> float:
        """The acceleration that a place ahead allows. It is seldom harder than even braking would be."""
        room = max(metres - self.speed * FORESIGHT_S, 0.0)
        in_time = min(math.sqrt(speed**2 + 2 * self.braking * room), speed + room / 2)
        even = (speed**2 - self.speed**2) / (2 * max(room, self.speed, 0.5))
        return max((in_time - self.speed) / 1.2, min(1.1 * even, 0.0))

    def follow(self, gap: float, lead_speed: float) -> float:
        wanted_gap = self.standing_gap_m + self.headway_s * (1 + 0.12 * self._whim) * self.speed
        return 0.65 * (lead_speed - self.speed) + 0.12 * (gap - wanted_gap)

    def move(self, intended: float, random: np.random.Generator) -> None:
        self._whim += -0.005 * self._whim + 0.1 * random.normal()  # of unit spread, over 20 s
        self._intended.append(max(min(intended, self.throttle), -6.0))
        self._pedal += 0.4 * (self._intended.popleft() - self._pedal) + 0.03 * random.normal() * (self.speed > 1)
        before, self.speed = self.speed, max(self.speed + self._pedal * STEP_S, 0.0)
        self.position += (before + self.speed) / 2 * STEP_S


class Block(NamedTuple):
    """A stretch of road, with a light, a turn or both near its end."""

    end: float  # m along the road
    limit: float
    line: float  # m; NaN without a light
    trigger_m: float  # the light turns yellow when the driver is this near
    red_s: float
    turn: float  # m, of its middle
    angle: float  # rad; 0 without a turn


def city_log(path: str | Path, kilometres: float = 15, seed: int = 0, road_seed: int = 0) -> Path:
    """Lights, turns and limits. Another `road_seed` gives the same driver another drive."""
    driver, random, rows = Driver(seed), np.random.default_rng([seed, 1, road_seed]), []
    x = y = heading = 0.0
    for block in _blocks(random, 1000 * kilometres):
        yellow_at, stops = math.inf, False
        half_arc, corner_speed = TURN_RADIUS_M * abs(block.angle) / 2, math.sqrt(driver.cornering * TURN_RADIUS_M)
        while (position := driver.position) < block.end:
            t, to_line, to_turn = len(rows) * STEP_S, block.line - position, block.turn - position
            row = {"t": t, "x": x, "y": y, "heading": heading, "speed": driver.speed, "speed_limit": block.limit}
            intended = driver.cruise(block.limit)
            if 0 <= to_line <= SIGHT_M:
                if to_line <= block.trigger_m and yellow_at == math.inf:
                    yellow_at = t
                    stops = driver.speed**2 / (2 * to_line) < driver.hardest_stop * random.normal(1, 0.05)
                age = t - yellow_at
                state = "green" if not 0 <= age < YELLOW_S + block.red_s else "yellow" if age < YELLOW_S else "red"
                row |= {"light_distance": to_line, "light_state": state}
                if stops and state != "green":
                    intended = min(intended, driver.slow_to(0.0, to_line - 2.5))
            if block.angle and 0 <= to_turn <= SIGHT_M:
                row |= {"turn_distance": to_turn, "turn_angle": block.angle}
            if block.angle and to_turn > 0:
                intended = min(intended, driver.slow_to(corner_speed, to_turn - half_arc))
            rows.append(row)
            driver.move(intended, random)
            covered = driver.position - position
            if abs(to_turn) < half_arc:
                heading = math.remainder(heading + math.copysign(covered / TURN_RADIUS_M, block.angle), math.tau)
            x, y = x + covered * math.cos(heading), y + covered * math.sin(heading)
    return _write(rows, path, seed, road_seed)


def following_log(path: str | Path, minutes: float = 12, seed: int = 0, road_seed: int = 0) -> Path:
    """Behind a leader who changes speed every half minute or so, and sometimes stops."""
    driver, random, rows = Driver(seed), np.random.default_rng([seed, 2, road_seed]), []
    rear, lead_speed, aim = 6.0, 0.0, 12.0
    for step in range(round(60 * minutes / STEP_S)):
        gap = rear - driver.position
        rows.append({"t": step * STEP_S, "speed": driver.speed, "lead_gap": gap, "lead_speed": lead_speed})
        driver.move(driver.follow(gap, lead_speed), random)
        if random.random() < STEP_S / 25:
            aim = random.uniform(5, 22) if random.random() < 0.85 else 0.0
        lead_speed += 1.1 * math.tanh((aim - lead_speed) / 3) * STEP_S
        rear += lead_speed * STEP_S
    return _write(rows, path, seed, road_seed)


def _blocks(random: np.random.Generator, metres: float) -> Iterator[Block]:
    end, limit = 0.0, LIMITS[1]
    while end < metres:
        end += random.uniform(250, 550)
        limit = random.choice(LIMITS) if random.random() < 0.4 else limit
        kind = random.choice(["light", "turn", "both"], p=[0.55, 0.3, 0.15])
        line = math.nan if kind == "turn" else end - 60
        trigger_m = random.uniform(15, 90) if random.random() < 0.75 else -1.0
        angle = 0.0 if kind == "light" else random.choice([-1, 1]) * random.uniform(1.1, 1.9)
        yield Block(end, limit, line, trigger_m, random.uniform(8, 25), end - 35, angle)


def _write(rows: list[dict], path: str | Path, seed: int, road_seed: int) -> Path:
    table = pl.DataFrame(rows, infer_schema_length=None)
    table = table.select(pl.lit(f"simulated-{seed}").alias("driver"), pl.lit(road_seed).alias("run"), pl.all())
    table.write_csv(path, float_precision=3)
    return Path(path)
