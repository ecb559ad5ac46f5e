import numpy as np
import pytest

import irt_stan

ODD_NAME = "<b>x</b> $a$"


@pytest.fixture(scope="session")
def faulty_run(tmp_path_factory):
    """Unconverged, with a miskeyed item, a reversed person, and ids that are easy to search for."""
    battery = irt_stan.simulate(
        family=["rasch", "logit_normal"], persons=80, testlets=4, items_per_testlet=8, testlet_sd=0
    )
    rows = battery.responses.assign(person="pupil-" + battery.responses["person"])
    miskeyed = battery.items.query("kind == 'logit_normal'")["item"].iloc[0]
    flipped = (rows["item"] == miskeyed) ^ (rows["person"] == "pupil-P07")
    rows["response"] = np.where(flipped, 1 - rows["response"], rows["response"])
    rows["item"] = rows["item"].replace(miskeyed, ODD_NAME)
    rules = [{"where": {"kind": "rasch"}, "family": "rasch"}, {"family": "logit_normal"}]
    short = {"chains": 2, "draws": 40, "max_draws": 40, "engine": "marginal"}
    short["diagnostics"] = {"by": ["person"]}
    return irt_stan.fit(rows, rules, tmp_path_factory.mktemp("faulty"), progress=False, **short)
