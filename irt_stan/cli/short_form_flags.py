"""The flags of `shorten`."""

import argparse


def add_short_form_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a finished fit")
    add("--out", required=True, metavar="FILE", help="the CSV file to write")
    add("--force", action="store_true", help="overwrite a different file that is there")
    add("--length", type=int, metavar="K", help="how many items")
    add("--budget", type=float, metavar="TOTAL", help="or else the most that they may cost")
    add("--cost", metavar="COLUMN", help="a column of items.csv; default: the mean exposure")
    add(
        "--ability",
        type=float,
        nargs="+",
        metavar="THETA",
        help="the two ends of the range to measure, or one cut score; default: the middle 90%%",
    )
