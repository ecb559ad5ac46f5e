"""Carrying out a run: read, check, fit, save."""

import time
from pathlib import Path

from irt_stan.estimation.fitting import fit
from irt_stan.progress import log
from irt_stan.reports.page import write_report
from irt_stan.responses.connectivity import connectivity
from irt_stan.responses.load import load_responses
from irt_stan.results.assemble import assemble
from irt_stan.spec import RunSpec
from irt_stan.store.folder import FORMAT_VERSION, Json, replacing_out, write_json
from irt_stan.store.manifest import new_manifest
from irt_stan.store.outputs import read_outputs, write_tables
from irt_stan.toolchain.cmdstan import find_toolchain
from irt_stan.workflow.parts import prepare_parts


def execute(folder: Path, spec: RunSpec, hashes: Json) -> None:
    started = time.monotonic()
    responses = load_responses(spec.data, folder)
    links = connectivity(responses)
    parts, notes = prepare_parts(responses, links, spec)
    fits = []
    for prepared in parts:
        problem = prepared.problem
        sizes = len(problem.persons), len(problem.items.names), len(problem.item)
        log.info("Fitting {:,} persons, {:,} items and {:,} responses".format(*sizes))
        for note in prepared.notes:
            log.info("Note: %s", note)
        fits.append((prepared, fit(problem, spec.fit)))

    log.info("Writing the results")
    outputs, posterior = assemble(spec, responses, links, fits)
    heading: Json = {"format_version": FORMAT_VERSION, "kind": spec.kind}
    summary: Json = heading | {"label": spec.label or folder.resolve().name} | outputs.summary
    summary |= {"notes": notes + summary["notes"], "seconds": round(time.monotonic() - started, 2)}
    with replacing_out(folder) as out:
        posterior.to_netcdf(out / "posterior.nc", engine="h5netcdf")
        manifest = new_manifest(spec, hashes, find_toolchain().version())
        manifest["tables"] = write_tables(out, outputs.tables)
        write_json(out / "summary.json", summary)
        manifest["files"] = sorted([path.name for path in out.iterdir()] + ["report.html"])
        write_json(out / "manifest.json", manifest)
        # From the files, so that rebuilding the report later gives the same bytes.
        write_report(out, read_outputs(out))
