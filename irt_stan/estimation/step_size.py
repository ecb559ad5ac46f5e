"""A step size for a posterior that is close to Normal, once its covariance has whitened it.

Every direction then swings with one period, and NUTS turns back at the first tree that spans half
of it. A tuned step takes no account of that, and can leave trees nearly twice as long as needed.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from irt_stan.estimation.stan import Program
from irt_stan.progress import log
from irt_stan.spec.fit import FitSettings

# Trees of 7 and of 15 steps that just pass half a period, which is pi.
_LONG_STEP, _SHORT_STEP = 0.47, 0.22
_FEWEST_PARAMETERS = 100  # with fewer, tuning finds a longer step than these
_LEAST_ACCEPTANCE = 0.6
_TRIAL_DRAWS = 25
_TRIAL_DEPTH = 5  # so that a trial that fails costs little
_SHORTFALL = 0.07  # in a trial's acceptance: about three standard errors


class Untuned(NamedTuple):
    """cmdstanpy's options for chains that need no more warm-up, and the acceptance to expect."""

    options: dict[str, Any]
    acceptance: float


def normal_acceptance(step: float, n_parameters: int) -> float:
    """The energy error is Normal, with a variance of step^4 / 32 for each parameter."""
    return float(2 * ndtr(-(step**2) * np.sqrt(n_parameters / 32) / 2))


def try_normal_step(
    program: Program, settings: FitSettings, start: dict[str, Any]
) -> Untuned | None:
    """None if the posterior takes the step worse than a Normal would, or the user wants tuning."""
    n_parameters = len(start.get("inv_metric", ()))
    if n_parameters < _FEWEST_PARAMETERS or settings.warmup or settings.target_acceptance:
        return None
    is_bearable = normal_acceptance(_LONG_STEP, n_parameters) >= _LEAST_ACCEPTANCE
    step = _LONG_STEP if is_bearable else _SHORT_STEP
    options = {
        "inits": start["inits"],
        "inv_metric": start["inv_metric"],
        "step_size": step,
        "iter_warmup": 0,
        "adapt_engaged": False,
    }
    log.info("Trying a step size")
    trial = program.sample(settings.chains, _TRIAL_DRAWS, max_treedepth=_TRIAL_DEPTH, **options)
    expected = normal_acceptance(step, n_parameters)
    accepted = trial.stats["acceptance_rate"].mean()
    if accepted < expected - _SHORTFALL or trial.stats["diverging"].any():
        return None
    return Untuned(options | {"inits": trial.last}, round(expected, 2))
