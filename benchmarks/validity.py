"""How often each test rejects a true null, on every design of tests/null_battery.py."""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import null_battery as battery

SIMULATIONS = 1000


def table(rows):
    """Return designs x tests: the share rejected, and for each design the largest bias."""
    cells = rows.groupby(["design", "test"], sort=False).mean()
    rates = (100 * cells["rejected"]).unstack(sort=False).round(1)
    bias = cells["bias"].dropna().groupby("design", sort=False).agg(lambda own: max(own, key=abs))
    return rates.assign(bias=bias.round(3)).to_string(na_rep="")


def main():
    batches = [seeds.tolist() for seeds in np.array_split(np.arange(SIMULATIONS), 20)]
    for designs in battery.WORD_DESIGNS, battery.CLASS_DESIGNS:
        jobs = (joblib.delayed(battery.simulate)(d, seeds) for d in designs for seeds in batches)
        print(table(pd.concat(joblib.Parallel(-1)(jobs))), flush=True)
