"""Side-by-side timing: contenders take turns in one process, and each is judged by its best round."""

import os
import resource
import time


def cpu_seconds():
    """CPU time so far, of this process and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def race(contenders, rounds=5, clock=cpu_seconds):
    """The best time of each contender, and what each returned."""
    best, results = dict.fromkeys(contenders, float("inf")), {}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = clock()
            results[name] = run()
            best[name] = min(best[name], clock() - start)
    for name, seconds in best.items():
        print(f"  {name:<44} {1000 * seconds:>10,.1f} ms")
    return best, results


def peak_megabytes():
    """The most memory that this process has held (Linux)."""
    with open(f"/proc/{os.getpid()}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def verdict(what, value, *, at_least=None, at_most=None):
    """Print a figure beside its target, and return whether it is met."""
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"  => {what}: {value:,.2f} (target: {target}){'' if met else '  MISSED'}")
    return met
