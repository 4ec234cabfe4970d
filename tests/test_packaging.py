import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["protocol", "scenarios", "entities", "learner", "federate"]


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "demo-*"))
    build = "import sys; from setuptools import build_meta; build_meta.build_wheel(sys.argv[1])"
    files = [source / "__init__.py", *(file for layer in LAYERS for file in (source / layer).rglob("*.*"))]
    subprocess.run([sys.executable, "-P", "-c", build, tmp_path], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {f"safsim/{file.relative_to(source).as_posix()}" for file in files}


def test_help_loads_no_heavy_library():
    script = """
        import sys
        from safsim.federate.cli.main import app
        app(["--help"], standalone_mode=False)
        print(sorted({"numpy", "numba", "zmq", "polars", "pydantic", "matplotlib", "structlog"} & set(sys.modules)))
    """
    output = subprocess.check_output([sys.executable, "-P", "-c", textwrap.dedent(script)], text=True)
    assert "demo" in output and output.endswith("[]\n")


def test_a_cached_kernel_sees_a_change_to_its_callee_in_another_file(tmp_path):
    (package := tmp_path / "own").mkdir()
    (package / "__init__.py").touch()
    caller = (
        "from safsim.protocol.jit import kernel\nfrom .callee import value\n@kernel\ndef call():\n    return value()\n"
    )
    (package / "caller.py").write_text(caller)

    def result_and_cache_hits(value):
        callee = f"from safsim.protocol.jit import scalar\n@scalar\ndef value():\n    return {value}\n"
        (package / "callee.py").write_text(callee)
        script = "from own.caller import call; print(call(), sum(call.stats.cache_hits.values()))"
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, env=environment, text=True)

    assert [result_and_cache_hits(value) for value in (1, 1, 2)] == ["1 0\n", "1 1\n", "2 0\n"]
