"""A 2PL by theta-irt or by the Rust mirt, at its defaults: PACKAGE FOLDER FITS."""

import sys
import time
from pathlib import Path

import numpy as np

package, folder, fits = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
scores = np.load(folder / "scores.npy").astype(int)
seconds = np.inf  # the best, so of several fits a warm one
for _ in range(fits):
    started = time.perf_counter()
    if package == "theta":
        import theta

        model = theta.fit(scores, "2PL")
        slope, difficulty = np.asarray(model.a), np.asarray(model.b)
    else:
        import mirt

        found = mirt.fit_mirt(scores, model="2PL", compute_standard_errors=False).model.parameters
        slope, difficulty = found["discrimination"], found["difficulty"]
    seconds = min(seconds, time.perf_counter() - started)
np.savez(folder / f"{package}.npz", seconds=seconds, slope=slope, difficulty=difficulty)
