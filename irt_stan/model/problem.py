"""The one description of a model and its data that both engines take."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irt_stan.arrays import Floats, Ints, Mask, Rows
from irt_stan.distinct import distinct_cases
from irt_stan.model.families.likelihood import Likelihood, Observed, extremes
from irt_stan.model.items import Items
from irt_stan.model.latent import Latent
from irt_stan.model.parameters import ItemValues
from irt_stan.model.places import Cycle, Places, batches_of, in_cycles, in_runs
from irt_stan.spec.fit import Priors
from irt_stan.threads import in_threads

_BATCH = 150_000  # with fewer, threads spend their time handing over the interpreter


class Sample(NamedTuple):
    """A row per person. Weights have a mean of 1, and a person in no cluster is one alone."""

    covariates: Floats
    group: Ints
    weight: Floats
    cluster: Ints

    @classmethod
    def plain(cls, count: int) -> "Sample":
        return cls(np.empty((count, 0)), np.zeros(count, int), np.ones(count), np.arange(count))

    @property
    def is_weighted(self) -> bool:
        return bool((self.weight != 1).any())

    @property
    def n_clusters(self) -> int:
        """0 if no two persons share one."""
        count = int(np.count_nonzero(np.bincount(counted := self.cluster[self.weight > 0])))
        return count if count < len(counted) else 0

    def take(self, rows: Ints | Mask) -> "Sample":
        return Sample(*(each[rows] for each in self))  # type: ignore[arg-type]

    def populations(self) -> tuple["Sample", Ints]:
        """One person of each distinct prior, and everybody's place among those."""
        rows = np.column_stack([self.covariates, self.group])
        first, place = distinct_cases(*rows.T)
        return self.take(first), place


class Parameters(NamedTuple):
    """One value of everything but the persons. `items` has each item parameter's values by name.

    `shift` has been taken off abilities and difficulties, so the population's mean is `-shift`.
    Coefficients, and each group's SD over the first group's, have an entry for each trait in turn.
    """

    items: dict[str, Floats]
    theta_sd: float
    testlet_sd: Floats = np.empty(0)
    factor_sd: Floats = np.empty(0)
    correlation: Floats = np.empty(0)  # in the order of `Latent.pairs`
    coefficient: Floats = np.empty(0)
    sd_ratio: Floats = np.empty(0)
    factor_shift: Floats = np.empty(0)
    shift: float = 0.0

    @property
    def difficulty(self) -> Floats:
        return self.items["difficulty"]

    @property
    def slope(self) -> Floats:
        """Those that are free."""
        return self.items.get("slope", np.empty(0))

    @property
    def severities(self) -> Floats:
        """After a 0 for no rater."""
        return np.append(0, self.items.get("severity", ()))

    def logit(self, items: Items) -> float:
        """What counts as one on the scale of ability: 1, unless `normal` items set that scale."""
        steepness = items.steepness(items.values(self.items))[~items.has_free_slope]
        return float(1 / np.median(steepness)) if len(steepness) else 1.0

    def loadings(self, items: Items, latent: Latent) -> Floats:
        """How far each item's ability moves with its testlet's effect."""
        if not (own := items.has_testlet_slope).any():
            return np.ones(len(own))
        values, sd = items.values(self.items), np.append(1, self.testlet_sd)[latent.testlet_of_item]
        return np.where(own, values["testlet_slope"] / values.slope / np.where(own, sd, 1), 1)

    @property
    def trait_sd(self) -> Floats:
        return self.factor_sd if len(self.factor_sd) else np.array([self.theta_sd])

    def blocks(self) -> dict[str, Floats]:
        return self.items | {n: np.atleast_1d(v) for n, v in self._asdict().items() if n != "items"}

    def with_items(self, **values: Floats) -> "Parameters":
        return self._replace(items=self.items | values)

    @property
    def trait_shift(self) -> Floats:
        return self.factor_shift if len(self.factor_shift) else self.shift + 0 * self.trait_sd

    @property
    def group_sds(self) -> Floats:
        """A row per group, and a column per trait."""
        ratio = self.sd_ratio if len(self.sd_ratio) else np.ones(len(self.trait_sd))
        return ratio.reshape(-1, len(self.trait_sd)) * self.trait_sd

    def prior_mean(self, sample: Sample) -> Floats:
        """A row per person, and a column per trait."""
        coefficient = self.coefficient.reshape(-1, len(self.trait_sd))
        return sample.covariates @ coefficient - self.trait_shift

    def prior_sd(self, sample: Sample) -> Floats:
        return self.group_sds[sample.group]

    def group_covariances(self, latent: Latent) -> Floats:
        sd = self.group_sds
        return sd[:, :, None] * latent.matrix(self.correlation) * sd[:, None]

    def unshifted(self) -> "Parameters":
        """The same model, on the scale where the population's mean is 0."""
        return self.with_items(difficulty=self.difficulty + self.shift)._replace(shift=0.0)


class Effects(NamedTuple):
    """The testlet effects, one per person and testlet answered.

    `trait` is the place of the one that it adds to, among the traits, which run person by person.
    `cell` is each response's place among the traits and then the effects.
    """

    person: Ints
    trait: Ints
    testlet: Ints
    cell: Ints


@dataclass(frozen=True)
class Problem:
    """`person`, `item`, `observed` and `rater` have a row per response. No priors means `mml`.

    Raters count from 1, and 0 is none.
    """

    persons: list[str]
    items: Items
    latent: Latent
    priors: Priors | None
    person: Ints
    item: Ints
    observed: Observed
    sample: Sample
    rater: Ints | None = None

    @cached_property
    def is_anchored(self) -> bool:
        return bool(self.items.is_anchor.any())

    @cached_property
    def is_standardised(self) -> Mask:
        """The traits whose slopes are all free, and whose unit therefore comes from their SD."""
        fixed_slopes = np.bincount(self.latent.trait_of_item, ~self.items.has_free_slope)
        return (fixed_slopes == 0) & (not self.is_anchored)

    @property
    def n_traits(self) -> int:
        """Of all persons together."""
        return len(self.persons) * len(self.latent.traits)

    @cached_property
    def trait(self) -> Ints:
        """Each response's place among the traits, which run person by person."""
        if not self.latent.factors:
            return self.person
        return self.person * len(self.latent.traits) + self.latent.trait_of_item[self.item]

    @cached_property
    def by_person(self) -> Places:
        return in_runs(self.person, len(self.persons))

    @cached_property
    def by_item(self) -> Places:
        return in_cycles(self.item, len(self.items.names), self.by_person)

    @cached_property
    def by_trait(self) -> Places:
        return Places(self.trait, self.n_traits) if self.latent.factors else self.by_person

    @property
    def is_complete(self) -> bool:
        """Whether the responses run through a whole table, row by row."""
        return isinstance(self.by_item, Cycle)

    @cached_property
    def batches(self) -> list[slice]:
        """The responses of a few persons each, whose arrays stay in the CPU's cache."""
        return batches_of(self.by_person, _BATCH)

    def totals(
        self, measure: Callable[[slice], Iterable[Floats | Mask]], *by: Places
    ) -> list[Floats]:
        """For each of `by`, a row of sums for each array that `measure` makes of a batch."""

        def of(rows: slice) -> list[Floats]:
            found = [[places.total(own, rows) for places in by] for own in measure(rows)]
            return [*map(np.array, zip(*found, strict=True))]

        sums: list[Floats] = []
        for rows, parts in zip(self.batches, in_threads(of, self.batches), strict=True):
            sums = sums or [np.zeros((len(parts[0]), places.size)) for places in by]
            for places, own, part in zip(by, sums, parts, strict=True):
                own[:, places.span(rows)] += part
        return sums

    def joined(self, measure: Callable[[slice], Floats], dtype: type = float) -> Floats:
        """What `measure` makes of each batch, end to end."""
        found: Floats = np.empty(len(self.item), dtype)
        list(in_threads(lambda rows: np.copyto(found[rows], measure(rows)), self.batches))
        return found

    @cached_property
    def effects(self) -> Effects:
        latent, n_persons = self.latent, len(self.persons)
        if not latent.testlets:
            return Effects(none := np.empty(0, dtype=np.intp), none, none, self.trait)
        section, cell = latent.testlet_of_item[self.item], self.trait.astype(np.intp)
        inside = section > 0
        key, number = np.unique((section * n_persons + self.person)[inside], return_inverse=True)
        cell[inside] = self.n_traits + number
        person, testlet = key % n_persons, key // n_persons - 1
        trait = person * len(latent.traits) + latent.trait_of_testlet[testlet]
        return Effects(person, trait, testlet, cell)

    @property
    def n_parameters(self) -> int:
        """The free ones, apart from the persons' and those of the pooling priors."""
        of_origin = self.is_anchored * len(self.latent.traits)
        return self.items.n_parameters + self.latent.n_parameters + of_origin

    @cached_property
    def version(self) -> Ints:
        """Of each response: its item as its rater marks it. `divmod` by `n_versions` parts them."""
        return self.item if self.rater is None else self.item * self.n_versions + self.rater

    @property
    def n_versions(self) -> int:
        return 1 + len(self.items.raters)

    def severity(self, parameters: Parameters) -> Floats | float:
        """Of each response's rater."""
        return 0.0 if self.rater is None else parameters.severities[self.rater]

    def ability(self, traits: Floats, effects: Floats, given: Parameters | None = None) -> Floats:
        """Behind each response. Without parameters, a testlet's items feel its effect alike."""
        if not self.latent.testlets:
            return self.by_trait.spread(np.asarray(traits, dtype=float))
        cell = self.effects.cell
        if not (given and self.items.has_testlet_slope.any()):
            return np.append(traits, traits[self.effects.trait] + effects)[cell]
        loading = given.loadings(self.items, self.latent)[self.item]
        return traits[self.trait] + loading * np.append(0 * traits, effects)[cell]

    def unweighted(self) -> "Problem":
        return replace(self, sample=self.sample._replace(weight=np.ones(len(self.persons))))

    def of_persons(self, chosen: Mask) -> "Problem":
        kept = self.of_responses(np.flatnonzero(chosen[self.person]))
        return replace(
            kept,
            persons=[name for name, own in zip(self.persons, chosen, strict=True) if own],
            person=(np.cumsum(chosen) - 1)[kept.person],
            sample=self.sample.take(chosen),
        )

    def of_responses(self, rows: Rows | Mask) -> "Problem":
        return replace(
            self,
            person=self.person[rows],
            item=self.item[rows],
            observed=self.observed.take(rows),
            rater=None if self.rater is None else self.rater[rows],
        )

    def by_likelihood(self) -> Iterator[tuple[Likelihood, Ints]]:
        """Each likelihood with its responses."""
        return self.items.by_likelihood(self.item)

    def extremes(self) -> Floats:
        """`at_extreme` of each response."""
        likelihoods = [self.items.likelihoods[number] for number in self.items.likelihood]
        return extremes(likelihoods, self.item, self.observed)

    def log_density(self, eta: Floats, values: ItemValues) -> Floats:
        """Of each response, given its eta."""
        result = np.empty(len(eta))
        for likelihood, rows in self.by_likelihood():
            item = values.take(self.item[rows])
            result[rows] = likelihood.log_density(self.observed.take(rows), eta[rows], item)
        return result
