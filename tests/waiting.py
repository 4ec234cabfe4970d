import time


def until(condition, seconds=400):
    """Asks a condition again and again, and gives its first true value. A first exercise also has to compile."""
    deadline, pause_s = time.monotonic() + seconds, 0.01
    while not (found := condition()):
        assert time.monotonic() < deadline, f"it did not happen in {seconds} s"
        time.sleep(pause_s := min(2 * pause_s, 0.1))
    return found
