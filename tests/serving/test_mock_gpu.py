"""Runs `on_mock_gpu.py` in a process of its own, as the simulated GPU cannot be removed again."""

import os
from pathlib import Path

import pytest
from support import SHARED, run_python

MOCK = SHARED / "mock_gpu"


@pytest.mark.slow
@pytest.mark.skipif(not MOCK.exists(), reason="needs mock_gpu in a folder named shared")
def test_on_a_simulated_gpu():
    tests = Path(__file__).with_name("on_mock_gpu.py")
    options = ["-p", "mock_gpu", "-q", "--noconftest"]
    printed = run_python(
        "-Bm", "pytest", *options, tests, env={**os.environ, "PYTHONPATH": str(MOCK)}
    )
    assert " passed" in printed and "skipped" not in printed
