"""Times the gox kernel beside ipykernel, in one run, with the same client.

    GOX=path/to/gox python bench/kernel.py [--starts N] [--trips N] [--cells N] [--interrupts N]

A start runs from launching the process to the first cell's result. A round trip
runs from sending a trivial cell to having both its reply and its idle status.
The two kernels take turns, and every figure is a median.
"""
import argparse
import contextlib
import json
import os
import queue
import statistics
import subprocess
import tempfile
import time

from jupyter_client.manager import KernelManager

TIMEOUT = 60
KERNELS = ("gox", "python3")


def execute(client, code):
    """Runs a cell and returns the text that it showed."""
    msg_id = client.execute(code)
    text = ""
    while True:
        message = client.get_iopub_msg(timeout=TIMEOUT)
        content = message["content"]
        if message["parent_header"].get("msg_id") != msg_id:
            continue
        if content.get("execution_state") == "idle":
            break
        if content.get("name") == "stderr":  # ipykernel warns there when its output history fills
            continue
        text += content.get("text", "") + content.get("data", {}).get("text/plain", "")
    reply = client.get_shell_msg(timeout=TIMEOUT)
    while reply["parent_header"]["msg_id"] != msg_id:
        reply = client.get_shell_msg(timeout=TIMEOUT)
    if reply["content"]["status"] != "ok":
        raise RuntimeError(f"{code!r} failed: {reply['content']}")
    return text


def timed(client, code, want):
    start = time.perf_counter()
    got = execute(client, code)
    elapsed = time.perf_counter() - start
    if got != want:
        raise RuntimeError(f"{code!r} showed {got!r}, want {want!r}")
    return elapsed


def await_subscription(client):
    """Returns once IOPub delivers. wait_for_ready would add a fixed 200 ms to each kernel."""
    for _ in range(TIMEOUT):
        client.kernel_info()
        with contextlib.suppress(queue.Empty):
            return client.get_iopub_msg(timeout=1)
    raise RuntimeError("the kernel did not start")


@contextlib.contextmanager
def started(name):
    """Yields a client of a new kernel, and the seconds to its first result."""
    manager = KernelManager(kernel_name=name)
    manager.kernel_spec  # noqa: B018 - finding it is not part of the start
    start = time.perf_counter()
    manager.start_kernel(stderr=subprocess.DEVNULL)
    client = manager.client()
    try:
        client.start_channels()
        await_subscription(client)
        timed(client, "1 + 1", "2")
        yield client, time.perf_counter() - start
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def compare(what, seconds, target):
    ours, theirs = (statistics.median(seconds[name]) for name in KERNELS)
    print(f"{what:<24} gox {ours * 1e3:8.2f} ms  ipykernel {theirs * 1e3:8.2f} ms  ratio {ours / theirs:.2f}  (target {target:.2f})")


def bench_starts(count):
    seconds = {name: [] for name in KERNELS}
    for _ in range(count + 1):
        for name in KERNELS:
            with started(name) as (_, elapsed):
                seconds[name].append(elapsed)
    # The first of each only warms the file cache.
    compare("start to first result", {name: times[1:] for name, times in seconds.items()}, 1 / 3)


def bench_trips(count):
    seconds = {name: [] for name in KERNELS}
    with contextlib.ExitStack() as stack:
        clients = {name: stack.enter_context(started(name))[0] for name in KERNELS}
        for i in range(count):
            for name, client in clients.items():
                seconds[name].append(timed(client, f"{i} + 1", str(i + 1)))
    compare("trivial cell", seconds, 1 / 2)


def go_heap(client):
    execute(client, "%gc")
    return json.loads(execute(client, "%mem --json"))["go_heap"]


def bench_long_session(count):
    with started("gox") as (client, _):
        execute(client, "total := 0")
        heap = go_heap(client)
        seconds = [timed(client, f"step := {i}\ntotal += step\ntotal", str(i * (i + 1) // 2)) for i in range(count)]
        growth = go_heap(client) - heap
    window = max(1, min(200, count // 4))
    first, last = statistics.median(seconds[:window]), statistics.median(seconds[-window:])
    print(f"{f'cell {count:,} / cell 1':<24} last {last * 1e3:7.2f} ms  first     {first * 1e3:8.2f} ms  ratio {last / first:.2f}  ({window} cells each)")
    print(f"{'Go heap growth':<24} {growth / 2**20:.2f} MiB  (target: under 20 at 10,000 cells)")


BLOCKING = {
    "loop": "for {}",
    "sleep": "time.Sleep(time.Hour)",
    "channel": "<-make(chan int)",
    "Wait": "var wg sync.WaitGroup; wg.Add(1); wg.Wait()",
    "shell command": "!sleep 100",
    "endless output": "for { fmt.Println(1) }",
    "MatMul": "a := tensor.Ones(8192, 8192); a.MatMul(a)",
    "compiled read": "r, _ := io.Pipe(); io.ReadAll(r)",
}


def bench_interrupts(count):
    """Times from the interrupt's request to the cell's reply."""
    with started("gox") as (client, _):
        for name, code in BLOCKING.items():
            seconds = []
            for _ in range(count):
                msg_id = client.execute(code, stop_on_error=False)
                time.sleep(0.4)
                start = time.perf_counter()
                client.control_channel.send(client.session.msg("interrupt_request"))
                while (reply := client.get_shell_msg(timeout=TIMEOUT))["parent_header"]["msg_id"] != msg_id:
                    pass
                seconds.append(time.perf_counter() - start)
                if reply["content"].get("ename") != "Interrupted":
                    raise RuntimeError(f"{code!r} ended with {reply['content']}")
                execute(client, "")
            print(f"{'interrupt: ' + name:<26} worst of {count} {max(seconds) * 1e3:6.1f} ms  (target 200)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--starts", type=int, default=11, help="starts of each kernel")
    parser.add_argument("--trips", type=int, default=1000, help="trivial cells in each kernel")
    parser.add_argument("--cells", type=int, default=10_000, help="cells in the long session")
    parser.add_argument("--interrupts", type=int, default=5, help="interrupts of each kind of wait")
    args = parser.parse_args()
    if min(args.starts, args.trips, args.cells, args.interrupts) < 1:
        parser.error("counts must be positive")
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([os.environ.get("GOX", "gox"), "install", "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        os.environ["JUPYTER_PATH"] = os.path.join(prefix, "share", "jupyter")
        os.environ["IPYTHONDIR"] = os.path.join(prefix, "ipython")  # keeps these cells out of the user's history
        bench_starts(args.starts)
        bench_trips(args.trips)
        bench_long_session(args.cells)
        bench_interrupts(args.interrupts)


if __name__ == "__main__":
    main()
