import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qkforecast.data
from qkforecast.data.reading import as_series, read_series
from qkforecast.errors import InputError
from tests.data.samples import csv, read

MEASURED = Path(qkforecast.data.__file__).parent / "measured"
FRAMES = {
    "co2": pd.read_csv(MEASURED / "co2.csv", parse_dates=["date"]),
    "sunspots": pd.read_csv(MEASURED / "sunspots.csv"),
}


def with_line(frame, place, line):
    lines = csv(frame).splitlines()
    return "\n".join([*lines[:place], line, *lines[place:]])


def assert_same(series, frame):
    assert np.array_equal(series.values, frame.iloc[:, 1:].to_numpy(), equal_nan=True)
    assert list(series.times) == list(frame.iloc[:, 0])


SAVINGS = {
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "spaces": lambda f: csv(f, sep=" ", na_rep="NaN"),
    "spaces, nothing at gaps": lambda f: csv(f, sep=" "),
    "aligned": lambda f: f.to_string(index=False),
    "aligned with row labels": lambda f: f.to_string(),
    "no header": lambda f: csv(f, header=False),
    "no header, spaces": lambda f: csv(f, header=False, sep=" ", na_rep="nan"),
    "numbered header": lambda f: csv(f, header=[0, 1]),
    "other names": lambda f: csv(f, header=["when", "value"]),
    "header as comment": lambda f: "# " + csv(f, sep=" ", na_rep="nan"),
    "row labels": lambda f: csv(f, index=True),
    "row labels, no header": lambda f: csv(f, index=True, header=False),
    "row labels as in R": lambda f: csv(f, index=True, index_label=False, quoting=2, na_rep="NA"),
    "decimal comma": lambda f: csv(f, sep=";", decimal=","),
    "decimal comma, quoted": lambda f: csv(f, decimal=","),
    "decimal comma, spaces": lambda f: csv(f, sep=" ", decimal=",", na_rep="NA"),
    "three decimals": lambda f: csv(f, float_format="%.3f"),
    "exponents": lambda f: csv(f, float_format="%.18e"),
    "byte-order mark": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "old Mac": lambda f: csv(f, lineterminator="\r"),
    "double-spaced": lambda f: csv(f, lineterminator="\r\r\n"),
    "titles": lambda f: "A report, 2024 edition\nStation,1234\n\n" + csv(f),
    "title, no header": lambda f: "A report\n" + csv(f, header=False),
    "separator line": lambda f: "sep=;\n" + csv(f, sep=";"),
    "units": lambda f: with_line(f, 1, "(UTC),(ppm)"),
    "comment inside": lambda f: with_line(f, 50, "# moved, recalibrated, and more"),
    "empty rows": lambda f: with_line(f, 50, "\n,\n  "),
    "footer": lambda f: csv(f) + "Total,123.4\n,\nSource: NOAA, Boulder, 2001\n",
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "trailing separator in data": lambda f: csv(f[:0]) + csv(f, header=False).replace("\n", ",\n"),
    "newest first": lambda f: csv(f[::-1]),
    "shuffled": lambda f: csv(f.sample(frac=1, random_state=0), index=True),
    "time last": lambda f: csv(f.iloc[:, ::-1]),
    "remarks": lambda f: csv(f.assign(remark="checked, twice")),
    "gaps as missing rows": lambda f: csv(f.dropna()),
}


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("saving", SAVINGS)
def test_ways_of_saving_text(name, saving):
    assert_same(read(SAVINGS[saving](FRAMES[name])), FRAMES[name])


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("options", [{}, {"header": False}, {"decimal": ",", "sep": ";"}])
def test_values_alone_keep_their_gaps(name, options):
    values = FRAMES[name][[name]]
    for text in (csv(values, **options), csv(values, **options).replace('""', "")):
        assert np.array_equal(read(text).values, values, equal_nan=True)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%m/%d/%y", "%d.%m.%y"),
        *("%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y年%m月%d日"),
        *("%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%a %b %d %H:%M:%S %Y"),
    ],
)
def test_date_spellings(spelling):
    assert_same(read(csv(FRAMES["co2"], date_format=spelling)), FRAMES["co2"])


def test_dates_as_numbers_and_in_parts():
    frame = FRAMES["co2"]
    dates = frame.date.dt
    serial = frame.assign(date=(frame.date - pd.Timestamp("1899-12-30")).dt.days)
    parts = pd.DataFrame({"year": dates.year, "month": dates.month, "day": dates.day})
    for table in (serial, parts.assign(co2=frame.co2)):
        assert_same(read(csv(table)), frame)
    decimal = frame.assign(date=(dates.year + dates.day_of_year / 365.25).round(3))
    for header in (True, False):
        series = read(csv(decimal.dropna(), header=header))
        assert np.array_equal(series.values[:, 0], frame.co2, equal_nan=True)


@pytest.mark.parametrize("names", ["year month day decimal co2", "Jahr Monat Tag dez co2", ""])
def test_no_part_of_a_date_is_a_channel_whatever_its_name(names):
    frame = FRAMES["co2"]
    dates = frame.date.dt
    decimal = (dates.year + dates.day_of_year / 365.25).round(4)
    table = pd.concat([dates.year, dates.month, dates.day, decimal, frame.co2], axis=1)
    assert_same(read(csv(table, header=names.split() or False)), frame)


def test_unnamed_years_that_repeat_are_no_channel():
    rows = [(year, part, np.sin(year * part)) for year in range(2001, 2009) for part in (1, 2)]
    with pytest.raises(InputError, match="same time"):
        read(csv(pd.DataFrame(rows), header=False))


@pytest.mark.parametrize(("spelling", "separator"), [("%d %b %Y", " "), ("%B %d, %Y", ",")])
def test_an_unquoted_date_may_hold_the_separator(spelling, separator):
    frame = FRAMES["co2"]
    assert_same(read(csv(frame, date_format=spelling, sep="|").replace("|", separator)), frame)


@pytest.mark.parametrize(
    ("part", "labels", "last"),
    [
        ("Month", ["Jan", "Apr", "Jul", "Oct"], "2002-10-01"),
        ("quarter", [1, 2, 3, 4], "2002-10-01"),
        ("quarter", ["Q1", "Q2", "Q3", "Q4"], "2002-10-01"),
        ("week", range(1, 53), "2002-12-23"),
    ],
)
def test_a_year_and_a_part_of_it(part, labels, last):
    rows = [(year, label) for year in (2001, 2002) for label in labels]
    frame = pd.DataFrame(rows, columns=["Year", part]).assign(v=np.sin(range(len(rows))))
    series = read(csv(frame))
    assert (series.values.shape, series.times[-1]) == ((len(rows), 1), pd.Timestamp(last))


def test_a_small_number_with_a_decimal_comma_is_no_hour():
    series = read("2024-01-01 18,5\n2024-01-02 9,25\n2024-01-03 12,0\n")
    assert series.values[:, 0].tolist() == [18.5, 9.25, 12]


def test_a_masked_value_is_a_gap():
    assert np.isnan(as_series(np.ma.masked_equal([1, 99, 3], 99)).values[1, 0])


@pytest.mark.parametrize("name", FRAMES)
def test_other_formats(name, tmp_path):
    frame = FRAMES[name][:400]
    with pd.ExcelWriter(tmp_path / "book.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Exported in", 2024]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "plain.parquet")
    frame.set_index(frame.columns[0]).to_parquet(tmp_path / "indexed.parquet")
    np.save(tmp_path / "records.npy", frame.to_records(index=False))
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(csv(frame).encode()))
    for path in tmp_path.iterdir():
        assert_same(read_series(path), frame)


def test_an_array_file_may_hold_its_times_but_an_array_in_memory_does_not(tmp_path):
    table = FRAMES["sunspots"].to_numpy()
    np.save(tmp_path / "table.npy", table)
    assert_same(read_series(tmp_path / "table.npy"), FRAMES["sunspots"])
    assert np.array_equal(as_series(table).values, table)


@pytest.mark.parametrize(
    ("start", "frequency", "spelling"),
    [
        ("1990-01-31", "ME", "%Y-%m-%d"),
        ("1990-01-01", "MS", "%Y-%m"),
        ("1998-01-01", "MS", "%b-%y"),
        ("1990-01-01", "QS", "%Y-%m-%d"),
        ("1700-01-01", "YS", "%Y-%m-%d"),
        ("2024-01-01", "B", "%Y-%m-%d"),
        ("2024-01-01", "28D", "%Y-%m-%d"),
        ("2024-01-13", "15min", "%d/%m/%Y,%H:%M"),
        ("2024-01-01", "100ms", "%Y-%m-%d %H:%M:%S.%f"),
    ],
)
def test_holes_and_future_times_follow_the_calendar(start, frequency, spelling):
    times = pd.date_range(start, periods=123, freq=frequency)
    rows = [f"{time:{spelling}},{place % 7}.5" for place, time in enumerate(times[:120])]
    series = read("\n".join(rows[:20] + rows[22:]))
    assert list(series.times) == list(times[:120])
    assert list(np.flatnonzero(np.isnan(series.values))) == [20, 21]
    assert list(series.times_after(119, 3)) == list(times[120:])
    assert "1 hole, next to row 20" in " ".join(series.notes)


@pytest.mark.parametrize("frequency", ["h", "D"])
def test_a_change_of_clocks_is_no_hole(frequency):
    times = pd.date_range("2024-03-30", periods=60, freq=frequency, tz="Europe/Berlin")
    frame = pd.DataFrame({"value": np.sin(np.arange(60))}, index=times)
    for series in (as_series(frame), read(frame.to_csv())):
        assert list(series.times) == list(times)


@pytest.mark.parametrize(
    ("cell", "number"),
    [("1,234.5", 1234.5), ("1\u00a0234.5", 1234.5), ("−2.5", -2.5), ("(2.5)", -2.5), ("$3", 3)],
)
def test_number_spellings(cell, number):
    assert read(f"t;v\n1;0.5\n2;{cell}\n3;7.25\n").values[1, 0] == number


@given(st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=9), st.sampled_from(".,"))
def test_numbers_come_back_to_the_last_bit(numbers, mark):
    frame = pd.DataFrame({"time": range(len(numbers)), "value": numbers})
    assert list(read(csv(frame, sep=";", decimal=mark), missing="none").values[:, 0]) == numbers


def test_channels_with_timely_names_stay_channels():
    noise = np.random.default_rng(0).normal(size=(50, 4))
    frame = pd.DataFrame(noise, columns=["T", "response time", "n", "sales per day"])
    frame["sales per day"] = np.exp(np.arange(50) / 9)
    assert read(csv(frame)).columns == tuple(frame)


def test_the_notes_count_gaps_and_name_their_rows():
    series = read("# title\nt,a,b\n1,1.5,2\n2,,3\n\n3,NaN,n/a\n4,2.5,1\n")
    assert "Found 3 gaps (empty or NaN) in rows 4, 6." in series.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,v\n1,5\n2,inf\n3,4\n", "Row 3 has 'inf' in column 'v'"),
        ("t,v\n1,5o\n2,5\n3,4\n4,1\n", "Row 2 has '5o' in column 'v'"),
        ("t,v\n1,5 kWh\n2,6 kWh\n3,4 kWh\n", "row 2 has '5 kWh'.*unit in the header"),
        ("v\n1.5\n2.5\n<1\n3.5\n4.25\n", "Row 4 has '<1'.*--missing '<1'"),
        ("v\n1.5\n#DIV/0!\n3.5\n4.25\n", "Row 3 has '#DIV/0!'"),
        ("t,v\n1,5\n2,-999\n3,4\n", "Row 3 has -999"),
        ("year,v\n2001,5\n2002,6\n2002,4\n2003,1\n", r"Rows 3 \(2002\) and 4 .* same time"),
        ("date,v\n2024-01-01,5\n,6\n2024-01-03,4\n", "Row 3 has nothing in the time column"),
        ("date,v\n2024-01-01,5\n2024-02-30,6\n2024-01-03,4\n", "Row 3 has '2024-02-30'"),
        ("date,v\n01/02/2024,5\n01/03/2024,6\n01/04/2024,4\n", "Row 2 .*ambiguous.*--date-order"),
        ("t,v\n0,5\n1,6\n2,4\n3.5,1\n4.5,2\n", r"Rows 4 \(2\) and 5 .*--time none"),
        ("t,v\n0,5\n1,6\n2,4\n9000000000,1\n", "nearly all gaps"),
        ("t;v\n1;1.234\n2;5.678\n3;900\n", "Row 2 has '1.234'.*--decimal"),
        ("5,5\n11,2\n3,1\n8,4\n", "Row 1 .*one number or two"),
        ("t,v\n1,5\n2,6,5\n3,4\n4,1\n5,2\n6,3\n", "Row 3 has 3 fields"),
        ("t,v\n1,5,5\n2,6\n3,4\n4,1\n5,2\n6,3\n", "Row 2 has 3 fields"),
        ("t a b\n1 5 1\n2 6\n3 4 2\n4 1 7\n", "Row 3 has 2 of 3 fields"),
        ('t,v\n1,5\n2,"6\n3,4\n4,1\n', "Row 3 opens a quote"),
        ("date\n2024-01-01\n2024-01-02\n", "No column holds values"),
        ("t,v\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous():
    dated = "date,v\n01/02/2024,5\n01/03/2024,6\n01/04/2024,4\n"
    assert read(dated, date_order="dmy").times[-1] == pd.Timestamp("2024-04-01")
    assert read(dated, date_order="mdy").times[-1] == pd.Timestamp("2024-01-04")
    assert read(dated, time="none").times is None
    assert read("t;v\n1;1.234\n2;5.678\n", decimal=",").values[0, 0] == 1234
    assert read("a,B\n1,5\n4,6\n2,7\n", time="b", columns=["A"]).values.tolist() == [[1], [4], [2]]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".gz", ".xls", ".csv"])
def test_a_damaged_file_is_refused(suffix, tmp_path):
    path = tmp_path / f"damaged{suffix}"
    path.write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(InputError, match="damaged"):
        read_series(path)


def test_a_table_on_its_side_is_refused():
    with pytest.raises(InputError, match="5,000 columns"):
        as_series(np.ones((3, 5000)))


@given(st.text('0123456789 ,;.-:/"#\n\ta', max_size=60))
def test_any_text_is_read_or_explained(text):
    try:
        series = read(text)
    except InputError as error:
        assert str(error).startswith("standard input: ")
    else:
        assert len(series) >= 2


@pytest.mark.parametrize("name", ["v.csv", "v.csv.gz", "v.xlsx"])
def test_reading_reports_how_much_of_the_file_is_done(name, tmp_path, watching):
    frame, seen = pd.DataFrame({"v": np.arange(300) % 7 + 0.5}), []
    (frame.to_excel if name.endswith("xlsx") else frame.to_csv)(tmp_path / name, index=False)
    with watching("Parsing", lambda done, total: seen.append(done / total)):
        assert np.array_equal(read_series(tmp_path / name).values, frame)
    assert seen == sorted(seen) and 0.5 < seen[-1] <= 1


def test_a_file_that_cannot_fit_is_refused_before_it_is_parsed(tmp_path, monkeypatch, watching):
    path, seen = tmp_path / "long.csv", []
    path.write_text("a,b\n" + "1.5,2.5\n" * 10**6)
    monkeypatch.setattr("qkforecast.memory.total_memory", lambda: 10**8)
    with (
        watching("Parsing", lambda done, total: seen.append(done / total)),
        pytest.raises(InputError, match=r"Reading 1,000,000 rows would need about"),
    ):
        read_series(path)
    assert max(seen) < 0.2
