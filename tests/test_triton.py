"""The CUDA backend's kernels and padded steps, in Triton's interpreter and compiler."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("check", ["interpret", "compile"])
def test_the_cuda_backend_without_a_gpu(check, tmp_path):
    environment = os.environ | {
        "TRITON_INTERPRET": "1" if check == "interpret" else "0",
        "TRITON_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, Path(__file__).with_name("triton_checks.py"), check]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
