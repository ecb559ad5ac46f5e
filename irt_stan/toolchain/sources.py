"""The Stan and C++ sources that ship with the package."""

import hashlib
import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the programs inside the package; a checkout has them beside it.
STAN_FOLDER = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
MARGINAL = "marginal"
_INCLUDE = re.compile(r"^\s*#include\s+(\S+)", re.MULTILINE)
_CPP_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def program_names() -> list[str]:
    return sorted(path.stem for path in STAN_FOLDER.glob("*.stan"))


def has_kernel(program: str) -> bool:
    return (STAN_FOLDER / "kernel" / f"{program}.cpp").exists()


def files_of(program: str) -> list[str]:
    """Every file that a program is built from, relative to the Stan folder."""
    files = [f"{program}.stan"]
    if has_kernel(program):
        files += [f"kernel/{program}.cpp", f"kernel/{program}_binding.hpp"]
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
