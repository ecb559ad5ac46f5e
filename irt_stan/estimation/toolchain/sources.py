"""The Stan and C++ sources that ship with the package."""

import hashlib
import re
import textwrap
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel has the programs inside the package; a checkout has them beside it.
STAN_FOLDER = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
JOINT, MARGINAL = "joint", "marginal"
LIBRARY_SOURCE = "kernel/marginal_library.cpp"
_INCLUDE = re.compile(r"^ *#include\s+(\S+)", re.MULTILINE)
_KERNEL_FUNCTION = re.compile(r"\n? *// In kernel/\.\n[^(]+ (\w+)\([^;]+;\n")
_KERNEL_CALL = re.compile(r"// Fast, for: (.+)\n[^;]+;")
_CPP_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def program_names() -> list[str]:
    return sorted(path.stem for path in STAN_FOLDER.glob("*.stan"))


def kernel_of(program: str | None) -> str | None:
    """The C++ in stan/kernel that it calls."""
    return {"rasch": "rasch", JOINT: "rasch", MARGINAL: MARGINAL}.get(program or "")


def files_of(program: str) -> list[str]:
    """Every file that a program is built from, relative to the Stan folder."""
    files = [f"{program}.stan"]
    if kernel := kernel_of(program):
        files += [f"kernel/{kernel}.cpp", f"kernel/{kernel}_binding.hpp"]
    if program == MARGINAL:
        files.append(LIBRARY_SOURCE)
    for name in files:
        text = (STAN_FOLDER / name).read_text(encoding="utf-8")
        if name.endswith(".stan"):
            included = _INCLUDE.findall(text)
        else:
            included = [f"kernel/{header}" for header in _CPP_INCLUDE.findall(text)]
        files.extend(other for other in included if other not in files)
    return sorted(files)


def source_hash(program: str) -> str:
    digest = hashlib.sha256()
    for name in files_of(program):
        digest.update(name.encode() + b"\0" + (STAN_FOLDER / name).read_bytes())
    return digest.hexdigest()


def as_one_file(program: str) -> str:
    """Its text as one file of plain Stan, with each kernel replaced by what it stands for."""

    def included(line: re.Match[str]) -> str:
        text = (STAN_FOLDER / line[1]).read_text(encoding="utf-8")
        return textwrap.indent(text, "  ")

    text = _INCLUDE.sub(included, (STAN_FOLDER / f"{program}.stan").read_text(encoding="utf-8"))
    kernels = _KERNEL_FUNCTION.findall(text)
    text = _KERNEL_CALL.sub(r"\1", _KERNEL_FUNCTION.sub("\n", text))
    for name in kernels:
        text = text.replace(f"{name}(", f"{name}_plainly(")
    return text


def declared(program: str, block: str) -> list[str]:
    """The variables of a block, in order, in a program with no includes."""
    text = re.sub(r"//.*", "", (STAN_FOLDER / f"{program}.stan").read_text(encoding="utf-8"))
    body = text.partition(f"\n{block} {{")[2].partition("\n}")[0]
    return [name for names in re.findall(r"[\]>] ([\w, ]+);", body) for name in names.split(", ")]
