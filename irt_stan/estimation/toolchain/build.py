"""The programs, from a platform wheel or else from the compile cache.

There a program is built once per version of its sources and toolchain.
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from irt_stan.errors import IrtStanError
from irt_stan.estimation.toolchain.cmdstan import (
    Toolchain,
    cache_folder,
    find_toolchain,
    require_build_tools,
)
from irt_stan.estimation.toolchain.make_settings import departures, environment
from irt_stan.estimation.toolchain.scratch import children_using, kill, watched_folder
from irt_stan.estimation.toolchain.sources import (
    LIBRARY_SOURCE,
    MARGINAL,
    STAN_FOLDER,
    files_of,
    kernel_of,
    source_hash,
)
from irt_stan.progress import log
from irt_stan.threads import cores

SHIPPED, VERSION_FILE = STAN_FOLDER / "programs", "cmdstan-version"  # only in a platform wheel
# A kernel is built for each instruction set and picks one at run time, so CPUs can share a cache.
_KERNEL_BUILDS = {"portable": ""}
if platform.machine() == "x86_64":
    _KERNEL_BUILDS |= {"avx2": "-mavx2 -mfma", "avx512": "-mavx512f -mfma"}
_KERNEL_FLAGS = "-std=c++17 -O3 -fPIC -ffp-contract=fast"
_LIBRARY = "marginal_kernel.so"
_MOST_COMPILERS = 4  # each takes up to 4 GB
# In a process of its own, since cmdstanpy takes CmdStan's place and settings from the environment.
_COMPILE = "import cmdstanpy, json, sys; cmdstanpy.compile_stan_file(**json.loads(sys.argv[1]))"


def executable(program: str) -> Path:
    """The compiled program, which is built now if this is its first use."""
    if (SHIPPED / program).exists():
        return SHIPPED / program
    toolchain = find_toolchain()
    target = _target(program, toolchain)
    folder = target.parent
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not target.exists():
                log.info("Compiling %s.stan, once; this takes a few minutes", program)
                with watched_folder(folder) as scratch:
                    for built in _build(program, toolchain, scratch):
                        built.replace(folder / built.name)
    return target


def kernel_library() -> Path:
    """The marginal program's kernel, for Python to call."""
    return executable(MARGINAL).with_name(_LIBRARY)


def executables(programs: Sequence[str]) -> list[Path]:
    cmdstan_version()  # here, where Ctrl-C can stop a fetch
    with ThreadPoolExecutor(min(cores(), _MOST_COMPILERS)) as pool:
        builds = [pool.submit(executable, name) for name in programs]
        try:
            return [build.result() for build in builds]
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            while not all(build.done() for build in builds):
                kill(children_using(cache_folder() / "programs"))
                time.sleep(0.05)
            raise


def cmdstan_version() -> str:
    """Of that with which the programs are built."""
    if (SHIPPED / VERSION_FILE).exists():
        return (SHIPPED / VERSION_FILE).read_text(encoding="utf-8")
    return find_toolchain().version()


def _optimisation() -> str:
    return "1" if os.environ.get("IRT_STAN_QUICK_BUILD") == "1" else "3"


def _target(program: str, toolchain: Toolchain) -> Path:
    recipe = (toolchain.cmdstan, toolchain.compiler, _optimisation(), _KERNEL_BUILDS, _KERNEL_FLAGS)
    text = "\n".join([f"{source_hash(program)}{recipe}", *departures(toolchain)])
    key = hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
    return cache_folder() / "programs" / f"{program}-{key}" / program


def _build(program: str, toolchain: Toolchain, folder: Path) -> list[Path]:
    """The program is last, so that once it is in the cache, all is."""
    require_build_tools(toolchain)
    for name in files_of(program):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(STAN_FOLDER / name, folder / name)

    options: dict[str, object] = {"src": str(folder / f"{program}.stan")}
    built = [folder / program]
    if kernel := kernel_of(program):
        objects = _build_kernels(toolchain, folder / "kernel" / f"{kernel}.cpp")
        options["user_header"] = str(folder / "kernel" / f"{kernel}_binding.hpp")
        options["cpp_options"] = {"LDLIBS_LANG": " ".join(objects)}
        if program == MARGINAL:
            built.insert(0, _link_library(toolchain, folder, objects))
    _call([sys.executable, "-P", "-c", _COMPILE, json.dumps(options)], toolchain, folder)
    return built


def _link_library(toolchain: Toolchain, folder: Path, objects: list[str]) -> Path:
    inputs = ["-shared", str(folder / LIBRARY_SOURCE), *objects, "-o", str(folder / _LIBRARY)]
    _call([*toolchain.compiler, *_KERNEL_FLAGS.split(), *inputs], toolchain, folder)
    return folder / _LIBRARY


def _build_kernels(toolchain: Toolchain, source: Path) -> list[str]:
    objects = []
    for name, instructions in _KERNEL_BUILDS.items():
        objects.append(str(source.with_name(f"{name}.o")))
        flags = f"{_KERNEL_FLAGS} {instructions} -DIRT_BUILD={name}".split()
        command = [*toolchain.compiler, *flags, "-c", str(source), "-o", objects[-1]]
        _call(command, toolchain, source.parent)
    return objects


def _call(command: list[str], toolchain: Toolchain, scratch: Path) -> None:
    variables = {
        "CMDSTAN": str(toolchain.cmdstan),
        "PATH": toolchain.search_path,
        "CXX": " ".join(toolchain.compiler),
        "O": _optimisation(),
        "TMPDIR": str(scratch),  # so that a killed compiler's files go too
    }
    done = subprocess.run(
        command,
        env=environment(toolchain) | variables,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise IrtStanError(
            f"Compiling failed:\n{done.stderr[-3000:]}\nIt needs about 4 GB of free memory "
            "and 1 GB of disk. If CMDSTAN is set, unset it to have a matching toolchain fetched."
        )
