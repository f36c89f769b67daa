import pytest
from hypothesis import given
from hypothesis import strategies as st

from active_rmi import InputError, load_config
from active_rmi.executable import Executable
from active_rmi.io.deck import Deck


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers())
def test_values_round_trip_exactly_and_integers_stay_integers(real, whole):
    first, second = Deck("deck", "{{ a }} {{n}}").rendered({"a": real, "n": whole}).split()
    assert (float(first), second) == (real, str(whole))


@pytest.mark.parametrize(
    "text",
    [
        "{{1, 2}, {3, 4}}",
        "{{a, b}}",
        "{{a=1}}",
        "{{true}}",
        "${a} $a {a} %a% {% a %} {# a #} \\1",
        "{{f(a)}}",
    ],
)
def test_the_decks_own_syntax_survives(text):
    deck = Deck("deck.lua", f"{text}\n{{{{{{ a }}}}}} 1-{{{{ a }}}}")
    assert [placeholder.name for placeholder in deck.placeholders(["a", "b"])] == ["a", "a"]
    assert deck.rendered({"a": -0.5, "b": 1}) == f"{text}\n{{-0.5}} 1- -0.5"


def test_a_decks_bytes_reach_the_program_as_they_were(tmp_path):
    (tmp_path / "deck").write_bytes(b"! \xb5s\r\n{{ flow rate:8.1e }} {{ name }} {{ on }}\r\n")
    simulator = {"command": "true", "templates": "deck", "folder": str(tmp_path)}
    simulator["options"] = {"name": "{{ on }} \\1", "on": True}
    config = load_config({"parameters": {"flow rate": {"low": 1, "high": 9}}, "simulator": simulator})
    (tmp_path / "work").mkdir()
    Executable(config).run(config.space.centre, tmp_path / "work")
    assert (tmp_path / "work/deck").read_bytes() == b"! \xb5s\r\n 5.0e+00 {{ on }} \\1 true\r\n"


def with_placeholder(text, low=-3e5, high=1e5, **parameter):
    simulator = {"command": ["true", text], "options": {"zones": 1200}}
    return load_config({"parameters": {"a": {"low": low, "high": high} | parameter}, "simulator": simulator})


@pytest.mark.parametrize(
    ("text", "parameter"),
    [
        ("{{ a:10.4e }}", {}),
        ("{{ a:4.2f }}", {"low": 1, "high": 10}),
        ("{{ a:8.4g }}", {"low": 0, "high": 1}),  # 1.234e-05
        ("{{ a:12 }}", {}),
        ("{{ a:02d }}", {"low": 1, "high": 100, "integer": True}),
        ("{{ a }} {{ zones:3d }}", {}),
    ],
)
def test_a_width_that_some_value_overflows_is_refused(text, parameter):
    with pytest.raises(InputError, match="characters in a width of"):
        with_placeholder(text, **parameter)


def test_a_width_that_fits_the_bounds_is_still_refused_a_point_beyond_them(tmp_path):
    config = with_placeholder("{{ a:10.4e }} {{ zones:4d }}", low=0)
    with pytest.raises(InputError, match=r"-1\.0000e\+05, which is 11 characters"):
        Executable(config).run({"a": -1e5}, tmp_path)
