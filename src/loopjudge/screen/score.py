"""The fitted score: from the features of an episode's latest cycles to the probability of a loop.

`python -m evals.fit` writes the parameters: small decision trees, whose leaves are summed, and the
line that calibrates the sum. A tree is a leaf's value, or [feature, cut, at or below, above].
"""

import functools
import math
from importlib.resources import files
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from loopjudge.screen.chains import FEATURES

PARAMETERS = "score.json"


class Score:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._places = np.array([FEATURES.index(name) for name in parameters["features"]], np.intp)
        self._trees: list[Any] = parameters["trees"]
        self._slope, self._offset = parameters["slope"], parameters["offset"]
        self.floor: float = parameters["floor"]
        """The probability for a run in which nothing is repeated often enough to be scored."""

    def __call__(self, features: NDArray[np.floating]) -> float:
        return 1 / (1 + math.exp(-self._slope * self.total(features) - self._offset))

    def total(self, features: NDArray[np.floating]) -> float:
        values, total = features[self._places].tolist(), 0.0
        for node in self._trees:
            while type(node) is list:
                feature, cut, below, above = node
                node = above if values[feature] > cut else below
            total += node
        return total


@functools.cache
def bundled_score() -> Score:
    return Score(orjson.loads(files("loopjudge.screen").joinpath(PARAMETERS).read_bytes()))
