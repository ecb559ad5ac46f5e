"""A temporary folder that goes, with every process that names it, however this process ends.

Run as a script, this is the watcher. It is told the folder, and waits for its input to close.
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def watched_folder(parent: Path | None = None) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="irt_stan-", dir=parent))
    # In a session of its own, so that what kills this process's group spares it.
    with subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as watcher:
        assert watcher.stdin
        watcher.stdin.write(bytes(folder))
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
        watcher.kill()


def kill_processes_using(folder: Path) -> int:
    import psutil

    count = 0
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(str(folder) in word for word in process.cmdline()):
                process.kill()
                count += 1
    return count


if __name__ == "__main__" and (name := sys.stdin.buffer.read()):
    abandoned = Path(name.decode(sys.getfilesystemencoding(), "surrogateescape"))
    while kill_processes_using(abandoned):  # `make` may have started another meanwhile
        pass
    shutil.rmtree(abandoned, ignore_errors=True)
