"""Carrying out a run of any kind, and staging what it makes."""

import time
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from irt_stan.progress import log
from irt_stan.spec.section import Spec
from irt_stan.store.folder import FORMAT_VERSION, Json, staging, write_json
from irt_stan.store.manifest import new_manifest
from irt_stan.store.outputs import write_tables
from irt_stan.store.posterior import write_posterior
from irt_stan.workflow.kinds import Product


def execute(folder: Path, spec: Spec, hashes: Json) -> None:
    started = time.monotonic()
    kind = import_module(f"irt_stan.workflow.kinds.{spec.kind}")
    with threadpool_limits(1):  # so that sums add up in one order, however many cores there are
        product: Product = kind.carry_out(folder, spec)
    heading = {
        "format_version": FORMAT_VERSION,
        "kind": spec.kind,
        "label": spec.label or folder.resolve().name,
    }
    summary = heading | product.outputs.summary | {"seconds": round(time.monotonic() - started, 2)}
    log.info("Writing the results")
    with staging(folder) as out:
        if product.posterior is not None:
            write_posterior(out, product.posterior)
        manifest = new_manifest(spec, hashes, product.cmdstan_version)
        manifest["tables"] = write_tables(out, product.outputs.tables)
        write_json(out / "summary.json", summary)
        manifest["files"] = sorted(path.name for path in out.iterdir())
        write_json(out / "manifest.json", manifest)
