"""Plausible values given a latent regression on the persons' attributes, with the items fixed.

A Gibbs sampler draws the regression, with each person's likelihood stood in for by a Normal one.
Each plausible value then comes from their exact posterior under another of those draws.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from irt_stan.analysis.scoring.background import Background
from irt_stan.arrays import Floats, sum_by
from irt_stan.integrate.integrators import score_persons
from irt_stan.integrate.sites import propagate_sites
from irt_stan.model.problem import Parameters, Problem

_WARMUP, _BETWEEN_SITES, _BETWEEN_DRAWS = 120, 40, 10
_PRIOR_PERSONS = 5  # the weight of the run's own covariance
_PRIOR_CLUSTERS, _PRIOR_SHARE = 2, 0.1  # likewise, for the clusters' variance over the persons'


def plausible_values(
    problem: Problem, best: Parameters, terms: Background, traits: Floats, count: int, seed: int
) -> list[Floats]:
    """For theta, and then any factors, each of shape (value, person). `traits` are estimates."""
    chain = _regressions(problem, best, terms, traits, np.random.default_rng([seed, 6]))
    means, covariances = zip(*(next(chain) for _ in range(count)), strict=True)
    # Each draw's means are covariates, which its own case alone picks out.
    picks = np.eye(np.size(means) // len(traits)).reshape(count, traits.shape[1], -1)
    cases = [_case(problem, best, c, p.T) for c, p in zip(covariances, picks, strict=True)]
    typical = _case(problem, best, np.mean(covariances, axis=0), picks.mean(axis=0).T)
    found = score_persons(_with_means(problem, np.hstack(means)), typical, cases, count, seed, 0.5)
    return [each.plausible for each in found]


def _with_means(problem: Problem, means: Floats) -> Problem:
    return replace(problem, sample=problem.sample._replace(covariates=means))


def _case(
    problem: Problem, best: Parameters, covariance: Floats, coefficient: Floats
) -> Parameters:
    sd = np.sqrt(np.diag(covariance))
    return best._replace(
        theta_sd=float(np.sqrt(covariance.mean())),
        factor_sd=sd[: len(best.factor_sd)],
        correlation=(covariance / np.outer(sd, sd))[problem.latent.pairs],
        coefficient=coefficient.ravel(),
    )


def _regressions(
    problem: Problem, best: Parameters, terms: Background, traits: Floats, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Draws of each person's mean, as `covariates` give it, and of the covariance about those."""
    (count, size), design, sample = traits.shape, terms.components, problem.sample
    by_run, ratio = best.prior_mean(sample), best.prior_sd(sample) / best.trait_sd
    weight, sd = np.mean(ratio, axis=1) ** -2, best.trait_sd
    ridge = (0.01 * best.logit(problem.items)) ** 2 * np.eye(size)
    covariance = usual = problem.latent.matrix(best.correlation) * np.outer(sd, sd) + ridge
    unsure = np.linalg.inv((weight * design.T) @ design + np.eye(design.shape[1]))
    parts, shares = (
        np.zeros((1 + len(terms.clusters), count, size)),
        np.full(len(terms.clusters), 0.2),
    )
    for sweep in range(10**6):
        mean = by_run + parts.sum(axis=0)
        if sweep % _BETWEEN_SITES == 0 and sweep < _WARMUP:
            now = _case(problem, best, covariance, np.eye(size))
            given = _with_means(problem, mean + best.trait_shift)
            pull, precision = propagate_sites(given, now, traits.ravel())[0].trait_sites
            pull = pull + precision * mean
        inverse, root = np.linalg.inv(covariance), np.linalg.cholesky(covariance)
        prior = inverse / (ratio[:, :, None] * ratio[:, None])
        posterior = np.linalg.inv(prior + precision[:, None] * np.eye(size))
        drawn = np.matvec(posterior, pull - precision * mean)
        drawn += np.matvec(np.linalg.cholesky(posterior), rng.normal(size=(count, size)))
        residual = drawn + parts[0]
        noise = np.linalg.cholesky(unsure) @ rng.normal(size=(len(unsure), size)) @ root.T
        parts[0] = design @ (unsure @ (weight * design.T) @ residual + noise)
        residual -= parts[0]
        for n, level in enumerate(terms.clusters):
            residual += parts[n + 1]
            known = sum_by(level, weight, 0)[:, None] + 1 / shares[n]
            effect = (
                np.column_stack([sum_by(level, weight * each, 0) for each in residual.T]) / known
            )
            effect += rng.normal(size=effect.shape) @ root.T / np.sqrt(known)
            square = np.sum(effect @ inverse * effect) + _PRIOR_CLUSTERS * _PRIOR_SHARE
            shares[n], parts[n + 1] = (
                square / rng.chisquare(effect.size + _PRIOR_CLUSTERS),
                effect[level],
            )
            residual -= parts[n + 1]
        squares = (residual / ratio).T @ (residual / ratio) + _PRIOR_PERSONS * usual
        covariance = np.atleast_2d(
            scipy.stats.invwishart.rvs(count + _PRIOR_PERSONS, squares, random_state=rng)
        )
        if sweep >= _WARMUP and sweep % _BETWEEN_DRAWS == 0:
            yield by_run + parts.sum(axis=0) + best.trait_shift, covariance
