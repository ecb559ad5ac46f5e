"""Correlated factors: each person's Normal posterior, averaged over draws of the items."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from irt_stan.arrays import Floats
from irt_stan.integrate.factors.curves import build_curves
from irt_stan.integrate.factors.propagation import propagate
from irt_stan.integrate.scores import Scores
from irt_stan.integrate.streams import normal_streams
from irt_stan.model.estimate import Estimate, tails
from irt_stan.model.problem import Parameters, Problem

_MOST_DRAWS = 100
_NODES, _REACH = 281, 7  # in SDs of the factor
_TOLERANCE = 1e-5


def score_profiles(
    problem: Problem, cases: Sequence[Parameters], n_plausible: int, seed: int, interval: float
) -> list[Scores]:
    """For the mean of the factors, and then for each."""
    factors, curves = problem.latent, build_curves(problem)
    count = len(factors.traits)
    numbers = np.linspace(0, len(cases) - 1, min(max(_MOST_DRAWS, n_plausible), len(cases)))
    reported = np.vstack([np.full(count, 1 / count), np.eye(count)])
    mean, square = np.zeros((2, len(problem.persons), count + 1))
    plausible, sites = [], None
    picked = (np.arange(n_plausible) + 0.5) * len(numbers) // max(n_plausible, 1)
    for turn, number in enumerate(numbers.astype(int)):
        case = cases[number]
        values, prior = problem.items.values(case.items), curves.prior(factors, case)
        grids = [np.linspace(-_REACH, _REACH, _NODES) * sd for sd in _widest(case, problem)]
        grids = [grid - shift for grid, shift in zip(grids, case.trait_shift, strict=True)]
        log_likelihoods = curves.log_likelihoods(grids, values, case.testlet_sd)
        found = propagate(curves, grids, log_likelihoods, prior, sites, _TOLERANCE)
        sites, centre = found.sites, found.mean[curves.pattern]
        variance = np.einsum("rf,pfg,rg->pr", reported, found.covariance, reported)[curves.pattern]
        mean += centre @ reported.T / len(numbers)
        square += ((centre @ reported.T) ** 2 + variance) / len(numbers)
        if turn in picked:
            noise = normal_streams(problem.persons, seed, range(turn * count, (turn + 1) * count))
            root = np.linalg.cholesky(found.covariance + 1e-10 * np.eye(count))[curves.pattern]
            plausible.append((centre + np.einsum("pfg,gp->pf", root, noise)) @ reported.T)
    sd, drawn = np.sqrt(square - mean**2), np.reshape(plausible, (n_plausible, *mean.shape))
    both = np.array([mean, sd, *(mean + z * sd for z in ndtri(tails(interval)))])
    return [Scores(Estimate(*both[..., n]), drawn[..., n]) for n in range(count + 1)]


def _widest(case: Parameters, problem: Problem) -> Floats:
    """By factor, an SD whose grid reaches every person's prior."""
    farthest = np.abs(case.prior_mean(problem.sample) + case.trait_shift).max(axis=0)
    return case.group_sds.max(axis=0) + farthest / _REACH
