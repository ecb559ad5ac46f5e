"""The model as its definition reads, by brute force. It shares no code with irt_stan.

`rows` is a table of person, item and response, with persons and items numbered from 0.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, log_expit, log_softmax, logit, logsumexp


@dataclass(frozen=True)
class Item:
    family: str
    testlet: int | None
    difficulty: float
    slope: float = 1.0
    steps: tuple = ()
    sigma: float = 1.0

    def eta(self, ability):
        return self.slope * (ability - self.difficulty)


@dataclass(frozen=True)
class Model:
    theta_sd: float
    testlet_sd: np.ndarray
    items: list


class Binary:
    def log_density(self, item, x, ability):
        return log_expit((2 * x - 1) * item.eta(ability))

    def simulate(self, item, rng, ability):
        return rng.binomial(1, expit(item.eta(ability)))


class PartialCredit:
    def log_probabilities(self, item, ability):
        terms = item.slope * (ability[..., None] - item.difficulty - np.array(item.steps))
        return log_softmax(np.insert(terms.cumsum(axis=-1), 0, 0, axis=-1), axis=-1)

    def log_density(self, item, x, ability):
        return np.choose(x.astype(int), np.moveaxis(self.log_probabilities(item, ability), -1, 0))

    def simulate(self, item, rng, ability):
        return rng.multinomial(1, np.exp(self.log_probabilities(item, ability))).argmax(axis=1)


class LogitNormal:
    def log_density(self, item, x, ability):
        x = np.clip(x, 0.001, 0.999)
        return stats.norm.logpdf(logit(x), item.eta(ability), item.sigma) - np.log(x * (1 - x))

    def simulate(self, item, rng, ability):
        return expit(rng.normal(item.eta(ability), item.sigma))


class Family(NamedTuple):
    distribution: object
    free: tuple = ()  # the fields of Item that it uses, besides the difficulty


FAMILIES = {
    "rasch": Family(Binary()),
    "2pl": Family(Binary(), ("slope",)),
    "pcm": Family(PartialCredit(), ("steps",)),
    "gpcm": Family(PartialCredit(), ("slope", "steps")),
    "logit_normal": Family(LogitNormal(), ("sigma",)),
}


def by_item(model, rows):
    """Each item, with who answered it and what."""
    person, number, response = (rows[name].to_numpy() for name in ("person", "item", "response"))
    for n, item in enumerate(model.items):
        yield item, person[number == n], response[number == n]


def log_density(item, x, ability):
    return FAMILIES[item.family].distribution.log_density(item, x, ability)


def joint_log_lik(model, rows, theta, effect):
    """`effect` has a row per person and a column per testlet."""
    total = 0
    for item, person, x in by_item(model, rows):
        u = 0 if item.testlet is None else effect[person, item.testlet]
        total += log_density(item, x, theta[person] + u).sum()
    return total


class Posterior:
    """Each person's, by the rectangle rule out to 7 SDs in theta and in every testlet effect.

    The spacing is `step` or less, and never above half an SD.
    """

    def __init__(self, model, rows, step=0.1):
        self.theta = step * _offsets(7 * model.theta_sd / step)
        n_persons = rows["person"].max() + 1
        answers = list(by_item(model, rows))
        prior = stats.norm.logpdf(self.theta, 0, model.theta_sd) + np.log(step)
        log_joint = prior + _curves(answers, None, n_persons, self.theta)
        self._moments = []
        for testlet, sd in enumerate(model.testlet_sd):
            finer = int(np.ceil(2 * step / sd))
            spacing = step / finer
            offsets = _offsets(7 * sd / spacing)
            u = spacing * offsets
            weight = spacing * stats.norm.pdf(u, 0, sd)
            # Every theta + u lies on one lattice, so the likelihood is needed only there.
            lattice = finer * np.round(self.theta / step).astype(int)[:, None] + offsets
            nodes, where = np.unique(lattice, return_inverse=True)
            curves = _curves(answers, testlet, n_persons, spacing * nodes)
            peak = curves.max(axis=1, keepdims=True)
            likelihood = np.exp(curves - peak)[:, where] + 1e-300
            sums = likelihood @ (weight[:, None] * u[:, None] ** np.arange(3))
            log_joint = log_joint + peak + np.log(sums[..., 0])
            self._moments.append(sums[..., 1:] / sums[..., :1])
        self.log_lik = logsumexp(log_joint, axis=1)
        self.mass = np.exp(log_joint - self.log_lik[:, None])
        self.mean = self.mass @ self.theta
        self.sd = np.sqrt(self.mass @ self.theta**2 - self.mean**2)

    def quantile(self, probability):
        below = cumulative_trapezoid(self.mass, initial=0)
        return np.array([np.interp(probability, row, self.theta) for row in below])

    def effects(self):
        """Means and SDs, each with a row per person and a column per testlet."""
        mean, square = np.einsum("pg,tpgm->mpt", self.mass, self._moments)
        return mean, np.sqrt(square - mean**2)


def log_lik(model, rows, step=0.1):
    return Posterior(model, rows, step).log_lik.sum()


def _offsets(reach):
    return np.arange(-int(reach) - 1, int(reach) + 2)


def _curves(answers, testlet, n_persons, ability):
    total = np.zeros((n_persons, len(ability)))
    for item, person, x in answers:
        if item.testlet == testlet:
            total[person] += log_density(item, x[:, None], ability)
    return total
