"""The verb `export`: a fit's Stan program, data and initial values, for plain cmdstanpy."""

from pathlib import Path

import pandas as pd
from stanio import dump_stan_json

from irt_stan.analysis.comparison.disclosure import personal_values
from irt_stan.analysis.results.ids import person_ids as person_ids_of
from irt_stan.errors import InputError
from irt_stan.estimation.standalone import standalone
from irt_stan.integrate.integrators import fits_one_grid
from irt_stan.model.saved import Saved
from irt_stan.store import guard
from irt_stan.store.manifest import report_settings
from irt_stan.store.tables import as_csv
from irt_stan.workflow.reopen import reopen
from irt_stan.workflow.result import Run, folder_of

_SCRIPT = """from pathlib import Path

from cmdstanpy import CmdStanModel

here = Path(__file__).resolve().parent
model = CmdStanModel(stan_file=here / "model.stan")
given = {{"data": here / "data.json", "inits": str(here / "inits.json"), "seed": {seed}}}
{call}
"""
_SAMPLE = """fit = model.sample(**given, output_dir=here)
print(fit.summary().filter(like="reported_", axis="index").to_string())"""
_MAXIMISE = """search = {"algorithm": "lbfgs", "tol_rel_grad": 1e3}
fit = model.optimize(**given, **search, output_dir=here, sig_figs=12)
print(fit.optimized_params_pd.filter(regex="lp__|reported_").T.to_string(header=False))"""

_README = """# {name}.stan, with its data

`python fit.py` fits it. That needs cmdstanpy and CmdStan 2.37 or later, and nothing else.

| file | holds |
|---|---|
| `model.stan` | the model, whole. {about} |
| `data.json` | {data}, the priors, and rough estimates that only steer the search |
| `inits.json` | initial values |
| `indices.csv` | what each number of each index stands for |

The model is on the logit scale, with a population mean of 0. `reported_difficulty`, by `item`,
and `reported_slope`, by `slope`, are on the scale of the run's own tables{theta}.

Responses are as the model saw them: after any scaling, cuts and clipping, and with scores from 0.
{persons}
"""
_BAYESIAN = {
    "about": "It has the run's posterior, whichever engine sampled that",
    "data": "every person's responses",
    "theta": ". So is\n`reported_theta`, by `person`, and within a person by any `trait`",
}
_MML = {
    "about": "Persons are integrated out, and `lp__` is the log likelihood. To edit a model, "
    "export a run by `hmc`, whose program is much plainer",
    "data": "the patterns of responses",
    "theta": "",
}
_UNNAMED = "Persons are not named here. They are in the order of `person` in the run's posterior."


def export(
    folder: str | Path | Run,
    out: str | Path,
    *,
    person_ids: bool | None = None,
    force: bool = False,
) -> Path:
    """Write a finished fit as plain Stan, which runs under cmdstanpy without irt_stan.

    Args:
        out: the folder to write. Different files in it are kept unless `force` is set.
        person_ids: whether to name the persons. By default only if run.toml's [report] does.

    Returns:
        The path of the program.
    """
    saved, out = reopen(folder := folder_of(folder)), Path(out)
    problem = saved.prepared.problem
    if not (problem.priors or fits_one_grid(problem)):
        raise InputError(
            f"{folder} fits `factors` by mml, which no Stan program does. Fit it with "
            'method = "hmc", and export that.'
        )
    if problem.priors and problem.sample.is_weighted:
        raise InputError(
            f"{folder} has weights, which only a program with persons integrated out takes. Fit it "
            'with method = "mml", or without `weight`, and export that.'
        )
    named = report_settings(folder).person_ids if person_ids is None else person_ids
    files = {out / name: text for name, text in _files(saved, bool(named)).items()}
    remedy = "Name another folder, or overwrite it with --force."
    guard.export(files, force, map(folder.joinpath, saved.spec.files()), remedy)
    return out / "model.stan"


def _files(saved: Saved, name_persons: bool) -> dict[str, str]:
    problem, settings = saved.prepared.problem, saved.spec.fit
    model = standalone(problem, saved.estimate, settings)
    members = model.indices | {"person": problem.persons if name_persons else []}
    if not name_persons:
        members |= {
            index: _without_ids(saved, members[index]) for index in ("group", "coefficient")
        }
    rows = ((index, *each) for index, own in members.items() for each in enumerate(own, 1))
    indices = pd.DataFrame(rows, columns=["index", "number", "name"])
    words = (_BAYESIAN if problem.priors else _MML) | {"persons": "" if name_persons else _UNNAMED}
    return {
        "model.stan": model.program,
        "data.json": dump_stan_json(model.data),
        "inits.json": dump_stan_json(model.inits),
        "indices.csv": as_csv(indices),
        "fit.py": _SCRIPT.format(seed=settings.seed, call=_SAMPLE if problem.priors else _MAXIMISE),
        "README.md": _README.format(name=model.name, **words),
    }


def _without_ids(saved: Saved, names: list[str]) -> list[str]:
    """A level that is somebody's name is as good as an id."""
    persons, ids = saved.prepared.responses.persons, person_ids_of(saved.prepared)
    columns = {each.column for each in saved.prepared.problem.latent.covariates} & {*persons}
    personal = {level for name in columns for level in personal_values(ids, persons[name])}
    return ["" if any(level in name for level in personal) else name for name in names]
