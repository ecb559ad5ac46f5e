"""Where CmdStan and its compiler are. They come from conda-forge unless `CMDSTAN` is set."""

import asyncio
import os
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from irt_stan.errors import IrtStanError
from irt_stan.progress import log

CMDSTAN_VERSION = "2.39"


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    compiler: list[str]
    search_path: str

    def version(self) -> str:
        makefile = (self.cmdstan / "makefile").read_text(encoding="utf-8")
        found = re.search(r"CMDSTAN_VERSION\s*:?=\s*(\S+)", makefile)
        return found[1] if found else "unknown"


def cache_folder() -> Path:
    folder = Path(os.environ.get("IRT_STAN_CACHE") or user_cache_path("irt_stan")).absolute()
    if " " in str(folder):
        raise IrtStanError(
            f"CmdStan cannot build in {folder}, because the path has a space. "
            "Set IRT_STAN_CACHE to a folder without one."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def find_toolchain() -> Toolchain:
    given = os.environ.get("CMDSTAN")
    cmdstan = Path(given).absolute() if given else _fetched_cmdstan()
    if not (cmdstan / "makefile").is_file():
        raise IrtStanError(
            f"CMDSTAN is {cmdstan}, which is not a CmdStan folder. "
            "Correct it, or unset it to have CmdStan fetched."
        )
    # A conda CmdStan sits beside the only compiler that links against its TBB.
    beside = [*cmdstan.parent.glob("*-conda-*-g++"), *cmdstan.parent.glob("*-apple-*-clang++")]
    compiler = [str(beside[0])] if beside else shlex.split(os.environ.get("CXX") or "c++")
    search_path = os.environ.get("PATH", os.defpath)
    if beside:
        search_path = f"{cmdstan.parent}{os.pathsep}{search_path}"
    return Toolchain(cmdstan, compiler, search_path)


def require_build_tools(toolchain: Toolchain) -> None:
    for tool in (toolchain.compiler[0], "make"):
        if shutil.which(tool, path=toolchain.search_path) is None:
            raise IrtStanError(
                f"Compiling with the CmdStan in {toolchain.cmdstan} needs {tool}, which is not "
                "installed. Install it, or unset CMDSTAN to have a whole toolchain fetched."
            )


def _fetched_cmdstan() -> Path:
    prefix = cache_folder() / f"cmdstan-{CMDSTAN_VERSION}"
    complete = prefix / "complete"
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            log.info("Fetching CmdStan %s and its compiler from conda-forge, once", CMDSTAN_VERSION)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                fetch_from_conda_forge(prefix, [f"cmdstan={CMDSTAN_VERSION}"])
            except Exception as error:
                raise IrtStanError(
                    f"Could not fetch CmdStan from conda-forge: {error}\nCheck the connection and "
                    "try again, or set CMDSTAN to an installed CmdStan, 2.37 or later."
                ) from error
            complete.touch()
    return prefix / "bin" / "cmdstan"


def fetch_from_conda_forge(prefix: Path, packages: list[str]) -> None:
    import rattler

    async def install() -> None:
        detected = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=detected)
        await rattler.install(records, prefix, show_progress=False)

    # In a thread, because a notebook's own thread already runs an event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, install()).result()
