"""One person's adaptive test: what has been asked, what comes next, and when to stop."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from irt_stan.analysis.adaptive.choice import Gains
from irt_stan.analysis.adaptive.pool import Answer, Pool
from irt_stan.analysis.adaptive.posterior import Posterior
from irt_stan.analysis.adaptive.question import Question
from irt_stan.arrays import Floats, Ints, Mask
from irt_stan.spec.adaptive import AdaptiveSpec

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Design:
    """`domain` is each item's place in `shares`, and `precision` is on the scale of ability."""

    pool: Pool
    spec: AdaptiveSpec
    cost: Floats
    domain: Ints
    shares: Floats
    precision: float | None
    question: Question | None

    def random_for(self, person: str) -> np.random.Generator:
        name = int.from_bytes(hashlib.blake2b(person.encode(), digest_size=8).digest())
        return np.random.default_rng([self.spec.seed, name])


class Administration:
    def __init__(self, design: Design, person: str, available: Mask | bool = True) -> None:
        self.design, self.person, self.posterior = design, person, Posterior(design.pool)
        self.asked, self.answered = np.zeros(len(design.cost), bool), list[int]()
        self.spent = 0.0
        # Each person's own random part of the bank, which caps an item's use with no shared count.
        is_drawn = design.random_for(person).random(len(design.cost)) < design.spec.max_use
        self._eligible = is_drawn & available & (design.shares[design.domain] > 0)

    def record(self, item: int, marks: Sequence[Answer]) -> None:
        """With no marks, the evaluation failed."""
        if marks:
            self.posterior.add(marks)
            self.answered.append(item)
        is_by_exposure = marks and self.design.spec.budget and not self.design.spec.cost
        cost = sum(each.exposure for each in marks) if is_by_exposure else self.design.cost[item]
        self.spent += cost - self.asked[item] * self.design.cost[item]  # a claim was paid for
        self.asked[item] = True

    def stop(self, by_precision: bool = True) -> str | None:
        """Why it is time to, if it is."""
        design, posterior = self.design, self.posterior
        if design.question and design.question.side(self.posterior):
            return "settled"
        if by_precision and design.precision and self.answered:
            variance = posterior.belief.covariance.mean() + posterior.model_error()[0]
            if variance <= design.precision**2:
                return "precision"
        if len(self.answered) >= (design.spec.length or np.inf):
            return "length"
        if not (left := self._eligible & ~self.asked).any():
            return "exhausted"
        return "budget" if design.cost[left].min() > self._funds else None

    def choose(self) -> list[int]:
        design, gains = self.design, Gains(self.posterior)
        count = min(design.spec.batch, (design.spec.length or np.inf) - len(self.answered))
        left, funds, chosen = self._eligible & ~self.asked, self._funds, list[int]()
        while len(chosen) < count and (left := left & (design.cost <= funds)).any():
            if chosen:
                gains.assume(chosen[-1])
            worth = np.where(self._most_owed(left, chosen), gains.of_items() / design.cost, -np.inf)
            chosen.append(item := int(worth.argmax()))
            left[item], funds = False, funds - design.cost[item]
        return chosen

    @property
    def _funds(self) -> float:
        return (self.design.spec.budget or np.inf) * (1 + _ROUNDING) - self.spent

    def _most_owed(self, left: Mask, chosen: list[int]) -> Mask:
        """The items of the domains that are furthest behind their shares."""
        domain, shares = self.design.domain, self.design.shares
        if len(shares) == 1:
            return left
        given = np.bincount(domain[self.answered + chosen], minlength=len(shares))
        owed = (shares / shares.sum() * (given.sum() + 1) - given)[domain]
        return left & (owed >= owed[left].max() - _ROUNDING)
