"""Two CPU processes over gloo."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.training.shared_run import gradients


def test_two_processes_give_the_gradients_of_one_and_resume_exactly(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={port}",
    ]
    variables = os.environ | {
        "ACCELERATE_USE_CPU": "true",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    child = subprocess.run(
        [*launch, "-m", "tests.training.shared_run", tmp_path],
        env=variables,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert child.returncode == 0, child.stderr
    for rank in (0, 1):
        torch.testing.assert_close(load_file(tmp_path / f"gradients{rank}"), gradients(), atol=1e-6, rtol=1e-4)
    whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert child.stderr.count("Resuming at step 5") == 1
