import pytest

from active_rmi import InputError, load_config
from active_rmi.config import presets
from active_rmi.simulation import check_simulator

CLEAN = '[parameters]\nB = { low = 1, high = 2 }\n[simulator]\nfunction = "m.py:f"\ntimeout = "1h30m"\n'


def load(tmp_path, text):
    (tmp_path / "my.toml").write_bytes(text.encode())
    return load_config(tmp_path / "my.toml")


@pytest.mark.parametrize("name", presets())
def test_every_preset_is_valid(name):
    config = load_config(name)
    check_simulator(config)
    assert config.name == name


def test_paths_are_relative_to_the_file(tmp_path):
    simulator = load(tmp_path, CLEAN).simulator
    assert (simulator.function, simulator.timeout) == (f"{tmp_path}/m.py:f", 5400)


def test_a_file_saved_on_windows_with_other_case_is_the_same(tmp_path):
    saved = CLEAN.replace("low", "Low").replace("simulator", "SIMULATOR").replace("\n", "\r\n\r\n")
    assert load(tmp_path, "\ufeff" + saved) == load(tmp_path, CLEAN)


def test_a_config_extends_a_preset(tmp_path):
    config = load(tmp_path, 'extends = "impact"\n[parameters]\nq.high = 10\n')
    assert (config.name, config.parameters["q"].low, config.parameters["q"].high) == ("my", 5, 10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("low = 1", "low = 3", r"parameters\.B: low \(3\) must be below"),
        ("low = 1", "low = nan", r"parameters\.B\.low"),
        ("high", "hihg", r"parameters\.B\.hihg: unknown key"),
        ("1h30m", "soon", r"simulator\.timeout: give seconds"),
        ("low = 1", "low = 1,5", "not valid TOML.*line 2"),
    ],
)
def test_errors_name_the_key(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN.replace(old, new))


def test_a_built_in_simulators_options_are_checked_before_it_runs():
    with pytest.raises(InputError, match=r"simulator\.options\.pionts: unknown key"):
        check_simulator(load_config({"extends": "burgers", "simulator": {"options": {"pionts": 5}}}))
