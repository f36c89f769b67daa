import pytest
from helpers import WAVE

from active_rmi import InputError, load_config
from active_rmi.io.table import read_points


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
