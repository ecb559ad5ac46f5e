"""Simulates a numeracy screener: two year levels in two terms, with outside measures for some."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

PUPILS, SCHOOLS, TERMS = 700, 28, (1, 4)
LANGUAGES = {"English": 0.76, "Mandarin": 0.1, "Arabic": 0.08, "Dinka": 0.015, "": 0.045}
TASKS = {  # kind, number of items, and the SD of the task's own effect
    "counting": ("binary", 6, 0.6),
    "comparing": ("binary", 6, 0.5),
    "line_10": ("number_line", 6, 0.35),
    "line_100": ("number_line", 6, 0.45),
}


def pupils_with_ability(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    school = rng.integers(SCHOOLS, size=PUPILS)
    ability = rng.normal(0, 0.35, SCHOOLS)[school] + rng.normal(0, 0.75, PUPILS)
    test = 100 + 15 * (ability + rng.normal(0, 0.5, PUPILS))
    rating = np.digitize(ability + rng.normal(0, 0.6, PUPILS), [-1.3, -0.6, 0.5, 1.3]) + 1
    tested, rated = rng.random(PUPILS) < 0.15, rng.random(PUPILS) < 0.6
    table = {
        "pupil": [f"P{number:04d}" for number in range(PUPILS)],
        "school": [f"S{number:02d}" for number in school],
        "year": rng.choice(["F", "1"], PUPILS),
        "language": rng.choice(list(LANGUAGES), PUPILS, p=list(LANGUAGES.values())),
        "sex": rng.choice(["female", "male"], PUPILS),
        "test_score": pd.Series(test.round()).where(tested),
        "test_percentile": (100 * pd.Series(test).rank(pct=True)).round().where(tested),
        "rating": pd.Series(rating).where(rated),
    }
    return pd.DataFrame(table), ability


def responses(rng: np.random.Generator, pupils: pd.DataFrame, ability: np.ndarray) -> pd.DataFrame:
    sittings = pupils[["pupil", "year"]].assign(theta=ability)
    sittings = sittings.merge(pd.Series(TERMS, name="term"), how="cross")
    sittings["theta"] += 0.15 * (sittings["term"] - 2.5) + rng.normal(0, 0.2, len(sittings))
    sittings = sittings[rng.random(len(sittings)) > 0.05]
    parts = []
    for year, present in sittings.groupby("year"):
        for task, (kind, n_items, sd) in TASKS.items():
            skill = rng.normal(present["theta"], sd)
            for number in range(1, n_items + 1):
                eta = skill - rng.normal(0, 0.8 if kind == "binary" else 0.4)
                score = expit(rng.normal(eta + 1.6, 0.9)).round(4)
                if kind == "binary":
                    score = rng.binomial(1, expit(eta))
                item = {"item": f"{year}_{task}_{number}", "testlet": task, "kind": kind}
                parts.append(present.drop(columns="theta").assign(**item, raw_score=score))
    return pd.concat(parts)


if __name__ == "__main__":
    generator, folder = np.random.default_rng(1), Path(__file__).parent
    everyone, true_ability = pupils_with_ability(generator)
    everyone.to_csv(folder / "pupils.csv", index=False, float_format="%g")
    table = responses(generator, everyone, true_ability)
    table.to_csv(folder / "responses.csv", index=False, float_format="%g")
