"""Timing contenders in turns, and printing the table."""

import math
import statistics
import subprocess
import time
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from hf_textvae.modeling import kernels

HEADER = ("Work", "Ours", "Peer", "Its figure", "Ratio", "Agreement", "Share of peak")
ROUNDS = 3


def print_row(*cells):
    print("| " + " | ".join(cells + ("",) * (len(HEADER) - len(cells))) + " |", flush=True)


def print_header(title):
    print(f"\n### {title}\n")
    print_row(*HEADER)
    print_row(*["---"] * len(HEADER))


def shown(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def race(*contenders, clock=time.perf_counter):
    """Median seconds and the result of each. Turns alternate, so that a slow spell of the machine hits all alike."""
    times, results = [[] for _ in contenders], [None] * len(contenders)
    for _ in range(ROUNDS):
        for index, contender in enumerate(contenders):
            time.sleep(0.05)  # for the last one's threads to go to sleep
            started = clock()
            results[index] = contender()
            times[index].append(clock() - started)
    return [statistics.median(own) for own in times], results


def same_share(ours, theirs):
    return f"{statistics.mean(one == other for one, other in zip(ours, theirs, strict=True)):.1%} the same"


def peak_flops():
    """Of this machine's best large multiply, by BLAS or oneDNN."""
    rows, weight = torch.randn(2, 1536, 1536)
    packed = kernels.Projection(weight)
    seconds = min(min(race(lambda: rows @ weight, lambda: packed(rows))[0]) for _ in range(2))
    return 2 * 1536**3 / seconds


def counted_flops(work):
    with patch.object(kernels, "PACKED_FROM", math.inf), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def compare(work, ours, peers, peak=None, each=1):
    """`peers` maps a name to a callable and to a function of both results that says how far they agree."""
    # One thread's CPU time is its whole time, less its waits for a core that another program holds.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    times, results = race(ours, *(peer for peer, _ in peers.values()), clock=clock)
    share = f"{counted_flops(ours) / times[0] / peak:.0%}" if peak else ""
    for (name, (_, agreement)), seconds, result in zip(peers.items(), times[1:], results[1:], strict=True):
        ratio = f"{seconds / times[0]:.1f}x"
        print_row(
            work, shown(times[0] / each), name, shown(seconds / each), ratio, agreement(results[0], result), share
        )


def run_child(*command):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout
