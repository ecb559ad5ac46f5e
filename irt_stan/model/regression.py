"""Covariates of the mean of ability, from the persons' columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from irt_stan.arrays import Floats, Mask
from irt_stan.errors import InputError, some_of, suggestion
from irt_stan.model.problem import Covariate, Regression
from irt_stan.responses.ids import natural_key
from irt_stan.responses.table import find_column
from irt_stan.responses.values import absent, matches, numbers, unambiguous_numbers
from irt_stan.spec.fit import RegressionSpec
from irt_stan.spec.section import Value

_MOST_LEVELS = 50
_LEAST_OWN_SHARE = 1e-4  # of a covariate's SD, that those before it do not explain


def build_regression(
    persons: pd.DataFrame, spec: RegressionSpec, missing: Sequence[Value]
) -> tuple[Regression, list[str]]:
    """Also returns what to tell the user."""
    covariates, notes = [], ["Abilities are drawn towards the mean that their covariates predict."]
    labels = {name.casefold() for name in (*spec.categorical, *spec.reference)}
    for name in {name.casefold(): name for name in spec.columns}.values():
        column = _filled_column(persons, name)
        if column.nunique() < 2:
            raise InputError(
                f"The covariate {name!r} is {column.iloc[0]!r} for everybody. Leave it out."
            )
        if name.casefold() in labels or not np.isfinite(numbers(column)).all():
            covariates += _indicators(column, spec)
            continue
        _require_no_missing_code(column, missing)
        covariates.append(Covariate(str(column.name), "", "", 0.0))
        if 2 < column.nunique() <= 10:
            notes.append(
                f"{name} is taken as a number, with one slope. For a mean at each of its values, "
                "name it in `categorical`."
            )
    values = covariate_values(persons, covariates)
    centres = values.mean(axis=0)
    covariates = [c._replace(centre=float(x)) for c, x in zip(covariates, centres, strict=True)]
    _require_distinct(covariates, values - centres)
    return Regression(covariates, values - centres), notes


def covariate_values(persons: pd.DataFrame, covariates: list[Covariate]) -> Floats:
    values = np.empty((len(persons), len(covariates)))
    for number, each in enumerate(covariates):
        column = _filled_column(persons, each.column)
        if each.level:
            known = [each.reference, *(c.level for c in covariates if c.column == each.column)]
            values[:, number], valid = column == each.level, column.isin(known).to_numpy()
        else:
            values[:, number] = unambiguous_numbers(column, "The covariates")
            valid = np.isfinite(values[:, number])
        if not valid.all():
            need = f"one of {some_of(known)}" if each.level else "a number"
            raise InputError(
                f"The covariate {each.column!r} must be {need}, as in the fit, and is "
                f"{column[~valid].iloc[0]!r} for {column.index[~valid][0]!r}. Correct it."
            )
    return values - [each.centre for each in covariates]


def _filled_column(persons: pd.DataFrame, name: str) -> pd.Series:
    found = find_column(persons, name)
    if found is None:
        raise InputError(
            f"The covariate {name!r} is no column with one value a person. "
            f"{suggestion(name, persons.columns)} Name its table with `persons`, or, if it changes "
            "within a person as a term does, add it to `person`."
        )
    _require_none(persons[found], absent(persons[found]))
    return persons[found]


def _require_no_missing_code(column: pd.Series, missing: Sequence[Value]) -> None:
    """The codes are the responses', so one counts only far from the rest: an age may be 9."""
    value, coded = numbers(column), matches(column, missing)
    if coded.any() and not coded.all():
        rest = value[~coded]
        beyond = np.maximum(value - rest.max(), rest.min() - value)
        _require_none(column, coded & (beyond > np.ptp(rest)))


def _require_none(column: pd.Series, lacking: Mask) -> None:
    if lacking.any():
        spelt = ", ".join(f'"{text}"' for text in column[lacking].unique())
        raise InputError(
            f"The covariate {column.name!r} has no value for {some_of(column.index[lacking], 3)}. "
            f"Fill it in, or leave those persons out with `drop = {{ {column.name} = [{spelt}] }}`."
        )


def _indicators(column: pd.Series, spec: RegressionSpec) -> list[Covariate]:
    name, levels = str(column.name), sorted(column.unique(), key=natural_key)
    if len(levels) > _MOST_LEVELS:
        text = column[np.isnan(numbers(column))]
        why = f", since {text.iloc[0]!r} is no number" if len(text) else ""
        raise InputError(
            f"The covariate {name!r} has {len(levels):,} categories{why}, and may have "
            f"{_MOST_LEVELS}. Correct it, or merge some."
        )
    wanted = {key.casefold(): value for key, value in spec.reference.items()}.get(name.casefold())
    found = levels if wanted is None else list(column[matches(column, [wanted])])
    if not found:
        raise InputError(f"`reference`: no {name} is {wanted!r}. {suggestion(str(wanted), levels)}")
    return [Covariate(name, level, found[0], 0.0) for level in levels if level != found[0]]


def _require_distinct(covariates: list[Covariate], values: Floats) -> None:
    if len(covariates) > len(values) - 2:
        raise InputError(
            f"{len(values):,} persons cannot tell {len(covariates)} coefficients. Use fewer."
        )
    size = np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    own = np.abs(np.diag(np.linalg.qr(values / size, mode="r")))
    if (redundant := own < _LEAST_OWN_SHARE).any():
        raise InputError(
            f"The covariate {covariates[int(redundant.argmax())].name!r} follows from those before "
            "it, so its effect cannot be told from theirs. Leave one out."
        )
