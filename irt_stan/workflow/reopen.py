"""A finished fit with its data again, for work that builds on it."""

from pathlib import Path

import xarray as xr

from irt_stan.errors import InputError, some_of
from irt_stan.model.build import prepare
from irt_stan.model.fit import Draws, each_draw
from irt_stan.model.saved import Saved
from irt_stan.responses.load import load_responses
from irt_stan.spec.fit import RunSpec
from irt_stan.spec.section import validated
from irt_stan.store.folder import out_folder, read_json
from irt_stan.store.manifest import input_hashes
from irt_stan.workflow.result import Run


def reopen(folder: Path) -> Saved:
    run = Run(folder)
    if run.summary["kind"] != "fit" or "components" in run.summary:
        raise InputError(f"{folder} is not one fit on one scale. Name a run that is.")
    manifest = read_json(out_folder(folder), "manifest.json")
    spec = validated(RunSpec, manifest["spec"], str(out_folder(folder) / "manifest.json"))
    then, now = manifest["hashes"]["data"], input_hashes(folder, spec, {})["data"]
    if changed := [name for name in now if now[name] != then[name]]:
        raise InputError(
            f"{some_of(changed)} changed after {folder} was fitted. Run `irt-stan run` on it again."
        )
    draws = _blocks(run.posterior["posterior"].to_dataset())
    best = {name: values.mean(axis=(0, 1), keepdims=True) for name, values in draws.items()}
    if "estimate" in run.posterior:
        best = _blocks(run.posterior["estimate"].to_dataset().expand_dims(["chain", "draw"]))
    prepared = prepare(load_responses(spec.data, folder), spec)
    return Saved(spec, prepared, draws, next(each_draw(best)))


def _blocks(group: xr.Dataset) -> Draws:
    return {str(name): own.to_numpy().reshape(*own.shape[:2], -1) for name, own in group.items()}
