"""Carrying out a run of any kind, and staging what it makes."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from irt_stan.errors import InputError
from irt_stan.progress import log
from irt_stan.spec.section import Spec
from irt_stan.store import guard
from irt_stan.store.folder import (
    Json,
    flush,
    out_folder,
    read_json,
    staged_folder,
    staging,
    write_json,
)
from irt_stan.store.manifest import new_manifest
from irt_stan.store.migration import FORMAT_VERSION
from irt_stan.store.outputs import write_tables
from irt_stan.store.posterior import write_posterior
from irt_stan.store.tables import as_csv
from irt_stan.threads import meanwhile
from irt_stan.workflow.kinds import Product


def execute(folder: Path, spec: Spec, hashes: Json) -> None:
    started = time.monotonic()
    for name in spec.products():  # now, and not after the work
        guard.require_place(folder / name, map(folder.joinpath, spec.files()))
    kind = import_module(f"irt_stan.workflow.kinds.{spec.kind}")
    with threadpool_limits(1):  # so that sums add up in one order, however many cores there are
        product: Product = kind.carry_out(folder, spec)
    heading = {
        "format_version": FORMAT_VERSION,
        "kind": spec.kind,
        "label": spec.label or os.fsencode(folder.resolve().name).decode(errors="replace"),
    }
    summary = heading | product.outputs.summary | {"seconds": round(time.monotonic() - started, 2)}
    log.info("Writing the results")
    exported = _export(folder, spec, dict(product.exports))
    with staging(folder) as out:
        if product.posterior is not None:
            write_posterior(out, product.posterior)
        with meanwhile(partial(_saved, [*out.iterdir()])) as saving:
            manifest = new_manifest(product.spec or spec, hashes, product.cmdstan_version)
            manifest["tables"] = write_tables(out, product.outputs.tables)
        write_json(out / "summary.json", summary)
        manifest["files"], known = sorted(path.name for path in out.iterdir()), saving.result()
        manifest["digests"] = known | guard.digests(out, {*manifest["files"]} - known.keys())
        manifest["exported"] = exported
        write_json(out / "manifest.json", manifest)


def _saved(paths: list[Path]) -> dict[str, str]:
    """Their digests, once they are on the disk. For the draws, both take a while."""
    for path in paths:
        flush(path)
    return {path.name: guard.digest(path) for path in paths}


def _export(folder: Path, spec: Spec, exports: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Files outside out/ replace only what this run last wrote there. Returns their digests."""
    written = set()
    for out in (out_folder(folder), staged_folder(folder)):
        with suppress(InputError):
            written |= {*read_json(out, "manifest.json")["exported"].values()}
    for name, table in exports.items():
        is_own = (path := folder / name).is_file() and guard.digest(path) in written
        remedy = "It is not as this run wrote it. Move it, or give another name in run.toml."
        guard.export({path: as_csv(table)}, is_own, map(folder.joinpath, spec.files()), remedy)
    return guard.digests(folder, exports)
