"""Peak memory on Linux. Unlike `ru_maxrss`, it does not start from that of the parent process."""

import re
from pathlib import Path


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
