import contextlib
import socket
import time

import numpy as np
import pytest
from ports import free_port
from safsim.federate import ENTITIES, Federate
from safsim.federate.gateway.federate import Gateway
from safsim.protocol.classes import DATAGRAMS, EVENTS
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.states import to_pdus
from safsim.protocol.geodesy import Frame
from safsim.protocol.records import ENTITY_STATE
from safsim.scenarios import Scenario
from safsim.scenarios.scenario import dis_type_code
from waiting import until

ORIGIN = {"latitude": 36.6, "longitude": -121.9, "height": 50}


def make_states(count=1, **fields):
    states = np.zeros(count, ENTITY_STATE)
    usual = {"id": 1 + np.arange(count), "marking": b"car", "entity_type": dis_type_code("1.1.0.81.10.0.0"), "force": 3}
    for name, value in (usual | {"length": 4.5, "width": 1.8} | fields).items():
        states[name] = value
    return states


class Outside:
    """Another simulator on loopback. `table` is the [dis] table of a gateway that talks to it."""

    frame = Frame(*ORIGIN.values())
    origin = ORIGIN

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.table = {"port": free_port(socket.SOCK_DGRAM), "send_port": self.socket.getsockname()[1]}
        self._datagrams = []

    def state(self, number=1, pdu=None, **fields):
        made = to_pdus(make_states(**fields), self.frame)
        for name, value in ({"entity": (5, 6, number), "timestamp": pdus.timestamp(time.time())} | (pdu or {})).items():
            made[name] = value
        return made

    def send(self, *sent, port=None):
        for each in sent:
            datagram = each if isinstance(each, bytes) else codec.encode(each).tobytes()
            self.socket.sendto(datagram, ("127.0.0.1", port or self.table["port"]))

    def datagrams(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._datagrams.append(self.socket.recv(65535))
        return self._datagrams

    def heard(self, pdu_type=pdus.STATE):
        return codec.split(codec.pack(self.datagrams())).decode(pdu_type)


class Inside(Federate):
    """Publishes `script(time)`, and keeps what the exercise tells it."""

    publishes, subscribes = (ENTITIES,), (ENTITIES, EVENTS, DATAGRAMS)

    def __init__(self, address, script):
        super().__init__(address, "inside")
        self.script, self.seen, self.batches = script, make_states(0), []

    def step(self):
        states = self.script(self.time)
        states["time"] = self.time
        self.publish(ENTITIES, states)
        self.seen = self.objects(ENTITIES).copy()

    def receive(self, record_class, batch):
        self.batches.append((record_class, batch._replace(records=batch.records.copy())))

    def received(self, record_class):
        return record_class.joined([batch.records for each, batch in self.batches if each is record_class])


class Exercise:
    """In real time, with a gateway that is listening by the time that this returns."""

    def __init__(self, federation, table, script=lambda time: make_states(0), lockstep=False, **keys):
        scenario = Scenario.model_validate({"origin": ORIGIN, "map": {"grid": {}}, "dis": table} | keys)
        self.federation = federation
        self.address = federation.open(scenario=scenario.to_json(), expect=["inside", "gateway"], lockstep=lockstep)
        self.inside = Inside(self.address, script)
        federation.start(self.inside)
        self.gateway, self.running = self.add_gateway("gateway")

    def add_gateway(self, name, **settings):
        gateway = Gateway(self.address, name, settings)
        running = self.federation.start(gateway)
        until(lambda: gateway.now >= 0 or (running.done() and running.result()))
        return gateway, running

    def ask(self, command):
        with Federate(self.address, "instructor") as instructor:
            return instructor.ask(command)

    def wait_steps(self, steps):
        last = self.inside.now + steps
        until(lambda: self.inside.now >= last)

    def status(self):
        return "\n".join(self.gateway.notes())


@pytest.fixture
def open_outside():
    with contextlib.ExitStack() as stack:

        def open_one():
            outside = Outside()
            stack.enter_context(outside.socket)
            return outside

        yield open_one


@pytest.fixture
def outside(open_outside):
    return open_outside()


@pytest.fixture
def exercise(federation, outside):
    return lambda dis=None, **keys: Exercise(federation, outside.table | (dis or {}), **keys)


@pytest.fixture
def states():
    return make_states
