"""Random draws that depend only on the seed, a vehicle's key and a count, and so not on who owns the vehicle."""

import numpy as np

from .compiling import inlined


@inlined
def random_bits(seed: int, key: int, count: int) -> np.uint64:
    """SplitMix64's mixing function (Steele, Lea and Flood 2014), as a generator with no state."""
    bits = (np.uint64(key) * np.uint64(0xD1342543DE82EF95) + np.uint64(count)) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(seed)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def random_below(limit: int, seed: int, key: int, count: int) -> int:
    return int(np.int64(random_bits(seed, key, count) >> np.uint64(1))) % limit


@inlined
def random_share(seed: int, key: int, count: int) -> float:
    """From 0 up to 1."""
    return random_below(1 << 30, seed, key, count) / (1 << 30)
