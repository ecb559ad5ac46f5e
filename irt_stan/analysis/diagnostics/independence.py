"""Local independence: which items depend on each other, and how much precision that costs.

Dependence makes a score's error variance larger than stated by a design effect, as clusters do in
a survey: 1 plus the dependent pairs' excess correlations, weighted by their information.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from irt_stan.analysis.diagnostics.evidence import FEW_SIMULATIONS, Case, Evidence
from irt_stan.analysis.diagnostics.findings import Diagnosis, Finding, surprise
from irt_stan.analysis.diagnostics.q3 import Pairs, q3_figures, q3_tables
from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.model.places import ALL
from irt_stan.words import counted

_CHECK = "local independence"
_FALSE_DISCOVERIES = 0.05
_LEAST_Q3 = 0.05
_NEGLIGIBLE = 0.01  # of the error variance
NEAR_COPY, SURELY = 0.5, 5.0  # a Q3, and its z


class _Dependence(NamedTuple):
    """`excess` is the design effect less 1."""

    excess: float
    is_real: bool


def local_independence(evidence: Evidence, testlet: Ints) -> Diagnosis:
    """`testlet` numbers each item's, or is negative, whether or not the model has testlets."""
    problem, settings = evidence.problem, evidence.settings
    pairs = Pairs(problem.by_person, problem.by_item, settings.min_shared)
    if not len(pairs.shared):
        why = f"No two items were answered by the same {settings.min_shared} persons."
        return Diagnosis({}, [Finding(_CHECK, "", "not checked", why)])
    together, weight = pairs.within(testlet), _weights(evidence, pairs)
    sign = evidence.sign[pairs.first] * evidence.sign[pairs.second]

    def correlations(case: Case) -> Floats:
        residual = problem.joined(
            lambda rows: evidence.standardised(case.value[rows] - case.expected.mean[rows], rows),
            np.float32,
        )
        return pairs.correlations(residual) * sign

    def figures(both: Floats) -> dict[str, float]:
        q3, stands_out = both[0], _stands_out(both)
        return q3_figures(q3, together, settings.large_q3) | {
            "of_testlets": _excess(q3, together, weight),
            "of_pairs": _excess(q3, stands_out, weight),
        }

    drawn, rows = np.zeros((2, len(weight))), []
    for own in map(correlations, evidence.draws):
        drawn += own / len(evidence.draws)
        rows.append(figures(own))
    made = map(correlations, evidence.simulations())
    found = pd.DataFrame(rows).mean()

    def is_clear(so_far: list[dict[str, float]]) -> bool:
        """Each excess is negligible, or so far beyond chance that a rough SD will do."""
        usual = pd.DataFrame(so_far)[["of_testlets", "of_pairs"]]
        if len(so_far) < FEW_SIMULATIONS:
            return bool((found[usual.columns] - usual.min() < _NEGLIGIBLE / 2).all())
        return all(
            found[name] - usual[name].mean() < _NEGLIGIBLE
            or surprise(found[name], usual[name].to_numpy()) > 3 * settings.surprise
            for name in usual.columns
        )

    by_simulation = evidence.until_clear(map(figures, made), is_clear)
    simulated = pd.DataFrame(by_simulation)

    def dependence(name: str, excess: float) -> _Dependence:
        is_real = surprise(found[name], simulated[name].to_numpy()) > settings.surprise
        is_real &= bool(found[name] - simulated[name].mean() >= _NEGLIGIBLE)
        return _Dependence(max(excess - simulated[name].mean(), 0) * is_real, is_real)

    proposed = _communities(drawn[0], _stands_out(drawn), pairs, len(testlet))
    of_testlets = dependence("of_testlets", found["of_testlets"])
    if (
        not found["mean_in_testlets"] - simulated["mean_in_testlets"].mean()
        > settings.large_q3_excess
    ):
        of_testlets = _Dependence(0, False)
    of_pairs = dependence("of_pairs", _excess(drawn[0], pairs.within(proposed), weight))
    estimated = correlations(evidence.estimates)
    summary = {"estimates": q3_figures(estimated[0], together, settings.large_q3)}
    summary |= {"draw": dict(found), "simulated": dict(simulated.mean())}
    tables = q3_tables(pairs, problem.items.names, estimated, drawn, summary)
    finding = _finding(evidence, of_testlets, of_pairs, tables["q3_pairs"], proposed)
    if "proposed_testlets" in finding.advice:
        label = pd.Series([f"testlet {n + 1}" for n in proposed]).where(proposed >= 0, "")
        tables["proposed_testlets"] = label.to_frame("testlet")
    if pairs.wide.n_eligible > len(pairs.wide.columns):
        some = f" This is from {len(pairs.wide.columns):,} of the items, evenly spread."
        finding = finding._replace(finding=finding.finding + some)
    return Diagnosis(tables, [finding])


def _weights(evidence: Evidence, pairs: Pairs) -> Floats:
    """What each pair adds to the design effect for each unit of its correlation."""
    by_item, case, columns = evidence.problem.by_item, evidence.estimates, pairs.wide.columns
    total = by_item.total(case.predictor.information(case.observed, case.ability(ALL)))
    each = total / by_item.count
    weight = 2 * pairs.shared * np.sqrt(each[pairs.first] * each[pairs.second])
    return weight / total[columns].sum() * pairs.wide.n_eligible / len(columns)


def _excess(q3: Floats, chosen: Mask, weight: Floats) -> float:
    """Over the other pairs, since ability takes up what all have in common."""
    q3 = np.nan_to_num(q3)
    others = np.average(q3[~chosen], weights=weight[~chosen] + 1e-300) if not chosen.all() else 0
    return float(weight[chosen] @ (q3[chosen] - others))


def _stands_out(correlations: Floats) -> Mask:
    q3, z = np.nan_to_num(correlations)
    ranked = np.sort(chance := ndtr(np.median(z) - z))
    # Benjamini and Hochberg's rule.
    is_rare = ranked < _FALSE_DISCOVERIES * np.arange(1, len(z) + 1) / len(z)
    return (chance <= ranked[is_rare].max(initial=-1)) & (q3 > _LEAST_Q3)


def _communities(q3: Floats, linked: Mask, pairs: Pairs, n_items: int) -> Ints:
    """Each item's set of linked items, or -1."""
    if not linked.any():
        return np.full(n_items, -1)
    number = _louvain(q3, linked, pairs, n_items)
    # Beside a far stronger set, modularity merges two that are related. Alone, they come apart.
    for place in range(number.max() + 1):
        inside = pairs.within(np.where(number == place, 0, -1)) & ~np.isnan(q3)
        parts = _louvain(q3, linked & inside, pairs, n_items)
        together = pairs.within(parts)
        if parts.max() > 0 and _is_divided(q3[inside], together[inside], pairs.shared[inside]):
            number = np.where(parts > 0, number.max() + parts, number)
    is_in_set = number >= 0
    number[is_in_set] = pd.factorize(number[is_in_set])[0]
    return number


def _is_divided(q3: Floats, together: Mask, shared: Floats) -> bool:
    """Whether the parts of a set have more of their own than they share, and beyond chance."""
    between = q3[~together].mean()
    return bool(q3[together].mean() - between > max(between, 3 / np.sqrt(shared.mean())))


def _louvain(q3: Floats, linked: Mask, pairs: Pairs, n_items: int) -> Ints:
    import networkx as nx  # only now, since it is slow to load

    graph, number = nx.Graph(), np.full(n_items, -1)
    ends = pairs.first[linked].tolist(), pairs.second[linked].tolist()
    graph.add_weighted_edges_from(zip(*ends, q3[linked], strict=True))
    sets = nx.community.louvain_communities(graph, seed=0)
    for place, members in enumerate(sorted(sorted(own) for own in sets if len(own) > 1)):
        number[members] = place
    return number


def _finding(
    evidence: Evidence,
    of_testlets: _Dependence,
    of_pairs: _Dependence,
    listed: pd.DataFrame,
    proposed: Ints,
) -> Finding:
    latent, stated, first = evidence.problem.latent, evidence.reliability, listed.iloc[0]
    pair = f"{str(first['item'])!r} and {str(first['other_item'])!r}"
    pair += f" (Q3 is {first['q3_at_draw']:.2f})"
    # The given testlets are the better remedy, unless they leave most of it.
    by_testlets = of_testlets.is_real and not latent.testlets
    by_testlets &= 2 * of_testlets.excess >= of_pairs.excess
    is_copy = first["q3_at_draw"] >= NEAR_COPY and first["z"] >= SURELY
    if not (by_testlets or is_copy or (of_pairs.is_real and proposed.max() >= 0)):
        return Finding(_CHECK, "", "ok", "No items have clearly more in common than ability.")
    effect = 1 + (of_testlets if by_testlets else of_pairs).excess
    wider = np.sqrt(effect / (stated + (1 - stated) * effect))
    real = 1 - (1 - stated) * wider**2
    cost = (
        f" So a score's error is about {wider - 1:.0%} larger than stated, and reliability is "
        f"nearer {real:.2f} than {stated:.2f}."
    )
    is_large = wider - 1 >= evidence.settings.large_sd_error
    if by_testlets:
        text = "Items of one testlet have more in common than ability explains." + cost
        advice = 'Use structure = "testlet".'
        advice = "Use `testlet_effects = true`." if latent.factors else advice
    elif is_copy and not is_large:
        text = f"Items {pair} all but repeat each other, so one answer is counted twice."
        advice = "Put them in one testlet, or `drop` one."
    else:
        text = (
            f"The items of {counted(int(proposed.max()) + 1, 'set')} have more in common than "
            f"ability explains, above all {pair}.{cost}"
        )
        how = "`testlet_effects = true`" if latent.factors else 'structure = "testlet"'
        advice = f"Fit a new run with proposed_testlets.csv as `items`, and {how}."
    is_concern = is_large or (is_copy and not by_testlets)
    return Finding(_CHECK, "", "concern" if is_concern else "remark", text, advice)
