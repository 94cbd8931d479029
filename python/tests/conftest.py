"""Run these with `npm run test:python`, which installs the wheel first."""

import json
import os
import subprocess

import pytest


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A home and a directory of its own, on a made-up machine with 8 CPUs and 2 GPUs."""
    directory = tmp_path / "my wörk"
    directory.mkdir()
    monkeypatch.chdir(directory)
    machine = os.environ["GPU_MACHINE"]
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ALLOT_SYSROOT", machine)
    monkeypatch.setenv("ALLOT_SCHEDULER", "local")
    monkeypatch.setenv("ALLOT_LEASE_DIR", str(tmp_path / "leases"))
    env = dict(os.environ)
    yield
    jobs = json.loads(subprocess.check_output(["allot", "status", "--json"], env=env))
    if live := [job["id"] for job in jobs if job["state"] in ("pending", "running")]:
        subprocess.run(["allot", "cancel", *live], env=env, check=True)


@pytest.fixture
def gpus(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['GPU_MACHINE']}/bin:{os.environ['PATH']}")
