"""A scenario's hosts, and which roles they get."""

import tomllib
from pathlib import Path

import pytest
from manual import files_of
from safsim.federate.launch.cast import default_roles, on_one_machine, stand_ins
from safsim.federate.launch.orders import RoleOrders
from safsim.protocol.documents import validate
from safsim.protocol.errors import InputError
from safsim.scenarios import Scenario

EXAMPLE = validate(Scenario, tomllib.loads(files_of("machines")["lab.toml"]), "the manual")


def places(scenario, federates=None):
    return {role.name: role.host for role in default_roles(scenario, federates, Path("a.mcap"), False)}


def test_the_manuals_example_runs_where_it_says():
    assert places(EXAMPLE) == {
        **{"saf-1": "rack", "saf-2": "rack", "saf-3": "rack", "saf-4": "cab"},
        **{"station-1": "cab", "station-2": "rack", "gateway": "rack", "recorder": None},
    }
    roles = {role.name: role for role in default_roles(EXAMPLE, None, Path("a.mcap"), False)}
    assert roles["station-1"].orders["driver"] == "anna" and stand_ins(EXAMPLE, roles) == ["wingman"]
    assert all(RoleOrders(**role.orders) for role in roles.values() if role.host)
    assert places(on_one_machine(EXAMPLE)) == dict.fromkeys(places(EXAMPLE))


@pytest.mark.parametrize(
    ("federates", "machines"), [(1, ["rack"]), (2, ["rack", "cab"]), (6, [None, None, "rack", "rack", "rack", "cab"])]
)
def test_another_number_of_safs_is_shared_out(federates, machines):
    assert [host for name, host in places(EXAMPLE, federates).items() if name.startswith("saf")] == machines


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ([{}], r"hosts\[1\]: give one of ssh"),
        ([{"ssh": "a", "standby": "a"}], "give one of ssh"),
        ([{"ssh": "-v"}], r"hosts\[1\].ssh: '-v' is not what ssh takes"),
        ([{"ssh": "a", "safsim": "safsim; true"}], "is not the path of one program"),
        ([{"standby": "a:5599"}], "without a port"),
        ([{"ssh": "a"}, {"ssh": "b"}], "a name of its own"),
        ([{"ssh": "a", "stations": ["ana"]}], r"'ana' is not an operator \(anna\)"),
        ([{"ssh": "a", "stations": ["anna"], "stand_ins": ["anna"]}], "already has a place"),
        ([{"ssh": "a", "gateway": True}], r"needs a \[dis\] table"),
        ([{"ssh": "a", "safs": 40}, {"name": "b", "ssh": "b", "safs": 40}], "80 SAFs are over the limit"),
    ],
)
def test_a_faulty_host_is_named(hosts, cause):
    table = {"map": {"grid": {}}, "operators": [{"name": "anna"}], "hosts": [{"name": "a"} | host for host in hosts]}
    with pytest.raises(InputError, match=cause):
        validate(Scenario, table, "lab.toml")
