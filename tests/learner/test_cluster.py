"""Real schedulers and workers on loopback, started by the commands in the manual."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from commands import SAFSIM
from safsim.entities import doctrine_agent
from safsim.learner import Observer, learn
from safsim.learner.logs.tidy import write_tidy
from safsim.learner.workers import WorkersError, open_workers
from safsim.protocol.errors import InputError
from waiting import until

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

from safsim.learner.cluster import client as connecting  # noqa: E402

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "cluster.md").read_text(encoding="utf-8")
QUICK = {"effort": 0.03, "islands": 8}


def command(start, address=""):
    """The manual's command, with loopback for its addresses."""
    line = re.search(f"^{start} .*", MANUAL, re.MULTILINE)[0].replace("--nworkers auto", "--nthreads 1")
    program, *words = ({"tls://head:8786": address, "node1": "127.0.0.1"}.get(word, word) for word in shlex.split(line))
    return [shutil.which(program, path=Path(SAFSIM).parent) or program, *words]


def make_key(folder):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    subprocess.run(command("openssl"), cwd=folder, check=True, capture_output=True)
    return folder / "cluster.pem"


class Site:
    """A scheduler and its workers, in a folder that holds only the key."""

    def __init__(self, folder):
        self.folder, self.key, self.processes = folder, make_key(folder), []

    def start_scheduler(self):
        self.scheduler = self._start(*command("dask scheduler", "tls://127.0.0.1:0"), "--scheduler-file", "at.json")
        self.address = until(lambda: re.search(r'"(tls://[\d.:]+)"', self._text("at.json")))[1]
        self.options = {"cluster": self.address, "cluster_key": self.key}
        security = distributed.Security(tls_ca_file=str(self.key), tls_client_cert=str(self.key))
        self.watcher = distributed.Client(self.address, security=security, set_as_default=False)

    def add_worker(self, *options, **environment):
        before = set(self.watcher.nthreads())
        process = self._start(*command("dask worker", self.address), *options, **environment)
        return process, until(lambda: set(self.watcher.nthreads()) - before).pop()

    def remove_worker(self, process, address):
        process.kill()
        until(lambda: address not in self.watcher.nthreads())

    def is_idle(self):
        return not any(self.watcher.processing().values()) and not self.watcher.who_has()

    def workers(self):
        return open_workers(None, self.address, self.key, pytest.fail)

    def everyone(self):
        running = [psutil.Process(process.pid) for process in self.processes if process.poll() is None]
        return [*running, *(child for process in running for child in process.children(recursive=True))]

    def close(self):
        self.watcher.close()
        for process in self.everyone():
            process.kill()
        for process in self.processes:
            process.wait()

    def _text(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    def _start(self, *words, **environment):
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | environment
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            self.processes.append(subprocess.Popen(words, cwd=self.folder, env=environment, stdout=log, stderr=log))
        return self.processes[-1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.start_scheduler()
    try:
        site.add_worker()
        yield site
    finally:
        site.close()


@pytest.fixture(scope="module")
def drivers(drive_through, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "drivers"
    for name, pace in (("A", 1.1), ("B", 0.9)):
        for part, metres in (("training", 1000), ("validation", 400)):
            lights = [(300 * number, (70, 15, 55)[number % 3], 12) for number in range(1, 4)]
            write_tidy(
                [drive_through(doctrine_agent(limit_factor=pace), metres, lights)], folder / name / f"{part}.csv"
            )
    return folder


@pytest.fixture(scope="module")
def log(drivers):
    return drivers / "A" / "training.csv"


@pytest.fixture(scope="module")
def alone(log):
    return learn(log, threads=1, **QUICK).to_json()


class Script(Observer):
    """Does something before each of some stages."""

    def __init__(self, actions, on_note=None):
        self.actions, self.on_note, self.stages = actions, on_note, 0

    def progress(self, share_done, doing):
        self.actions.pop(self.stages, lambda: None)()
        self.stages += 1

    def note(self, text):
        if "no workers" in text:
            self.on_note()


def test_two_threads_and_two_workers_give_the_bytes_of_one_thread_though_a_worker_is_killed(site, log, alone, tmp_path):
    assert learn(log, threads=2, **QUICK).to_json() == alone
    victim, address = site.add_worker("--no-nanny")
    copy = Path(shutil.copy(log, tmp_path))

    def kill_when_it_has_islands():
        until(lambda: site.watcher.processing()[address])
        victim.kill()

    def strike():
        assert any(task["worker"] == address for task in site.watcher.get_task_stream())
        psutil.Process(victim.pid).suspend()
        killing.append(threads.submit(kill_when_it_has_islands))

    site.watcher.get_task_stream()  # which starts its recording
    with ThreadPoolExecutor(1) as threads:
        killing, script = [], Script({0: copy.unlink, 3: strike})
        assert learn(copy, observer=script, **site.options, **QUICK).to_json() == alone
    assert [future.result() for future in killing] == [None]


def test_what_the_jobs_share_is_sent_once(site):
    shared, jobs = bytes(2_000_000), 12

    def received():
        return site.watcher.run_on_scheduler(lambda dask_scheduler: sent_by_clients(dask_scheduler))

    def sent_by_clients(scheduler):
        return len(distributed.protocol.pickle.dumps([task.run_spec for task in scheduler.tasks.values()]))

    with site.workers() as workers:
        results = workers.start(shared.count, [0] * jobs)
        assert len(shared) < until(lambda: (size := received()) > len(shared) and size) < 1.1 * len(shared)
        assert [count for _, count in results] == [len(shared)] * jobs


def test_leaving_drops_the_jobs_and_the_jobs_that_they_started(site):
    with site.workers() as workers:
        _wanted = workers.start(partial(workers.map, time.sleep), [[0.5] * 400])
        until(lambda: any(key.startswith("sleep") for keys in site.watcher.processing().values() for key in keys))
    until(site.is_idle, 60)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
@pytest.mark.slow
def test_a_study_that_was_stopped_goes_on_to_the_bytes_of_a_local_one(cli, site, drivers):
    folder, (program, *words) = drivers.parent, [*command("safsim study", site.address), "--effort", "0.02"]
    results = folder / "results"
    shutil.copy(site.key, folder)
    with subprocess.Popen([program, *words], cwd=folder, stderr=subprocess.PIPE, text=True) as run:
        checkpoint = results / "study.checkpoint"
        finished = until(lambda: checkpoint.exists() and json.loads(checkpoint.read_text())["finished"])
        run.send_signal(signal.SIGINT)
        assert run.communicate()[1].endswith("the same command with --out results goes on from here\n")
    assert run.returncode == 130
    until(site.is_idle, 60)
    kept = results / "agents" / f"{finished[0]}.json"
    written_at = kept.stat().st_mtime_ns
    assert "other logs or settings" in cli(*words, "--seed", 1, cwd=folder, fails=True).stderr
    cli(*words, cwd=folder)
    cli("study", "drivers", "--out", "local", "--effort", 0.02, "--threads", 2, cwd=folder)

    def contents(out):
        return {file.relative_to(out): file.read_bytes() for file in out.rglob("*.*")}

    assert contents(results) == contents(folder / "local") and kept.stat().st_mtime_ns == written_at
    assert len(list((results / "agents").iterdir())) == 5 and not checkpoint.exists()


@pytest.mark.slow
def test_a_plugin_travels_and_an_edit_of_it_replaces_it_on_the_workers(safsim, site, log, tmp_path):
    shutil.copy(log, tmp_path / "drive.csv")
    shutil.copy(site.key, tmp_path)
    options, agents = ("--plugin", "mine.py", "--effort", 0.03, "--islands", 2, "--overwrite"), []
    for reading in ("speed", "speed - 8"):
        (tmp_path / "mine.py").write_text(
            "from safsim.entities import add_context, sensor\n"
            f"@sensor('m/s')\ndef felt_speed(speed):\n    return {reading}\n"
            "add_context(name='Under-Way', needs='felt_speed > 1', evolve={'action': ['felt_speed']})\n"
        )
        safsim(*command("safsim learn", site.address)[1:], *options, cwd=tmp_path)
        agents.append((tmp_path / "anna.json").read_text(encoding="utf-8"))
    safsim("learn", "drive.csv", "--out", "local.json", *options, cwd=tmp_path)
    assert agents[0] != agents[1] == (tmp_path / "local.json").read_text(encoding="utf-8")
    assert "felt_speed" in json.loads(agents[1])["sensors"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("safsim-0.0.1.dist-info/METADATA", "Name: safsim\nVersion: 0.0.1\n", r"has safsim 0\.0\.1 \(code \w+\), not "),
        ("safsim.py", "raise ModuleNotFoundError(\"No module named 'safsim'\")", "cannot import safsim"),
    ],
    ids=["another version", "none"],
)
def test_an_unfit_worker_is_named_whether_it_comes_early_or_late(site, log, tmp_path, file, text, message):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(text)
    joined, checkpoint = [], tmp_path / "checkpoint"
    script = Script({1: lambda: joined.extend(site.add_worker("--no-nanny", PYTHONPATH=str(tmp_path)))})
    try:
        for _ in ("late", "early"):
            with pytest.raises(WorkersError, match=message) as refusal:
                learn(log, observer=script, checkpoint=checkpoint, **site.options, **QUICK)
            assert joined[1] in str(refusal.value) and json.loads(checkpoint.read_text())["done"] >= 1
    finally:
        site.remove_worker(*joined)


@pytest.mark.slow
def test_it_waits_for_workers_and_a_lost_scheduler_loses_nothing(log, alone, tmp_path, capfd):
    site, workers, checkpoint = Site(tmp_path), [], tmp_path / "checkpoint"
    site.start_scheduler()

    def lose_the_scheduler():
        site.watcher.close()
        site.scheduler.kill()

    actions = {1: lambda: site.remove_worker(*workers[0]), 3: lose_the_scheduler}
    script = Script(actions, on_note=lambda: workers.append(site.add_worker("--no-nanny")))
    try:
        with pytest.raises(WorkersError, match=f"the connection to the scheduler at {site.address} was lost"):
            learn(log, observer=script, checkpoint=checkpoint, **site.options, **QUICK)
    finally:
        site.close()
    assert len(workers) == 2 and json.loads(checkpoint.read_text())["done"] == 3 and not capfd.readouterr().err
    assert learn(log, checkpoint=checkpoint, **QUICK).to_json() == alone


def test_the_manuals_cluster_listens_only_where_it_was_told_and_admits_only_its_key(site, log, tmp_path, monkeypatch):
    sockets = [each for process in site.everyone() for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    monkeypatch.setattr(connecting, "CONNECT_S", 1)
    with pytest.raises(WorkersError, match=r"no scheduler answered .* without TLS"):
        learn(log, cluster=site.address.replace("tls:", "tcp:"))
    monkeypatch.undo()
    with pytest.raises(WorkersError, match="has another key"):
        learn(log, cluster=site.address, cluster_key=make_key(tmp_path))
    with pytest.raises(InputError, match="pass --cluster-key"):
        learn(log, cluster=site.address)
    with pytest.raises(InputError, match=r"training\.csv: cannot be used: it must hold a certificate and its private"):
        learn(log, cluster=site.address, cluster_key=log)


def test_a_missing_scheduler_or_extra_is_named(log, monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unused.getsockname())
        with pytest.raises(WorkersError, match=f"no scheduler answered at tcp://{address}"):
            learn(log, cluster=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match="`cluster` extra"):
            learn(log, cluster=address)


def test_only_loopback_goes_without_tls():
    meant = {"head": "tls://head:8786", "localhost:9": "tcp://localhost:9", "tcp://[::1]": "tcp://[::1]:8786"}
    assert {address: connecting.full_address(address, None) for address in meant} == meant
    assert connecting.full_address("localhost", Path("key")) == "tls://localhost:8786"
    for address in ("tcp://head:8786", "tcp://localhost.example", "ws://head", "", "head:port", "tcp://:8786"):
        with pytest.raises(InputError):
            connecting.full_address(address, None)
