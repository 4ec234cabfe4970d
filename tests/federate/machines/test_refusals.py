"""Who gets into a keyed exercise, and what the others are told."""

import re
import socket
import sys
import threading

import pytest
import zmq
from safsim.federate import Federate
from safsim.federate.launch.access import Access, invite_machines
from safsim.federate.launch.keyring import Keyring, write_join_file
from safsim.federate.transport.keys import Address, JoinFile, new_secret, public_of
from safsim.federate.transport.sockets import call, open_socket
from safsim.protocol.errors import InputError
from safsim.scenarios import load_scenario


@pytest.fixture
def scenario(site, monkeypatch):
    monkeypatch.setenv("SAFSIM_HOME", str(site.launcher.home))
    scenario = load_scenario(site.scenario)
    invite_machines(scenario, ["annex", "former"], site.annex.folder, overwrite=False)
    Keyring.open().revoke("former").save()
    return scenario


@pytest.fixture
def access(scenario, federation):
    """A keyed exercise, which waits for somebody to be ready."""
    access = Access(scenario)
    federation.open(access.for_rti)
    return access


def join(address):
    with Federate(str(address), "guest") as guest:
        return [member.name for member in guest.members]


def test_an_invited_machine_gets_in_and_no_revoked_one(site, access):
    assert join(site.join_file) == ["guest"]
    with pytest.raises(InputError, match="refused: wrong key, which is not on the allow-list"):
        join(site.annex.folder / "former.join")


def test_no_key_is_told_so(access):
    with pytest.raises(InputError, match="refused: no key; give a join file"):
        join(access.for_rti)


def test_the_file_of_an_earlier_exercise_is_a_wrong_key(scenario, access):
    with Access(scenario).guest_file() as earlier, pytest.raises(InputError, match="not on the allow-list"):
        join(earlier)


def test_another_launchers_file_is_told_so(site, access):
    keys = JoinFile.read(site.join_file).keys.model_copy(update={"launcher_key": public_of(new_secret())})
    write_join_file(site.join_file, "annex", Address(access.for_rti, keys))
    with pytest.raises(InputError, match="refused: wrong key, which another launcher made"):
        join(site.join_file)


def test_another_protocol_version_is_told_so(site, access):
    source = "from safsim.protocol.messages import wire; wire.VERSION = 99; from safsim.federate.cli.main import main"
    guest = site.annex.start(sys.executable, "-c", f"{source}; main()", "order", "a", "halt", "--join", "annex.join")
    assert re.search(r"refused: .*version 99", guest.finish(1).err)


def test_a_join_file_for_an_exercise_without_keys_is_told_so(site, scenario, federation):
    federation.open(f"tcp://127.0.0.1:{site.port}")
    with pytest.raises(InputError, match="uses no keys"):
        join(site.join_file)


def test_another_program_on_the_port_is_named():
    def hang_up():
        for _ in range(4):  # three handshakes, and the look at its greeting
            server.accept()[0].close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up, daemon=True).start()
        with pytest.raises(InputError, match="is not safsim"):
            join(f"tcp://127.0.0.1:{server.getsockname()[1]}")


def test_an_inbox_has_a_fixed_port_and_the_same_allow_list(site, access):
    def knock(keys):
        with zmq.Context() as context, open_socket(context, zmq.PUSH) as link:
            return call(link, Address(member.inbox, keys), member.inbox_key, 30)

    with Federate(str(site.join_file), "guest") as guest:
        (member,) = guest.members
        assert 25601 <= int(member.inbox.rpartition(":")[2]) <= 25699
        assert knock(access.for_roles_on("annex").keys)
        with pytest.raises(InputError, match="not on the allow-list"):
            knock(access.for_join_file(new_secret()).keys)
        with pytest.raises(InputError, match="no key"):
            knock(None)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:-3] + '"\n', "secret_key: not a whole key"),
        (lambda text: text[:-10], "not valid TOML"),
        (lambda text: text.replace("version = 1", "version = 2"), "version: input should be 1"),
        (lambda text: "duration = 5", "not a safsim join file"),
    ],
)
def test_a_damaged_join_file_is_named_and_not_quoted(site, scenario, spoil, cause):
    secret = JoinFile.read(site.join_file).secret_key
    assert secret not in repr(JoinFile.read(site.join_file))
    site.join_file.write_text(spoil(site.join_file.read_text()))
    with pytest.raises(InputError, match=f"annex.join: {cause}") as refusal:
        join(site.join_file)
    assert secret[:8] not in str(refusal.value)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_join_file_that_others_can_read_is_refused(site, scenario):
    site.join_file.chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        join(site.join_file)
