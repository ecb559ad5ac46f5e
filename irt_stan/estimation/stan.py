"""Running a compiled program through cmdstanpy, with progress, a deadline and no stray process."""

import contextlib
import errno
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from stanio import dump_stan_json

from irt_stan.arrays import Floats
from irt_stan.errors import FitTimeoutError, IrtStanError
from irt_stan.estimation.coordinates import Point, StanData
from irt_stan.estimation.marginal import Mode, flattened
from irt_stan.estimation.stan_output import Variables, outputs_of, point_of, stats_of, take_rows
from irt_stan.estimation.toolchain.build import executable
from irt_stan.estimation.toolchain.scratch import children_using, kill, watched_folder
from irt_stan.estimation.toolchain.sources import MARGINAL
from irt_stan.estimation.watching import ChainWatch
from irt_stan.model.blocks import Draws
from irt_stan.progress import Meter
from irt_stan.threads import cores, in_threads

_LEAST_FREE_BYTES = 10**5
_DIFFERENCE, _MOST_PROCESSES = 1e-5, 4

# Its messages repeat ours, or give advice that does not apply to these programs.
logging.getLogger("cmdstanpy").addHandler(logging.NullHandler())
logging.getLogger("cmdstanpy").propagate = False


@dataclass(frozen=True)
class Chains:
    """Draws so far, and what it takes to go on from them."""

    draws: Draws
    stats: dict[str, Floats]
    last: list[Point]
    inv_metric: list[Floats]


class Program:
    """A program with its data. Use `running` to get one."""

    def __init__(self, name: str, scratch: Path, seed: int, timeout: float | None) -> None:
        import cmdstanpy  # only now, since `mml` does without

        # On Linux, for the programs that start from now on: a gradient wanders over megabytes.
        os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
        self.name = name
        self.sig_figs: int | None = None  # of draws, if not CmdStan's own
        self._model = cmdstanpy.CmdStanModel(exe_file=executable(name))
        self._scratch, self._data = scratch, str(scratch / "data.json")
        self._seeds = np.random.default_rng(seed)
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or np.inf)

    def set_data(self, data: StanData) -> None:
        # Ten times as fast as write_stan_json, which encodes a number at a time.
        Path(self._data).write_text(dump_stan_json(data), encoding="utf-8")

    def _parameters(self, point: Point) -> Point:
        return point

    def log_density(self, point: Point) -> tuple[float, Floats]:
        """The value, less constants, and the gradient."""
        row = self._model.log_prob(self._parameters(point), self._data, sig_figs=17).to_numpy()[0]
        return float(row[0]), row[1:]

    def find_mode(self, start: Point | None) -> Mode:
        found = self._call(
            "finding the mode",
            self._model.optimize,
            inits=self._parameters(start) if start else 0,
            jacobian=True,
            iter=2000,
            algorithm="lbfgs",
            history_size=30,
            tol_rel_grad=1e3,
            tol_rel_obj=1e2,
            sig_figs=15,
            require_converged=False,
        )
        row = found.optimized_params_np[None, None, :]
        values = outputs_of(found.column_names, row[0, 0])
        return Mode(point_of(found.column_names, row[0, 0]), values, float(row[0, 0, 0]), found)

    def sample(self, chains: int, draws: int, **options: Any) -> Chains:
        if isinstance(options.get("inits"), list):
            options["inits"] = [*map(self._parameters, options["inits"])]
        fit = self._call(
            "sampling",
            self._model.sample,
            rows=chains * draws,
            chains=chains,
            parallel_chains=min(chains, cores()),
            # Or else a build with STAN_THREADS runs them all in one, from one step size.
            force_one_process_per_chain=True,
            iter_sampling=draws,
            show_progress=False,
            sig_figs=self.sig_figs,
            **options,
        )
        outputs, last = [], []
        stats: list[dict[str, Floats]] = []
        for path in map(Path, fit.csv_files):
            rows = take_rows(path)
            outputs.append(outputs_of(fit.column_names, rows[None]))
            stats.append(stats_of(fit.column_names, rows[None]))
            last.append(point_of(fit.column_names, rows[-1]))
        # cmdstanpy gives the metric only of chains that adapted.
        inv_metric = list(fit.inv_metric) if fit.inv_metric is not None else options["inv_metric"]
        return Chains(joined(outputs, axis=0), joined(stats, axis=0), last, inv_metric)

    def approximate(self, draws: int, start: Point | None) -> tuple[Draws, dict[str, Floats]]:
        """Draws from a mean-field approximation as one chain, with both log densities."""
        fit = self._call(
            "approximating",
            self._model.variational,
            inits=self._parameters(start) if start else 0,
            draws=draws,
            # The coordinates are already scaled, so no step size is searched for. Stan's test of
            # convergence often stops far too soon, so it runs for a fixed time.
            adapt_engaged=False,
            eta=0.4,
            iter=2000,
            tol_rel_obj=1e-12,
            eval_elbo=2000,
            elbo_samples=5,
            require_converged=False,
        )
        rows = take_rows(Path(fit.csv_file))[None, 1:]  # the first row is the mean
        return outputs_of(fit.column_names, rows), {"lp": rows[..., 1], "log_q": rows[..., 2]}

    def laplace(self, mode: Mode, draws: int) -> tuple[Draws, dict[str, Floats]]:
        """As `approximate`, from the Normal that has the curvature at the mode."""
        fit = self._call(
            "approximating", self._model.laplace_sample, mode=mode.optimiser_output, draws=draws
        )
        rows = take_rows(Path(fit.csv_file))[None]
        return outputs_of(fit.column_names, rows), {"lp": rows[..., 0], "log_q": rows[..., 1]}

    def _require_time(self, doing: str) -> None:
        if time.monotonic() > self._deadline:
            raise FitTimeoutError(
                f"The fit passed its timeout of {self._timeout:g} s while {doing}. "
                "Raise `timeout`, or try a simpler model."
            )

    def _call(self, doing: str, method: Callable[..., Any], rows: int = 0, **options: Any) -> Any:
        """Runs in a thread, so that this one can watch the clock and take an interrupt."""
        self._require_time(doing)
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        options |= {"output_dir": folder, "seed": int(self._seeds.integers(2**31))}
        meter, watch = Meter(doing, rows), ChainWatch(folder)
        with ThreadPoolExecutor(1) as thread:
            call = thread.submit(method, self._data, **options)
            try:
                while not wait([call], 0.5).done:
                    if rows:
                        watch.look()
                    meter.update(watch.rows)
                    if watch.has_crashed:
                        raise _failure(doing, "A chain was killed, or crashed.")
                    self._require_time(doing)
            finally:
                while not wait([call], 0.05).done:
                    kill(children_using(folder))
        try:
            return call.result()
        except (RuntimeError, ValueError) as error:
            raise _failure(doing, f"It said: {str(error)[:1500]}") from error


class MarginalProgram(Program):
    """Its one parameter is a point's values end to end, which `whiten` can make independent."""

    _root: Floats | None = None

    def curvature(self, point: Point) -> Floats:
        """Minus the Hessian, before `whiten`. Stan's own takes twice the gradients, on one core."""
        centre = flattened(point)
        points = centre + _DIFFERENCE * np.eye(len(centre) + 1, len(centre))
        *moved, gradient = self.gradients(points)
        change = (gradient - np.array(moved)) / _DIFFERENCE
        return (change + change.T) / 2

    def gradients(self, points: Floats) -> Floats:
        """A row for each row of the program's parameter."""
        return np.asarray(self._call("measuring the curvature", self._gradients, points=points))

    def _gradients(self, data: str, points: Floats, output_dir: Path, seed: int) -> Floats:
        """CmdStan takes many points in the form of a file of draws."""
        header = ",".join(f"whitened.{n}" for n in range(1, points.shape[1] + 1))

        def of(part: tuple[int, Floats]) -> Floats:
            path = output_dir / f"points-{part[0]}.csv"
            np.savetxt(path, part[1], "%.17g", ",", header=header, comments="")
            return self._model.log_prob(path, data, sig_figs=17).to_numpy()[:, 1:]

        parts = np.array_split(points, min(cores(), _MOST_PROCESSES, len(points)))
        return np.vstack([*in_threads(of, enumerate(parts))])

    def whiten(self, covariance: Floats) -> None:
        """From the next `set_data` on."""
        self._root = np.linalg.cholesky(covariance)

    def set_data(self, data: StanData) -> None:
        root = self._root
        super().set_data(data if root is None else data | {"n_whitened": len(root), "root": root})

    def _parameters(self, point: Point) -> Point:
        raw, root = flattened(point), self._root
        return {"whitened": raw if root is None else solve_triangular(root, raw, lower=True)}


def _failure(doing: str, detail: str) -> IrtStanError:
    return IrtStanError(
        f"Stan failed while {doing}. Check that memory did not run out, and run again, perhaps "
        f"with another seed or engine. {detail}"
    )


@contextlib.contextmanager
def running(name: str, seed: int, timeout: float | None = None) -> Iterator[Program]:
    with watched_folder() as scratch:
        try:
            yield (MarginalProgram if name == MARGINAL else Program)(name, scratch, seed, timeout)
        except Exception as error:
            # CmdStan does not notice a full disk, and its cut files can fail in any way.
            if shutil.disk_usage(scratch).free < _LEAST_FREE_BYTES:
                raise OSError(errno.ENOSPC, "No space left", str(scratch.parent)) from error
            raise


def joined(parts: Sequence[dict[str, Floats]], axis: int) -> Variables:
    return Variables({n: np.concatenate([part[n] for part in parts], axis=axis) for n in parts[0]})
