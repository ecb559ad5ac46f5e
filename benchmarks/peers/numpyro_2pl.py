"""python numpyro_2pl.py FOLDER: the textbook 2PL on scores.npy, with priors like ours.

It is non-centred and works on the full matrix, with NumPyro's defaults, its single precision
included, and as many chains and draws as irt_stan takes.
"""

import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import sample
from numpyro.distributions import Bernoulli, LogNormal, Normal
from numpyro.infer import MCMC, NUTS

CHAINS, WARMUP, DRAWS = 4, 500, 500


def model(scores: np.ndarray) -> None:
    persons, items = scores.shape
    theta = sample("theta", Normal().expand([persons]))
    mean, sd = sample("difficulty_mean", Normal(0, 5)), sample("difficulty_sd", LogNormal(0, 1))
    difficulty = mean + sd * sample("difficulty_z", Normal().expand([items]))
    typical, spread = sample("slope_mean", Normal(0, 1)), sample("slope_sd", LogNormal(-1, 0.2))
    slope = jnp.exp(typical + spread * sample("slope_z", Normal().expand([items])))
    numpyro.deterministic("difficulty", difficulty)
    numpyro.deterministic("slope", slope)
    sample("scores", Bernoulli(logits=slope * (theta[:, None] - difficulty)), obs=scores)


if __name__ == "__main__":
    numpyro.set_host_device_count(CHAINS)
    folder, started = Path(sys.argv[1]), time.perf_counter()
    run = MCMC(
        NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, num_chains=CHAINS, progress_bar=False
    )
    run.run(jax.random.key(1), np.load(folder / "scores.npy"))
    draws = {name: np.asarray(own) for name, own in run.get_samples(group_by_chain=True).items()}
    seconds = time.perf_counter() - started
    np.savez(folder / "numpyro.npz", seconds=seconds, version=numpyro.__version__, **draws)
