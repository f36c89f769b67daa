import numpy as np
import pytest
from helpers import WAVE

from active_rmi import InputError, load_config
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout
from active_rmi.io.grid_table import read_grid
from active_rmi.io.table import Row, read_points


def points(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    return [
        row.params for row in read_points(tmp_path / "points.csv", load_config({"parameters": WAVE}).space)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a,k\n1.5,2\n1.25,3.125\n",
        "\ufeffA;K\r\n1,5;2\r\n;\r\n1,25;3,125\r\n",
        "Points for a, k and more\n\nk\tnote\ta\n2\tfirst, best\t1.5\n\n3.125\t\t1.25",
        'sep=,\n"a","k",\n"1,5", 2 ,\n"1,25","3,125",\n',
        "# a k\n1.5   2\n# a remark\n1.25  3.125\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, text):
    assert points(tmp_path, text) == [{"a": 1.5, "k": 2}, {"a": 1.25, "k": 3.125}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;k\n1,250;2\n", r"line 2: 1,250 could mean 1250 or 1\.250"),
        ("a,k\n1,5,2\n", "line 2: 3 values under 2 headings"),
        ("a,k\n1,2\n1,\n", "line 3: k must be a finite number"),
        ("a,k\n1,2\n#DIV/0!,3\n", "line 3: a must be a finite number, not '#DIV/0!'"),
        ("a,k,A\n1,2,3\n", "the column a is given twice"),
        ("1,2\n", "no line of headings that names a, k"),
        ("a,k\n", "no rows"),
    ],
)
def test_an_unclear_file_gets_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        points(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "run,a,k\n#1,1.5,2\n# a remark, with commas\n#2,1.25,3.125\n",
        "run,a,k\n1,1.5,2\n#2,9,9\n3,1.25,3.125\n",
        "a,k\n1.5,2\n#1,9\n1.25,3.125\nSum:,5.125\n",
        "label,a,k\nmeander,1.5,2\nmax,1.25,3.125\nTotal,2.75,5.125\nmean,1.375,2.5625\n",
    ],
)
def test_numbered_rows_are_points_but_remarks_and_totals_are_not(tmp_path, text):
    assert points(tmp_path, text) == [{"a": 1.5, "k": 2}, {"a": 1.25, "k": 3.125}]


def test_a_list_of_cells_keeps_numbered_rows_and_no_total(tmp_path):
    (tmp_path / "seen.csv").write_text("probe,x,u\n#1,1,5\n#2,2,6\nTotal,3,11\n")
    arrays = read_grid(tmp_path / "seen.csv", Layout(("u",), t=np.zeros(1), domain=Grid(x=np.arange(4.0))))
    assert (arrays["x"].tolist(), arrays["u"].tolist()) == ([1, 2], [5, 6])


@pytest.mark.parametrize(
    ("text", "message"), [("x,u\n1,5\n,6\n", "line 3: x must be a finite"), ("x,y\n1,5\n", "and a field")]
)
def test_a_list_of_cells_needs_their_places_and_a_field(tmp_path, text, message):
    (tmp_path / "seen.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_grid(tmp_path / "seen.csv", Layout(("u",), t=np.zeros(1), domain=Grid(x=np.arange(4.0))))


@pytest.mark.parametrize("cell", ["", "NA", "#N/A", "nan", "False", "FALSE", "0", "0.0", "no", "None", "-"])
def test_a_cell_that_says_no_is_no_failure(cell):
    assert Row(1, {}, {"failure": cell}).failure == ""


@pytest.mark.parametrize("cell", ["True", "1", "no convergence", "NaN in zone 4"])
def test_any_other_cell_is_the_reason(cell):
    assert Row(1, {}, {"failure": cell}).failure == cell
