"""Who may have a page, what a page may send, and what reaches it."""

import asyncio
import contextlib
import http.client
import json
import os
import queue
import socket
import sys
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from safsim.federate.web import frames
from safsim.federate.web.server import PAGE_LIMIT, PageServer
from safsim.federate.web.tickets import ticket_url
from safsim.federate.web.views import SHAPES, entity_fields, map_fields, shapes_of
from safsim.protocol.dead_reckoning import extrapolate
from safsim.protocol.errors import InputError, SafsimError
from safsim.protocol.records import ENTITY_STATE
from safsim.scenarios import load_scenario
from safsim.scenarios.network import build_network
from safsim.scenarios.scenario import dis_type_code
from waiting import until

WAIT_S = 60
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = "MDEyMzQ1Njc4OWFiY2RlZg=="


@pytest.fixture
def server(tmp_path):
    """It keeps what it hears in `heard`, and refuses the kind "no"."""
    (tmp_path / "secret.txt").write_text("secret")
    (folder := tmp_path / "page").mkdir()
    (folder / "index.html").write_text('<!doctype html><script type="module" src="/page/app.js"></script>')
    (folder / "app.js").write_text('import { Socket } from "/web/socket.js"; export const socket = new Socket();')

    def hear(page, message):
        if message["kind"] == "no":
            raise SafsimError("<b>not now</b>")
        server.heard.put((page, message))

    with PageServer(folder, hear, message_limit_bytes=1000, rate_limit=10) as server:
        server.heard, server.place = queue.Queue(), urlsplit(server.url)
        server.socket_url = server.url.replace("/?", "/socket?")
        server.offer("report.html", b"<p>report</p><script>document.body.textContent = 'ran'</script>")
        yield server


def get(server, path, **headers):
    with contextlib.closing(http.client.HTTPConnection(server.place.netloc, timeout=WAIT_S)) as connection:
        connection.request("GET", path, headers=headers | (UPGRADE if path.startswith("/socket") else {}))
        with connection.getresponse() as response:
            return response.status


def talk(server, conversation):
    async def connect():
        async with aiohttp.ClientSession() as session, session.ws_connect(server.socket_url, max_msg_size=0) as link:
            return await asyncio.wait_for(conversation(link), WAIT_S)

    return asyncio.run(connect())


def header_of(frame):
    return json.loads(frame[4 : 4 + int.from_bytes(frame[:4], "little")])[0]


@pytest.mark.parametrize(("path", "welcome"), [("/", 200), ("/socket", 101), ("/documents/report.html", 200)])
def test_a_request_needs_the_token_and_the_servers_own_origin_and_host(server, path, welcome):
    whole, port = f"{path}?{server.place.query}", server.place.port
    assert get(server, whole) == get(server, whole, Origin=f"http://127.0.0.1:{port}") == welcome
    assert get(server, whole, Host="localhost:8000", Origin="http://localhost:8000") == welcome  # forwarded by ssh
    for query in ("", "?token=", "?token=None", f"?{server.place.query[:-1]}", "?token=%C3%A9"):
        assert get(server, path + query) == 403
    for origin in ("http://site.example", "null", f"http://127.0.0.1:{port + 1}", f"https://127.0.0.1:{port}"):
        assert get(server, whole, Origin=origin) == 403
    for host in (f"site.example:{port}", f"127.0.0.1.site.example:{port}", "[", ""):
        assert get(server, whole, Host=host) == get(server, whole, Host=host, Origin=f"http://{host}") != welcome


def test_a_ticket_leads_to_the_page_once_and_only_while_it_is_new(server):
    def path(url, **lifetime):
        return urlsplit(ticket_url(url, **lifetime)).path

    good = path(server.url)
    assert server.place.query.removeprefix("token=") not in good
    prolonged = good.replace("/open/", "/open/9")
    for bad in (
        path(server.url, lifetime_s=-1),
        path(server.url + "x"),
        prolonged,
        good[:-1],
        "/open/",
        "/open/-%C3%A9",
    ):
        assert get(server, bad) == 403
    assert get(server, good, Origin="http://site.example") == 403
    assert [get(server, good), get(server, good)] == [303, 403]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a browser's address to other users")
def test_a_ticket_is_of_no_use_to_another_user(server, monkeypatch):
    ticket = urlsplit(ticket_url(server.url)).path
    with contextlib.closing(http.client.HTTPConnection(server.place.netloc, timeout=WAIT_S)) as connection:
        connection.connect()
        if os.getuid() == 0:
            os.fchown(connection.sock.fileno(), 65534, -1)
        else:  # only root can give a socket away, so the server becomes the other user
            monkeypatch.setattr(os, "getuid", lambda: 0)
        connection.request("GET", ticket)
        with connection.getresponse() as response:
            assert response.status == 403
    monkeypatch.undo()
    assert get(server, ticket) == 303


def test_only_the_pages_own_code_is_served_without_the_token(server):
    assert get(server, "/page/app.js") == get(server, "/web/socket.js") == 200
    for path in ("/page/../secret.txt", "/page/%2e%2e/secret.txt", "/page/", "/web/../documents/report.html"):
        assert get(server, path) in (403, 404)


def test_pages_are_on_loopback_by_default_each_with_its_own_token(server, tmp_path):
    with PageServer(tmp_path, print) as other:
        assert urlsplit(other.url).hostname == server.place.hostname == "127.0.0.1"
        assert get(server, f"/?{urlsplit(other.url).query}") == 403
    with pytest.raises(InputError, match=f"at {server.place.netloc}: Address already in use"):
        PageServer(tmp_path, print, listen=server.place.netloc)
    with pytest.raises(InputError, match="HOST or HOST:PORT"):
        PageServer(tmp_path, print, listen="127.0.0.1:eighty")


def test_a_page_is_served_where_it_is_told(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with PageServer(tmp_path / "page", print, listen=f"localhost:{port}") as other:
        other.place = urlsplit(other.url)
        assert other.place.netloc == f"localhost:{port}" and get(other, f"/?{other.place.query}") == 200


@pytest.mark.parametrize(
    ("texts", "code", "most_heard"),
    [
        ([json.dumps({"kind": "x" * 1000})], aiohttp.WSCloseCode.MESSAGE_TOO_BIG, 0),
        (['{"kind": "x"}'] * 1000, aiohttp.WSCloseCode.POLICY_VIOLATION, 100),
        (['{"kind": "x", "deep": ' + "[" * 400 + "]" * 400 + "}"], aiohttp.WSCloseCode.UNSUPPORTED_DATA, 0),
        (['{"kind": "x", "speed": NaN}'], aiohttp.WSCloseCode.UNSUPPORTED_DATA, 0),
        (['{"kind": 1}'], aiohttp.WSCloseCode.UNSUPPORTED_DATA, 0),
        (['{"kind": "x", "request": "to be repeated"}'], aiohttp.WSCloseCode.UNSUPPORTED_DATA, 0),
    ],
)
def test_a_page_that_passes_a_limit_is_closed_and_the_next_is_served(server, texts, code, most_heard):
    async def exceed(link):
        for text in texts:
            await link.send_str(text)
        return (await link.receive()).data

    async def ask(link):
        await link.send_json({"kind": "no", "request": 7})
        return header_of(await link.receive_bytes())

    assert talk(server, exceed) == code
    assert server.heard.qsize() <= most_heard
    assert talk(server, ask) == {"kind": "reply", "request": 7, "refusal": "<b>not now</b>"}


def test_only_so_many_pages_are_served(server):
    async def crowd():
        async with aiohttp.ClientSession() as session, contextlib.AsyncExitStack() as links:
            for _ in range(PAGE_LIMIT):
                await links.enter_async_context(session.ws_connect(server.socket_url))
            with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                await session.ws_connect(server.socket_url)

    asyncio.run(crowd())


def test_a_slow_page_misses_old_state_but_no_event(server):
    async def fall_behind(link):
        await link.send_json({"kind": "hello"})
        page, _ = server.heard.get(timeout=WAIT_S)
        for number in range(100):  # the loop is not reading meanwhile
            page.show("state", number=number, bulk=np.zeros(2**20, np.uint8))
            page.send("event", number=number)
        page.close()
        return [header_of(frame.data) async for frame in link]

    arrived = talk(server, fall_behind)
    states, events = ([each["number"] for each in arrived if each["kind"] == kind] for kind in ("state", "event"))
    assert events == list(range(100))
    assert states == sorted(states) and states[-1] == 99 and len(states) < 50


def test_a_page_that_is_closed_while_it_reads_nothing_gives_up_its_place(server):
    with socket.create_connection((server.place.hostname, server.place.port)) as link:
        headers = "".join(f"{name}: {value}\r\n" for name, value in (UPGRADE | {"Host": server.place.netloc}).items())
        link.sendall(f"GET /socket?{server.place.query} HTTP/1.1\r\n{headers}\r\n".encode())
        (page,) = until(lambda: server.pages)
        page.send("bulk", bulk=np.zeros(2**25, np.uint8))
        assert len(link.recv(4096, socket.MSG_WAITALL)) == 4096
        link.sendall(b"\x81\x80" + bytes(4))  # an empty text, which is no message
        until(lambda: not server.pages, 30)


@given(st.text() | st.from_regex(r'\{"kind": ?("\w*"|[\[\]{}0-9,:"]*)\}', fullmatch=True))
def test_any_text_is_a_message_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert frames.decode(text) == json.loads(text)


def in_page(page, body):
    return page.evaluate(f"async () => {{ const {{ socket }} = await import('/page/app.js'); {body} }}")


def newest(page, kind, expression):
    wait = f"while (!socket.newest.has('{kind}')) await new Promise((go) => setTimeout(go, 10));"
    return in_page(page, f"{wait} const message = socket.newest.get('{kind}'); {expression}")


def test_a_browser_gets_what_is_retained_reconnects_and_hears_of_the_end(server, browser):
    arrays = {"bytes": np.uint8([1, 2, 3]), "ids": np.uint64([2**64 - 1]), "places": np.float64([[0.1, 2], [3, 4]])}
    server.retain("things", name="Zoë", unknown=float("nan"), **arrays)
    page = browser.open(ticket_url(server.url))
    assert page.url == server.url  # so that it can be reloaded
    fields = newest(page, "things", "return Object.entries(message).map(([name, value]) => `${name} ${value}`)")
    assert fields == ["kind things", "name Zoë", "unknown null", "bytes 1,2,3", f"ids {2**64 - 1}", "places 0.1,2,3,4"]
    assert in_page(page, "return socket.ask('no').catch((error) => error.message)") == "<b>not now</b>"

    in_page(page, "socket.newest.clear()")
    server.pages[0].close()
    assert newest(page, "things", "return socket.newest.has('close') && message.name") == "Zoë"
    expect(page.locator("#link")).to_be_hidden()
    server.close()
    expect(page.locator("#link")).to_have_text("The exercise has ended.")


def test_a_browser_is_refused_without_the_token_and_runs_nothing_in_a_document(server, browser):
    browser.allow("403")
    browser.allow("Blocked script execution")
    expect(browser.open(server.url.split("?")[0]).locator("body")).to_contain_text("with its token")
    expect(browser.open(server.url.replace("/?", "/documents/report.html?")).locator("p")).to_have_text("report")


def test_a_page_dead_reckons_as_a_federate_does(server, browser):
    random, states = np.random.default_rng(1), np.zeros(200, ENTITY_STATE)
    states["id"] = np.arange(200)[::-1]
    for name, low, high in (("x", -900, 900), ("heading", -3, 3), ("speed", -2, 12), ("acceleration", -9, 3)):
        states[name] = random.uniform(low, high, 200)
    states["yaw_rate"][::2] = random.uniform(-1, 1, 100)
    server.retain("entities", **entity_fields(states))
    body = """const traffic = new (await import('/web/traffic.js')).Traffic();
        traffic.hear(message, 0); traffic.advance(1200); return [[...traffic.x], [...traffic.y]]"""
    expected = extrapolate(states, 1.2)[::-1]
    found = newest(browser.open(server.url), "entities", body)
    np.testing.assert_allclose(found, [expected["x"], expected["y"]], atol=1e-3)


def test_the_map_joins_each_way_to_its_lanes_and_puts_lights_at_their_lines():
    network = build_network(load_scenario("city", vehicles=500))
    fields, links = map_fields(network), network.links
    lane_starts, lane_ends = (
        fields["lanePoints"][at] for at in (fields["laneEdges"][:-1], fields["laneEdges"][1:] - 1)
    )
    np.testing.assert_allclose(fields["wayPoints"][fields["wayEdges"][:-1]], lane_ends[links["lane"]], atol=0.01)
    np.testing.assert_allclose(
        fields["wayPoints"][fields["wayEdges"][1:] - 1], lane_starts[links["next_lane"]], atol=0.01
    )
    assert sorted(fields["stopSignal"]) == list(range(len(network.signals)))
    np.testing.assert_array_equal(fields["stopPoints"], lane_ends[network.signals["lane"][fields["stopSignal"]]])


def test_an_entitys_shape_follows_its_type():
    types = ["1.1.0.81.10.0.0", "1.1.0.83.0.0.0", "1.1.225.1.1.3.0", "3.1.225.1.32.1.0", "1.2.225.1.0.0.0"]
    states = np.zeros(len(types), ENTITY_STATE)
    states["entity_type"], states["length"] = list(map(dis_type_code, types)), [4.5, 8, 7.9, 0.6, 15]
    assert [SHAPES[shape] for shape in shapes_of(states)] == ["car", "truck", "tracked", "person", "other"]
