"""A module for each kind of run, with a function `carry_out(folder, spec) -> Product`."""

from typing import NamedTuple

import xarray as xr

from irt_stan.store.outputs import Outputs


class Product(NamedTuple):
    """Every summary has `converged`, `failures` and `notes`."""

    outputs: Outputs
    posterior: xr.DataTree | None = None
    cmdstan_version: str | None = None
