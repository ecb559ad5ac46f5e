"""The verb `fit`: write a run.toml from keywords, and carry it out."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from irt_stan.errors import InputError, suggestion
from irt_stan.spec.file import SPEC_FILE, read_spec
from irt_stan.spec.fit import DataSpec, FitSettings, ItemRule, ModelSpec, RegressionSpec, RunSpec
from irt_stan.spec.section import ReportSpec, Section, Spec, validated
from irt_stan.store.folder import Json, locked, write_text
from irt_stan.workflow.result import Run
from irt_stan.workflow.runs import run

if TYPE_CHECKING:
    import pandas as pd

type Source = str | Path | pd.DataFrame

_SECTIONS: dict[str, type[Section]] = {
    "data": DataSpec,
    "items": ItemRule,
    "model": ModelSpec,
    "regression": RegressionSpec,
    "fit": FitSettings,
    "report": ReportSpec,
}
_GIVEN_WHOLE = ("label", "priors", "leaderboard", "diagnostics", "domains", "anchors", "dif")
_TABLES = {"path": "responses", "persons": "persons", "items": "items"}
_STAMP = "# Written by irt-stan, which will not overwrite it once you edit it. Stamp: "


def fit(
    data: Source,
    family: str | Sequence[Mapping[str, Any]],
    out: str | Path | None = None,
    *,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Fit a model to a long or wide table: a DataFrame, or the path of a file.

    Args:
        family: one family for all items, or a list of item rules as in run.toml.
        out: the run's folder. Without one, the results last until Python exits.
        force: fit again even if up to date, and overwrite an edited run.toml.
        settings: `label`, `priors`, `leaderboard`, `diagnostics`, `domains`, `anchors`, `dif`,
            and any key of [data], [[items]], [model], [regression], [fit] or [report]. `persons`
            and `items` are DataFrames or paths.
    """
    folder = run_folder(out)
    spec = sectioned({"path": data} | settings)
    rules = [{"family": family}] if isinstance(family, str) else list(family)
    shared = spec.pop("items", {})
    spec["items"] = [shared | dict(rule) for rule in rules]
    frames = place_tables(spec["data"], folder)
    if anchors := spec.get("anchors"):
        given = anchors if isinstance(anchors, Mapping) else {"run": anchors}
        if (earlier := given.get("run")) is not None:
            place = earlier.folder if isinstance(earlier, Run) else earlier
            spec["anchors"] = {**given, "run": relative_path(place, folder)}
    checked = validated(RunSpec, spec, "settings")
    for name, text in frames.items():
        write_text(folder / name, text)
    write_spec(folder, checked, force)
    return run(folder, force=force, progress=progress)


def run_folder(out: str | Path | None) -> Path:
    if out is not None and Path(out).is_file():
        raise InputError(f"{out} is a file. `out` must name a folder for the run.")
    return scratch_folder() if out is None else Path(out)


def scratch_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="irt_stan-")) / "fit"
    atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    return folder


def sectioned(settings: Mapping[str, Any]) -> Json:
    """Flat keywords, sorted into the sections of run.toml. None means not given."""
    home = {key: name for name, section in _SECTIONS.items() for key in section.model_fields}
    spec: Json = {}
    for key, value in settings.items():
        if key not in (known := [*home, *_GIVEN_WHOLE]):
            raise InputError(f"There is no setting {key!r}. {suggestion(key, known)}")
        if value is not None:
            (spec.setdefault(home[key], {}) if key in home else spec)[key] = value
    return spec


def data_spec(data: Source, settings: Mapping[str, Any]) -> DataSpec:
    """For data that belong to no run. Its paths are from the working directory."""
    given = {"path": data, **settings}
    for name, text in place_tables(given, Path()).items():
        write_text(path := scratch_folder() / name, text)
        given |= {key: str(path) for key in _TABLES if given.get(key) == name}
    return validated(DataSpec, given, "settings")


def place_tables(data: Json, folder: Path) -> dict[str, str]:
    """Make the tables in [data] paths relative to `folder`. Returns the files to write there."""
    files: dict[str, str] = {}
    for key in _TABLES.keys() & data.keys():
        data[key] = place_table(data[key], _TABLES[key], folder, files)
    return files


def place_table(table: object, noun: str, folder: Path, files: dict[str, str]) -> str:
    """Its path from `folder`. A DataFrame's text is added to the `files` to write there."""
    if isinstance(table, str | Path):
        if not Path(table).is_file():
            raise InputError(f"There is no file {table}. Check the path.")
        return relative_path(table, folder)
    text = _as_csv(table)
    # Named for its content, so that it can overwrite no file of the user's.
    files[name := f"{noun}-{_stamp(text)}.csv"] = text
    return name


def relative_path(path: str | Path, folder: Path) -> str:
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()


def _as_csv(table: object) -> str:
    import pandas as pd

    from irt_stan.responses.formats import with_index_as_columns

    if not isinstance(table, pd.DataFrame):
        raise InputError(f"A table must be a DataFrame or a path, not a {type(table).__name__}.")
    # A merge makes floats of whole-number ids, and 1.0 would not match 1 in another table.
    return with_index_as_columns(table).to_csv(
        index=False, lineterminator="\n", float_format=lambda x: str(x).removesuffix(".0")
    )


def write_spec(folder: Path, spec: Spec, force: bool) -> None:
    path = folder / SPEC_FILE
    if path.exists() and not force and _was_edited(path):
        raise InputError(
            f"{path} has been written or edited by hand. Carry it out with `irt-stan run`, choose "
            "another folder, or overwrite it with --force."
        )
    settings = spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if path.exists() and not force and (before := read_spec(folder).kind) != spec.kind:
        raise InputError(f"{folder} holds a {before} run. Choose another folder, or use --force.")
    rules = settings.pop("items", [])
    # Rules as [[items]] sections, which are easier to extend than the writer's inline form.
    sections = [tomli_w.dumps(settings), *(_rule_section(rule) for rule in rules)]
    body = "\n".join(sections)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):  # or else it could describe the results of another process
        write_text(path, f"{_STAMP}{_stamp(body)}\n{body}")


def _rule_section(rule: Json) -> str:
    return tomli_w.dumps({"items": rule}).replace("[items]\n", "[[items]]\n", 1)


def _was_edited(path: Path) -> bool:
    first, _, body = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return first != _STAMP + _stamp(body)


def _stamp(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
