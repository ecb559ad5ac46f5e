"""The verbs on run folders: run, report and list."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from irt_stan.errors import InputError
from irt_stan.progress import log, shown
from irt_stan.spec.file import SPEC_FILE, read_spec
from irt_stan.spec.section import ReportSpec, Spec
from irt_stan.store.folder import (
    Json,
    locked,
    out_folder,
    publish,
    read_json,
    require_replaceable,
    staged_folder,
    write_json,
)
from irt_stan.store.manifest import input_hashes, is_up_to_date
from irt_stan.toolchain.sources import program_names, source_hash
from irt_stan.workflow.result import Run

if TYPE_CHECKING:
    import pandas as pd

_LISTED = ("label", "method", "engine", "n_persons", "n_items", "n_responses", "seconds")


def run(folder: str | Path, *, force: bool = False, progress: bool = True) -> Run:
    """Carry out `folder/run.toml`, unless its results are up to date and `force` is false.

    A fit that does not converge is saved and returned all the same: see `Run.converged`.
    """
    folder = Path(folder)
    spec = read_spec(folder)
    with shown(progress):
        hashes = _hashes(folder, spec)
        whole = all((folder / name).exists() for name in spec.products())
        if force or not (whole and is_up_to_date(out_folder(folder), hashes)):
            with locked(folder):
                require_replaceable(folder, spec.files())
                _renew(folder, spec, hashes, may_resume=whole and not force)
        else:
            log.info("%s is up to date", folder)
        result = Run(folder)
        if not result.report_path.exists() or _last_report_settings(folder) != spec.report:
            log.info("Drawing the report")
            report(folder)
        for failure in result.summary["failures"]:
            log.warning("Not converged: %s", failure)
    return result


def _renew(folder: Path, spec: Spec, hashes: Json, may_resume: bool) -> None:
    """New results replace the old only with their report, and are kept if drawing it fails."""
    from irt_stan.workflow.execute import execute

    staged = staged_folder(folder)
    if may_resume and is_up_to_date(staged, hashes):
        log.info("Taking up the results of the last attempt")
    else:
        execute(folder, spec, hashes)
    log.info("Drawing the report")
    try:
        _draw(staged, spec.report, spec.report.person_ids)
    except Exception:
        if not out_folder(folder).exists():  # better results with no report than none
            publish(folder)
        raise
    publish(folder)


def _draw(out: Path, settings: ReportSpec, person_ids: bool) -> None:
    from irt_stan.reports.page import write_report
    from irt_stan.store.outputs import read_outputs

    write_report(out, read_outputs(out), person_ids=person_ids)
    manifest = read_json(out, "manifest.json")
    if settings != ReportSpec(**manifest["spec"].get("report", {})):
        manifest["spec"]["report"] = settings.model_dump()
        write_json(out / "manifest.json", manifest)


def report(folder: str | Path, *, person_ids: bool | None = None) -> Path:
    """Rebuild a run's report and figures from its out/, and return the page's path.

    With `person_ids` false they name nobody. By default they do as run.toml's [report] says.
    """
    result = Run(folder)
    has_spec = (result.folder / SPEC_FILE).exists()
    settings = read_spec(result.folder).report if has_spec else _last_report_settings(result.folder)
    with locked(result.folder):
        named = settings.person_ids if person_ids is None else person_ids
        _draw(out_folder(result.folder), settings, named)
    return Run(folder).report_path


def _last_report_settings(folder: Path) -> ReportSpec:
    return ReportSpec(**read_json(out_folder(folder), "manifest.json")["spec"].get("report", {}))


def list_runs(folder: str | Path = "runs") -> pd.DataFrame:
    """A row for `folder` if it is a run, and else for each run directly in it."""
    import pandas as pd

    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"There is no folder {root}. Name the folder that holds your runs.")
    specs = list(root.glob(SPEC_FILE)) or sorted(root.glob(f"*/{SPEC_FILE}"))
    rows = [_describe(path.parent) for path in specs]
    return pd.DataFrame(rows, columns=["run", "status", *_LISTED]).convert_dtypes()


def status_of(folder: Path) -> str:
    return str(_describe(folder)["status"])


def _hashes(folder: Path, spec: Spec) -> Json:
    return input_hashes(folder, spec, {name: source_hash(name) for name in program_names()})


def _describe(folder: Path) -> Json:
    row: Json = {"run": folder.resolve().name, "status": "not run"}
    try:
        spec = read_spec(folder)
    except InputError:
        return row | {"status": "bad run.toml"}
    try:
        summary = Run(folder).summary
        row |= {key: summary.get(key) for key in _LISTED} | {"status": "data missing"}
        fresh = is_up_to_date(out_folder(folder), _hashes(folder, spec))
    except InputError:
        return row
    status = "converged" if summary["converged"] else "not converged"
    return row | {"status": status if fresh else "out of date"}
