"""What an entity type says about a body. The numbers are those of SISO-REF-010; the sizes are typical, not listed."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

Kind = Literal[
    "other", "platform", "munition", "life form", "environmental", "cultural feature", "supply", "radio", "expendable",
    "sensor",
]  # fmt: skip
Domain = Literal["other", "land", "air", "surface", "subsurface", "space"]
KINDS, DOMAINS = get_args(Kind), get_args(Domain)
USUAL_KINDS: tuple[Kind, ...] = ("other", "platform", "life form")  # traffic should not brake for smoke or a shell
PLATFORM, LIFE_FORM = KINDS.index("platform"), KINDS.index("life form")
LAND, AIR, SURFACE, SUBSURFACE = range(1, 5)

_ANY = slice(None)
_SIZES = (  # kind, domain, categories, and length and width in m; a later row overrides an earlier one
    (_ANY, _ANY, _ANY, (1.0, 1.0)),
    (slice(PLATFORM + 1), _ANY, _ANY, (4.5, 1.8)),
    (LIFE_FORM, _ANY, _ANY, (0.6, 0.6)),
    (PLATFORM, LAND, [1, 4], (7.9, 3.66)),  # tanks, self-propelled artillery
    (PLATFORM, LAND, [2, 3, 8, 9], (6.8, 3.0)),  # armoured fighting and utility vehicles, tracked utility vehicles
    (PLATFORM, LAND, [6], (4.8, 2.2)),  # small wheeled utility vehicles
    (PLATFORM, LAND, [7, 83, 84], (8.0, 2.4)),  # large ones, and single-unit trucks
    (PLATFORM, LAND, [80], (2.2, 0.8)),  # motorcycles
    (PLATFORM, LAND, [82], (12.0, 2.5)),  # buses
    (PLATFORM, LAND, [85, 86], (16.5, 2.5)),  # multiple-unit trucks
    (PLATFORM, AIR, _ANY, (15.0, 12.0)),
    (PLATFORM, slice(SURFACE, SUBSURFACE + 1), _ANY, (60.0, 10.0)),
)
_TABLE = np.zeros((len(KINDS) + 1, len(DOMAINS) + 1, 256, 2), np.float32)  # the last of each is any unlisted code
for _kind, _domain, _categories, _size in _SIZES:
    _TABLE[_kind, _domain, _categories] = _size


def kind_of(types: np.ndarray) -> np.ndarray:
    return types >> 56


def domain_of(types: np.ndarray) -> np.ndarray:
    return types >> 48 & 0xFF


def category_of(types: np.ndarray) -> np.ndarray:
    return types >> 24 & 0xFF


def is_of(types: np.ndarray, kinds: Sequence[Kind], domains: Sequence[Domain] = ()) -> np.ndarray:
    """Whether each is of one of the kinds, and of one of the domains if any are given."""
    matches = np.isin(kind_of(types), [KINDS.index(kind) for kind in kinds])
    return matches & np.isin(domain_of(types), [DOMAINS.index(domain) for domain in domains]) if domains else matches


def is_on_land(types: np.ndarray) -> np.ndarray:
    """A munition's domain is its target's. One that gives no type at all is taken for a car."""
    return (domain_of(types) <= LAND) & (kind_of(types) != KINDS.index("munition"))


def is_land_vehicle(types: np.ndarray) -> np.ndarray:
    return is_on_land(types) & (kind_of(types) <= PLATFORM)


def sizes(types: np.ndarray) -> np.ndarray:
    """A length and a width for each."""
    return _TABLE[kind_of(types).clip(max=len(KINDS)), domain_of(types).clip(max=len(DOMAINS)), category_of(types)]


def type_text(code: int) -> str:
    """Such as 1.1.225.1.1.3.0."""
    kind, domain, high, low, *rest = code.to_bytes(8)
    return ".".join(map(str, (kind, domain, high << 8 | low, *rest)))
