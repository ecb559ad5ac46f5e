"""A new run's folder, and a run.toml in it that is overwritten only until the user edits it."""

import atexit
import hashlib
import shutil
import tempfile
from pathlib import Path

import tomli_w

from irt_stan.errors import InputError
from irt_stan.spec.file import SPEC_FILE, read_spec
from irt_stan.spec.section import Spec
from irt_stan.store.folder import Json, locked, write_text

_STAMP = "# Written by irt-stan, which will not overwrite it once you edit it. Stamp: "


def run_folder(out: str | Path | None) -> Path:
    if out is not None and Path(out).is_file():
        raise InputError(f"{out} is a file. `out` must name a folder for the run.")
    return scratch_folder() if out is None else Path(out)


def scratch_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="irt_stan-")) / "fit"
    atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    return folder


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
        write_text(path, f"{_STAMP}{stamp(body)}\n{body}")


def _rule_section(rule: Json) -> str:
    return tomli_w.dumps({"items": rule}).replace("[items]\n", "[[items]]\n", 1)


def _was_edited(path: Path) -> bool:
    first, _, body = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return first != _STAMP + stamp(body)


def stamp(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
