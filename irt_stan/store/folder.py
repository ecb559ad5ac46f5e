"""A run's folder. `out/` is only ever replaced whole, by one process at a time."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from irt_stan.errors import InputError, IrtStanError
from irt_stan.store import guard
from irt_stan.store.migration import FORMAT_VERSION, migrated
from irt_stan.store.migration import Json as Json

OUT = "out"
_NEW, _OLD, LOCK = ".out-new", ".out-old", ".out-lock"


def out_folder(folder: Path) -> Path:
    """Where the last good results are: aside, if a run was killed in the act of replacing them."""
    aside = not (folder / OUT).exists() and (folder / _OLD).exists()
    return folder / (_OLD if aside else OUT)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise IrtStanError(f"Another process is working in {folder}. Wait for it to end.") from None
    with lock:
        if out_folder(folder).name == _OLD:
            (folder / _OLD).rename(folder / OUT)
        elif (folder / _OLD).exists():
            guard.retire(folder / _OLD, folder / OUT)
        yield


def finish_publishing(folder: Path) -> None:
    """Bring back the user's files, if a run was killed in the act of moving them."""
    if (folder / _OLD).exists():
        with suppress(IrtStanError), locked(folder):
            pass


@contextmanager
def one_fit(folder: Path, summary: Json | None = None) -> Iterator[Path]:
    """out/, with an error if its results are not those of `summary`, or change meanwhile."""
    summary = summary or read_json(out_folder(folder), "summary.json")
    try:
        yield out_folder(folder)
    finally:
        if read_json(out_folder(folder), "summary.json") != summary:
            raise InputError(
                f"{folder} has been run again since it was opened. Reopen it with "
                f"irt_stan.Run({str(folder)!r}), or repeat the command."
            )


def require_replaceable(folder: Path, inputs: Iterable[str] = ()) -> None:
    out = folder / OUT
    if out.is_symlink():
        raise InputError(f"{out} is a link, and would be replaced. Link the run's folder instead.")
    for name in inputs:
        if (folder / name).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{name} is in {out}, which a run replaces. Move it out of there.")
        if folder.resolve().is_relative_to((folder / name).resolve()):
            raise InputError(f"{folder} is inside the folder of its data. Put the run elsewhere.")
    if out.is_file() or (out.exists() and any(out.iterdir()) and not guard.is_results_folder(out)):
        raise InputError(f"{out} holds files that no run wrote, and would be replaced. Move it.")


def staged_folder(folder: Path) -> Path:
    """Where new results wait for their report."""
    return folder / _NEW


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """The staged folder, empty, which is kept only if the block ends well. Hold the lock."""
    shutil.rmtree(new := staged_folder(folder), ignore_errors=True)
    new.mkdir()
    if (folder / OUT).exists():
        shutil.copymode(folder / OUT, new)  # results that were private stay so
    try:
        yield new
    except BaseException:
        shutil.rmtree(new, ignore_errors=True)
        raise


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def publish(folder: Path) -> None:
    """The staged folder becomes `out/`, and takes over the user's files. Hold the lock."""
    new, old, out = staged_folder(folder), folder / _OLD, folder / OUT
    for path in (path for path in new.rglob("*") if path.is_file()):
        flush(path)  # a flat battery must not leave empty files in place of whole
    if out.exists():
        out.rename(old)
    new.rename(out)
    if old.exists():
        guard.retire(old, out)


def write_pages(out: Path, pages: Mapping[str, str]) -> None:
    """Replace the report and its figures, which are given by their paths in `out`."""
    manifest, recorded = read_json(out, guard.MANIFEST), guard.recorded_digests(out)
    results = {name: own for name, own in recorded.items() if name in manifest["files"]}
    for name in guard.own_files(out, recorded.keys() - results.keys()):
        (out / name).unlink()
    for name, text in pages.items():
        if os.path.lexists(out / name) and not guard.holds(out / name, text):
            guard.set_aside(out / name, out / name)
        guard.write(out / name, text)
    write_json(out / guard.MANIFEST, manifest | {"digests": results | guard.digests(out, pages)})


def write_json(path: Path, content: Json) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    guard.write(path, text + "\n")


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
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{out} is in format {version}, from a newer irt_stan. Upgrade to open it."
        )
    return migrated(out, name, content)
