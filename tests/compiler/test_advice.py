"""What `explain()` suggests for the calls that users most often bring from elsewhere."""

import csv
import hashlib
import os
import random
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpmr

PRICES = pd.Series({"tea": 2.5})


@pytest.mark.parametrize(
    ("mapper", "advice"),
    [
        (lambda line: (hashlib.md5(line.encode()).hexdigest(), 1), "use zlib.crc32()"),
        (lambda line: (line, random.random()), "see gpmr.Sample"),
        (lambda line: (line, datetime.now()), "into a variable"),
        (lambda line: (line, pow(len(line), 2)), "write x ** y"),
        (lambda line: (line, PRICES[line]), "make a dict or an array of it"),
        (lambda line: (line, np.mean([len(w) for w in line.split()])), "on a list, use sum()"),
        (lambda line: (os.path.basename(line), 1), "partition()"),
        (lambda line: (next(csv.reader([line]))[0], 1), "gpmr.read_csv()"),
        (lambda line: (line, {line}), "sorted() of its items"),
        (lambda line: (list(line), 1), "use tuple() of it"),
        (lambda line: (line.expandtabs(), 1), "spell it out"),
        (lambda line: (line, Path()), "partition()"),
        (lambda line: (line + 1, 1), "docs/subset.md lists what compiles"),
    ],
)
def test_each_refusal_gets_its_own_advice(mapper, advice):
    assert advice in gpmr.from_items(["tea"]).map(mapper).explain()
