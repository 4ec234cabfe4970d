"""No GPU is needed: the kernel runs in numba's CUDA simulator, and is compiled for a real one."""

import ctypes
import os
import subprocess
import sys
import warnings
from contextlib import nullcontext
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from safsim.entities import doctrine_agent
from safsim.entities.cxbr.contexts import Habits
from safsim.entities.programs.expression import parse
from safsim.entities.programs.registry import OPERATIONS
from safsim.learner import Interrupted, Observer, learn, learning
from safsim.learner.closed_loop.course import drives_from
from safsim.learner.closed_loop.episodes import logged_episode, pack
from safsim.learner.closed_loop.tuning import tune_constants
from safsim.learner.gencl.draft import Draft
from safsim.learner.gencl.island import Search
from safsim.learner.gencl.rule_search import Island, RuleSearch
from safsim.learner.gencl.splicing import SPARE_ROWS
from safsim.learner.logs.tidy import write_tidy
from safsim.learner.logs.track import Track
from safsim.learner.workers import WorkersError
from safsim.protocol.errors import InputError

pytestmark = pytest.mark.skipif(find_spec("numba_cuda") is None, reason="numba-cuda is not installed")
OTHER_RULES = {
    "Intersection-Turning": "otherwise + turn_size",
    "Red-Light-Driving": "otherwise - braking_to_stop",
    "Car-Following": "sqrt(lead_gap) - lead_speed",
}


def small_search():
    """Half a second from each of 64 starts, near a light, a turn and a leader."""
    t = np.arange(70) / 10
    columns = {"t": t, "speed": 8 + np.sin(t), "speed_limit": 14 + 0 * t, "lead_gap": 60 - t, "lead_speed": 7 + 0 * t}
    columns |= {"light_distance": 90 - 8 * t, "light_state": 1.0 * (t > 3), "turn_distance": 70 - 8 * t}
    (drive,) = drives_from([Track("simulated", "1", columns | {"turn_angle": 1 + 0 * t})])
    lanes = pack([logged_episode(drive, start, start + 6) for start in range(64)])
    draft = Draft(doctrine_agent().file.speed.context_base(), Habits(pedal_lag=0.2))
    for context, action in OTHER_RULES.items():  # short ones, since the simulator is slow
        draft = draft.changed(context, enter=1.0, leave=0.0, action=parse(action))
    return RuleSearch(draft, "Urban-Driving", "action", ["subtract"], {"speed": 8.0, "below_limit": 5.0}, lanes)


def compare_with_the_processor():
    from safsim.learner.gpu import survivors_on_gpu
    from safsim.learner.gpu.evolution import evolved

    sys.setswitchinterval(1e-3)  # the simulator spins while its threads wait for each other
    search = small_search()
    founders = [("subtract", ("multiply", 0.1, "below_limit"), 3.0), "speed"], ["below_limit"]
    islands = [Island(Search(0, 0, 0, 1, 0.01, brood=2), rules, seed) for seed, rules in enumerate(founders)]
    ours = [search.ranked(population) for population in evolved(search, islands)]
    theirs = [search.survivors(island) for island in islands]
    assert [len(each) for each in ours] == [2, 1]
    fitnesses = [[one.fitness for each in results for one in each] for results in (ours, theirs)]
    assert fitnesses[0] == pytest.approx(fitnesses[1], rel=1e-3)
    assert ours[0][0].fitness < 0.9 * search.rescored(islands[0], founders[0])[0].fitness  # so it was tuned

    random = Island(Search(1, 1, 1, 0, 0.01, brood=2), [], 5)
    bred = [one.rule for one in search.survivors(random)]
    assert bred and survivors_on_gpu(search, [random]) == [search.rescored(random, bred)]


class MadeUpDriver:
    """Stands where NVIDIA's driver would, under all of numba-cuda. Its memory is the host's, and it runs nothing."""

    device = SimpleNamespace(id=0, compute_capability=(9, 0))

    def __init__(self):
        from numba.cuda import dispatcher
        from numba.cuda.cudadrv import devices, driver

        self.driver, self.memory, self.cubins, self.launches, self.is_full = driver, [], [], [], False
        devices._runtime.ensure_context, devices._runtime.get_or_create_context = nullcontext, lambda _: self
        for name in ("cuMemcpyHtoD", "cuMemcpyHtoDAsync", "cuMemcpyDtoH", "cuMemcpyDtoHAsync"):
            setattr(driver.driver, name, self.copy)
        driver.driver.cuStreamSynchronize = driver._to_core_stream = lambda stream: stream
        dispatcher.launch = lambda stream, config, kernel, *arguments: self.launches.append(arguments)
        dispatcher.LaunchConfig = dict

    def copy(self, target, source, size, stream):
        ctypes.memmove(int(target), int(source), size)

    def memalloc(self, size):
        if self.is_full:
            raise self.driver.CudaAPIError(2, "Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY")
        self.memory.append(np.zeros(size, np.uint8))
        return self.driver.MemoryPointer(self, ctypes.c_void_p(self.memory[-1].ctypes.data), size)

    def create_stream(self):
        return self.driver.Stream(7)

    def create_module_image(self, cubin, *_):
        self.cubins.append(cubin)
        return Mock()


def launch_for_an_h100():
    from cuda.core._kernel_arg_handler import ParamHolder
    from safsim.learner.gpu.evolution import _assessing_kernel, evolved

    warnings.simplefilter("error")
    gpu, search, bare = MadeUpDriver(), small_search(), small_search()
    bare.lanes = bare.lanes._replace(turns=bare.lanes.turns[:, :0].copy(), discount=0.8)
    for each, iterations in ((search, 1), (bare, 0)):  # the second has arrays of no size
        evolved(each, [Island(Search(0, 0, 0, iterations, 0.01, brood=2), [("multiply", 0.1, "speed")], 0)])
    assert len(gpu.cubins) == 1 and gpu.cubins[0].code.startswith(b"\x7fELF")
    (kernel,) = _assessing_kernel(tuple(OPERATIONS.values())).overloads.values()
    ptx = kernel.library.get_asm_str()
    assert ".target sm_90" in ptx and "sqrt.rn.f32" in ptx and "bar.sync" in ptx.replace("barrier", "bar")
    parameters = ptx.partition(".entry")[2].partition(")")[0].count(".param")
    assert [len(arguments) for arguments in gpu.launches if ParamHolder(arguments)] == [parameters] * 2

    gpu.is_full = True
    with pytest.raises(WorkersError, match="OUT_OF_MEMORY"):
        evolved(search, [Island(Search(1, 1, 1, 0, 0.01, brood=2), [], 0)])


@pytest.mark.parametrize(
    ("check", "simulated"),
    [("compare_with_the_processor", "1"), pytest.param("launch_for_an_h100", "0", marks=pytest.mark.slow)],
)
def test_the_gpus_kernel(check, simulated):
    """numba chooses between a GPU and its simulator on import, so each check has a process."""
    subprocess.run([sys.executable, __file__, check], check=True, env=os.environ | {"NUMBA_ENABLE_CUDASIM": simulated})


def assessor_on_the_processor(search, children, iterations):
    def assess(trials, losses):
        for child in np.flatnonzero(trials.lengths):
            count, instructions = trials.constants[child], trials.code[child, : trials.lengths[child]]
            code = search.code._replace(instructions=instructions, rows=search.code.rows + SPARE_ROWS)
            rows, values = search.code.rows + np.arange(count), trials.values[child, :count]
            losses[child] = tune_constants(code, search.lanes, rows, values, iterations)
            trials.rollouts[child] = 1 + iterations * count

    return assess


class StopsHalfWay(Observer):
    def progress(self, share_done, doing):
        if share_done > 0.5:
            raise KeyboardInterrupt


def test_the_host_learns_and_resumes_with_a_stand_in_for_the_gpu(drive_through, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "require_gpu", lambda device: None)
    monkeypatch.setattr("safsim.learner.gpu.evolution.Assessor", assessor_on_the_processor)
    monkeypatch.setattr("safsim.learner.gpu.evolution.MOST_CHILDREN", 128)  # so that the islands make two groups
    write_tidy([drive_through(doctrine_agent(limit_factor=1.1), 700, [])], log := tmp_path / "log.csv")
    settings = {"effort": 0.1, "islands": 3, "checkpoint": tmp_path / "checkpoint"}
    agent = learn(log, device="cuda", threads=1, **settings)
    assert agent.file.origin.settings["device"] == "cuda" and agent.file.origin.fit["speed_rms_kmh"] < 1
    assert agent.file.speed.find("Urban-Driving").source == "evolved"

    with pytest.raises(Interrupted):
        learn(log, device="cuda", observer=StopsHalfWay(), **settings)
    with pytest.raises(InputError, match="other logs or settings"):
        learn(log, **settings)
    assert learn(log, device="cuda", threads=2, **settings).to_json() == agent.to_json()


def test_without_a_gpu_the_command_says_so_and_leaves_nothing(safsim, training_log, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    failed = safsim("learn", training_log, "--device", "cuda", "--out", tmp_path / "a.json", fails=True)
    assert "no NVIDIA GPU was found" in failed.stderr and not list(tmp_path.glob("a.json*"))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
