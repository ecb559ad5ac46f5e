"""posterior.nc: labelled draws in ArviZ's layout, with what it takes to score new persons."""

import numpy as np
import xarray as xr

from irt_stan.model.fit import BLOCKS, Fit, member_names
from irt_stan.model.problem import Parameters

_STAT_TYPES = {"diverging": bool, "tree_depth": int, "n_steps": int}


def posterior_groups(fit: Fit) -> dict[str, xr.Dataset]:
    n_chains, n_draws = fit.draws["theta"].shape[:2]
    samples = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    posterior = xr.Dataset(
        {name: _labelled(fit, name, draws, tuple(samples)) for name, draws in fit.draws.items()},
        coords=samples,
    )
    groups = {"posterior": posterior, "constant_data": _item_structure(fit)}
    if fit.sample_stats:
        stats = {
            name: xr.DataArray(values.astype(_STAT_TYPES.get(name, float)), dims=tuple(samples))
            for name, values in fit.sample_stats.items()
        }
        groups["sample_stats"] = xr.Dataset(stats, coords=samples)
    if fit.method == "mml":
        best = {n: fit.estimates[n].mean for n in Parameters._fields if n in fit.estimates}
        groups["estimate"] = xr.Dataset({n: _labelled(fit, n, v, ()) for n, v in best.items()})
    return groups


def _labelled(fit: Fit, block: str, values: np.ndarray, leading: tuple[str, ...]) -> xr.DataArray:
    dimension = BLOCKS[block].dimension
    if block == "factor_theta":
        coords = {"person": fit.problem.persons, "factor": fit.problem.factors.names}
        labels = {name: np.array(own, dtype=object) for name, own in coords.items()}
        shaped = values.reshape(*values.shape[:-1], *map(len, coords.values()))
        return xr.DataArray(shaped, dims=(*leading, *coords), coords=labels)
    if dimension is None:
        return xr.DataArray(values[..., 0], dims=leading)
    names = np.array(member_names(fit.problem, block), dtype=object)
    return xr.DataArray(values, dims=(*leading, dimension), coords={dimension: names})


def _item_structure(fit: Fit) -> xr.Dataset:
    """Each item's place in the blocks of `posterior`. docs/outputs.md gives the codes."""
    items = fit.problem.items
    structure = xr.Dataset(
        {
            "rule_index": ("item", items.rule),
            "categories": ("item", items.categories),
            "slope_index": ("item", items.slope),
            "dispersion_index": ("item", items.dispersions.of_item),
            "testlet_index": ("item", fit.problem.structure.of_item),
        },
        coords={"item": np.array(items.names, dtype=object)},
    )
    if factors := fit.problem.structure.factors:
        structure["factor_index"] = ("item", factors.of_item)
    if items.bend.size:
        structure["bend_index"] = (("item", "category"), items.bend)
    if items.boundaries.names:
        structure["boundary_index"] = (("item", "end"), items.boundaries.of_item)
    return structure
