import csv
import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from commands import SAFSIM
from safsim.entities import load_agent

QUICK = ("--effort", 0.05, "--islands", 2)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def short_log(training_log, tmp_path_factory):
    path = tmp_path_factory.mktemp("short") / "drive.csv"
    path.write_text("".join(training_log.read_text().splitlines(keepends=True)[:4000]))
    return path


def test_show_prints_every_context_with_units_and_says_who_drove(cli, learned_path, tmp_path):
    text = cli("show", learned_path, "--python", tmp_path / "driver.py").stdout
    assert all(name in text for name in load_agent(learned_path).context_names)
    assert "simulated driver stand-in (scripted stand-in)" in text and "acceleration [m/s²] =" in text
    assert len(text.splitlines()) <= 66
    assert "class Agent" in (tmp_path / "driver.py").read_text(encoding="utf-8")


def test_evaluate_prints_one_object_and_writes_one_unbroken_drive(cli, learned_path, training_log, tmp_path):
    figures = json.loads(cli("evaluate", learned_path, training_log, "--json", "--trace", tmp_path / "own.csv").stdout)
    assert figures["speed_rms_kmh"] == pytest.approx(
        load_agent(learned_path).file.origin.fit["speed_rms_kmh"], abs=0.02
    )
    own, logged = rows_of(tmp_path / "own.csv"), rows_of(training_log)
    t, speed, x, y = (np.array([float(row[name]) for row in own]) for name in ("t", "speed", "x", "y"))
    assert np.diff(t) == pytest.approx(0.1) and np.abs(np.diff(speed)).max() <= 0.9
    assert np.hypot(np.diff(x), np.diff(y)) == pytest.approx((speed[1:] + speed[:-1]) * 0.05, abs=0.15)
    assert np.hypot(x[-1] - float(logged[-1]["x"]), y[-1] - float(logged[-1]["y"])) < 30


def test_nothing_is_overwritten_and_default_names_are_numbered(cli, short_log, tmp_path):
    (tmp_path / "agent-001.json").write_text("mine")
    for command in (("learn", short_log, "--out"), ("convert", short_log)):
        assert "already exists" in cli(*command, tmp_path / "agent-001.json", fails=True).stderr
    assert "is also an input" in cli("convert", short_log, short_log, "--overwrite", fails=True).stderr
    cli("learn", short_log, "--model", "idm", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["agent-001.json", "agent-002.json"]
    assert (tmp_path / "agent-001.json").read_text() == "mine"


def test_several_drivers_are_chosen_from_or_each_learned(cli, short_log, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text(short_log.read_text().replace("stand-in (scripted", "../copy (scripted"))
    assert "has 2 drivers" in cli("learn", short_log, other, fails=True, cwd=tmp_path).stderr
    cli("learn", short_log, other, "--each-driver", "--model", "idm", "--out", tmp_path / "all")
    names = sorted(path.name for path in (tmp_path / "all").iterdir())
    assert names == ["copy-scripted-stand-in.json", "stand-in-scripted-stand-in.json"]
    # As if the run had been killed during the second driver.
    first, second = (tmp_path / "all" / name for name in reversed(names))
    second.rename(second.with_name(second.name + ".checkpoint"))
    resumed = cli("learn", short_log, other, "--each-driver", "--model", "idm", "--out", tmp_path / "all").stdout
    assert str(second) in resumed and str(first) not in resumed


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_a_run_survives_ctrl_c_and_a_kill_and_ends_as_an_unbroken_one(cli, short_log, tmp_path):
    options = ["--effort", "0.15", "--islands", "2"]
    out, checkpoint = tmp_path / "agent.json", tmp_path / "agent.json.checkpoint"
    for stop, after_stages, status in ((signal.SIGINT, 1, 130), (signal.SIGKILL, 4, -9)):
        with subprocess.Popen([SAFSIM, "learn", short_log, "--out", out, *options]) as run:
            while run.poll() is None and not (
                checkpoint.exists() and json.loads(checkpoint.read_text())["done"] >= after_stages
            ):
                time.sleep(0.01)
            run.send_signal(stop)
        assert run.returncode == status
        assert "best so far" in load_agent(out).file.origin.notes[-1]
    cli("learn", short_log, "--out", out, *options)
    cli("learn", short_log, "--out", tmp_path / "unbroken.json", *options)
    assert out.read_bytes() == (tmp_path / "unbroken.json").read_bytes() and not checkpoint.exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("@primitive\ndef inverse(a):\n    return 1 / a\n", "inverse: gives inf for (0.0,)"),
        ("@primitive\ndef words(a):\n    return open(a)\n", "words: numba cannot compile it"),
        ("@sensor('m')\ndef twice(sped):\n    return 2 * sped\n", "twice: unknown input 'sped'; did you mean 'speed'"),
        ("1 / 0\n", "line 2: ZeroDivisionError"),
    ],
    ids=["infinite", "uncompilable", "mistyped", "raising"],
)
def test_a_faulty_plugin_is_named_before_any_work(safsim, short_log, tmp_path, body, message):
    (tmp_path / "bad.py").write_text("from safsim.entities import primitive, sensor\n" + body)
    stderr = safsim("learn", short_log, "--plugin", "bad.py", fails=True, cwd=tmp_path).stderr
    assert stderr.startswith("safsim: bad.py: ") and message in stderr and stderr.count("\n") == 1


def test_the_demo_writes_a_recording_an_agent_and_a_self_contained_report(safsim, tmp_path):
    safsim("demo", "--no-browser", cwd=tmp_path)
    out = tmp_path / "demo-001"
    agent, page = load_agent(out / "agent.json"), (out / "report.html").read_text(encoding="utf-8")
    assert [log.file for log in agent.file.origin.logs] == ["drive.mcap"]
    assert f"{agent.file.origin.fit['speed_rms_kmh']:.1f} km/h" in page and "scripted stand-in" in page
    assert page.count("<svg") == 3 and "acceleration [m/s²] =" in page and "had 0 collisions" in page
    assert not re.findall(r'(?:src|href)="(?!#|data:)', page)
    assert "already exists" in safsim("demo", "--no-browser", "--out", out, fails=True).stderr


def test_a_study_reports_every_table_and_lists_a_bad_driver(cli, training_log, tmp_path):
    header, *rows = training_log.read_text().splitlines(keepends=True)
    for name, training, validation in (("A", rows[:4000], rows[4000:6000]), ("=B&b", rows[4000:8000], rows[:2000])):
        (folder := tmp_path / "drivers" / name).mkdir(parents=True)
        (folder / "training.csv").write_text(header + "".join(training))
        (folder / "validation.csv").write_text(header + "".join(validation))
    (tmp_path / "drivers" / "C").mkdir()
    for part in ("training", "validation"):
        (tmp_path / "drivers" / "C" / f"{part}.csv").write_text("t,speed\n0,slow\n")
    out = tmp_path / "out"
    cli("study", tmp_path / "drivers", "--out", out, "--effort", 0.04, "--repeats", 2, "--seed", 3)

    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(f"Table {number}." in page for number in ("I", "II", "III", "IV", "V"))
    assert "line 2, column speed" in page and "=B&amp;b" in page and "=B&b" not in page
    assert len(list((out / "figures").glob("*.svg"))) == page.count("<svg") == 3
    runs = [row for row in rows_of(out / "runs.csv") if row["log"] == "validation"]
    assert {row["driver"] for row in runs} == {"A", "'=B&b"} and {row["seed"] for row in runs} == {"3", "4"}

    def means(model):
        errors = [float(row["speed_rms_kmh"]) for row in runs if row["model"] == model]
        return np.reshape(errors, (2, 2)).mean(axis=1)

    differences, paired = means("evolved") - means("calibrated IDM"), rows_of(out / "paired-differences.csv")[0]
    assert float(paired["mean"]) == pytest.approx(differences.mean(), abs=0.002)
    assert float(paired["high_95"]) == pytest.approx(differences.mean() + 12.706 * np.ptp(differences) / 2, abs=0.02)
    assert all(float(row["km"]) > 10 and row["finite"] == "true" for row in rows_of(out / "table-4-stability.csv"))
    manifest = json.loads((out / "manifest.json").read_text())
    assert len(manifest["inputs"]) == 4 and manifest["settings"]["repeats"] == 2 and len(manifest["left_out"]) == 1
