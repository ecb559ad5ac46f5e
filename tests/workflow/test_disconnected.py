import pandas as pd
import pytest

import irt_stan


def form(name, persons, seed):
    table = irt_stan.simulate(family="rasch", persons=persons, testlets=1, seed=seed).responses
    return table.assign(person=name + table["person"], item=name + table["item"])


FORMS = [form("a", 200, 1), form("b", 150, 2)]
BOTH = pd.concat(FORMS)


def test_unlinked_forms_are_refused_by_name():
    with pytest.raises(irt_stan.InputError, match=r"(?s)2 parts.*'aP001'.*'bT1_1'.*separate"):
        irt_stan.fit(BOTH, "rasch")


@pytest.mark.slow
def test_separate_gives_each_form_the_fit_it_has_alone():
    apart = irt_stan.fit(BOTH, "rasch", method="mml", disconnected="separate")
    alone = irt_stan.fit(FORMS[1], "rasch", method="mml")
    second = apart.persons[apart.persons["component"] == 2]
    assert list(second["theta"]) == list(alone.persons["theta"])
    assert apart.summary["components"][1]["log_lik"] == alone.summary["log_lik"]
    assert apart.summary["n_parameters"] == 14
    assert apart.posterior["component_2/posterior"]["theta"].sizes["person"] == 150


def test_pool_fits_one_population_and_says_so():
    pooled = irt_stan.fit(BOTH, "rasch", method="mml", disconnected="pool")
    assert pooled.summary["n_parameters"] == 13
    assert "one population" in pooled.report_path.read_text()
