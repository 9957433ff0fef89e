"""The pace and memory of our loop, in a process of its own. Usage: ours.py TEXTS ENCODER DECODER full|sampled"""

import sys

from ..looping import short_run
from ..memory import peak_megabytes

if __name__ == "__main__":
    data, encoder, decoder, softmax = sys.argv[1:]
    options = {"encoder": encoder, "decoder": decoder, "steps": 10, "negatives": 0 if softmax == "full" else None}
    pace = short_run(data, options)
    print(f"| {pace.tokens / pace.cpu_seconds:.0f} | {peak_megabytes():,.0f} | Ours, {softmax} softmax |")
