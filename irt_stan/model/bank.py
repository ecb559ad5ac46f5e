"""An item bank: what a finished run knows of its items and population, without its responses."""

from dataclasses import dataclass

import pandas as pd

from irt_stan.arrays import Ints
from irt_stan.model.fit import Draws
from irt_stan.model.problem import Covariate, Items, Parameters, Structure
from irt_stan.spec.fit import RunSpec


@dataclass(frozen=True)
class Bank:
    """
    Attributes:
        source: the run's folder, for messages.
        rule: each item's place in `spec.items`.
        table: its row of items.csv.
        draws: of every block but the persons', and `estimate` their means or mml's maximum.
    """

    source: str
    spec: RunSpec
    converged: bool
    items: Items
    rule: Ints
    table: pd.DataFrame
    structure: Structure
    covariates: list[Covariate]
    draws: Draws
    estimate: Parameters
