"""Simulated battles."""

import numpy as np
import pandas as pd
from scipy.special import expit

NAMED = {"left": "a", "right": "b", "outcome": "vote"}
POINTS = 400 / np.log(10)


def battles(seed, models=5, size=1500, prompts=60, prompt_effect=0.3):
    """Each model does better on some prompts, longer answers win more, and a tenth are ties."""
    rng = np.random.default_rng(seed)
    left, prompt = rng.integers(0, models, size), rng.integers(0, prompts, size)
    right, length = (left + rng.integers(1, models, size)) % models, rng.normal(size=size)
    strength = np.linspace(0, 1.5, models) + rng.normal(0, prompt_effect, (prompts, models))
    won = rng.random(size) < expit(strength[prompt, left] - strength[prompt, right] + length / 2)
    names = np.array([f"m{model}" for model in range(models)])
    columns = {
        "a": names[left],
        "b": names[right],
        "vote": np.where(rng.random(size) < 0.1, 0.5, won),
        "length": length,
        "style": rng.integers(0, 3, size) * 1000,
        "prompt": prompt,
        "voter": rng.integers(0, 40, size),
        "date": np.datetime64("2024-01-01", "us") + rng.integers(0, 90, size).astype("m8[D]"),
        "topic": rng.choice(["code", "prose"], size),
        "weight": rng.uniform(0.5, 2, size),
        "times": rng.integers(1, 4, size),
    }
    return pd.DataFrame(columns)
