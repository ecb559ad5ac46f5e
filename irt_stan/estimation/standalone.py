"""A fit's model as plain Stan with its data, for use without irt_stan."""

from typing import NamedTuple

import numpy as np

from irt_stan.estimation.coordinates import Coordinates, Point, StanData
from irt_stan.estimation.joint import joint_program
from irt_stan.estimation.marginal import HEADROOM
from irt_stan.estimation.marginal_data import marginal_data
from irt_stan.estimation.rough_fit import rough_fit
from irt_stan.estimation.toolchain.sources import JOINT, MARGINAL, as_one_file
from irt_stan.integrate.cells import build_cells
from irt_stan.integrate.grid import choose_grid
from irt_stan.model.blocks import member_names, parameters_of
from irt_stan.model.problem import Parameters, Problem
from irt_stan.model.scale import anchors_unit
from irt_stan.model.units import Units
from irt_stan.spec.fit import FitSettings


class Standalone(NamedTuple):
    """`indices` has the names that each index runs over, but for the persons'."""

    name: str
    program: str
    data: StanData
    inits: Point
    indices: dict[str, list[str]]


def standalone(problem: Problem, estimate: Parameters, settings: FitSettings) -> Standalone:
    """With priors it is the joint engine's program, which has the marginal one's posterior."""
    units = Units(problem)
    problem, estimate = units.standardised(), parameters_of(units.restored(estimate.blocks(), -1))
    rough = rough_fit(problem)
    if problem.priors:
        chosen = joint_program(problem, rough)
        name, data = chosen.name, chosen.data
        inits = chosen.start(np.random.default_rng(settings.seed), 1)["inits"][0]
    else:
        name, coordinates, cells = MARGINAL, Coordinates(problem, rough), build_cells(problem)
        cases, tolerance = [estimate.unshifted()], settings.grid_tolerance / HEADROOM
        grid = choose_grid(problem.items, cells, cases, tolerance)
        data = coordinates.data | marginal_data(problem, cells, grid)
        inits = {"whitened": np.zeros(sum(coordinates.sizes().values()))}
    reported = _as_reported(problem, name, units)
    program = f"{as_one_file(name)}generated quantities {{\n{reported}}}\n"
    return Standalone(name, program, data, inits, _indices(problem, name))


def _as_reported(problem: Problem, program: str, sizes: Units) -> str:
    """The statements that do what model/scale.py does."""
    latent, sloped = problem.latent, problem.items.has_free_slope
    sd, difficulty, log_slope = "theta_sd", "difficulty", "log_slope"
    if program in (JOINT, MARGINAL):
        sd, difficulty = "trait_sd[{}]", "value[ : I]"
        log_slope = f"segment(value, I + 1, {sloped.sum()})"
    units = [
        f"{sd.format(n + 1)} / {latent.fixed_sd[n]}"
        if is_standard
        else str(anchors_unit(problem.items))
        for n, is_standard in enumerate(problem.is_standardised)
    ]
    if sizes.of_ability != 1:
        units = [f"{unit} / {sizes.of_ability}" for unit in units]
    origin = "mean(theta)" if problem.priors else "0"
    if latent.groups and not problem.priors:
        origin = f"{latent.group_covariates[0].tolist()} * coefficient"
    origin = "-origin[1]" if problem.is_anchored else origin
    lines = [f"real reported_unit = {units[0]};", f"real reported_origin = {origin};"]
    by_person, by_item, times = "", "", "* reported_unit"
    if latent.factors:
        mean = "to_matrix(theta, F, P) * rep_vector(1.0 / P, P)"
        lines = [
            f"vector[F] reported_unit = [{', '.join(units)}]';",
            f"vector[F] reported_origin = {'-origin' if problem.is_anchored else mean};",
        ]
        by_person = "[to_array_1d(rep_array(linspaced_int_array(F, 1, F), P))]"
        by_item = f"[{{{', '.join(map(str, latent.trait_of_item + 1))}}}]"
        times = f".* reported_unit[{{{', '.join(map(str, latent.trait_of_item[sloped] + 1))}}}]"

    def located(name: str, size: str, value: str, by: str) -> str:
        moved = f"({value} - reported_origin{by}) ./ reported_unit{by}"
        return f"vector[{size}] reported_{name} = {moved};"

    lines.append(located("difficulty", "I", difficulty, by_item))
    if problem.priors:
        lines.append(located("theta", "P * F" if program == JOINT else "P", "theta", by_person))
    if (sizes.of_item[sloped] != 1).any():
        times += f" .* {sizes.of_item[sloped].tolist()}'"
    if sloped.any():
        lines.append(f"vector[{sloped.sum()}] reported_slope = exp({log_slope}) {times};")
    return "".join(f"  {line}\n" for line in ["// On the scale that the run reports.", *lines])


def _indices(problem: Problem, program: str) -> dict[str, list[str]]:
    items, latent = problem.items, problem.latent
    of_items = {name: own.names for name, own in items.parameters.items()}
    members = {
        "item": items.names,
        "slope": of_items["slope"],
        "testlet": latent.testlets,
        "trait": latent.factors,
        "coefficient": member_names(problem, "coefficient"),
        "group": latent.groups,
    }
    if program in (JOINT, MARGINAL):
        members["value"] = [f"{kind}: {name}" for kind, own in of_items.items() for name in own]
    else:
        members["bend"] = of_items.get("bend", [])
    return members
