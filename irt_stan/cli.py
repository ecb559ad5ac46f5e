"""The `irt-stan` command: arguments in, exit status out."""

import argparse
import signal
import sys
from collections.abc import Sequence
from typing import Any

import irt_stan
from irt_stan.errors import InputError, IrtStanError

DONE, FAILED, BAD_INPUT, NOT_CONVERGED = 0, 1, 2, 3


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    # Like Ctrl-C, so that a polite kill also stops Stan and clears up.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command(**options) or DONE
    except (IrtStanError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        print("Interrupted. The last whole results are kept.", file=sys.stderr)
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _finished(result: "irt_stan.Run") -> int:
    print(f"{'Converged' if result.converged else 'NOT converged'}. Report: {result.report_path}")
    if concerns := result.summary.get("concerns"):
        print(f"It raises concerns about {', '.join(concerns)}.")
    if result.summary.get("calibrated") is False:
        print("The fits are NOT calibrated.")
    return DONE if result.converged else NOT_CONVERGED


def _simulate(out: str, **options: Any) -> None:
    print(f"Wrote {len(irt_stan.simulate(out, **options).responses):,} responses to {out}")


def _import_carla(**options: Any) -> None:
    irt_stan.import_carla(progress=print, **options)


def _list(**options: Any) -> None:
    table = irt_stan.list_runs(**options).astype(object)
    print(table.fillna("").to_string(index=False) if len(table) else "No runs here.")


def _setup(programs: Sequence[str] = ()) -> None:
    print(f"Ready: {', '.join(irt_stan.setup(*programs))}")


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _value(word: str) -> bool | int | float | str:
    """As run.toml would have it. A word that only looks like a number, as 007 does, stays text."""
    if word.casefold() in ("true", "false"):
        return word.casefold() == "true"
    for kind in (int, float):
        try:
            if str(kind(word)) == word and word[-1].isdigit():
                return kind(word)
        except ValueError:
            continue
    return word


def _values(text: str) -> list[bool | int | float | str]:
    return [_value(word) for word in _words(text)]


class _Filter(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, text: Any, option: Any = None) -> None:
        column, equals, wanted = text.partition("=")
        if not equals:
            parser.error(f"{option} takes COLUMN=VALUE, as in {option} term=1,4")
        filters = vars(namespace).setdefault(self.dest, {})
        filters.setdefault(column.strip(), []).extend(_values(wanted))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="irt-stan",
        description="Bayesian item response theory on Stan.",
        epilog="Exit status: 0 done, 2 bad input, 3 finished but not converged, 1 anything else.",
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
    fit.add_argument("data", metavar="DATA", help="a CSV file with one row per response")
    _add_model_flags(fit)
    _add_data_flags(fit)

    run = command("run", "carry out DIR/run.toml", lambda **o: _finished(irt_stan.run(**o)))
    run.add_argument("folder", metavar="DIR")
    run.add_argument("--force", action="store_true", help="even if the results are up to date")

    check = command(
        "check", "show what would be read, kept and dropped", lambda **o: print(irt_stan.check(**o))
    )
    check.add_argument("data", metavar="DATA_OR_DIR")
    _add_data_flags(check)

    report = command(
        "report", "rebuild the report from DIR/out", lambda **o: print(irt_stan.report(**o))
    )
    report.add_argument("folder", metavar="DIR")
    for each in (fit, report):
        each.add_argument(
            "--person-ids",
            action=argparse.BooleanOptionalAction,
            help="whether the report and its figures name persons",
        )

    runs = command("list", "show a table of runs", _list)
    runs.add_argument("folder", metavar="DIR", nargs="?", help="where they are (default: runs)")

    _add_simulation_flags(command("simulate", "make a battery with known parameters", _simulate))

    _add_import_flags(
        command("import-carla", "turn CARLA or Bench2Drive results into a table", _import_carla)
    )

    setup = command("setup", "fetch CmdStan and compile the programs ahead of time", _setup)
    setup.add_argument("programs", metavar="PROGRAM", nargs="*", help="default: all")
    return parser


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    families = "rasch, 2pl, pcm, gpcm, beta, logit_normal, lognormal or poisson"
    add("--family", required=True, help=families)
    add("--out", required=True, metavar="DIR", help="the run's folder")
    add("--label", help="the report's title")
    add("--force", action="store_true", help="fit even if up to date; overwrite an edited run.toml")

    add = parser.add_argument_group("model").add_argument
    add("--structure", help="single (default) or testlet")
    add("--cuts", type=_values, metavar="X,Y", help="turn a continuous score into categories")
    add("--categories", type=int, metavar="N", help="the number of ordinal categories")
    add("--lowest", type=int, metavar="N", help="the lowest ordinal score, if not 0")
    add("--scale", type=_values, metavar="LOW,HIGH", help="the range to bring to 0..1")
    add("--boundary", help="what to do with exact 0 and 1: clip (default) or inflate")
    add("--dispersion-by", metavar="COLUMN", help="a sigma or phi for each value, or each `item`")
    add("--disconnected", help="unlinked parts: refuse (default), separate or pool")

    add = parser.add_argument_group("estimation").add_argument
    add("--method", help="hmc (default), mml or vi")
    add("--engine", help="auto (default), marginal or joint")
    for flag in ("--seed", "--chains", "--warmup", "--draws", "--max-draws"):
        add(flag, type=int, metavar="N")
    add("--timeout", type=float, metavar="SECONDS")


def _add_data_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    for flag in ("--person", "--item"):
        add(flag, type=_words, action="extend", metavar="COLUMNS", help="one or several id columns")
    for flag in ("--response", "--testlet", "--target", "--placement"):
        add(flag, metavar="COLUMN", help=f"default: {flag[2:]}")
    add("--exposure", metavar="COLUMN", help="what a count is per, such as km; default: exposure")
    add("--censored", metavar="COLUMN", help="1 if a response is a lower bound; default: censored")
    for flag in ("--persons", "--items"):
        add(flag, metavar="FILE", help=f"a table of the {flag[2:]}' attributes")
    for flag in ("--keep", "--drop"):
        add(flag, action=_Filter, metavar="COLUMN=VALUES", help=f"{flag[2:]} such rows; may repeat")
    add("--missing", type=_values, metavar="CODES", help="codes that mean no response")
    add("--duplicates", help="a person and item twice: refuse (default), first, last or all")
    for flag in ("--min-responses-per-person", "--min-responses-per-item"):
        add(flag, type=int, metavar="N")


def _add_import_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        metavar="PATH",
        nargs="+",
        help="a policy's JSON file or folder, or a folder of policies; NAME=PATH names a policy",
    )
    add("--out", required=True, metavar="FILE", help="the CSV file to write")
    add("--force", action="store_true", help="overwrite a different file that is there")
    for flag, summary in (
        (
            "--infractions",
            "which count: kinds such as red_light, or the groups collisions, failures, all and "
            "default (all but minimum-speed notices)",
        ),
        ("--ignore", "kinds or groups to take out of those"),
    ):
        add(flag, type=_words, action="extend", metavar="KINDS", help=summary)
    add("--exposure", help="km driven (default) or the length of the route: driven or route")
    add("--missing", help="a route with no record: skip (default) or zero")
    add("--crashed", help="a crashed run: auto (default; skip the simulator's only), skip or zero")
    add("--repeats", help="a route driven again: all (default), first or last")


def _add_simulation_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="gets the tables and a run.toml")
    add("--force", action="store_true", help="overwrite tables that are there")
    add(
        "--family", type=_words, action="extend", help="one or several, which testlets take in turn"
    )
    for flag in (
        "--persons",
        "--testlets",
        "--items-per-testlet",
        "--testlets-per-person",
        "--seed",
    ):
        add(flag, type=int, metavar="N")
    add("--boundary", help="inflate, for proportions with exact 0 and 1; default: clip")
    for flag in ("--theta-sd", "--testlet-sd"):
        add(flag, type=float, metavar="SD")
