"""Simulates a numeracy screener with six correlated skills, of which each cohort meets four."""

from pathlib import Path

import numpy as np
import pandas as pd

PUPILS_PER_SCHOOL, PRESENT, ANSWERED, TESTLET_SD = 48, 0.97, 0.95, 0.2
SCHOOLS = {(1, 4): 24, (1,): 8, (4,): 29}  # how many take part in these terms
SKILLS = {  # correlation with what the skills share, and SD
    "comparing": (0.85, 1.3),
    "number_line": (0.75, 1.0),
    "counting": (0.8, 1.2),
    "matching": (0.85, 1.1),
    "adding": (0.85, 1.4),
    "missing_number": (0.8, 1.2),
}
TASKS = {  # skill, cohorts, the sizes of its testlets, and the highest score
    "comparing": ("comparing", ["F", "1"], [8, 8, 8], 1),
    "bounded": ("number_line", ["F", "1"], [6], 2),
    "unbounded": ("number_line", ["F", "1"], [6], 2),
    "counting": ("counting", ["F"], [7, 7], 1),
    "matching": ("matching", ["F"], [7, 7], 1),
    "adding": ("adding", ["1"], [7, 7], 1),
    "missing_number": ("missing_number", ["1"], [7, 7], 1),
}


def sittings_with_skills(rng: np.random.Generator) -> pd.DataFrame:
    terms = [own for own, count in SCHOOLS.items() for _ in range(count)]
    school = np.repeat(np.arange(len(terms)), PUPILS_PER_SCHOOL)
    general = rng.normal(0, 0.35, len(terms))[school] + rng.normal(0, 0.93, len(school))
    pupils = {
        "pupil": [f"P{number:04d}" for number in range(len(school))],
        "school": [f"S{number:02d}" for number in school],
        "cohort": rng.choice(["F", "1"], len(school)),
        "term": [terms[number] for number in school],
    }
    for skill, (loading, sd) in SKILLS.items():
        pupils[skill] = sd * rng.normal(loading * general, np.sqrt(1 - loading**2))
    sittings = pd.DataFrame(pupils).explode("term").astype({"term": int})
    return sittings[rng.random(len(sittings)) < PRESENT]


def scores(rng: np.random.Generator, ability: np.ndarray, highest: int) -> np.ndarray:
    """Rasch for a highest score of 1, and else generalised partial credit."""
    slope = 1 if highest == 1 else rng.lognormal(0, 0.2)
    steps = rng.normal(0, 0.8) + 1.2 * (np.arange(highest) - (highest - 1) / 2)
    logits = np.cumsum(slope * (ability[:, None] - steps), axis=1)
    logits = np.column_stack([np.zeros(len(ability)), logits])
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def responses(rng: np.random.Generator, sittings: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for task, (skill, cohorts, sizes, highest) in TASKS.items():
        present = sittings[sittings["cohort"].isin(cohorts)]
        for letter, size in zip("abc", sizes, strict=False):
            ability = rng.normal(present[skill] + 0.15 * (present["term"] - 2.5), TESTLET_SD)
            testlet = f"{task}_{letter}"
            for number in range(1, size + 1):
                item = {"item": f"{testlet}{number}", "task": task, "testlet": testlet}
                score = scores(rng, ability, highest)
                parts.append(present[["pupil", "term"]].assign(**item, response=score))
    table = pd.concat(parts)
    return table[rng.random(len(table)) < ANSWERED]


if __name__ == "__main__":
    generator, folder = np.random.default_rng(1), Path(__file__).parent
    everyone = sittings_with_skills(generator)
    pupils = everyone[["pupil", "school", "cohort"]].drop_duplicates()
    pupils.to_csv(folder / "pupils.csv", index=False)
    responses(generator, everyone).to_csv(folder / "responses.csv", index=False)
