"""The `irt-stan` command: arguments in, exit status out."""

import argparse
import atexit
import ctypes
import gc
import io
import os
import platform
import signal
import sys
from collections.abc import Sequence
from typing import Any

import irt_stan
from irt_stan.cli import adaptive, flags
from irt_stan.errors import InputError, IrtStanError, from_the_system
from irt_stan.words import counted

DONE, FAILED, BAD_INPUT, UNRELIABLE = 0, 1, 2, 3
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # as in malloc.h


def main(arguments: Sequence[str] | None = None) -> int:
    # Arrow's own allocator reserves a gigabyte at once, which counts against a cap on memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if arguments is None:
        gc.set_threshold(500_000)  # imports and plots make many objects, and little garbage
        atexit.register(gc.freeze)  # or Python spends a second on them as it exits
        _reuse_freed_memory()
        # The threads are our own. BLAS's would only spin as it loads, and hold memory.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None and sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        # Under the C locale Python can neither read nor open a name with an accent.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONUTF8": "1"})
    arguments = sys.argv[1:] if arguments is None else arguments
    options = vars(_parser(arguments).parse_args(arguments))
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Like Ctrl-C, so that a polite kill also stops Stan and clears up.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command(**options) or DONE
    except IrtStanError as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        print(f"Error: {near!a} is not UTF-8. Retype it, or rename the file.", file=sys.stderr)
        return BAD_INPUT
    except (OSError, MemoryError) as error:
        print(f"Error: {from_the_system(error)}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("Interrupted. The last whole results are kept.", file=sys.stderr)
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _reuse_freed_memory() -> None:
    """glibc would hand each large array back, and have new pages zeroed for the next.

    It would also keep what one thread frees from the others.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**28), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def _finished(result: "irt_stan.Run") -> int:
    done = "Converged" if result.summary["kind"] == "fit" else "Done"
    print(f"{done if result.converged else 'NOT converged'}. Report: {result.report_path}")
    if concerns := result.summary.get("concerns"):
        print(f"It raises concerns about {', '.join(concerns)}.")
    if result.status == "not calibrated":
        print("The fits are NOT calibrated.")
    return DONE if result.status == "converged" else UNRELIABLE


def _simulate(out: str, **options: Any) -> None:
    print(f"Wrote {len(irt_stan.simulate(out, **options).responses):,} responses to {out}")


def _import_carla(**options: Any) -> None:
    irt_stan.import_carla(progress=print, **options)


def _import_evals(**options: Any) -> None:
    irt_stan.import_evals(progress=print, **options)


def _shorten(out: str, **options: Any) -> int:
    form = irt_stan.shorten(out=out, **options)
    print(f"{form}\nWrote {out}")
    return DONE if form.converged else UNRELIABLE


def _score(**options: Any) -> int:
    table = irt_stan.score(**options)
    causes = table.pop("unscored").loc[table["theta"].isna()]
    unscored = f", and left {len(causes):,} unscored" if len(causes) else ""
    count = f"Scored {counted(len(table) - len(causes), 'person')}{unscored}"
    if "out" in options:
        print(f"{count}: {options['out']}")
    else:
        print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
        if unscored:
            print(f"{count}:", *(table.iloc[:, 0][causes.index] + ": " + causes), sep="\n  ")
    return DONE if table.attrs["converged"] else UNRELIABLE


def _next(out: str | None = None, force: bool = False, **options: Any) -> int:
    """Only items go to standard output, so that a loop can end when it is empty."""
    session = irt_stan.Session(**options)
    if items := session.next():
        print(*items, sep="\n")
        return DONE
    result = session.result(out, force=force)
    print(result, file=sys.stderr)
    return DONE if result.converged else UNRELIABLE


def _replay(**options: Any) -> int:
    print(result := irt_stan.replay(**options))
    return DONE if result.converged else UNRELIABLE


def _list(**options: Any) -> None:
    table = irt_stan.list_runs(**options).astype(object)
    print(table.fillna("").to_string(index=False) if len(table) else "No runs here.")


def _setup(programs: Sequence[str] = ()) -> None:
    print(f"Ready: {', '.join(irt_stan.setup(*programs))}")


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="irt-stan",
        description="Bayesian item response theory on Stan.",
        epilog="Exit status: 0 done, 2 bad input, 3 finished but unreliable, 1 anything else.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, action: Any) -> argparse.ArgumentParser:
        # Flags that are not given stay out, so each default has one home, in the Python verbs.
        made = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        made.set_defaults(command=action)
        return made

    fit = command(
        "fit", "write a run.toml from flags, and run it", lambda **o: _finished(irt_stan.fit(**o))
    )
    fit.add_argument(
        "data",
        metavar="DATA",
        nargs="+",
        help="CSV, Excel, Parquet, SPSS or JSON lines: a file, several, or a folder of them",
    )
    flags.add_model_flags(fit)
    flags.add_data_flags(fit)

    run = command("run", "carry out DIR/run.toml", lambda **o: _finished(irt_stan.run(**o)))
    run.add_argument("folder", metavar="DIR")
    run.add_argument("--force", action="store_true", help="even if the results are up to date")

    check = command(
        "check", "show what would be read, kept and dropped", lambda **o: print(irt_stan.check(**o))
    )
    check.add_argument("data", metavar="DATA_OR_DIR", nargs="+")
    flags.add_data_flags(check)

    report = command(
        "report", "rebuild the report from DIR/out", lambda **o: print(irt_stan.report(**o))
    )
    report.add_argument("folder", metavar="DIR")

    summary = "write a fit's Stan program, data and initial values"
    export = command("export", summary, lambda **o: print(f"Wrote {irt_stan.export(**o)}"))
    export.add_argument("folder", metavar="DIR", help="a finished fit")
    export.add_argument("--out", required=True, metavar="FOLDER")
    export.add_argument("--force", action="store_true", help="overwrite different files there")
    for each in (fit, report, export):
        each.add_argument(
            "--person-ids",
            action=argparse.BooleanOptionalAction,
            help="whether the report or export names persons",
        )
    fit.epilog = "Other keys of run.toml are flags too, as in --theta-sd 1."
    flags.add_other_keys(fit, arguments)

    summary = "compare finished runs; the first is the reference"
    flags.add_comparison_flags(
        command("compare", summary, lambda **o: _finished(irt_stan.compare(**o)))
    )

    flags.add_short_form_flags(
        command("shorten", "choose the items that best measure a range of ability", _shorten)
    )

    score = command("score", "score new persons on a finished run's scale", _score)
    flags.add_scoring_flags(score)
    flags.add_data_flags(score)

    summary = "print the items that an adaptive test asks next, or nothing if it is time to stop"
    adaptive.add_next_flags(command("next", summary, _next))

    summary = "try an adaptive test on recorded responses"
    adaptive.add_replay_flags(command("replay", summary, _replay))

    runs = command("list", "show a table of runs", _list)
    runs.add_argument("folder", metavar="DIR", nargs="?", help="where they are (default: runs)")

    flags.add_simulation_flags(
        command("simulate", "make a battery with known parameters", _simulate)
    )

    flags.add_carla_flags(
        command("import-carla", "turn CARLA or Bench2Drive results into a table", _import_carla)
    )

    summary = "turn logs of lm-eval, Inspect, HELM or tau-bench into a table"
    flags.add_evals_flags(command("import-evals", summary, _import_evals))

    setup = command("setup", "fetch CmdStan and compile the programs ahead of time", _setup)
    setup.add_argument("programs", metavar="PROGRAM", nargs="*", help="default: all")
    return parser
