"""Public data sets, against their published answers or those of a plain script."""

import json
import re

import numpy as np
import pytest

import gpmr
from gpmr import apps
from tests.helpers.commands import invoke
from tests.helpers.plain import check, lines_of

pytestmark = [pytest.mark.large, pytest.mark.optimized]


def command_rows(*arguments):
    done = invoke(*arguments)
    return [line.split("\t") for line in lines_of(done.stdout)]


@pytest.mark.parametrize(
    ("name", "encoding", "total", "word", "count"),
    [
        ("11-0.txt", "utf-8", 29_465, "the", 1_664),
        ("2650-0.txt", "utf-8", 169_270, "de", 7_731),
        ("30774-0.txt", "utf-8", 6_157, "и", 250),
        ("2229-8.txt", "latin-1", 33_725, "und", 509),
    ],
)
def test_word_counts_of_real_books(real_data, device, engine, name, encoding, total, word, count):
    path = real_data / "text" / name
    counts = dict(command_rows("wordcount", path, "--device", device, "--encoding", encoding))
    assert (sum(map(int, counts.values())), int(counts[word])) == (total, count)
    assert name != "11-0.txt" or len(counts) == 6_018

    def cleaned(line):
        for piece in line.lower().split():
            if piece.strip(".,;!?«»").isalpha():
                yield piece.strip(".,;!?«»").upper(), 1

    dataset = gpmr.read_text(path, encoding=encoding)
    lines = lines_of(path.read_bytes().decode(encoding).removeprefix("\ufeff"))
    reports = [
        check(engine, lines, cleaned, dataset=dataset),
        apps.wordcount(dataset).run(engine).report,
    ]
    assert device == "python" or [report.interpreted for report in reports] == [0, 0]


def test_billion_row_samples(real_data, device, engine):
    paths = sorted((real_data / "onebrc").glob("*.txt"))
    assert len(paths) == 12
    for path in paths:
        rows = command_rows("stats", path, "--device", device)
        rows.sort(key=lambda row: row[0].encode("utf-16-be"))  # the answers are in Java's order
        found = ", ".join(f"{name}={'/'.join(numbers)}" for name, *numbers in rows)
        assert f"{{{found}}}" == path.with_suffix(".out").read_text(encoding="utf-8").strip()
        report = apps.stats(gpmr.read_text(path)).run(engine).report
        assert device == "python" or report.interpreted == 0


@pytest.mark.parametrize(("name", "digits"), [("Norris", 10), ("NoInt1", 10), ("Longley", 7)])
def test_certified_regressions(engine, real_data, name, digits):
    path = real_data / f"regression/{name}.dat"
    text, rows = path.read_text(), np.loadtxt(path, skiprows=60)
    fit = apps.linreg(gpmr.from_array(rows), target=0, intercept=name != "NoInt1", engine=engine)
    found = [(fit.intercept, fit.intercept_error)] * (name != "NoInt1")
    found += zip(fit.coefficients, fit.standard_errors, strict=True)
    certified = np.array(re.findall(r"^ +B\d +(\S+) +(\S+)", text, re.M), float)
    np.testing.assert_allclose(found, certified, rtol=10.0**-digits)
    summary = [
        float(re.search(rf"{n} +([\d.]+)", text)[1]) for n in ("Standard Deviation", "R-Squared")
    ]
    options = ["--skip", 60, "--target", 1, *["--no-intercept"] * (name == "NoInt1")]
    printed = [row[1:] for row in command_rows("linreg", path, *options)]
    np.testing.assert_allclose(np.array(printed, float), certified, rtol=10.0**-digits)
    np.testing.assert_allclose([fit.residual_deviation, fit.r_squared], summary, rtol=10.0**-digits)


@pytest.mark.parametrize(("name", "deviation"), [("NumAcc1", 1), ("NumAcc4", 0.1)])
def test_certified_variances(engine, real_data, name, deviation):
    numbers = (real_data / f"regression/{name}.dat").read_text().rpartition("---")[2].split()
    job = gpmr.from_items(numbers).map(lambda text: (None, float(text))).reduce(gpmr.Variance())
    assert job.run(engine, strict=True).to_dict()[None] == pytest.approx(deviation**2, rel=1e-7)


def test_csv_spectrum(engine, real_data):
    paths = sorted((real_data / "csv").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        job = gpmr.read_csv(path, types=str).map(lambda row: (None, row))
        rows = [row for _, row in job.run(engine, strict=True).items()]
        assert [{name: row[name] for name in expected[0]} for row in rows] == expected
        assert {len(row) for row in rows} == {len(expected[0])}


def test_kmeans_on_s1(compiled, real_data):
    rows = np.loadtxt(real_data / "clustering/s-set1.arff", delimiter=",", comments=["@", "%"])
    points, labels = rows[:, :2], rows[:, 2]
    means = [points[labels == label].mean(axis=0) for label in np.unique(labels)]
    found = apps.kmeans(gpmr.from_array(points), centres=means, engine=compiled)
    assert found.cost == pytest.approx(8.917650006651e12, rel=1e-12)
    assert apps.kmeans(gpmr.from_array(points), 15, engine=compiled).cost < 1.6 * found.cost
