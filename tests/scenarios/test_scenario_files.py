import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.entities import doctrine_agent
from safsim.protocol.errors import InputError
from safsim.scenarios import BUNDLED, Scenario, load_scenario
from safsim.scenarios.loading import apportion

GRID = "[map.grid]\n"


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_scenario_survives_serialising(name):
    scenario = load_scenario(name)
    assert Scenario.from_json(scenario.to_json()).to_json() == scenario.to_json()
    assert scenario.name == name


def test_a_loaded_scenario_needs_no_other_file(tmp_path):
    doctrine_agent(time_headway=2).save(tmp_path / "anna.json")
    (tmp_path / "mine.toml").write_text(GRID + '[[populations]]\ncount = 3\ndrivers = { "anna.json" = 1 }')
    text = load_scenario(tmp_path / "mine.toml").to_json()
    assert Scenario.from_json(text).agent_files == {"anna.json": (tmp_path / "anna.json").read_text()}


def test_overrides_scale_the_populations_and_replace_the_mix(tmp_path):
    doctrine_agent().save(tmp_path / "a.json")
    (tmp_path / "two.toml").write_text(GRID + "[[populations]]\ncount = 9\n[[populations]]\ncount = 1")
    scenario = load_scenario(tmp_path / "two.toml", vehicles=50, agents=[tmp_path / "a.json"], duration=1.25, seed=7)
    assert [line.count for line in scenario.populations] == [45, 5]
    assert {name for line in scenario.populations for name in line.drivers} == {str(tmp_path / "a.json")}
    assert (scenario.steps, scenario.seed) == (13, 7)
    assert load_scenario("road-march", vehicles=9).convoys[0].count == 9


@given(st.integers(0, 10**6), st.lists(st.floats(1e-3, 1e9), min_size=1, max_size=8))
def test_shares_add_up_and_are_near_their_weights(total, weights):
    shares = apportion(total, weights)
    assert sum(shares) == total
    assert shares == pytest.approx([total * weight / sum(weights) for weight in weights], abs=1.001)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID + "[[populations]]\ncuont = 3", "populations[1]: unknown key 'cuont'; the nearest valid one is 'count'"),
        (GRID + "blok = 100", "map.grid: unknown key 'blok'; the nearest valid one is 'block'"),
        ("version = 2\n" + GRID, "version: input should be 1"),
        ("duration = nan\n" + GRID, "duration: input should be a finite number"),
        (
            GRID + "[[populations]]\ncount = 2000000",
            "populations[1].count: input should be less than or equal to 1000000",
        ),
        (
            GRID + '[[populations]]\ncount = 1\nvehicle = "bus"',
            "populations[1].vehicle: 'bus' is not one of car, truck",
        ),
        (GRID + '[[populations]]\ncount = 1\ndrivers = { "gone.json" = 1 }', "gone.json: cannot be read"),
        (GRID + '[vehicle_types.bus]\ndis_type = "1.2"', "vehicle_types.bus.dis_type: '1.2' is not a DIS entity type"),
        ('[map]\nfile = "a.osm"\n' + GRID, "map: give exactly one of grid, roads and file"),
        ("[map", "not valid TOML"),
        ("", "map: field required"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        load_scenario(tmp_path / "bad.toml")


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(InputError, match=r"cty: no such file.*city"):
        load_scenario("cty")
