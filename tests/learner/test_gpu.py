"""No GPU is needed: the kernel runs in numba's CUDA simulator, and is compiled for a real one."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from safsim.entities import doctrine_agent
from safsim.entities.cxbr.contexts import Habits
from safsim.entities.programs.expression import parse
from safsim.entities.programs.registry import OPERATIONS
from safsim.learner.closed_loop.course import drives_from
from safsim.learner.closed_loop.episodes import logged_episode, pack
from safsim.learner.gencl.draft import Draft
from safsim.learner.gencl.island import Search, new_trials
from safsim.learner.gencl.rule_search import Island, RuleSearch
from safsim.learner.logs.track import Track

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


def compile_for_an_h100():
    import numba.cuda.dispatcher
    from numba import cuda
    from numba.cuda.typing.typeof import typeof
    from safsim.learner.gpu.evolution import Bench, assessing_kernel

    numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    search, tables, triangles = small_search(), np.zeros((2, 2, 2), np.float32), np.zeros((2, 2, 2, 2))
    bench = Bench(np.arange(2), *[tables] * 5, triangles, triangles, tables)
    arguments = bench, 1, search.lanes, new_trials(2, search.code), 1, np.zeros(2)
    kernel = assessing_kernel(tuple(OPERATIONS.values())).py_func
    ptx, _ = cuda.compile_ptx(kernel, tuple(map(typeof, arguments)), cc=(9, 0))
    assert ".target sm_90" in ptx and "sqrt.rn.f32" in ptx and "bar.sync" in ptx.replace("barrier", "bar")


@pytest.mark.parametrize(("check", "simulated"), [("compare_with_the_processor", "1"), ("compile_for_an_h100", "0")])
def test_the_gpus_kernel(check, simulated):
    """numba chooses between a GPU and its simulator on import, so each check has a process."""
    subprocess.run([sys.executable, __file__, check], check=True, env=os.environ | {"NUMBA_ENABLE_CUDASIM": simulated})


def test_without_a_gpu_the_command_says_so_and_leaves_nothing(safsim, training_log, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    failed = safsim("learn", training_log, "--device", "cuda", "--out", tmp_path / "a.json", fails=True)
    assert "no NVIDIA GPU was found" in failed.stderr and not list(tmp_path.glob("a.json*"))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
