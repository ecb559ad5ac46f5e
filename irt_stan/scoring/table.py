"""Scores as a table, with the columns of persons.csv."""

import numpy as np
import pandas as pd

from irt_stan.errors import InputError
from irt_stan.model.bank import Bank
from irt_stan.model.fit import Draws, spaced_draws
from irt_stan.model.problem import Parameters
from irt_stan.results.estimate_tables import person_table
from irt_stan.scoring.abilities import Scores, score_abilities
from irt_stan.scoring.newcomers import Newcomers
from irt_stan.scoring.profiles import score_profiles

_MOST_DRAWS = 1000


def score_table(new: Newcomers, bank: Bank, n_plausible: int, seed: int) -> pd.DataFrame:
    problem, interval, draws = new.problem, bank.spec.fit.interval, _finite(bank)
    most = min(draws["difficulty"].shape[1], _MOST_DRAWS // 2)
    if not 0 <= n_plausible <= most:
        raise InputError(f"`plausible_values` must be from 0 to {most}, for this run's draws.")
    if factors := problem.structure.factors:
        suffixes = ["", *(f"_{name}" for name in factors.names)]
        found = score_profiles(problem, draws, n_plausible, seed, interval)
    else:
        best, cases = bank.estimate, spaced_draws(draws, _MOST_DRAWS)
        if bank.covariates and not problem.regression:
            pooled = np.sqrt(np.mean(draws["explained_sd"] ** 2))
            best, *cases = (_without_covariates(case, pooled) for case in (best, *cases))
        suffixes, found = [""], [score_abilities(problem, best, cases, n_plausible, seed, interval)]
    more = pd.concat([_columns(*pair) for pair in zip(found, suffixes, strict=True)], axis=1)
    return person_table(
        new.responses, new.persons, problem.person, found[0].estimate, more.iloc[:, 4:]
    )


def _finite(bank: Bank) -> Draws:
    if not all(np.isfinite(block).all() for block in bank.draws.values()):
        raise InputError(
            f"Some parameters of {bank.source} have no finite estimate. Mend what its report "
            "names, or fit it by hmc."
        )
    return bank.draws


def _without_covariates(case: Parameters, explained_sd: float) -> Parameters:
    return case._replace(theta_sd=np.hypot(case.theta_sd, explained_sd), coefficient=np.empty(0))


def _columns(scores: Scores, suffix: str) -> pd.DataFrame:
    columns = dict(zip(("theta", "sd", "lower", "upper"), scores.estimate, strict=True))
    columns |= {f"pv{number}": own for number, own in enumerate(scores.plausible, 1)}
    return pd.DataFrame(columns).add_suffix(suffix)
