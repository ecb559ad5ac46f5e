"""summary.json, for one fit or for several components fitted apart."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from irt_stan.analysis.results.design_tables import design_summary
from irt_stan.analysis.results.factor_tables import factor_notes
from irt_stan.estimation.fit import Fit
from irt_stan.model.blocks import member_names, point_estimate
from irt_stan.model.build import Prepared
from irt_stan.model.problem import Problem
from irt_stan.spec.fit import RunSpec
from irt_stan.store.folder import Json

_ACROSS_COMPONENTS: dict[Callable[[Iterable[float]], float], tuple[str, ...]] = {
    sum: (
        *("n_persons", "n_items", "n_responses", "n_unscored"),
        *("log_lik", "n_parameters", "aic", "bic", "bic_persons", "divergences", "treedepth_hits"),
    ),
    max: ("max_rhat", "pareto_k", "disagreement"),
    min: ("min_ess_bulk", "min_ess_tail", "min_ebfmi"),
}


def fit_summary(prepared: Prepared, fit: Fit, spec: RunSpec) -> Json:
    problem, theta = fit.problem, fit.estimates["theta"]
    spread, error = float(np.var(theta.mean, ddof=1)), float(np.mean(theta.sd**2))
    testlet_sd = fit.estimates["testlet_sd"].mean.tolist() if problem.latent.testlets else []
    testlets = prepared.responses.testlets()
    figures = {
        "median_sd": float(np.median(theta.sd)),
        "reliability": fit.reliability,
        "reliability_customary": 1 - error / spread if spread > 0 else None,
    } | fit.verdict.figures
    if fit.method == "mml":
        figures |= _criteria(figures["log_lik"] or 0, problem)
    return (
        {
            "converged": fit.verdict.converged,
            "failures": fit.verdict.failures,
            "method": fit.method,
            "approximate": fit.method == "vi",
            "engine": fit.engine,
            "program": fit.program,
            "structure": spec.model.structure,
            "interval": spec.fit.interval,
            "n_persons": len(problem.persons),
            "n_items": len(problem.items.names),
            "n_responses": len(problem.item),
            "n_testlets": 0 if testlets is None else testlets.nunique(),
            "n_unscored": len(prepared.responses.persons) - len(problem.persons),
            "n_parameters": problem.n_parameters,
            "has_exposure": bool(np.any(problem.observed.exposure != 1)),
            "theta_sd": float(fit.estimates["theta_sd"].mean[0]),
            "testlet_sd": dict(zip(problem.latent.testlets, testlet_sd, strict=True)),
            **{name: _finite(value) for name, value in figures.items()},
            "grid": fit.grid
            and {
                "step": fit.grid.step,
                "nodes": list(fit.grid.nodes),
                "strides": fit.grid.all_strides.tolist(),
            },
            "notes": prepared.notes + (factor_notes(fit) if problem.latent.factors else []),
        }
        | _named_blocks(fit)
        | _of_population(fit, spec)
        | design_summary(fit, spec.model.structure)
    )


def _criteria(log_lik: float, problem: Problem) -> Json:
    costs = {"aic": 2, "bic_persons": math.log(len(problem.persons))}
    return {
        name: None if problem.sample.is_weighted else cost * problem.n_parameters - 2 * log_lik
        for name, cost in costs.items()
    }


def _of_population(fit: Fit, spec: RunSpec) -> Json:
    latent, sample, best = fit.problem.latent, fit.problem.sample, point_estimate(fit.estimates)
    figures: Json = {
        "group": latent.indicators[0].column if latent.groups else None,
        "cluster": spec.data.cluster_column if sample.n_clusters else None,
        "n_clusters": sample.n_clusters,
        "weighted": sample.is_weighted,
        "scale_errors": fit.scale_errors._asdict(),
        "scores_at_estimate": fit.method == "mml",
    }
    if latent.covariates:
        explained = fit.estimates["explained_sd"].mean[0] ** 2
        left = latent.group_shares @ best.group_covariances(latent).mean(axis=(1, 2))
        figures["explained_share"] = float(explained / (explained + left))
    if spec.anchors:
        figures["theta_mean"] = float(fit.estimates[latent.block("theta_mean")].mean.mean())
        figures["anchored_to"] = spec.anchors.run
        figures["n_anchors"] = int(fit.problem.items.is_anchor.sum())
    return figures


def _named_blocks(fit: Fit) -> Json:
    latent = fit.problem.latent
    first = {"coefficient": len(latent.indicators) * len(latent.traits)}  # the rest are groups'
    named = {
        block: list(zip(member_names(fit.problem, block), fit.estimates[block].mean, strict=True))
        for block in ("factor_sd", "correlation", "coefficient")
        if block in fit.estimates
    }
    return {
        block: {name: float(value) for name, value in kept}
        for block, pairs in named.items()
        if (kept := pairs[first.get(block, 0) :])
    }


def components_summary(parts: list[Json]) -> Json:
    """Totals and worst cases. What has no meaning across scales is only in `components`."""
    combined = {
        key: combine(part[key] for part in parts)
        for combine, keys in _ACROSS_COMPONENTS.items()
        for key in keys
        if all(part.get(key) is not None for part in parts)
    }
    numbered: list[Json] = [{"component": number} | part for number, part in enumerate(parts, 1)]
    return {
        "converged": all(part["converged"] for part in parts),
        "failures": [f"Part {p['component']}: {text}" for p in numbered for text in p["failures"]],
        **{key: parts[0][key] for key in ("method", "approximate", "structure", "interval")},
        "engine": " and ".join(sorted({part["engine"] for part in parts})),
        "ranked_by": min(part["ranked_by"] for part in parts),
        "weighted": any(part["weighted"] for part in parts),
        "theta_sd": None,
        "testlet_sd": {name: sd for part in parts for name, sd in part["testlet_sd"].items()},
        **combined,
        "notes": [],
        "components": numbered,
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
