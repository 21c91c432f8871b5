"""Side-by-side timing. Each benchmark module has a `run()` that yields `Result`s."""

import time
from dataclasses import dataclass

GOAL, BATCH_GOAL = 2, 10  # the second is for the transform of a batch


@dataclass
class Result:
    job: str
    ours: float  # seconds
    peer: float
    peer_name: str
    goal: float = GOAL

    @property
    def ratio(self):
        return self.peer / self.ours


def best_times(functions, budget=0.15, rounds=5):
    """Seconds a call for each function: the best of interleaved rounds, after four warm-up calls."""
    repeats = {}
    for name, function in functions.items():
        for _ in range(4):
            start = time.perf_counter()
            function()
            once = time.perf_counter() - start
        repeats[name] = max(1, int(budget / rounds / once))
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            time.sleep(0.03)  # idle threads spin for a while, and would slow the next contender
            start = time.perf_counter()
            for _ in range(repeats[name]):
                function()
            best[name] = min(best[name], (time.perf_counter() - start) / repeats[name])
    return best


def compare(job, ours, peers, goal=GOAL, **options):
    """Our call against the fastest of `peers`, a dict of calls by name."""
    times = best_times({None: ours, **peers}, **options)
    fastest = min(peers, key=times.get)
    return Result(job, times[None], times[fastest], fastest, goal)


def transform_goal(rows):
    return BATCH_GOAL if rows else GOAL


def duration(seconds):
    unit, size = next(
        pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= pair[1]
    )
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def row(result):
    times = f"{duration(result.ours)} | {duration(result.peer)} | {result.peer_name}"
    return f"| {result.ratio:.2f} | {result.goal:.3g} | {result.job} | {times} |"


def report(results):
    """Print a Markdown table, worst ratio first."""
    print("| ratio | goal | job | priorjit | peer | fastest peer |\n|--:|--:|---|--:|--:|---|")
    for result in sorted(results, key=lambda result: result.ratio):
        print(row(result))
