"""Reading a table and a similarity matrix, beside pandas."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import report, seconds

import neurodecode as nd


def main():
    rng = np.random.default_rng(0)
    words = pd.Index([f"w{k}" for k in range(5000)], name="word")
    table = pd.DataFrame(rng.normal(size=(5000, 300)), words)
    matrix = table[:1000].T.corr()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for read, frame in (nd.io.read_table, table), (nd.io.read_similarity, matrix):
            frame.to_csv(path, float_format="%.6f")
            baseline = seconds(functools.partial(pd.read_csv, path, index_col=0))
            job = functools.partial(read, path)
            report(f"{read.__name__}, {frame.shape} (pandas)", job, baseline, "none", slower=True)


if __name__ == "__main__":
    main()
