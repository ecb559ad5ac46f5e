"""What repeated trials of an item say, with no model."""

import numpy as np
import pandas as pd
import scipy

from irt_stan.arrays import Floats

_TRIES = np.r_[1:11, 20, 50, 100]


def pass_rates(successes: Floats, trials: Floats) -> pd.DataFrame:
    """For one person's items: the chance that any of k tries succeeds, and that all do.

    Each is a mean over the items with k trials or more, for as long as those are half of them.
    """
    rows = []
    for k in _TRIES[np.median(trials) >= _TRIES]:
        tries = scipy.stats.hypergeom(trials[trials >= k], successes[trials >= k], k)
        rows.append((k, 1 - tries.pmf(0).mean(), tries.pmf(k).mean(), np.sum(trials >= k)))
    return pd.DataFrame(rows, columns=["k", "pass_at_k", "pass_hat_k", "n_items"])
