"""Reading a run.toml, of whichever kind."""

import tomllib
from pathlib import Path

from irt_stan.errors import InputError, suggestion
from irt_stan.spec.compare import CompareSpec
from irt_stan.spec.fit import RunSpec
from irt_stan.spec.recovery import RecoverySpec
from irt_stan.spec.section import Spec, validated
from irt_stan.spec.structure import StructureSpec

SPEC_FILE = "run.toml"
KINDS: dict[str, type[Spec]] = {
    "fit": RunSpec,
    "recovery": RecoverySpec,
    "compare": CompareSpec,
    "structure": StructureSpec,
}


def read_spec(folder: Path) -> Spec:
    path = folder / SPEC_FILE
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} has no {SPEC_FILE}. Name a run's folder, or make one with `irt-stan fit`."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, paths take / and "
            "not \\, and true and false are lower case."
        ) from None
    kind = str(settings.get("kind", "fit"))
    if kind not in KINDS:
        raise InputError(f"{path}: there is no kind {kind!r}. {suggestion(kind, KINDS)}")
    return validated(KINDS[kind], settings, str(path))
