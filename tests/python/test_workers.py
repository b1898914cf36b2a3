"""Workers: how long they last, what they may do, and the memory that they hold."""

import concurrent.futures
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
from conftest import PATIENCE, run, run_script, wait_until, write_script

import plimsoll
from plimsoll import from_items


def test_a_class_is_made_once_in_each_worker_across_steps_and_jobs():
    class Model:
        def __init__(self):
            with open("made", "a") as log:
                print(os.getpid(), file=log)

        def __call__(self, n):
            return n + 1

    numbers = from_items(range(20_000)).map(Model).sort().map(Model).distinct().map(Model)
    for _ in range(3):
        assert numbers.collect() == list(range(3, 20_003))
    made = Path("made").read_text().split()
    assert len(made) == len(set(made)) <= 2


def test_neighbouring_calls_share_one_pass():
    # A generator does not pickle, so this works only if records stay in the worker.
    chain = from_items(range(3)).map(lambda n: (n for _ in "ab")).filter(bool).flat_map(list)
    assert chain.map_batches(list, 2).collect() == [0, 0, 1, 1, 2, 2]


def test_noise_does_no_harm(capfd):
    def noisy(n):
        if n % 1000 == 0:
            print("printed", n)
            os.write(1, b"\0\1\2" * 30_000 + b"\n")
            subprocess.run(["sh", "-c", "cat; echo from a child"], check=True)
            threading.Thread(target=time.sleep, args=[600]).start()
            assert sys.stdin.read() == ""
        return n

    assert from_items(range(5000)).map(noisy).collect() == list(range(5000))
    printed = capfd.readouterr()
    assert "printed 4000" in printed.err and "from a child" in printed.err
    assert printed.out == ""


def test_thread_pools_have_one_thread_and_hashes_agree(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    probe = lambda _: (os.environ["OMP_NUM_THREADS"], hash("tide"))  # noqa: E731
    [(threads, _)] = from_items(range(20_000)).map(probe).distinct().collect()
    assert threads == "1"
    with plimsoll.session(env={"OMP_NUM_THREADS": "3"}, quiet=True):
        assert from_items([0]).map(probe).collect()[0][0] == "3"


def test_take_stops_early():
    assert from_items([0]).flat_map(itertools.count).take(3) == [0, 1, 2]
    Path("in.txt").write_text("line\n" * 1_000_000)
    slow = plimsoll.read_lines("in.txt").map(lambda line: time.sleep(0.01) or line)
    assert slow.take(2) == ["line", "line"]


def test_iteration_streams_and_leaving_it_stops_the_job():
    def hold_back_the_last(n):
        if n == 49_999:
            time.sleep(10 * PATIENCE)
        return n

    for n in from_items(range(50_000)).map(hold_back_the_last):
        assert n == 0
        break
    with plimsoll.session(cores=1, quiet=True):
        numbers = from_items(range(50_000)).map(int)
        assert all(a == b for a, b in zip(numbers, numbers, strict=True))


def test_a_persisted_dataset_is_made_once_and_removed(sandbox):
    def count_reads(n):
        plimsoll.counter("reads").add(1)
        return n

    numbers = from_items(range(100)).map(count_reads).persist()
    assert [numbers.filter(lambda n, k=k: n < k).count() for k in (1, 2, 3)] == [1, 2, 3]
    assert plimsoll.counter("reads").value == 100
    assert list((sandbox / "tmp").glob("*persisted*"))
    del numbers
    assert not list((sandbox / "tmp").glob("*persisted*"))


def test_a_large_closure_reaches_every_node(serve):
    table = {n: str(n) for n in range(200_000)}
    looked_up = from_items(range(0, 200_000, 50)).map(table.get)
    expected = [str(n) for n in range(0, 200_000, 50)]
    assert looked_up.collect() == expected
    with plimsoll.session(nodes=[serve(), serve()], quiet=True):
        assert looked_up.collect() == expected


def peak_bytes(command):
    """The most that a program and all its descendants held at once, less mapped files."""
    peak = 0
    with subprocess.Popen(command) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            try:
                usage = [each.memory_info() for each in [root, *root.children(recursive=True)]]
                peak = max(peak, sum(each.rss - each.shared for each in usage))
            except psutil.Error:
                pass
            time.sleep(0.005)
    assert process.returncode == 0
    return peak


def test_a_group_of_2_gb_streams_under_256m():
    command = write_script("""
        import os

        def blocks(seed):
            block = os.urandom(100_000)
            return ((seed * 200 + n, block) for n in range(200))

        def check(key, records):
            total = 0
            for expected, (n, block) in enumerate(records):
                assert n == expected
                total += len(block)
            yield total

        with plimsoll.session(memory="256M"):
            records = plimsoll.from_items(range(99, -1, -1)).flat_map(blocks)
            assert records.group_by(lambda _: 0, check, order_by=0).collect() == [2 * 10**9]
        """)
    assert peak_bytes(command) < 256 << 20


def test_workers_of_300_mb_run_under_700m():
    command = write_script("""
        import time

        class Model:
            def __init__(self):
                self.weights = b"w" * 300_000_000

            def __call__(self, batch):
                time.sleep(0.01)
                return batch

        with plimsoll.session(memory="700M", cores=4):
            numbers = plimsoll.from_items(range(40_000)).map_batches(Model, 1000)
            assert numbers.sort().map_batches(Model, 1000).collect() == list(range(40_000))
            numbers.write_lines("out")
        """)
    assert peak_bytes(command) < 700 << 20


def test_an_idle_worker_makes_room_for_a_program():
    command = write_script("""
        import sys

        class Model:
            def __init__(self):
                self.weights = b"w" * 200_000_000

            def __call__(self, n):
                return n

        hungry = "import time; held = b'w' * 250_000_000; time.sleep(0.5); print('done')"
        with plimsoll.session(memory="400M"):
            lines = plimsoll.from_items([1]).map(Model).pipe([sys.executable, "-c", hungry])
            assert lines.collect() == ["done"]
        """)
    assert peak_bytes(command) < 400 << 20


def test_the_scripts_own_data_is_not_the_jobs():
    run_script("""
        held = b"w" * 300_000_000
        with plimsoll.session(memory="128M"):
            assert plimsoll.from_items(range(50_000)).map(str).sort().count() == 50_000
        """)


def test_ctrl_c_stops_the_job_and_its_workers():
    command = write_script("""
        import os, pathlib, time

        def sleep(n):
            pathlib.Path("pid.new").write_text(str(os.getpid()))
            os.rename("pid.new", "pid")
            time.sleep(600)

        try:
            plimsoll.from_items([1]).map(sleep).write_lines("out")
        except KeyboardInterrupt:
            assert not os.path.exists("/proc/" + pathlib.Path("pid").read_text())
            print(plimsoll.from_items([1]).map(str).collect())
        """)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(Path("pid").exists)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "['1']\n"
    assert sorted(os.listdir()) == ["job.py", "pid"]


def test_no_worker_outlives_a_killed_script():
    command = write_script("""
        import os, time
        print(*plimsoll.from_items([1]).map(lambda _: os.getpid()), flush=True)
        time.sleep(600)
        """)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        worker = int(process.stdout.readline())
        process.kill()
    wait_until(lambda: not psutil.pid_exists(worker))


def test_python_c_and_forked_processes():
    program = """
import multiprocessing, plimsoll
def job(n): return plimsoll.from_items(range(n)).map(lambda x: x * n).collect()
print(job(2), multiprocessing.get_context("fork").Pool(1).map(job, [3]), job(2))
"""
    assert run([sys.executable, "-c", program]).stdout == "[0, 2] [[0, 3, 6]] [0, 2]\n"


def test_a_notebook():
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(startup_timeout=PATIENCE)
    shown = []
    try:
        for cell in [
            "import plimsoll, dataclasses\n@dataclasses.dataclass\nclass Ship:\n    tons: int",
            "ships = plimsoll.from_items([2, 0]).map(Ship).sort('tons')",
            "def weigh(ship):\n    return 10 // ship.tons",
            "ships.collect() == [Ship(0), Ship(2)]",
            "ships.map(weigh).collect()",
        ]:
            client.execute_interactive(cell, output_hook=shown.append, timeout=PATIENCE)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    content = {message["msg_type"]: message["content"] for message in shown}
    assert content["execute_result"]["data"]["text/plain"] == "True"
    assert "return 10 // ship.tons" in content["error"]["evalue"]


def test_what_a_function_stores_does_not_reach_the_next_job():
    seen = set()
    firsts = from_items([1, 1, 2]).filter(lambda n: n not in seen and not seen.add(n))
    with plimsoll.session(cores=1, quiet=True):
        assert firsts.collect() == firsts.collect() == [1, 2]


def test_a_class_is_as_it_was_when_the_job_started():
    run_script("""
        class Scale:
            factor = 2

            def __init__(self):
                self.factor = Scale.factor

            def __call__(self, n):
                return n * self.factor * Scale.factor

        with plimsoll.session(cores=1, resume=True):
            scaled = plimsoll.from_items([1]).map(Scale)
            for Scale.factor in (3, 5, 3):
                scaled.write_lines("out", overwrite=True)
                assert plimsoll.read_lines("out").collect() == [str(Scale.factor**2)]
        """)


def test_a_new_model_takes_the_room_of_the_last():
    with plimsoll.session(cores=1, memory="200M", quiet=True):
        for size in range(60_000_000, 60_000_005):

            class Model:
                def __init__(self, size=size):
                    self.weights = b"w" * size

                def __call__(self, n):
                    time.sleep(0.2)
                    return len(self.weights)

            assert from_items([0]).map(Model).collect() == [size]


def test_each_thread_keeps_its_own_session():
    both_open, seen = threading.Barrier(2), {}

    def run_job(name):
        with plimsoll.session(env={"NAME": name}, quiet=True):
            both_open.wait()
            [seen[name]] = from_items(["NAME"]).map(os.getenv)
            both_open.wait()

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(run_job, "ab"))
    assert seen == {"a": "a", "b": "b"}


def test_cached_functions_of_a_script_travel():
    run_script("""
        import functools

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Number(int):
            @functools.cached_property
            def fibonacci(self):
                return fibonacci(self)

        numbers = plimsoll.from_items([80]).map(Number).map(lambda n: n.fibonacci)
        assert numbers.collect() == [23416728348467685]
        """)
