"""`python -m` this with a folder, to fill it with the programs that a platform wheel ships."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from irt_stan.estimation.toolchain.build import VERSION_FILE, executables, kernel_library
from irt_stan.estimation.toolchain.cmdstan import find_toolchain
from irt_stan.estimation.toolchain.sources import program_names
from irt_stan.progress import shown

_OF_THE_SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread)\.so")
_LICENCES = (
    *("LICENSE", "stan/LICENSE.md", "stan/lib/stan_math/LICENSE.md"),
    *(
        f"stan/lib/stan_math/licenses/{name}-license.txt"
        for name in ("boost", "eigen", "sundials", "tbb")
    ),
)


def bundle(folder: Path) -> None:
    """On macOS the libraries are left to delocate, which cibuildwheel runs."""
    folder.mkdir(parents=True)
    with shown(True):
        built = [*executables(program_names()), kernel_library()]
    (folder / VERSION_FILE).write_text(find_toolchain().version(), encoding="utf-8")
    (folder / "NOTICES.txt").write_text(_notices(find_toolchain().cmdstan), encoding="utf-8")
    libraries: dict[str, str] = {}
    for program in built if sys.platform == "linux" else ():
        linked = subprocess.check_output(["ldd", program], text=True)
        libraries |= dict(re.findall(r"^\s*(lib\S+) => (/\S+)", linked, re.MULTILINE))
    shipped = {name: path for name, path in libraries.items() if not _OF_THE_SYSTEM.match(name)}
    for name, path in (shipped | {program.name: str(program) for program in built}).items():
        shutil.copy(path, copy := folder / name)
        subprocess.run(["strip", "-x" if sys.platform == "darwin" else "-s", copy], check=True)
        if sys.platform == "linux":
            patchelf = Path(sys.executable).with_name("patchelf")
            subprocess.run([patchelf, "--force-rpath", "--set-rpath", "$ORIGIN", copy], check=True)


def _notices(cmdstan: Path) -> str:
    """The licences of what is compiled into the programs, or lies beside them."""
    paths = [cmdstan / name for name in _LICENCES]
    paths += cmdstan.parent.parent.glob("share/licenses/libstdc++/*")  # of a fetched compiler
    return "\n\n".join(
        f"===== {path.parent.name}/{path.name}\n\n{path.read_text('utf-8', 'replace')}"
        for path in paths
    )


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))
