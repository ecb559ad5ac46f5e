"""run.toml as frozen, validated types. docs/run-toml.md describes every key."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from irt_stan.errors import InputError, suggestion

SPEC_FILE = "run.toml"
MOST_CATEGORIES = 101


def _listed(value: object) -> object:
    plain = value.tolist() if hasattr(value, "tolist") else value  # from NumPy or pandas
    return plain if isinstance(plain, list | tuple) else [plain]


type Value = bool | int | float | str
Values = Annotated[tuple[Value, ...], BeforeValidator(_listed), Field(min_length=1)]
Columns = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {_hint(key, cls)}")
        return given


class DataSpec(Section):
    path: str
    person: Columns = ("person",)
    item: Columns = ("item",)
    response: str = "response"
    testlet: str = "testlet"
    exposure: str = "exposure"
    censored: str = "censored"
    persons: str | None = None
    items: str | None = None
    keep: dict[str, Values] = {}
    drop: dict[str, Values] = {}
    missing: Annotated[tuple[Value, ...], BeforeValidator(_listed)] = ()
    duplicates: Literal["refuse", "first", "last", "all"] = "refuse"
    min_responses_per_person: int = Field(1, ge=1)
    min_responses_per_item: int = Field(1, ge=1)

    def files(self) -> list[str]:
        return [name for name in (self.path, self.persons, self.items) if name]


class Prior(Section):
    """A Normal distribution, on the log for a quantity that must be positive."""

    location: float
    scale: Positive


class ItemRule(Section):
    family: str
    where: dict[str, Values] = {}
    scale: tuple[float, float] | None = None
    cuts: Numbers | None = None
    categories: int | None = Field(None, ge=2, le=MOST_CATEGORIES)
    lowest: int | None = None
    boundary: Literal["clip", "inflate"] = "clip"
    clip: tuple[Share, Share] = (0.001, 0.999)
    dispersion_by: str | None = None
    dispersion_prior: Prior | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("scale", "cuts", "clip"):
            values = getattr(self, key) or ()
            if list(values) != sorted(set(values)):
                raise ValueError(f"{key} must be in increasing order, with no value twice")
        if self.cuts and self.categories not in (None, len(self.cuts) + 1):
            raise ValueError("cuts already fix the number of categories; leave out `categories`")
        if self.cuts and self.lowest is not None:
            raise ValueError("cuts number the categories from 0; leave out `lowest`")
        return self


class ModelSpec(Section):
    structure: Literal["single", "testlet"] = "single"
    theta_sd: Positive | None = None
    testlet_sd: dict[str, NotNegative] = {}
    disconnected: Literal["refuse", "separate", "pool"] = "refuse"


class Priors(Section):
    theta_sd: Prior = Prior(location=0, scale=1)
    difficulty_mean: Prior = Prior(location=0, scale=5)
    difficulty_sd: Prior = Prior(location=0, scale=1)
    slope_sd: Prior = Prior(location=-1, scale=0.2)
    dispersion_sd: Prior = Prior(location=-1, scale=0.75)
    boundary: Prior = Prior(location=0, scale=5)
    step_scale: Positive = 2.5
    testlet_sd_scale: Positive = 1.0


class Gate(Section):
    """What a run by `hmc` or `vi` must reach to count as converged."""

    min_ess: Positive = 400
    max_rhat: float = Field(1.01, gt=1)
    chance_share: float = Field(0.01, ge=0, lt=1)
    chance_rhat: float = Field(1.05, gt=1)
    min_ebfmi: NotNegative = 0.3
    max_vi_disagreement: Positive = 1.0


class FitSettings(Section):
    method: Literal["hmc", "mml", "vi"] = "hmc"
    engine: Literal["auto", "marginal", "joint"] = "auto"
    seed: int = Field(1, ge=0, lt=2**31)
    chains: int = Field(4, ge=2)
    warmup: int | None = Field(None, ge=20)
    draws: int = Field(500, ge=20)
    max_draws: int = Field(2000, ge=20)
    target_acceptance: Share | None = None
    max_treedepth: int = Field(10, ge=1, le=15)
    timeout: Positive | None = None
    interval: Share = 0.95
    grid_tolerance: Positive = 0.05
    gate: Gate = Gate()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "mml" and self.engine == "joint":
            raise ValueError('mml integrates persons out; set engine = "marginal" or leave it out')
        return self


class LeaderboardSpec(Section):
    max_persons: int = Field(200, ge=0, le=1000)


class RunSpec(Section):
    kind: Literal["fit"] = "fit"
    label: str | None = None
    data: DataSpec
    items: Annotated[tuple[ItemRule, ...], BeforeValidator(_listed), Field(min_length=1)]
    model: ModelSpec = ModelSpec()
    priors: Priors = Priors()
    fit: FitSettings = FitSettings()
    leaderboard: LeaderboardSpec = LeaderboardSpec()


def _hint(key: str, section: type[Section]) -> str:
    homes: dict[str, type[Section]] = {
        "[data]": DataSpec,
        "[[items]]": ItemRule,
        "[model]": ModelSpec,
        "[fit]": FitSettings,
        "the first lines, above every section": RunSpec,
    }
    for name, home in homes.items():
        if key in home.model_fields:
            return f"It belongs in {name}."
    return suggestion(key, section.model_fields)


def validated[Settings: BaseModel](
    section: type[Settings], settings: Mapping[str, Any], source: str
) -> Settings:
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        if first["type"] == "missing":
            problem = "this is required, so add it"
        elif first["type"] == "value_error":
            problem = str(first["ctx"]["error"])
        else:
            problem = f"{first['msg'].replace('Input should', 'must')}, not {first['input']!r}"
        raise InputError(": ".join(filter(None, (source, place, problem)))) from None


def read_spec(folder: Path) -> RunSpec:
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
    return validated(RunSpec, settings, str(path))
