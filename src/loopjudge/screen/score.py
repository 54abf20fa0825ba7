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
DEPTH = 6


class Score:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self.floor: float = parameters["floor"]
        """The probability for a run in which nothing is repeated often enough to be scored."""

    def __call__(self, features: NDArray[np.floating]) -> float:
        logit = self._parameters["slope"] * self.total(features) + self._parameters["offset"]
        return 1 / (1 + math.exp(-logit))

    def total(self, features: NDArray[np.floating]) -> float:
        """All trees are walked at once. A node's two children are neighbours."""
        places, cuts, children, values = self._nodes
        nodes = np.arange(len(self._parameters["trees"]))
        for _ in range(DEPTH):
            nodes = children[nodes] + (features[places[nodes]] > cuts[nodes])
        return float(values[nodes].sum())

    @functools.cached_property
    def _nodes(self) -> list[NDArray[Any]]:
        """For each, its feature, cut, first child and value. A leaf is its own child."""
        places = [FEATURES.index(name) for name in self._parameters["features"]]
        nodes, rows = list(self._parameters["trees"]), []
        for number, node in enumerate(nodes):  # it grows as it is read
            if isinstance(node, list):
                rows.append((places[node[0]], node[1], len(nodes), 0.0))
                nodes += node[2:]
            else:
                rows.append((0, math.inf, number, node))
        return [np.array(column) for column in zip(*rows, strict=True)]


@functools.cache
def bundled_score() -> Score:
    return Score(orjson.loads(files("loopjudge.screen").joinpath(PARAMETERS).read_bytes()))
