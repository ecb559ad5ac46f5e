"""Both engines on benchmark-shaped data: divergences, mixing, and which is faster.

python -m benchmarks.shapes [NAME...]
"""

import sys
from typing import NamedTuple

import irt_stan


class Shape(NamedTuple):
    family: str
    persons: int
    items: int
    engines: tuple[str, ...] = ("joint",)


SHAPES = {
    **{
        f"{family}-4x220": Shape(family, 4, 220)
        for family in ("rasch", "2pl", "gpcm", "beta", "logit_normal", "lognormal", "poisson")
    },
    "rasch-6x12000": Shape("rasch", 6, 12_000),
    "poisson-6x12000": Shape("poisson", 6, 12_000),
    "rasch-60x200": Shape("rasch", 60, 200, ("joint", "marginal", "auto")),
    "2pl-134x500": Shape("2pl", 134, 500, ("joint", "marginal", "auto")),
}


def main(names: list[str]) -> int:
    irt_stan.setup()
    print(f"{'shape':20} {'engine':15} converged divergences restarts least ESS  seconds")
    failed = False
    for name in names or SHAPES:
        shape = SHAPES[name]
        boundary = "inflate" if shape.family == "beta" else None
        design = {"testlets": 1, "items_per_testlet": shape.items, "testlet_sd": 0}
        data = irt_stan.simulate(
            family=shape.family, persons=shape.persons, boundary=boundary, **design
        ).responses
        for engine in shape.engines:
            found = irt_stan.fit(
                data, shape.family, boundary=boundary, engine=engine, progress=False
            ).summary
            used = f"auto: {found['engine']}" if engine == "auto" else engine
            ess = min(found["min_ess_bulk"], found["min_ess_tail"])
            print(
                f"{name:20} {used:15} {found['converged']!s:>9} {found['divergences']:11} "
                f"{found['restarts']:8} {ess:9.0f} {found['seconds']:8.1f}",
                flush=True,
            )
            failed |= not found["converged"]
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
