import numpy as np
import pandas as pd
import pytest

from qkforecast import DataSpec, make_split
from qkforecast.data.reading import as_series, read_series
from qkforecast.errors import InputError
from tests.data.samples import assert_reads, csv, read, table, wave

MONTHS = pd.date_range("2021-01-01", periods=24, freq="MS")
WIDE = pd.DataFrame(
    {
        name: wave(24, 100 * place, place)
        for place, name in enumerate(["north", "south", "east"], 1)
    },
    MONTHS.rename("ds"),
)
LONG = WIDE.melt(var_name="unique_id", value_name="y", ignore_index=False).reset_index()
YEARS = WIDE.set_axis(range(2000, 2024))
MONTH_NAMES = list(MONTHS[:12].strftime("%b"))


def assert_wide(series, expected=WIDE):
    assert sorted(series.columns) == sorted(expected.columns)
    assert np.array_equal(series.select(list(expected)).values, expected, equal_nan=True)
    assert list(series.times) == list(expected.index)


LONG_FORMS = {
    "in blocks": LONG[["unique_id", "ds", "y"]],
    "by time": LONG.sort_values("ds"),
    "shuffled": LONG.sample(frac=1, random_state=0),
    "any name": LONG.rename(columns={"unique_id": "Gegend"}).sort_values("ds"),
    "stray spellings": LONG.assign(unique_id=["north ", "North", *LONG.unique_id[2:]]),
    "with what is fixed for each": LONG.assign(height=LONG.unique_id.map(len), unit="kW"),
    "a statistical office's": pd.DataFrame(
        {
            "DATAFLOW": "ESTAT:X(1.0)",
            "LAST UPDATE": "15/03/24 11:00:00",
            "freq": "M",
            "geo": LONG.unique_id,
            "TIME_PERIOD": LONG.ds.dt.strftime("%Y-%m"),
            "OBS_VALUE": LONG.y,
            "OBS_FLAG": ["p", None] * 36,
        }
    ),
    "year and month": LONG.assign(year=LONG.ds.dt.year, month=LONG.ds.dt.month).drop(columns="ds"),
}


@pytest.mark.parametrize("form", LONG_FORMS)
@pytest.mark.parametrize("separator", ",;\t")
def test_long_format_is_found_by_itself(form, separator):
    assert_wide(read(csv(LONG_FORMS[form], sep=separator)))
    assert_wide(read(csv(LONG_FORMS[form], sep=separator, index=True)))
    assert_wide(as_series(LONG_FORMS[form]))


def test_long_format_in_an_index_or_with_numbered_times():
    assert_wide(as_series(LONG.set_index(["unique_id", "ds"]).y))
    assert_wide(as_series(LONG.astype({"unique_id": "category"}).set_index("ds")))
    for name in ("ds", "t", "step"):
        numbered = LONG.drop(columns="ds").assign(**{name: np.tile(range(24), 3)})
        assert_wide(read(csv(numbered)), WIDE.reset_index(drop=True))
    for rows in (LONG.drop(columns="ds"), LONG[["y"]].assign(store=np.repeat([7, 3, 9], 24))):
        assert np.array_equal(read(csv(rows)).values, WIDE)


def test_series_of_different_spans_are_aligned_and_never_joined():
    expected = WIDE[["north", "south"]].copy()
    expected.iloc[12:, 0] = expected.iloc[:12, 1] = np.nan
    rows = pd.concat([LONG[:12], LONG[36:48]])
    assert_wide(read(csv(rows)), expected)
    assert np.array_equal(read(csv(LONG), time="none").values, WIDE)


def test_two_ids_and_two_values():
    rows = pd.concat([LONG.assign(store=store, price=LONG.y / store) for store in (1, 2)])
    for options in ({}, {"id": "unique_id,store"}):
        series = read(csv(rows), **options)
        assert len(series.columns) == 12
        assert np.allclose(series.select(["price south 2"]).values[:, 0], WIDE.south / 2)


def test_columns_name_a_series_or_a_value(tmp_path):
    csv(LONG.assign(x=-LONG.y), path_or_buf=tmp_path / "long.csv")
    for wanted, names in {
        "y": ("y north", "y south", "y east"),
        "south": ("y south", "x south"),
        "x east": ("x east",),
    }.items():
        assert read_series(tmp_path / "long.csv", columns=[wanted]).columns == names
        spec = DataSpec(data=tmp_path / "long.csv", columns=[wanted], window=2, horizons=[1])
        assert make_split(spec).series.columns == names


def test_many_series_are_read_by_name():
    rows = pd.DataFrame({"unique_id": np.repeat([f"s{n}" for n in range(1200)], 4)})
    text = csv(rows.assign(ds=np.tile(range(4), 1200), y=wave(4800)))
    with pytest.raises(InputError, match=r"1,200 columns or series.*--columns"):
        read(text)
    assert np.array_equal(read(text, columns=["s1"]).values[:, 0], wave(4800)[4:8])


def test_a_doubtful_id_is_named_and_no_advice_joins_series():
    rows = LONG.assign(unique_id=LONG.unique_id.factorize()[0]).rename(columns={"unique_id": "k"})
    text = csv(rows.sort_values("ds", kind="stable"))
    with pytest.raises(InputError, match=r"same time.*--id k\.$"):
        read(text)
    assert_wide(read(text, id="k"), WIDE.set_axis(["0", "1", "2"], axis=1))
    with pytest.raises(InputError, match="same time") as refusal:
        read(csv(LONG[["ds", "y"]]))
    assert "--time none" not in str(refusal.value)


def test_unread_months_beside_a_year_are_not_series():
    labels = [f"{year},m{chr(97 + month)}" for year in range(2020, 2024) for month in range(12)]
    with pytest.raises(InputError, match="same time"):
        read(table(labels, "year,ay,v"))


def test_a_label_that_changes_within_one_series_is_no_id():
    frame = pd.DataFrame({"date": MONTHS, "station": ["old"] * 12 + ["new"] * 12, "v": wave(24)})
    assert_reads(read(csv(frame.assign(sky=["rain", "sun"] * 12))), MONTHS)


def test_sensors_that_report_seconds_apart():
    minutes = pd.date_range("2024-01-01", periods=24, freq="min")
    late = pd.to_timedelta(np.repeat([0, 2, 5], 24), "s")
    rows = LONG.assign(ds=np.tile(minutes, 3) + late).rename(columns={"unique_id": "sensor"})
    assert_wide(read(csv(rows.sort_values("ds"))), WIDE.set_axis(minutes))
    rows = rows.assign(ds=rows.ds + 9 * late).sort_values("ds")
    with pytest.raises(InputError, match="--resample 1min"):
        read(csv(rows))
    assert_wide(read(csv(rows), resample="1min"), WIDE.set_axis(minutes))


def test_irregular_series_are_never_averaged_together():
    late = pd.to_timedelta(np.random.default_rng(0).uniform(0, 25, 72), "D").round("s")
    rows = LONG.assign(ds=LONG.ds + late).rename(columns={"unique_id": "entity_id"})
    for ordered in (rows, rows.sort_values("ds")):
        assert_wide(read(csv(ordered), resample="1mo"))


def test_a_header_that_comes_again_is_left_out():
    lines = table(MONTHS).splitlines()
    assert_reads(read("\n".join([*lines[:9], lines[0], *lines[9:]])), MONTHS)


def test_a_copied_row_is_left_out():
    lines = table(MONTHS).splitlines()
    assert_reads(read("\n".join([*lines[:9], *lines[8:]])), MONTHS)


def across(frame, labels=None, name="Country Name"):
    return (
        frame.set_axis(frame.index if labels is None else labels).T.rename_axis(name).reset_index()
    )


def test_years_across():
    bank = across(YEARS)
    bank.insert(1, "Country Code", ["NOR", "SOU", "EAS"])
    bank.insert(2, "Indicator Name", "GDP, per head")
    bank.insert(3, 1999, np.nan)
    title = '"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
    flagged = across(YEARS.astype(str) + " p", [f"{year} " for year in YEARS.index], "geo\\TIME")
    for text in (
        title + csv(bank, quoting=1).replace("\n", ",\n"),
        csv(across(YEARS, [f"{year} [YR{year}]" for year in YEARS.index])),
        csv(across(YEARS, [f"Y{year}" for year in YEARS.index]), sep=";", decimal=","),
        csv(across(YEARS[::-1]).assign(Total=1.5)),
        YEARS.T.to_csv(),
        csv(flagged, sep="\t"),
    ):
        assert_wide(read(text), YEARS)
    assert_wide(as_series(YEARS.T), YEARS)
    assert_wide(read(csv(bank), columns=["south"]), YEARS[["south"]])
    assert_wide(read(csv(bank[:1])), YEARS[["north"]])


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%YM%m", "%b %Y", "%Y%m"])
def test_dates_across(spelling, tmp_path):
    frame = across(WIDE, MONTHS.strftime(spelling))
    frame.insert(1, "Lat", [1.5, 2.5, 3.5])
    assert_wide(read(csv(frame)))
    across(WIDE).to_excel(tmp_path / "book.xlsx", index=False)
    assert_wide(read_series(tmp_path / "book.xlsx"))


def test_more_times_across_than_there_may_be_channels():
    days = pd.date_range("2020-01-22", periods=1100)
    frame = pd.DataFrame({"a": wave(1100), "b": wave(1100, 9)}, days)
    assert_wide(read(csv(across(frame, days.strftime("%m/%d/%y")))), frame)


@pytest.mark.parametrize("prefix", ["V", "d_", None])
def test_one_series_a_line(prefix):
    frame = across(WIDE, [f"{prefix}{n}" for n in range(2, 26)], "V1")
    assert_wide(read(csv(frame, header=bool(prefix))), WIDE.set_axis(range(1, 25)))


def test_a_tsf_file():
    lines = [f"{name}:2021-01-01 00-00-00:{','.join(map(str, WIDE[name]))}" for name in WIDE]
    lines[2] = f"east:2021-03-01 00-00-00:?,{','.join(map(str, WIDE.east[3:]))}"
    head = "# c\n@attribute series_name string\n@attribute start_timestamp date\n"
    text = head + "@frequency monthly\n@data\n" + "\n".join(lines)
    assert_wide(read(text), WIDE.assign(east=WIDE.east.where(MONTHS.values > MONTHS.values[2])))
    with pytest.raises(InputError, match="Row 8"):
        read(text.replace("2021-03-01", "2021-33-01"))


def by_year(names, count=60):
    cells = np.r_[wave(count), np.full(-count % len(names), np.nan)].reshape(-1, len(names))
    return pd.DataFrame(cells, pd.RangeIndex(2005, 2005 + len(cells), name="Year"), names)


def test_year_by_month():
    months = pd.date_range("2005-01-01", periods=57, freq="MS")
    frame = by_year(MONTH_NAMES, 56)
    for text in (
        frame.to_csv(),
        "Global means\n" + frame.assign(Annual=frame.mean(axis=1)).to_csv(na_rep="***"),
        frame[::-1].to_csv(sep=" ", na_rep="NA"),
        frame.to_csv(header=False),
        by_year(range(1, 13), 56).to_csv(),
        frame.T.rename_axis("Month").to_csv(),
        by_year(range(1, 13), 56).T.rename_axis("Month").to_csv(),
    ):
        assert_reads(read(text), months[:56], months[56:])
    assert_reads(as_series(frame), months[:56])
    assert_reads(read(frame.to_csv(na_rep="-99.99"), missing=[-99.99]), months[:56])
    assert np.array_equal(read(frame.to_csv(), columns=["Mar"]).values[:, 0], frame.Mar)


def test_other_parts_of_time_across():
    quarters = pd.date_range("2005-01-01", periods=60, freq="QS")
    assert_reads(read(by_year(["Q1", "Q2", "Q3", "Q4"]).to_csv()), quarters)
    hours = pd.date_range("2024-01-01", periods=120, freq="h")
    for names in ([f"{hour:02}:00" for hour in range(24)], [f"H{hour}" for hour in range(24)]):
        frame = pd.DataFrame(wave(120).reshape(5, 24), hours[::24].rename("Date"), names)
        assert_reads(read(frame.to_csv()), hours)
    days = pd.date_range("2023-01-01", periods=365)
    cells = pd.Series(wave(365), [days.year, days.month, days.day]).unstack()
    assert_reads(read(cells.rename_axis(["Year", "Month"]).to_csv()), days)


def test_months_that_run_into_another_year_are_refused():
    frame = by_year(MONTH_NAMES[9:] + MONTH_NAMES[:9])
    with pytest.raises(InputError, match=r"from 'Oct' into another year.*--columns"):
        read(frame.to_csv())
    assert np.array_equal(read(frame.to_csv(), columns=["Oct"]).values[:, 0], frame.Oct)


def test_channels_named_like_times_stay_channels():
    for names in (["2020", "2021", "2022"], ["Jan", "Feb", "Mar"], ["x1", "x2", "x3"]):
        assert_wide(read(WIDE.set_axis(names, axis=1).to_csv()), WIDE.set_axis(names, axis=1))


@pytest.mark.parametrize(
    ("prices", "tickers", "names"),
    [
        (["Close", "High", "Volume"], ["AAA"], ["Close", "High", "Volume"]),
        (["Close"], ["AAA"], ["Close"]),
        (["Close"], ["AAA", "BBB"], ["AAA", "BBB"]),
        (["Close", "Low"], ["AAA", "BBB"], ["Close AAA", "Close BBB", "Low AAA", "Low BBB"]),
        (["Close", "Low"], [*"ABC"], [f"{p} {t}" for p in ("Close", "Low") for t in "ABC"]),
    ],
)
def test_a_header_of_prices_and_tickers(prices, tickers, names, tmp_path):
    columns = pd.MultiIndex.from_product([prices, tickers], names=["Price", "Ticker"])
    frame = pd.DataFrame(wave(24 * len(names)).reshape(24, -1), MONTHS.rename("Date"), columns)
    frame.to_excel(tmp_path / "book.xlsx")
    for series in (read(frame.to_csv()), as_series(frame), read_series(tmp_path / "book.xlsx")):
        assert_wide(series, frame.set_axis(names, axis=1))
        assert series.times.name == "Date"
    if len(prices) > 1:
        assert np.array_equal(read(frame.to_csv(), columns=["Close"]).values, frame[["Close"]])


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Air,,Soil\nDate,min,max,min", ["Air min", "Air max", "Soil min"]),
        ("Date,Air,,Soil\n,min,max,min", ["Air min", "Air max", "Soil min"]),
        ("TOA5,site,CR1000,4711,v32\nTIMESTAMP,a,b,c\nTS,V,V,degC\n,Avg,Min,Smp", ["a", "b", "c"]),
        ("Date,a,b,c\n,mm,m/s,K", ["a", "b", "c"]),
        ("#date,a,b,c\n#day,m,m,s", ["a", "b", "c"]),
    ],
)
def test_other_headers_of_several_rows(header, names):
    assert_wide(read(f"{header}\n{WIDE.to_csv(header=False)}"), WIDE.set_axis(names, axis=1))


def test_two_years_across_are_times():
    shops = read("shop,2022,2023\nnorth,1.5,2.5\nsouth,3.5,4.5\neast,5.5,7.5\n")
    assert shops.columns == ("north", "south", "east")
    assert list(shops.times) == [2022, 2023]
    months = pd.DataFrame(wave(24).reshape(2, 12).T, MONTHS[:12].strftime("%B"), [2021, 2022])
    assert_reads(read(months.to_csv(index_label="Month")), MONTHS)


def test_rows_are_named_by_labels_that_some_lack():
    labels = [("", "Chile"), ("Yukon", "Canada"), ("", "Canada")]
    across = WIDE.T.set_axis(pd.MultiIndex.from_tuples(labels, names=["Province", "Country"]))
    assert_wide(read(across.to_csv()), WIDE.set_axis(["Chile", "Yukon Canada", "Canada"], axis=1))


def test_blocks_without_a_time_are_not_joined_unasked():
    text = csv(WIDE.melt(var_name="batch", value_name="mass"))
    with pytest.raises(InputError, match=r"3 blocks by 'batch'.*--id batch if"):
        read(text)
    assert np.array_equal(read(text, id="batch").values, WIDE)
    assert np.array_equal(read(text, id="none").values[:, 0], WIDE.to_numpy().T.ravel())


def test_numbered_blocks_show_by_a_column_that_starts_again():
    trees = pd.DataFrame({"tree": np.repeat([1, 2, 3], 24), "age": [*range(10, 250, 10)] * 3})
    text = csv(trees.assign(girth=WIDE.to_numpy().T.ravel()))
    with pytest.raises(InputError, match="--id tree --time age if"):
        read(text)
    assert np.array_equal(read(text, id="tree", time="age").values, WIDE)


def test_a_tsf_file_with_groups_and_no_dates():
    series = read(
        "@attribute group string\n@attribute series_name string\n@data\n"
        "G:a:1,5,2,8,3,9,4\nG:b:7,3,6\nH:a:2,9,4,1,6\n"
    )
    assert series.columns == ("G a", "G b", "H a")
    assert series.values[:3].tolist() == [[1, 7, 2], [5, 3, 9], [2, 6, 4]]


def test_a_release_date_above_the_data_is_no_row_of_it():
    header = "Title,Prices\nRelease date,17-07-2024\nNext release,14 August 2024"
    series = read(table(MONTHS.strftime("%Y %b"), header))
    assert_reads(series, MONTHS)
    assert series.columns == ("Prices",)


def test_a_loggers_record_number_is_no_channel():
    frame = WIDE.assign(RECORD=range(77, 101))
    assert_wide(read(frame.to_csv()), WIDE)


def test_lines_that_end_early_are_series_however_many_there_are():
    lines = {f"Y{place}": pd.Series(wave(12 + place % 5, seed=place)) for place in range(30)}
    wide = pd.DataFrame(lines).rename(lambda place: f"V{place + 2}")
    series = read(wide.T.to_csv(index_label="V1"))
    assert series.columns == tuple(lines)
    assert np.array_equal(series.values, wide, equal_nan=True)


def test_months_of_fiscal_years_are_not_twelve_channels():
    years = [f"{year}-{year % 100 + 1}" for year in range(2010, 2020)]
    frame = pd.DataFrame(wave(120).reshape(10, 12), years, MONTHS[3:15].strftime("%b"))
    with pytest.raises(InputError, match=r"months run across.*--columns"):
        read(frame.to_csv(index_label="FY"))
    assert np.array_equal(
        read(frame.to_csv(index_label="FY"), columns=["May"]).values, frame[["May"]]
    )


def test_two_values_under_a_header_are_no_years():
    series = read("month,plan,sold\nJan 2024,1500,1510\nFeb 2024,1620,1580\nMar 2024,1400,1710\n")
    assert series.values[0].tolist() == [1500, 1510]
    assert read("run,plan,sold\na,1500,1510\nb,1620,1580\nc,1400,1710\n").columns == (
        "plan",
        "sold",
    )


def test_series_that_follow_each_other_are_joined_aloud_or_refused_if_they_leap():
    frame = pd.DataFrame({"date": MONTHS, "station": ["a"] * 12 + ["b"] * 12, "v": wave(24)})
    assert any("Joined the 2 blocks of rows by 'station'" in n for n in read(csv(frame)).notes)
    frame.loc[12:, "v"] += 100
    with pytest.raises(InputError, match=r"values leap between them\. Give --id station"):
        read(csv(frame))
    assert read(csv(frame), id="station").columns == ("a", "b")
    assert np.array_equal(read(csv(frame), id="none").values[:, 0], frame["v"])


def steps_across(series, steps):
    values = wave(series * steps).reshape(series, steps)
    frame = pd.DataFrame(values).add_prefix("t")
    frame.insert(0, "id", np.arange(series) + 1)
    return csv(frame), values


def test_lines_with_numbers_for_ids_are_series():
    text, values = steps_across(5, 30)
    series = read(text)
    assert series.columns == ("1", "2", "3", "4", "5")
    assert np.array_equal(series.values, values.T)


def test_more_ids_than_steps_leave_it_open_which_way_time_runs():
    text, values = steps_across(40, 14)
    with pytest.raises(InputError, match=r"may be times or channels\. Give --id id"):
        read(text)
    assert np.array_equal(read(text, id="id").values, values.T)
    assert np.array_equal(read(text, time="none").values, values)
    assert np.array_equal(read(text, time="id").values, values)


def test_a_few_numbered_channels_beside_a_counter_stay_channels():
    text, values = steps_across(40, 3)
    assert np.array_equal(read(text).values, values)
