"""`make bench-service`: the daemon's rate, its delay beside the command line's, and its memory over many jobs.

With --upload GIB it measures the daemon's memory during one large upload instead, and with --against PROGRAM its rate
beside that of another build, in alternating rounds.
"""

import argparse
import http.client
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import models
from support.daemon import ASYNC, Daemon
from support.program import BINARY

CLIENTS, ROUNDS, PAIRS = 8, 10, 30


def small_model():
    graph = """g (float[1,3,16,16] x) => (float[1,10] y) {
        convolved = Conv<pads=[1,1,1,1]>(x, kernel)
        normal = BatchNormalization(convolved, scale, shift, mean, variance)
        active = Relu(normal)
        pooled = GlobalAveragePool(active)
        flat = Flatten(pooled)
        copied = Identity(flat)
        product = MatMul(copied, dense)
        y = Add(product, bias)
    }"""
    norm = dict.fromkeys(("scale", "shift", "mean", "variance"), (8,))
    return models.parse(graph, kernel=(8, 3, 3, 3), dense=(8, 10), bias=(10,), **norm).SerializeToString()


def post(daemon, model, count):
    """On one connection, through the leanest client at hand, since it shares the cores with the daemon."""
    connection = http.client.HTTPConnection(daemon.url.removeprefix("http://"))
    for _ in range(count):
        connection.request("POST", "/optimize", model)
        answer = connection.getresponse()
        body = answer.read()
        assert answer.getheader("Graphlathe-Verification") == "verified" and answer.status == 200, body
    connection.close()


def seconds_for(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def megabytes(pid, field="VmRSS"):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6


def cpu_seconds(pids):
    """With that of their children that have ended."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15] for pid in pids]
    return sum(int(ticks) for times in fields for ticks in times) / os.sysconf("SC_CLK_TCK")


def compare_with_command_line(daemon, model):
    (daemon.folder / "in.onnx").write_bytes(model)
    command = [BINARY, "optimize", daemon.folder / "in.onnx", daemon.folder / "out.onnx"]
    served, direct = [], []
    for _ in range(PAIRS):
        served.append(seconds_for(lambda: post(daemon, model, 1)))
        direct.append(seconds_for(lambda: subprocess.run(command, check=True, capture_output=True)))
    served, direct = statistics.median(served) * 1000, statistics.median(direct) * 1000
    print(f"one job, median of {PAIRS}: daemon {served:.1f} ms, command line {direct:.1f} ms")


def sustain_load(daemon, model, jobs, seconds):
    pid, each, done, spent = daemon.process.pid, jobs // ROUNDS // CLIENTS, 0, 0
    cpu_before = cpu_seconds([pid]), cpu_seconds(daemon.workers())
    print("  jobs  jobs/s  daemon MB  workers MB  descriptors")
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(ROUNDS):
            took = seconds_for(lambda: list(pool.map(lambda _: post(daemon, model, each), range(CLIENTS))))
            done, spent = done + each * CLIENTS, spent + took
            time.sleep(0.1)  # for the connections to close
            workers, descriptors = sum(map(megabytes, daemon.workers())), len(os.listdir(f"/proc/{pid}/fd"))
            print(f"{done:6} {each * CLIENTS / took:7.0f} {megabytes(pid):10.1f} {workers:11.1f} {descriptors:12}")
            if spent + took > seconds and done < jobs:
                print(f"stopped early to keep within {seconds} s; raise --seconds")
                break
    own, workers = cpu_seconds([pid]) - cpu_before[0], cpu_seconds(daemon.workers()) - cpu_before[1]
    print(f"{done / spent:.0f} verified jobs a second on {len(os.sched_getaffinity(0))} cores, with the cache off")
    print(f"CPU for each job: daemon {own / done * 1000:.2f} ms, worker {workers / done * 1000:.2f} ms")


def compare_builds(daemons, model, rounds=12, each=50):
    spent = [[] for _ in daemons]
    cpu = [-cpu_seconds([daemon.process.pid, *daemon.workers()]) for daemon in daemons]
    with ThreadPoolExecutor(CLIENTS) as pool:
        for turn in range(rounds):
            for side in (turn % 2, 1 - turn % 2):
                clients = [daemons[side]] * CLIENTS
                spent[side].append(seconds_for(lambda to=clients: list(pool.map(lambda d: post(d, model, each), to))))
    for name, daemon, times, before in zip(("this build", "the other"), daemons, spent, cpu, strict=True):
        used = (before + cpu_seconds([daemon.process.pid, *daemon.workers()])) / (rounds * each * CLIENTS)
        print(
            f"{name}: {each * CLIENTS / statistics.median(times):.0f} jobs a second, {used * 1000:.2f} ms of CPU each"
        )
    ratio = statistics.median(other / own for own, other in zip(*spent, strict=True))
    print(f"this build's rate over the other's, median of {rounds} pairs: {ratio:.2f}")


def large_upload(daemon, gibibytes):
    block = bytes(1 << 20)
    body = (block for _ in range(gibibytes << 10))
    took = seconds_for(lambda: daemon.post("/optimize", body, headers=ASYNC, timeout=None).raise_for_status())
    peak = megabytes(daemon.process.pid, "VmHWM")
    print(f"{gibibytes} GiB accepted in {took:.0f} s; the daemon's peak was {peak:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--seconds", type=int, default=105, help="stop the load before it takes longer")
    parser.add_argument("--upload", type=int, metavar="GIB")
    parser.add_argument("--against", metavar="PROGRAM", help="the graphlathe of another build")
    arguments = parser.parse_args()
    flags = ("--workers", 0) if arguments.upload else ("--cache", "off")
    with tempfile.TemporaryDirectory(dir=BINARY.parent) as folder, Daemon(folder, *flags) as daemon:
        if arguments.upload:
            large_upload(daemon, arguments.upload)
        elif arguments.against:
            with Daemon(Path(folder, "other"), *flags, binary=arguments.against) as other:
                compare_builds([daemon, other], small_model())
        else:
            compare_with_command_line(daemon, small_model())
            sustain_load(daemon, small_model(), arguments.jobs, arguments.seconds)


if __name__ == "__main__":
    main()
