"""Trials on a real Dask scheduler and workers, each a process of its own on 127.0.0.1."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import compare_toys
import pytest
from compare_toys import ENV_ID, child_environment, draw, root, wait_for

from tnt_gym.cli import main
from tnt_gym.experiments import trials
from tnt_gym.experiments.compare import compare
from tnt_gym.experiments.trials import connect, run_trials, stream_trials


@pytest.fixture
def cluster(tmp_path, monkeypatch, request):
    compare_toys.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TOY_GATE", str(tmp_path))
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", str(getattr(request, "param", 3)))
    with ExitStack() as processes:

        def start(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = subprocess.Popen(command, cwd=tmp_path, env=child_environment(tmp_path))
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        def add_workers(count, threads=1):
            options = ["--no-nanny", "--nthreads", str(threads), "--local-directory", str(tmp_path)]
            workers = [start("worker", address, *options) for _ in range(count)]
            with connect(address) as client:
                client.wait_for_workers(count, timeout=120)
            return {worker.pid: worker for worker in workers}

        file = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        yield SimpleNamespace(address=address, scheduler=scheduler, add_workers=add_workers)


def test_a_cluster_that_loses_a_worker_gives_the_results_of_local_cores(cluster, tmp_path):
    workers = cluster.add_workers(2)
    settings = {"agents": ["gated", "a2c"], "seeds": 4, "steps": 120, "evaluations": 3}

    def kill_the_worker_in_mid_trial():
        try:
            wait_for((tmp_path / "waiting").exists)
            victim = workers[int((tmp_path / "waiting").read_text())]
            victim.kill()
            victim.wait()
        finally:
            (tmp_path / "open").touch()

    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_the_worker_in_mid_trial)
        remote = compare(ENV_ID, **settings, scheduler=cluster.address, out=tmp_path / "remote")
        killing.result()
    local = compare(ENV_ID, **settings, jobs=1, out=tmp_path / "local")

    def scores(comparison):
        return {key: [point._replace(cpu_seconds=0) for point in curve] for key, curve in comparison.curves.items()}

    assert [worker.poll() for worker in workers.values()].count(None) == 1
    assert not remote.failures and len(remote.curves) == 8
    assert scores(remote) == scores(local)


def test_threads_of_a_worker_do_not_disturb_each_other_and_a_lost_scheduler_is_an_error(cluster):
    cluster.add_workers(1, threads=3)
    assert run_trials(draw, range(6), scheduler=cluster.address) == run_trials(draw, range(6), jobs=1)
    outcomes = dict(stream_trials(root, [4, -1], scheduler=cluster.address))
    assert outcomes[0] == 2 and outcomes[1].message == "ArithmeticError: no root of -1"

    stream = stream_trials(draw, range(1000), scheduler=cluster.address)
    next(stream)
    cluster.scheduler.kill()
    with pytest.raises(ConnectionError, match="lost the connection"):
        list(stream)


@pytest.mark.parametrize("cluster", [0], indirect=True)  # Dask gives up on a trial when its first worker dies
def test_a_trial_that_kills_its_workers_fails_alone(cluster):
    cluster.add_workers(3)
    outcomes = dict(stream_trials(root, [4, 13], scheduler=cluster.address))
    assert outcomes[0] == 2 and "died" in outcomes[1].message


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trials, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        status = main(["compare", ENV_ID, "--agents", "ppo", "--scheduler", address, "--out", str(tmp_path / "out")])
    assert status == 1 and not (tmp_path / "out").exists()
    assert capsys.readouterr().err.startswith(f"tnt-gym: error: cannot reach a Dask scheduler at '{address}'")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[cluster\]"'):
        run_trials(root, [1], scheduler="tcp://127.0.0.1:1")
