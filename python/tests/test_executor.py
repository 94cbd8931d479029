import asyncio
import concurrent.futures
import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import dask
import pytest
from support import PATIENCE, api_children, began, hold, lives, pickles, script, until

import allot
from allot import _task


@pytest.fixture
def pool():
    executor = allot.Executor()
    yield executor
    # As after Ctrl-C, so that a test that failed leaves no call to wait for.
    executor.__exit__(KeyboardInterrupt, None, None)
    assert pickles() == []


def submissions():
    return json.loads(subprocess.check_output(["allot", "status", "--json"]))


def failure(future):
    return future.exception(PATIENCE)


def test_a_script_maps_its_own_functions_and_leaves_nothing():
    program = script("""
        from dataclasses import dataclass

        @dataclass
        class Point:
            x: int

        def shifted(point, by):
            return Point(point.x + by + offset)

        offset = 100
        with allot.Executor() as pool:
            print(list(pool.map(shifted, [Point(1), Point(2)], [10, 20, 30])) == [Point(111), Point(122)])
    """)
    assert program.communicate(timeout=PATIENCE) == ("True\n", "")
    assert os.listdir() == ["program.py"]
    (sweep,) = submissions()
    assert (sweep["counts"], sweep["command"][-2]) == ({"completed": 2}, "program.py:shifted")


def test_arguments_are_taken_as_they_were_and_may_be_large(pool):
    data = bytearray(50_000_000)
    future = pool.submit(lambda data, *, fn: data + fn, data, fn=b"x")
    data.clear()
    assert future.result(PATIENCE) == bytes(50_000_000) + b"x"


def test_a_plain_function_runs_without_cloudpickle_and_may_still_return_what_needs_it():
    program = script("""
        def main(count):
            return "cloudpickle" in sys.modules, len([os.sep] * count), main

        with allot.Executor() as pool:
            was_loaded, length, back = pool.submit(main, 2).result()
            print(was_loaded, length, back(3)[1], pool.submit(lambda: lambda: 4).result()())
    """)
    assert program.communicate(timeout=PATIENCE) == ("False 2 3 4\n", "")


def test_chunks_and_nothing(pool):
    assert list(pool.map(abs, [])) == []
    assert list(pool.map(pow, range(5), [2] * 5, chunksize=2)) == [0, 1, 4, 9, 16]
    assert [each["counts"] for each in submissions()] == [{"completed": 3}]


def test_the_request_is_a_function_of_the_arguments_and_one_refusal_is_one_futures():
    def cpus(count, unused=None):
        return allot.job().cpus

    with allot.Executor(request=lambda count, unused=None: {"cpus": count}, time="1h") as pool:
        good, bad = pool.submit(cpus, count=3), pool.submit(cpus, 9, unused=1)
        assert list(pool.map(cpus, [1, 2])) == [1, 2]
    assert (good.result(), failure(bad).code) == (3, "does-not-fit")
    assert allot.attach(good.id).status().asked.time_seconds == 3600


def test_what_a_call_prints_is_kept(pool):
    future = pool.submit(print, "hello")
    assert future.result(PATIENCE) is None
    assert allot.attach(future.id).logs() == "hello\n"


def test_an_exception_has_its_remote_traceback_and_fails_its_job(pool):
    def divide_remotely(by):
        return 1 / by

    future = pool.submit(divide_remotely, 0)
    error = failure(future)
    assert type(error) is ZeroDivisionError
    assert "in divide_remotely\n    return 1 / by" in "".join(traceback.format_exception(error))
    assert allot.attach(future.id).status().state == "failed"


def test_awkward_exceptions(pool):
    class Two(Exception):
        def __init__(self, one, other):
            super().__init__(f"{one} and {other}")
            self.one = one

    class Worded(Exception):
        def __init__(self, what):
            super().__init__(f"no {what}")

    def throw(make):
        raise make()

    makers = [
        lambda: Two(1, 2),
        lambda: Worded("luck"),
        lambda: ValueError(threading.Lock()),
        lambda: SystemExit(3),
        lambda: open("missing"),  # noqa: SIM115
    ]
    two, worded, locked, exited, missing = map(failure, [pool.submit(throw, make) for make in makers])
    assert (type(two), str(two), two.one) == (Two, "1 and 2", 1)
    assert (type(worded), str(worded)) == (Worded, "no luck")
    assert "cannot be pickled and unpickled: ValueError" in locked.message
    assert "in throw" in str(locked.__cause__)
    assert (type(exited), exited.code) == (SystemExit, 3)
    assert (type(missing), missing.filename) == (FileNotFoundError, "missing")


def test_what_cannot_be_pickled_or_unpickled(pool):
    class Fragile:
        def __reduce__(self):
            return int, ("no number",)

    argument, result, back = (
        pool.submit(id, threading.Lock()),
        pool.submit(threading.Lock),
        pool.submit(Fragile),
    )
    assert "cannot pickle '_thread.lock'" in str(failure(argument))
    assert "the result, of type lock, cannot be pickled" in failure(result).message
    assert "cannot be unpickled here: ValueError" in failure(back).message


def test_a_node_that_lacks_a_module(monkeypatch):
    Path("only_here.py").write_text("def answer(): return 42")
    monkeypatch.syspath_prepend(os.getcwd())
    from only_here import answer

    with allot.Executor(retries=2) as pool:
        assert pool.submit(answer).result(PATIENCE) == 42
        os.remove("only_here.py")
        error = failure(pool.submit(answer))
    assert f"{sys.executable} on {os.uname().nodename} cannot load the call" in error.message
    assert "No module named 'only_here'" in error.message
    assert len(error.status.attempts) == 1


def test_a_node_with_another_python_or_none(pool, monkeypatch):
    ours = sys.implementation.cache_tag
    with monkeypatch.context() as patch:
        patch.setattr(sys.implementation, "cache_tag", "cpython-399")
        assert f"is {ours}, but the call was made by cpython-399" in failure(pool.submit(int)).message
    monkeypatch.setattr("allot._session.COMMAND", ["/no/python"])
    assert "/no/python: command not found" in str(failure(pool.submit(int)))


def test_jobs_that_end_badly_raise_their_state(pool):
    with allot.Executor(time="1s") as limited:
        late = limited.submit(hold, "late")
        killed = pool.submit(lambda: os.kill(os.getpid(), signal.SIGKILL))
        removed = pool.submit(hold, "removed")
        began("removed")
        allot.attach(until(lambda: removed.id)).cancel()
    assert [failure(each).state for each in (late, killed, removed)] == ["timeout", "failed", "cancelled"]
    assert "SIGKILL" in failure(killed).message


def test_a_call_that_is_lost_raises_that_state():
    gate = allot.submit(["sleep", "600"])
    with allot.Executor(after=gate.id) as pool:
        future = pool.submit(int)
        sweep = until(lambda: future.id).removesuffix("_1").replace(":", "-")
        sign = Path.home() / ".local/state/allot/ids" / sweep / "dispatcher.json"
        standby = until(lambda: json.loads(sign.read_text()).get("standby"))["pid"]
        dispatcher = json.loads(sign.read_text())["pid"]
        os.kill(dispatcher, signal.SIGSTOP)
        os.kill(standby, signal.SIGKILL)
        until(lambda: not lives(standby))
        os.kill(dispatcher, signal.SIGKILL)
    assert failure(future).state == "lost"


def test_a_call_is_tried_again_and_only_its_last_attempt_counts():
    def second_time(then):
        return then() if os.environ["ALLOT_ATTEMPT"] == "2" else 1 / 0

    with allot.Executor(retries=1) as pool:
        good, crashed = (
            pool.submit(second_time, lambda: "fine"),
            pool.submit(second_time, lambda: os._exit(9)),
        )
    assert (good.result(), failure(crashed).status.exit_code) == ("fine", 9)


def test_with_several_tasks_rank_0_gives_the_value_and_any_rank_the_exception():
    def by_rank(bad):
        if allot.job().rank == bad:
            raise KeyError(bad)
        return threading.Lock() if allot.job().rank else allot.job().world_size

    with allot.Executor(tasks=3) as pool:
        good, bad = pool.submit(by_rank, None), pool.submit(by_rank, 2)
    assert (good.result(), repr(failure(bad))) == (3, "KeyError(2)")


def test_frozen_calls_import_the_code_as_it_was(monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("model.py").write_text("def version(): return 'old'")
    monkeypatch.syspath_prepend(os.getcwd())
    from model import version

    gate = allot.submit(["sh", "-c", "until [ -e go ]; do sleep 0.05; done"])
    with allot.Executor(freeze=True, after=gate.id) as pool:
        future = pool.submit(version)
        until(lambda: future.id)
        Path("model.py").write_text("def version(): return 'edited'")
        Path("go").touch()
    assert future.result() == "old"


def test_pickles_are_private(pool):
    future = pool.submit(hold, "go")
    began("go")
    (directory,) = pickles()
    assert {path.stat().st_mode & 0o777 for path in directory.iterdir()} == {0o600}
    assert directory.stat().st_mode & 0o777 == 0o700
    Path("go").touch()
    future.result(PATIENCE)
    until(lambda: not pickles())


def test_a_result_that_shows_late_is_waited_for_but_not_for_ever(pool, monkeypatch):
    looks = []

    def is_there(path):
        looks.append(path)
        return len(looks) > 2 and os.path.exists(path)

    monkeypatch.setattr("allot._call.is_there", is_there)
    assert pool.submit(abs, -1).result(PATIENCE) == 1
    monkeypatch.setattr(_task, "LATE_FILE_SECONDS", 0)
    assert "ended with no result" in failure(pool.submit(os._exit, 0)).message


def test_a_job_waits_for_a_call_that_shows_late():
    threading.Timer(0.3, Path("1-0.waiting").touch).start()
    assert _task.take(os.path.abspath("1-0"))


def test_cancel_wait_and_as_completed():
    # Each takes the whole machine.
    with allot.Executor(cpus=8) as pool:
        running = pool.submit(hold, "go")
        began("go")
        sent, kept = pool.submit(Path("sent").touch), pool.submit(abs, -1)
        until(lambda: sent.id)
        unsent = pool.submit(Path("unsent").touch)
        assert [each.cancel() for each in (unsent, sent, sent, running)] == [True, True, True, False]
        assert running.running()
        first = concurrent.futures.wait([running, sent], PATIENCE, concurrent.futures.FIRST_COMPLETED)
        assert first.done == {sent}
        assert allot.attach(sent.id).wait().state == "cancelled"
        Path("go").touch()
        assert len(list(concurrent.futures.as_completed([running, sent, unsent, kept], PATIENCE))) == 4
    assert (running.result(), kept.result(), running.cancel()) == ("go", 1, False)
    assert not (Path("sent").exists() or Path("unsent").exists())


def test_max_running_holds_for_all_of_an_executors_calls():
    with allot.Executor(max_running=2) as pool:
        pool.submit(hold, "a")
        began("a")
        results = pool.map(hold, "bc")
        began("b")
        assert [sum(each["counts"].values()) for each in submissions()] == [1, 1]
        Path("a").touch()
        began("c")
        Path("b").touch()
        Path("c").touch()
        assert list(results) == ["b", "c"]


def test_shutdown_cancels_only_what_has_not_begun():
    pool = allot.Executor(cpus=8)
    running = pool.submit(hold, "go")
    began("go")
    waiting = [pool.submit(abs, -1) for _ in range(3)]
    until(lambda: waiting[-1].id)
    pool.shutdown(wait=False, cancel_futures=True)
    assert all(each.cancelled() for each in waiting)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, -1)
    Path("go").touch()
    pool.shutdown()
    assert (running.result(0), pickles(), api_children()) == ("go", [], [])


def test_a_map_that_times_out_cancels_the_rest():
    with allot.Executor(cpus=8) as pool:
        results = pool.map(hold, ["first", "second"], timeout=0.1)
        began("first")
        with pytest.raises(concurrent.futures.TimeoutError):
            next(results)
        Path("first").touch()
    assert not Path("second.began").exists()


def test_a_thousand_futures_from_threads_have_one_follower_which_may_be_killed():
    with allot.Executor(cpus=8) as pool, concurrent.futures.ThreadPoolExecutor(4) as threads:
        running = pool.submit(hold, "go")
        began("go")
        futures = list(threads.map(lambda number: pool.submit(abs, number), range(1000)))
        until(lambda: all(each.id for each in futures))
        (follower,) = api_children()
        os.kill(follower, signal.SIGKILL)
        assert all([each.cancel() for each in futures])
        until(lambda: sum(each["counts"].get("cancelled", 0) for each in submissions()) == 1000)
        Path("go").touch()
    assert running.result() == "go"


def test_a_follower_that_keeps_dying_fails_the_futures_and_ends_their_jobs(pool, monkeypatch):
    monkeypatch.setattr("allot._follower.SHORT_LIFE_SECONDS", PATIENCE)
    monkeypatch.setattr("allot._follower.MOST_SHORT_LIVES", 1)
    future = pool.submit(hold, "go")
    pid = began("go")
    until(future.running)
    os.kill(*api_children(), signal.SIGKILL)
    assert failure(future).message == "allot ended with status -9"
    until(lambda: not lives(pid))


def test_a_callback_may_submit(pool):
    later = []
    pool.submit(abs, -1).add_done_callback(lambda done: later.append(pool.submit(str, done.result())))
    assert until(lambda: later)[0].result(PATIENCE) == "1"


@pytest.mark.parametrize(
    "text",
    [
        "with allot.Executor(cpus=8) as pool: list(pool.map(hold, 'ab'))",
        "with allot.Executor(cpus=8) as pool: pool.map(hold, 'ab')",
        "list(allot.Executor(cpus=8).map(hold, 'ab'))",
    ],
)
def test_ctrl_c_ends_the_jobs(text):
    program = script(text)
    pid = began("a")
    os.killpg(program.pid, signal.SIGINT)
    assert program.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")
    until(lambda: not lives(pid))
    assert until(lambda: submissions()[0]["counts"] == {"cancelled": 2})
    assert (pickles(), Path("b.began").exists()) == ([], False)


def test_an_interrupt_that_is_caught_leaves_the_calls_as_in_a_notebook():
    program = script("""
        future = allot.Executor().submit(hold, "go")
        try:
            hold("prompt")
        except KeyboardInterrupt:
            open("go", "w").close()
        print(future.result())
    """)
    began("go"), began("prompt")
    os.killpg(program.pid, signal.SIGINT)
    assert program.communicate(timeout=PATIENCE) == ("go\n", "")


def test_a_program_ends_only_after_its_calls_and_its_forked_child_leaves_them():
    program = script("""
        pool = allot.Executor(cpus=8)
        pool.submit(hold, "go").add_done_callback(lambda done: print(done.result()))
        began("go")
        waiting = pool.submit(abs, -1)
        waiting.add_done_callback(lambda done: sys.stderr.write("" if done.result() == 1 else "wrong"))
        if os.fork() == 0:
            with pool:
                try:
                    waiting.cancel()
                    pool.submit(int)
                except RuntimeError as error:
                    sys.exit(str(error))
        os.wait()
        pool.submit(abs, -2).add_done_callback(lambda done: open("last", "w").close())
        open("go", "w").close()
    """)
    assert program.communicate(timeout=PATIENCE) == (
        "go\n",
        "a forked process needs an executor of its own\n",
    )
    assert (pickles(), Path("last").exists()) == ([], True)


def test_a_killed_programs_calls_go_on_and_then_its_pickles_are_removed():
    program = script("""
        calls = allot.Executor(cpus=8).map(hold, "ab")
        print(next(calls), flush=True)
        hold("never")
    """)
    Path("a").touch()
    assert program.stdout.readline() == "a\n"
    began("b")
    os.killpg(program.pid, signal.SIGKILL)
    program.communicate(timeout=PATIENCE)
    Path("b").touch()
    until(lambda: not pickles())
    assert submissions()[0]["counts"] == {"completed": 2}


def test_a_variable_may_be_a_number():
    with allot.Executor(variables={"SEED": 7}) as pool:
        assert pool.submit(os.getenv, "SEED").result(PATIENCE) == "7"


def test_a_call_that_returns_after_the_warning_is_resumed_and_only_the_last_value_counts():
    def train():
        if os.environ["ALLOT_ATTEMPT"] == "1":
            until(allot.stop_requested)
            return "saved"
        return "finished"

    with allot.Executor(time="4s", resume=20) as pool:
        assert pool.submit(train).result(PATIENCE) == "finished"


def test_asyncio(pool):
    async def both():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.run_in_executor(pool, pow, 2, power) for power in (3, 4)))

    assert asyncio.run(both()) == [8, 16]


def test_dask(pool):
    total = dask.delayed(sum)([dask.delayed(lambda x: x * x)(x) for x in (2, 3)])
    assert total.compute(scheduler=pool) == 13
    assert sum(sum(each["counts"].values()) for each in submissions()) == 3


def test_dask_keeps_as_many_calls_open_as_may_run():
    def meet(name):
        Path(f"{name}.began").write_text("1")
        return sum(began(other) for other in "abc")

    with allot.Executor(max_running=3) as pool, dask.config.set(num_workers=1):
        assert dask.compute(*map(dask.delayed(meet), "abc"), scheduler=pool) == (3, 3, 3)


def test_without_cloudpickle(monkeypatch):
    monkeypatch.setitem(sys.modules, "cloudpickle", None)
    with pytest.raises(ModuleNotFoundError, match="needs cloudpickle"):
        allot.Executor()
