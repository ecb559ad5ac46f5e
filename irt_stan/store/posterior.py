"""posterior.nc, as a file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5netcdf
import xarray as xr

from irt_stan.errors import InputError

POSTERIOR_FILE = "posterior.nc"


def write_posterior(out: Path, posterior: xr.DataTree) -> None:
    # Through memory, because HDF5 crashes the process when a disk fills up.
    with h5netcdf.File(buffer := io.BytesIO(), "w") as file:
        for node in posterior.subtree:  # as `to_netcdf` does, which would first import dask
            store = xr.backends.H5NetCDFStore(file, node.path, mode="w", lock=False)
            node.to_dataset(inherit=False).dump_to_store(store)
    (out / POSTERIOR_FILE).write_bytes(buffer.getbuffer())


@contextmanager
def opened_posterior(out: Path) -> Iterator[xr.DataTree]:
    """Values are read only when they are used."""
    try:
        tree = xr.open_datatree(out / POSTERIOR_FILE, engine="h5netcdf")
    except (OSError, ValueError):
        raise InputError(
            f"{out / POSTERIOR_FILE} is missing or damaged. Run `irt-stan run --force` on "
            f"{out.parent}."
        ) from None
    with tree:
        yield tree
