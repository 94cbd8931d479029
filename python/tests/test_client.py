import json
import os
import pickle
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support import PATIENCE, api_children, script, until

import allot

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


def test_the_command_is_the_executables_own_front():
    command = Path(shutil.which("allot"))
    assert command.parent == Path(sys.executable).parent
    assert command.read_text().startswith("#!/bin/sh\n")
    with subprocess.Popen([command, "run", "sh", "-c", "echo $$; exit 3"], stdout=subprocess.PIPE) as process:
        assert (int(process.stdout.read()), process.wait()) == (process.pid, 3)


def test_the_command_is_found_in_an_environment_that_is_not_active(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        assert allot.job().cpus == 8


def test_job_and_node_are_frozen_and_have_the_declared_keys(gpus):
    job, node = allot.job(), allot.node()
    assert (job.cpus, job.gpu_ids, job.memory_bytes, job.world_size) == (8, ("0", "1"), 512 * 2**30, 1)
    assert job.sources.memory_bytes.startswith("MemTotal")
    assert [card.index for card in node.cards] == [0, 1]
    assert vars(job).keys() == allot.Job.__annotations__.keys()
    assert vars(node).keys() == allot.Node.__annotations__.keys()
    assert pickle.loads(pickle.dumps(job)) == job
    for frozen in (job, node.cards[0]):
        with pytest.raises(AttributeError):
            frozen.cpus = 1


def test_job_follows_this_process(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert allot.job().gpu_ids == ("1",)


def test_stop_requested(monkeypatch):
    assert not allot.stop_requested()
    monkeypatch.setenv("ALLOT_STOP_FILE", "stop")
    assert not allot.stop_requested()
    Path("stop").touch()
    assert allot.stop_requested()


def is_free(count):
    return subprocess.run(["allot", "run", f"--gpus={count}", "--no-wait", "true"]).returncode == 0


def test_leases_hold_different_cards_until_their_blocks_end(gpus):
    with allot.lease() as one, allot.lease(gpus=1, gpu_names="index") as other:
        assert one.env["CUDA_VISIBLE_DEVICES"] == one.gpu_ids[0]
        assert (allot.job(env=one.env).gpus, other.gpu_ids) == (1, ("1",))
        assert "pytest" in subprocess.check_output(["allot", "leases", "--json"], text=True)
        with pytest.raises(allot.AllotError) as refusal:
            allot.lease(wait=False)
        assert refusal.value.code == "busy"
    assert api_children() == []
    until(lambda: is_free(2))


def test_a_lease_outlasts_its_object_and_a_forked_child_but_not_its_process(gpus):
    program = script("""
        import gc
        allot.lease(gpus=1)
        gc.collect()
        with allot.lease(gpus=1):
            if os.fork() == 0:
                sys.exit()
            os.wait()
            hold("for ever")
    """)
    until(Path("for ever.began").exists)
    assert not is_free(1)
    program.kill()
    program.communicate()
    until(lambda: is_free(2))


def test_a_lease_ends_while_a_forked_child_lives_on(gpus):
    program = script("""
        with allot.lease(gpus=2):
            if os.fork() == 0:
                hold("child")
                os._exit(0)
        hold("parent")
    """)
    until(Path("parent.began").exists)
    until(lambda: is_free(2))
    Path("child").touch()
    Path("parent").touch()
    assert program.communicate(timeout=PATIENCE) == ("", "")


def test_a_job_is_submitted_followed_and_attached():
    job = allot.submit(
        ["sh", "-c", f'echo "$0 $A"; {UNTIL_GO}; printf é; exit 3', Path("a b")],
        cpus=2,
        time=timedelta(hours=1),
        variables={"A": "it's"},
        output=Path("logs/out.txt"),
    )
    after = allot.submit(["true"], after_any=job.id)
    pieces = job.logs(follow=True)
    assert next(pieces) == "a b it's\n"
    with pytest.raises(TimeoutError, match="still running"):
        job.wait(timeout=0.1)
    Path("go").touch()
    assert "".join(pieces) == "é"
    status = allot.attach(job.id.removeprefix("local:")).wait()
    assert (status.id, status.state, status.exit_code) == (job.id, "failed", 3)
    assert (status.asked.cpus, status.asked.time_seconds) == (2, 3600)
    assert job.wait(timeout=0).state == "failed"
    assert job.logs() == Path("logs/out.txt").read_text(encoding="utf-8")
    assert after.wait().state == "completed"


def test_a_job_is_cancelled():
    job = allot.submit(["sh", "-c", UNTIL_GO])
    job.cancel()
    assert job.wait().state == "cancelled"


def test_a_sweep_has_a_request_for_each_item_and_gives_its_results_exactly():
    seed = 2**63 + 1
    sweep = allot.submit(
        ["sh", "-c", 'echo "{\\"mySeed\\": $0, \\"x\\": 1.0}" >"$ALLOT_RESULT"', "{my_seed}"],
        each=({"my_seed": seed + cpus, "cpus": cpus} for cpus in (1, 2)),
        request=lambda item: {"cpus": item["cpus"]},
        time="1h",
    )
    status = sweep.wait()
    assert vars(status).keys() >= allot.JobStatus.__annotations__.keys()
    assert status.counts == {"completed": 2}
    assert [(item.asked.cpus, item.asked.time_seconds) for item in status.items] == [(1, 3600), (2, 3600)]
    row = sweep.results()[1]
    assert json.dumps(row["result"]) == f'{{"mySeed": {seed + 2}, "x": 1.0}}'
    assert (row["columns"]["my_seed"], row["exit_code"]) == (str(seed + 2), 0)
    assert row["used"]["time_seconds"] >= 0


def test_a_grid_has_a_request_for_each_combination():
    sweep = allot.submit(
        ["sh", "-c", 'seq "$0"; echo "$1 $ALLOT_CPUS"', "{n}", "{word}"],
        grid={"n": range(1, 3), "word": ["a"]},
        request=lambda point: {"cpus": point["n"] + 1},
    )
    assert sweep.wait().state == "completed"
    assert allot.attach(f"{sweep.id}_2").logs(tail=1) == "a 3\n"


def test_exported_functions_and_raw_bytes_reach_the_job(monkeypatch):
    monkeypatch.setenv("BASH_FUNC_greet%%", '() { printf "%s" "$RAW$1" | od -An -tx1; }')
    monkeypatch.setenv("RAW", os.fsdecode(b"\xff"))
    job = allot.submit(["bash", "-c", 'greet "$0"', b"\xfe"])
    job.wait()
    assert job.logs().split() == ["ff", "fe"]


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        (lambda: allot.submit(["true"], gpu_per_node=1), "usage", "did you mean gpus_per_node?"),
        (lambda: allot.submit("true"), "usage", "not a list of words"),
        (lambda: allot.submit(["true"], time=30), "bad-input", "time"),
        (lambda: allot.submit(["true"], cpus=9), "does-not-fit", "9 CPUs"),
        (lambda: allot.attach("local:7"), "not-found", "local:7"),
        (lambda: allot.lease(gpus=3), "does-not-fit", "3 GPUs"),
        (lambda: allot.Executor(max_workers=2), "usage", "max_workers"),
        (lambda: allot.Executor(request={"memory": "much"}), "bad-input", "much"),
        (lambda: allot.Executor(each=[1]), "usage", "use map"),
        (lambda: allot.Executor(to="kubernetes"), "unsupported", "see your files"),
    ],
)
def test_a_refusal_has_a_code_and_names_its_cause(call, code, words):
    with pytest.raises(allot.AllotError) as refusal:
        call()
    error = pickle.loads(pickle.dumps(refusal.value))
    assert error.code == code
    assert words in str(error)
