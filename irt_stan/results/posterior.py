"""posterior.nc: labelled draws in ArviZ's layout, with what it takes to score new persons."""

from typing import Any

import numpy as np
import xarray as xr

from irt_stan.arrays import Ints
from irt_stan.families import family_named
from irt_stan.model.fit import BLOCKS, Fit, member_names
from irt_stan.model.problem import (
    FIXED,
    Boundaries,
    Covariate,
    Dispersions,
    Factors,
    Items,
    Parameters,
    Structure,
)
from irt_stan.model.rules import rule_names
from irt_stan.spec.fit import ItemRule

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
    if regression := fit.problem.regression:
        structure.coords["covariate"] = np.array(member_names(fit.problem, "coefficient"), object)
        for name, own in zip(
            Covariate._fields, zip(*regression.covariates, strict=True), strict=True
        ):
            structure[f"covariate_{name}"] = ("covariate", list(own))
    return structure


def read_items(
    constants: xr.Dataset, posterior: xr.Dataset, rules: tuple[ItemRule, ...], rule: Ints
) -> Items:
    """`rule` is each item's place in `rules`. What only a fit needs is left empty."""
    count, none = len(rule), np.empty(0, dtype=int)
    of_item = [
        family_named(rules[number].family).likelihood.for_item(rules[number], int(categories) - 1)
        for number, categories in zip(rule, constants["categories"].to_numpy(), strict=True)
    ]
    likelihoods = list(dict.fromkeys(of_item))
    return Items(
        names=_names(constants, "item"),
        rule_names=[rule_names(rules)[number] for number in np.unique(rule)],
        rule=constants["rule_index"].to_numpy(),
        likelihoods=likelihoods,
        likelihood=np.array([likelihoods.index(each) for each in of_item]),
        slope=constants["slope_index"].to_numpy(),
        bend=np.asarray(constants.get("bend_index", np.full((count, 0), FIXED))),
        dispersions=Dispersions(
            _names(posterior, "dispersion_group"),
            constants["dispersion_index"].to_numpy(),
            none,
            [],
            none,
            [],
        ),
        boundaries=Boundaries(
            _names(posterior, "rule_end"),
            np.asarray(constants.get("boundary_index", np.full((count, 2), FIXED))),
            none > 0,
        ),
    )


def read_structure(constants: xr.Dataset, posterior: xr.Dataset) -> Structure:
    """With every SD and correlation as if it were free."""
    testlets, factors = _names(posterior, "testlet"), None
    if names := _names(posterior, "factor"):
        linked, of_item = ~np.eye(len(names), dtype=bool), constants["factor_index"].to_numpy()
        factors = Factors(names, of_item, np.full(len(names), np.nan), 1 * linked, linked, False)
    of_item, count = constants["testlet_index"].to_numpy(), len(testlets)
    return Structure(None, testlets, of_item, np.arange(count), np.full(count, np.nan), factors)


def read_covariates(constants: xr.Dataset) -> list[Covariate]:
    columns = (_names(constants, f"covariate_{name}") for name in Covariate._fields)
    return [Covariate(*row) for row in zip(*columns, strict=True)]


def _names(group: xr.Dataset, name: str) -> list[Any]:
    return group[name].to_numpy().tolist() if name in group.variables else []
