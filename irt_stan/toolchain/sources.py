"""The Stan and C++ sources that ship with the package."""

import hashlib
import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the programs inside the package; a checkout has them beside it.
STAN_FOLDER = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
KERNEL_PROGRAM = "marginal"
_INCLUDE = re.compile(r"^\s*#include\s+(\S+)", re.MULTILINE)


def program_names() -> list[str]:
    return sorted(path.stem for path in STAN_FOLDER.glob("*.stan"))


def files_of(program: str) -> list[str]:
    """Every file that a program is built from, relative to the Stan folder."""
    files = [f"{program}.stan"]
    for name in files:
        included = _INCLUDE.findall((STAN_FOLDER / name).read_text(encoding="utf-8"))
        files.extend(other for other in included if other not in files)
    if program == KERNEL_PROGRAM:
        files.extend(f"kernel/{path.name}" for path in (STAN_FOLDER / "kernel").glob("*.?pp"))
    return sorted(files)


def source_hash(program: str) -> str:
    digest = hashlib.sha256()
    for name in files_of(program):
        digest.update(name.encode() + b"\0" + (STAN_FOLDER / name).read_bytes())
    return digest.hexdigest()
