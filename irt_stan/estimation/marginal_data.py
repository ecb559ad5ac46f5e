"""The data that stan/marginal.stan takes beside those of the items."""

import numpy as np
from scipy import sparse

from irt_stan.arrays import Floats, Ints, starts, sum_by
from irt_stan.estimation.coordinates import StanData
from irt_stan.integrate.cells import Cells
from irt_stan.integrate.quadrature import STRIP, Grid
from irt_stan.integrate.tables import Table
from irt_stan.model.problem import Problem


def marginal_data(problem: Problem, cells: Cells, grid: Grid) -> StanData:
    blocks, in_section = _blocks(cells)
    is_bifactor = np.array([section.is_bifactor for section in cells.sections])[in_section]
    first_column = starts([block.n_columns for block in blocks])
    return kernel_design(cells, grid) | {
        "n_blocks": len(blocks),
        "likelihood": [block.likelihood.code for block in blocks],
        "equal_slopes": [int(block.equal_slopes) for block in blocks],
        "inflated": [int(block.likelihood.inflated) for block in blocks],
        "block_nodes": kernel_nodes(cells, grid)[in_section],
        "block_step": grid.step * grid.all_strides[in_section],
        "is_bifactor": 1 * is_bifactor,
        "table_start": _positions(cells, grid)[first_column],
        **_versions(problem, blocks, _layers(cells, grid)[in_section], grid),
        "n_scores": sum(len(block.likelihood.scores) for block in blocks),
        "score_start": starts([len(block.likelihood.scores) for block in blocks]),
        "scores": [score for block in blocks for score in block.likelihood.scores],
        "grid_step": grid.step,
        "population": cells.populations.covariates,
        "population_group": problem.latent.sd_of_group[cells.populations.group] + 1,
        "use_kernel": 1,
        "n_whitened": 0,
        "root": np.empty((0, 0)),
    }


def kernel_design(cells: Cells, grid: Grid) -> StanData:
    """What `integrate_persons` takes as data, with the sizes."""
    sections, patterns, position = cells.sections, cells.patterns, _positions(cells, grid)
    forms = _column_sums([section.forms for section in sections], position)
    sums = _column_sums([section.cells for section in sections], position)
    first_form = starts([section.forms.shape[0] for section in sections])
    return {
        "n_forms": first_form[-1],
        "n_form_terms": len(forms[1]),
        "n_cells": patterns.shape[1],
        "n_cell_terms": len(sums[1]),
        "n_persons": patterns.shape[0],
        "n_person_cells": patterns.nnz,
        "n_populations": len(cells.populations.group),
        "sections": (
            _layers(cells, grid) * kernel_nodes(cells, grid),
            starts([len(section.form) for section in sections]),
            [section.is_quadratic + 2 * section.is_bifactor for section in sections],
            grid.all_strides,
        ),
        "forms": forms,
        "cells": sums,
        "form": np.concatenate(
            [section.form + first_form[n] for n, section in enumerate(sections)]
        ),
        "persons": (patterns.indptr, patterns.indices, cells.population, cells.weight),
    }


def kernel_nodes(cells: Cells, grid: Grid) -> Ints:
    """By section. A parabola is read off three nodes, so it takes the smallest grid there is."""
    return np.where([section.is_quadratic for section in cells.sections], STRIP, grid.nodes)


def _layers(cells: Cells, grid: Grid) -> Ints:
    return np.where([section.is_bifactor for section in cells.sections], grid.layers, 1)


def _blocks(cells: Cells) -> tuple[list[Table], Ints]:
    """With each one's section."""
    counts = [len(section.tables) for section in cells.sections]
    blocks = [table for section in cells.sections for table in section.tables]
    return blocks, np.repeat(range(len(counts)), counts)


def _positions(cells: Cells, grid: Grid) -> Ints:
    """Of each column in the table."""
    columns = [section.forms.shape[1] for section in cells.sections]
    return starts(np.repeat(_layers(cells, grid) * kernel_nodes(cells, grid), columns))


def _column_sums(by_section: list[sparse.csr_array], position: Ints) -> tuple[Ints, Ints, Floats]:
    first_column = starts([weights.shape[1] for weights in by_section])
    columns = [weights.indices + first_column[n] for n, weights in enumerate(by_section)]
    return (
        starts(np.concatenate([np.diff(weights.indptr) for weights in by_section])),
        position[np.concatenate(columns)],
        np.concatenate([weights.data for weights in by_section]),
    )


def _versions(problem: Problem, blocks: list[Table], layers: Ints, grid: Grid) -> StanData:
    """Each block's items, with their raters, once for each of its layers."""
    start = starts(layers * np.array([len(block.items) for block in blocks]))
    keys, effects, places, taken = [], [], [], []
    for block, count, first in zip(blocks, layers.tolist(), start, strict=False):
        keys.append(np.repeat(block.items * problem.n_versions + block.raters, count))
        effects.append(np.resize(grid.effect_points() if count > 1 else 0.0, len(keys[-1])))
        places.append((first + count * block.pointwise_item[:, None] + np.arange(count)).ravel())
        pointwise = block.likelihood.as_stan_takes(block.pointwise)
        taken.append(np.array(pointwise[:2], dtype=float).repeat(count, axis=1))
    key, effect = np.concatenate(keys), np.concatenate(effects)
    versions, totals = _totals(problem)
    (item, rater), (response, exposure) = np.divmod(key, problem.n_versions), np.hstack(taken)
    return {
        "block_start": start,
        "n_effect_nodes": grid.layers,
        "effect_nodes": grid.effect_points(),
        "n_versions": len(key),
        "version_item": item + 1,
        "version_rater": rater + 1,
        "version_effect": effect,
        "n_totals": totals.shape[1],
        "totals": totals[np.searchsorted(versions, key)] * np.isclose(effect, 0)[:, None],
        "n_pointwise": len(response),
        "pointwise_start": starts([len(own) for own in places]),
        "pointwise_version": np.concatenate(places) + 1,
        "pointwise_response": response,
        "pointwise_exposure": exposure,
    }


def _totals(problem: Problem) -> tuple[Ints, Floats]:
    """The versions that occur, and a row for each."""
    versions, version = np.unique(problem.version, return_inverse=True)
    weight = problem.sample.weight[problem.person, None]
    parts = [
        (version[rows], weight[rows] * likelihood.totals(problem.observed.take(rows)))
        for likelihood, rows in problem.by_likelihood()
    ]
    totals = np.zeros((len(versions), max(part.shape[1] for _, part in parts)))
    for own, part in parts:
        for column, values in enumerate(part.T):
            totals[:, column] += sum_by(own, values, len(totals))
    return versions, totals
