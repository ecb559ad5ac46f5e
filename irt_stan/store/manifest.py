"""What a run was made from, which tells whether it is up to date."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path

from irt_stan.errors import InputError
from irt_stan.spec import RunSpec
from irt_stan.store.folder import FORMAT_VERSION, Json, out_folder, read_json

_LIBRARIES = ("irt-stan", "cmdstanpy", "arviz", "numpy", "pandas", "scipy", "plotnine")


def input_hashes(folder: Path, spec: RunSpec, programs: dict[str, str]) -> Json:
    """The spec's hash is of its meaning, so comments and layout may change freely."""
    return {
        "data": {name: _file_hash(folder / name) for name in spec.data.files()},
        "spec": hashlib.sha256(spec.model_dump_json(exclude_defaults=True).encode()).hexdigest(),
        "programs": programs,
    }


def is_up_to_date(folder: Path, hashes: Json) -> bool:
    out = out_folder(folder)
    try:
        manifest = read_json(out, "manifest.json")
    except InputError:
        return False
    whole = all((out / name).is_file() for name in manifest["files"])
    return whole and manifest["hashes"] == hashes


def new_manifest(spec: RunSpec, hashes: Json, cmdstan_version: str) -> Json:
    versions = {name: version(name) for name in _LIBRARIES}
    return {
        "format_version": FORMAT_VERSION,
        "hashes": hashes,
        "seed": spec.fit.seed,
        "versions": versions | {"cmdstan": cmdstan_version, "python": platform.python_version()},
        "spec": spec.model_dump(mode="json"),
    }


def _file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Paths in run.toml are relative to that file."
        ) from None
