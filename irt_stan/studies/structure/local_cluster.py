"""A Dask cluster on this machine's loopback address.

Its workers are started as commands. Dask's own start by `multiprocessing` would run the user's
script again in each of them, unless that script has a `__main__` guard.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import dask.config
from distributed import LocalCluster

from irt_stan.errors import IrtStanError
from irt_stan.toolchain.scratch import watched_folder

_LOOPBACK = "127.0.0.1"
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_RESTARTS_EACH = 5


class LocalWorkers:
    def __init__(self, address: str, scratch: Path) -> None:
        self.address, self._scratch = address, scratch
        self.processes: list[subprocess.Popen[bytes]] = []
        self._restarts = 0

    def add(self) -> None:
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", self.address]
        command += ["--no-nanny", "--nthreads=1", "--memory-limit=0", "--death-timeout=60"]
        command += [f"--host={_LOOPBACK}", "--no-dashboard", f"--dashboard-address={_LOOPBACK}:0"]
        command += [f"--local-directory={self._scratch}"]  # so that it goes when the folder does
        environment = dict.fromkeys(_THREAD_SETTINGS, "1") | {
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
            "TMPDIR": str(self._scratch),
            "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        with (self._scratch / "workers.log").open("ab") as output:
            self.processes.append(
                subprocess.Popen(
                    command,
                    env=os.environ | environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # so that its Stan process can be stopped with it
                )
            )

    def replace_dead(self) -> None:
        for process in [each for each in self.processes if each.poll() is not None]:
            self._restarts += 1
            if self._restarts > _RESTARTS_EACH * len(self.processes):
                said = (self._scratch / "workers.log").read_text(errors="replace")[-1500:]
                raise IrtStanError(
                    "The workers keep dying, perhaps for lack of memory. Set fewer `workers` in "
                    f"[dask], or 0 for none. Finished fits are kept. They said:\n{said}"
                )
            self._stop(process)
            self.add()

    def stop(self) -> None:
        for process in list(self.processes):
            self._stop(process)

    def _stop(self, process: "subprocess.Popen[bytes]") -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.processes.remove(process)


@contextlib.contextmanager
def local_cluster(n_workers: int) -> Iterator[LocalWorkers]:
    with (
        watched_folder() as scratch,
        dask.config.set({"distributed.scheduler.http.routes": []}),
        LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            protocol="tcp",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        workers = LocalWorkers(cluster.scheduler_address, scratch)
        try:
            for _ in range(n_workers):
                workers.add()
            yield workers
        finally:
            workers.stop()
