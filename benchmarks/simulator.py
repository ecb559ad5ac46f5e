"""A school battery: 479 items in 14 right-or-wrong testlets and 4 number lines, on six forms.

Testlets are timed, so a pupil answers only the first items of each. Nothing here uses irt_stan.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

_THETA_SD = 0.9
_SCHOOLS, _SCHOOL_SHARE = 80, 0.16
_BINARY_SIZES = [29] * 7 + [28] * 7
_LINE_SIZE, _LINE_SIGMAS = 20, [1.0, 1.2, 0.9, 1.1]
_FORMS = [  # the testlets on each; from 14 on they are number lines
    [0, 1, 2, 3, 14],
    [0, 4, 5, 6, 14, 15],
    [1, 7, 8, 9, 15],
    [4, 7, 10, 11, 16],
    [2, 8, 12, 13, 16, 17],
    [3, 5, 10, 12, 17],
]


class Battery(NamedTuple):
    responses: pd.DataFrame
    theta: pd.Series


class _Testlet(NamedTuple):
    name: str
    sd: float
    difficulty: np.ndarray
    reached: tuple[float, float]  # the mean and SD of the number of items answered
    sigma: float | None = None


def simulate(seed: int = 1, n_persons: int = 5065) -> Battery:
    rng = np.random.default_rng(seed)
    testlets = _testlets(rng)
    school = rng.normal(0, np.sqrt(_SCHOOL_SHARE), _SCHOOLS)
    own = rng.normal(0, np.sqrt(1 - _SCHOOL_SHARE), n_persons)
    names = [f"P{number:05d}" for number in range(n_persons)]
    theta = pd.Series(_THETA_SD * (rng.choice(school, n_persons) + own), names)
    form = rng.integers(len(_FORMS), size=n_persons)
    parts = [
        _answers(rng, testlet, theta[np.array([number in held for held in _FORMS])[form]])
        for number, testlet in enumerate(testlets)
    ]
    return Battery(pd.concat(parts).sort_values(["person", "item"], ignore_index=True), theta)


def _testlets(rng: np.random.Generator) -> list[_Testlet]:
    binary_sds = [*rng.uniform(0.5, 1.3, len(_BINARY_SIZES) - 2), 0.15, 0.3]
    binary = [
        _Testlet(f"B{n:02d}", sd, np.sort(rng.normal(-0.6, 1, size)), (13.9, 6))
        for n, (size, sd) in enumerate(zip(_BINARY_SIZES, binary_sds, strict=True), 1)
    ]
    lines = [
        _Testlet(f"NL{n}", rng.uniform(0.25, 0.6), rng.normal(-2.1, 0.5, _LINE_SIZE), (13, 4), s)
        for n, s in enumerate(_LINE_SIGMAS, 1)
    ]
    return binary + lines


def _answers(rng: np.random.Generator, testlet: _Testlet, theta: pd.Series) -> pd.DataFrame:
    reached = np.maximum(np.round(rng.normal(*testlet.reached, len(theta))), 1)
    person, item = np.nonzero(np.arange(len(testlet.difficulty)) < reached[:, None])
    eta = rng.normal(theta.to_numpy(), testlet.sd)[person] - testlet.difficulty[item]
    if testlet.sigma is None:
        kind, response = "binary", rng.binomial(1, expit(eta)).astype(float)
    else:
        kind, response = "number_line", expit(rng.normal(eta, testlet.sigma)).round(5)
    return pd.DataFrame(
        {
            "person": theta.index[person],
            "item": [f"{testlet.name}_{number + 1:02d}" for number in item],
            "testlet": testlet.name,
            "kind": kind,
            "response": response,
        }
    )
