"""A run's folder. `out/` is only ever replaced whole, by one process at a time."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from irt_stan.errors import InputError, IrtStanError

FORMAT_VERSION = 1
OUT = "out"
_NEW, _OLD, _LOCK = ".out-new", ".out-old", ".out-lock"

type Json = dict[str, Any]


def out_folder(folder: Path) -> Path:
    """Where the last good results are: aside, if a run was killed in the act of replacing them."""
    aside = not (folder / OUT).exists() and (folder / _OLD).exists()
    return folder / (_OLD if aside else OUT)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise IrtStanError(f"Another process is working in {folder}. Wait for it to end.") from None
    with lock:
        if out_folder(folder).name == _OLD:
            (folder / _OLD).rename(folder / OUT)
        yield


def require_replaceable(folder: Path, inputs: Iterable[str] = ()) -> None:
    out = folder / OUT
    if out.is_symlink():
        raise InputError(f"{out} is a link, and would be replaced. Link the run's folder instead.")
    for name in inputs:
        if (folder / name).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{name} is in {out}, which a run replaces. Move it out of there.")
    marks = [out / "manifest.json", out / "summary.json"]
    is_a_runs = any(path.is_file() and b'"format_version"' in path.read_bytes() for path in marks)
    if out.exists() and any(out.iterdir()) and not is_a_runs:
        raise InputError(f"{out} holds files that no run wrote, and would be replaced. Move it.")


def staged_folder(folder: Path) -> Path:
    """Where new results wait for their report."""
    return folder / _NEW


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """The staged folder, empty, which is kept only if the block ends well. Hold the lock."""
    shutil.rmtree(new := staged_folder(folder), ignore_errors=True)
    new.mkdir()
    try:
        yield new
    except BaseException:
        shutil.rmtree(new, ignore_errors=True)
        raise


def publish(folder: Path) -> None:
    """The staged folder becomes `out/`. Hold the lock."""
    new, old, out = staged_folder(folder), folder / _OLD, folder / OUT
    for path in (path for path in new.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            os.fsync(file.fileno())  # a flat battery must not leave empty files in place of whole
    shutil.rmtree(old, ignore_errors=True)
    if out.exists():
        out.rename(old)
    new.rename(out)
    shutil.rmtree(old, ignore_errors=True)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """A path to write to, whose content becomes that of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Json) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(out: Path, name: str) -> Json:
    """summary.json or manifest.json."""
    again = f"Run `irt-stan run --force` on {out.parent}."
    try:
        content: Json = json.loads((out / name).read_text(encoding="utf-8"))
        version = content["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"There are no results in {out}: it has no {name}. {again}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{out / name} is damaged. {again}") from None
    names = [*content.get("files", ()), *content.get("tables", ())]
    if any(Path(str(each)).name != each for each in names):
        raise InputError(f"{out / name} names files outside its folder. {again}")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{out} is in format {version}, from a newer irt_stan. Upgrade to open it."
        )
    return content
