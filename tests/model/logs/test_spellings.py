"""A table as people save it gives the values of the clean one, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tnt_gym import Recording
from tnt_gym.model.logs import sheets
from tnt_gym.model.logs.numerals import number

ROWS = ["0.1,-3.25,1234.5,shut", "0.2,0.5,987,open", "0.3,7,2000.25,shut", "0.4,1.5,12,café"]
CLEAN = "\n".join(["time,Level,load,door", *ROWS]) + "\n"
NUMBERS, DOORS = [[-3.25, 1234.5], [0.5, 987], [7, 2000.25], [1.5, 12]], [2, 1, 2, 0]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NUMBERED = "".join(f'"{n + 1}",{row}\n' for n, row in enumerate(ROWS))
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "# " + CLEAN.replace(",", "  "),
    "decimal commas": GERMAN,
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()),
    "thousands points": GERMAN.replace("1234", "1.234").replace("2000", "2.000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("open\n", "open\n\n,,,\n  \n") + ",,,\n\n",
    "title": "Pump 3, second run\n\n" + CLEAN,
    "padded title": "Pump 3,,,\nRate,10,,\n,,,\n" + CLEAN,
    "Excel's separator": "sep=;\n" + GERMAN,
    "R's write.table": '"time","Level","load","door"\n' + NUMBERED,
    "R's write.csv": '"","time","Level","load","door"\n' + NUMBERED,
    "padding": CLEAN.replace(",", " , "),
    "separators at the end": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
}
HEADLESS = {"no header": "\n".join(ROWS), "only a title": "Pump 3\n" + "\n".join(ROWS)}


@pytest.fixture
def read(tmp_path):
    def reading(content, *columns, **options):
        (path := tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Recording.from_table(path, *columns, **options)

    return reading


@pytest.mark.parametrize(
    ("form", "columns"),
    [*((form, ["level", "LOAD", "Door"]) for form in SAME), *((form, [1, "2", 3]) for form in SAME | HEADLESS)],
)
def test_each_form_gives_the_same_values(read, form, columns):
    recording = read((SAME | HEADLESS)[form], columns)
    assert_array_equal(recording.observations["numbers"], NUMBERS)
    assert_array_equal(recording.observations["symbols"], DOORS)
    assert recording.legend.observations[2].symbols == ("café", "open", "shut")


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n3,16\n-0,5\n2\n", [3.16, -0.5, 2]),
        ("x\n1,5\n2,7\n", [5, 7]),  # R's numbered rows
        ("0\n0.5\n1.5\n", [0.5, 1.5]),  # pandas' header
        ("0\n1\n0\n", [0, 1, 0]),
        ('x\nNA\n1.5\n""\n\n2\nnan\n', [np.nan, 1.5, np.nan, 2, np.nan]),
        ("x;y\n1,234;a\n987;b\n", [1.234, 987]),
    ],
)
def test_a_first_column(read, content, values):
    assert_array_equal(read(content, 0).observations[:, 0], values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,y\n1,2\n\n3,oops\n4,5\n", "line 6: column 'y' has 'oops', which is no number"),
        ('x,y\n"two\nlines",2\n3,#DIV/0!\n4,5\n', "line 4: column 'y' has '#DIV/0!'"),
        ("x,y\n1,ERR\n2,ERR\n3,ERR\n4,0.5\n5,0.7\n", "line 2: column 'y' has 'ERR'"),
        ("x,y\ns,mV\n1,2\n3,4\n", "line 2: column 'y' has 'mV'"),
        ("x,y\n1,2 mV\n3,4 mV\n", "line 2: column 'y' has '2 mV', which is no plain number"),
        ("x,y\n1,2\n3,inf\n", "line 3: column 'y' has inf"),
        ("x;y\n1;2,5\n2;3,5\n3;4.5\n", "line 4: column 'y' has '4.5'"),
        ('x,y\n1,987\n2,"1,234"\n', "line 3: .* may be a fraction or thousands"),
        ("x\ty\n1\t987\n2\t1.234\n", "line 3: 1.234 may be a fraction or thousands"),
        ("x,y\n0.1,2\n0.2,3,5\n", "line 3: the row has more than the 2 cells"),
        ("x,y\n0.1,2\n0.2,3\n0.3,3,,,5\n", "line 4: the row has more than the 2 cells"),
        ("x,y\n1,2\n3,4\nTotal,6\n", "line 4: the last row begins with 'Total'"),
        ('x,y\n1,2\n3,"4\n', "quote that is never closed"),
        ("x,Y,y \n1,2,3\n".replace("y ", "Y"), r"columns named 'y' at \[1, 2\]"),
        ("x,z\n1,2\n", "has no column 'y'. It has: 0 'x', 1 'z'"),
        ("x,y\n1,\n2,\n", "column 'y' has no values"),
        ("x,y\n", "no rows below its header"),
        ("", "it is empty"),
        (b"PK\x03\x04", "save its table as CSV"),
        (b"PAR1\x15\x04", "damaged Parquet file"),
    ],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "y")


def test_a_stray_word_in_the_first_row_is_not_taken_for_a_header(read):
    with pytest.raises(ValueError, match="line 1: column '1' has 'oops'"):
        read("0.1,oops\n0.2,3\n0.3,4\n0.4,5\n", 1)
    with pytest.raises(ValueError, match="line 2, 'oops', may be its header or a stray word"):
        read("x\noops\n3\n4\n5\n", 0)


def test_the_decimal_mark_can_be_given(read):
    content = 'x,y\n1,987\n2,"1,234"\n'
    assert [read(content, "y", decimal=mark).observations[1, 0] for mark in ".,"] == [1234, 1.234]


def test_bare_separators_are_a_step_where_rows_hold_only_readings(read):
    with pytest.warns(UserWarning, match="line 3: a row of empty cells counts as a step"):
        recording = read("x,y\n1,2\n,\n3,4\n,\n", ["x", "y"])
    assert_array_equal(recording.observations, [[1, 2], [np.nan, np.nan], [3, 4]])


def test_what_lies_beyond_the_first_lines_and_chunks_counts(read, monkeypatch):
    monkeypatch.setattr(sheets, "_CHUNK", 300)
    quiet = "x;y\n" + "1;0\n" * 1000
    assert read(quiet + "1;0,5\n", "y").observations[-2:, 0].tolist() == [0, 0.5]
    with pytest.raises(ValueError, match="line 1003: column 'y' has 'off'"):
        read(quiet + "\n1;off\n", "y")
    with pytest.raises(ValueError, match="line 1002: the row has more"):
        read(quiet + "1;0;5\n", "y")


def test_text_is_kept_as_it_is_and_slips_are_pointed_out(read):
    (column,) = read("x\nNone\nNA\n007\nup\nleft\n", "x").legend.observations
    assert column.symbols == ("007", "NA", "None", "left", "up")
    with pytest.warns(UserWarning, match="'Open' and 'open', which count as two"):
        read("x\nopen\nOpen\nshut\n", "x")


@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]))
def test_numbers_with_marks_between_thousands(value, marks):
    text = f"{value:,.4f}".translate(str.maketrans(",.", marks))
    assert number(text, marks[1]) == float(f"{value:.4f}")


def test_frames_parquet_and_csv_agree(tmp_path):
    frame = pd.DataFrame(
        {
            "x": pd.array([1, None, 3], "Int64"),
            "y": np.float32([0.5, 1.5, np.nan]),
            "on": [True, False, True],
            "room": pd.Categorical(["b", None, "a"]),
            "code": [404.0, 200.0, np.nan],
        },
        index=[7, 3, 5],
    )
    frame.to_parquet(tmp_path / "log.bin")
    frame.to_csv(tmp_path / "log.txt")
    for source in (frame, tmp_path / "log.bin", tmp_path / "log.txt"):
        recording = Recording.from_table(source, ["on", 0, "Y", "room"], symbols="code")
        assert_allclose(recording.observations["numbers"], [[1, 0.5], [np.nan, 1.5], [3, np.nan]])
        assert_array_equal(recording.observations["symbols"], [[1, 1, 1], [0, np.nan, 0], [1, 0, np.nan]])
        assert [column.symbols for column in recording.legend.observations][::4] == [("False", "True"), ("200", "404")]
    with pytest.raises(ValueError, match="row 1: column 'x' has 'oops'"):
        Recording.from_table(pd.DataFrame({"x": [1.5, "oops", 2]}), "x")
    with pytest.raises(ValueError, match="several values in a cell"):
        Recording.from_table(pd.DataFrame({"x": [[1, 2], [3, 4]]}), "x")
    with pytest.raises(ValueError, match="no plain number"):
        Recording.from_table(pd.DataFrame({"x": pd.date_range("2020", periods=3)}), "x")
