import io

import numpy as np
import pandas as pd
import pytest

from qkforecast import DataSpec, make_split
from qkforecast.data.reading import as_series, read_series
from qkforecast.errors import InputError
from tests.data.samples import csv, read, wave

DAYS = pd.date_range("2023-05-01", periods=200, name="date")
RANDOM = np.random.default_rng(0)
SKEWED = RANDOM.lognormal(5, 0.8, 200).round()


def with_cells(values, cell, places):
    cells = pd.Series(values, DAYS, dtype=object, name="v")
    cells.iloc[list(places)] = cell
    return cells


def assert_gaps(series, values, places):
    expected = np.array(values, float)
    expected[list(places)] = np.nan
    assert np.allclose(series.values[:, 0], expected, equal_nan=True)


@pytest.mark.parametrize(
    "marker", [".", "..", "---", ":", ": c", "***", "M", "n.v.", "#VALUE!", "—"]
)
@pytest.mark.parametrize("places", [[0], [5, 199], range(20, 170)])
def test_a_marker_without_digits_is_a_gap(marker, places):
    series = read(with_cells(wave(200), marker, places).to_csv())
    assert_gaps(series, wave(200), places)
    assert repr(marker) in " ".join(series.notes)


@pytest.mark.parametrize(
    ("values", "code", "places"),
    [
        (wave(200, 20), -200, range(30, 39)),
        (wave(200, 20), -200, range(10, 190)),
        (wave(200, 20), -200, [4, 90]),
        (SKEWED, -200, range(30, 39)),
        (RANDOM.uniform(-60, 60, 200).round(1), -200, range(30, 39)),
        (wave(200), -1, [3, 8, 70]),
        (wave(200), -9999, [7]),
        (wave(200), 9999.9, [7]),
        (wave(200, 10), 99, [7, 8]),
        (wave(200, 20), 85, [7, 50, 51]),
        (wave(200), 6553.5, [7, 80]),
        (wave(200), 1e20, [7, 80]),
        (wave(200), -3.4028235e38, [7, 80]),
        (np.zeros(200) + np.arange(200) % 2, -999, [7]),
    ],
)
def test_a_code_never_passes_as_data(values, code, places):
    cells = with_cells(values, code, places).astype(float)
    for load in (
        lambda **options: read(cells.to_csv(sep=";", decimal=","), **options),
        lambda **options: as_series(cells.astype("float32"), **options),
        lambda **options: as_series(cells.to_numpy(), **options),
    ):
        with pytest.raises(InputError, match="--missing none") as refusal:
            load()
        advised = str(refusal.value).split("--missing ")[1].split()[0]
        assert_gaps(load(missing=[advised]), values, places)
        assert_gaps(load(missing=code), values, places)
        assert np.allclose(load(missing=["none"]).values[:, 0], cells)


def test_each_code_is_found_also_before_resampling_and_in_each_series():
    cells = with_cells(with_cells(wave(200), -999, [5, 6]), -998, [9, 30])
    with pytest.raises(InputError, match="--missing -998"):
        read(cells.to_csv(), missing=[-999], resample="1w")
    assert_gaps(read(cells.to_csv(), missing=[-999, -998]), wave(200), [5, 6, 9, 30])
    small = with_cells(wave(200), 500, [1, 2, 3]).to_frame().assign(id="small")
    large = pd.DataFrame({"v": wave(200, 900), "id": "large"}, DAYS)
    with pytest.raises(InputError, match="500 in column 'small'"):
        read(pd.concat([small, large]).to_csv())


REAL = {
    "closures": with_cells(wave(200, 1000), 0, range(0, 200, 9)),
    "idle power": with_cells(wave(200, 1000), 0.5, range(0, 200, 9)),
    "one spike": with_cells(wave(200), 999, [7]),
    "spikes": with_cells(wave(200), [900, 1200, 870.5, -400], [7, 50, 90, 120]),
    "two equal spikes": with_cells(wave(200), 500, [7, 50]),
    "rain": np.where(RANDOM.random(200) < 0.8, 0, RANDOM.exponential(8, 200).round(1)),
    "orders by the dozen": 12.0 * (RANDOM.random(200) < 0.1),
    "saturation": np.minimum(wave(200, 97), 99.9),
    "light frost": np.maximum(wave(200, 4).round(), -1),
    "two prices": np.where(np.arange(200) % 20 < 3, 79.99, 99.99),
    "a switch": np.sign(np.sin(np.arange(200) + 0.5)),
    "heavy tails": RANDOM.standard_cauchy(200).round(1),
}


@pytest.mark.parametrize("name", REAL)
def test_real_zeros_and_spikes_pass(name):
    values = np.array(REAL[name], float)
    assert np.array_equal(as_series(values).values[:, 0], values)


@pytest.mark.parametrize("places", [[5], range(10, 190)])
def test_a_marker_with_digits_needs_the_option(places):
    text = with_cells(wave(200), "<0.5", places).to_csv()
    with pytest.raises(InputError, match=r"--missing '<0.5'"):
        read(text)
    assert_gaps(read(text, missing=["<0.5"]), wave(200), places)


def test_a_code_is_no_gap_in_the_time_column():
    series = read("t,v\n-1,5\n0,-1\n1,4\n", missing=[-1])
    assert (list(series.times), np.isnan(series.values[:, 0]).tolist()) == ([-1, 0, 1], [0, 1, 0])


def test_constant_columns_are_skipped_with_one_note():
    frame = pd.DataFrame({"station": 417, "date": DAYS, "quality": 3, "v": wave(200), "e": -200})
    for series in (read(csv(frame)), as_series(frame)):
        assert series.columns == ("v",)
        assert "Ignored as constant: 'station', 'quality', 'e'." in series.notes
    assert read(csv(frame), columns=["quality", "v"]).columns == ("quality", "v")
    assert as_series(frame[["station", "v"]].to_numpy()).columns == ("column2",)


def test_a_column_that_first_changes_in_the_test_span_is_skipped():
    frame = pd.DataFrame({"Close": wave(200), "Splits": 4.0 * (np.arange(200) == 190)}, DAYS)
    split = make_split(DataSpec(), source=as_series(frame))
    assert split.series.columns == ("Close",)
    assert "Ignored as constant over the training span: 'Splits'." in split.notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["Temperatur (°C)", "µg/m³", "Niño €", "Preço"])
def test_encodings(encoding, name):
    text = pd.Series(wave(200), DAYS, name=name).to_csv(lineterminator="\r\n")
    series = read_series(io.BytesIO(text.encode(encoding)))
    assert series.columns == (name,)
    assert_gaps(series, wave(200), [])


def test_a_leading_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("v.csv", "~draft.csv"):
        pd.Series(wave(200), DAYS).to_csv(tmp_path / name)
    assert len(read_series("~/v.csv")) == len(make_split(DataSpec(data="~/v.csv")).series) == 200
    assert len(read_series("~draft.csv")) == 200


def test_a_very_high_value_is_a_code_when_it_comes_twice():
    with pytest.raises(InputError, match="--missing 5000"):
        read(with_cells(wave(200), 5000, [4, 50]).to_csv())


def test_a_single_minus_200_is_named_unless_all_amounts_are_round():
    values = np.r_[wave(30), -200, wave(9)]
    with pytest.raises(InputError, match="Give --missing -200"):
        as_series(values)
    assert np.isnan(as_series(values, missing=-200).values[30, 0])
    amounts = np.r_[10 * wave(30).round(), -200]
    assert np.array_equal(as_series(amounts).values[:, 0], amounts)
