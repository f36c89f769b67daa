import pytest
from hypothesis import given
from hypothesis import strategies as st

from active_rmi import load_config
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
