"""Times the cells in bench/workloads beside PyTorch, NumPy and ONNX Runtime, on Linux.

    python bench/tensors.py                           the main workloads
    python bench/tensors.py other                     other sizes and models
    python bench/tensors.py --device cuda gpu         whole models, for a large GPU
    python bench/tensors.py 'matmul-*' mlp-train-128  some of any set
    python bench/tensors.py matmul,300x200x100,tb     a recipe; see catalog.py

gox and the peers take turns on the same cores, each in a new process, and every
figure is the median of the rounds. gox is built from this tree, unless $GOX names
a binary. The result is a Markdown table, with a ! after each figure that misses its
target. Memory is the most that was resident, above the idle process; on a GPU, the
most that was allocated there.
"""
import argparse
import fnmatch
import importlib.util
import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile

import catalog

BENCH = pathlib.Path(__file__).resolve().parent
PEER_NAMES = {"pytorch": "PyTorch", "numpy": "NumPy", "onnxruntime": "ONNX Runtime", "transformers": "transformers"}
COLUMNS = {"Workload": 30, "gox": 9, "Fastest peer": 22, "Ratio": 6, "Target": 6,
           "PyTorch": 9, "gox MiB": 7, "PyTorch MiB": 11}
ON_PYTORCH = ("pytorch", "transformers")
SMALL_MIB = 50  # up to which memory has no target

# ONNX Runtime has no such switch.
AVX2_ONLY = {"GOX_ISA": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2",
             "MKL_ENABLE_INSTRUCTIONS": "AVX2", "OPENBLAS_CORETYPE": "Haswell"}


def output(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def find_gox(folder: str, device: str = "cpu") -> str:
    """Returns the binary that $GOX names, or else builds one in the folder."""
    if "GOX" in os.environ:
        return os.path.abspath(shutil.which(os.environ["GOX"]) or sys.exit(f"$GOX is {os.environ['GOX']!r}, which is not a program"))
    gox = os.path.join(folder, "gox")
    output(*(["scripts/cuda"] if device == "cuda" else []), "go", "build", "-o", gox, "./cmd/gox", cwd=BENCH.parent)
    return gox


def select(patterns):
    sets = {"main": list(catalog.MAIN), "other": list(catalog.OTHER), "gpu": list(catalog.GPU)}
    chosen = []
    for pattern in patterns:
        chosen += sets.get(pattern) or fnmatch.filter(sets["main"] + sets["other"] + sets["gpu"], pattern) or [pattern]
    for workload in chosen:
        catalog.recipe(workload)
    return chosen


def contestants(workload, gox, args):
    """Returns the command of each form of gox and of each peer, to run in workloads/."""
    kind, arguments = catalog.recipe(workload)
    cell = f"%device {'gpu:0' if args.device == 'cuda' else 'cpu:0'}\n%run {kind}.gox {' '.join(arguments)}"
    commands = {"eager": [gox, "--mem=off", "-e", cell]}
    if kind == "infer":
        commands["hybridized"] = [gox, "--mem=off", "-e", cell + " hybridized"]
    for peer in catalog.PEERS[kind]:
        if peer == "numpy" and "bf16" in arguments:  # it has no such type
            continue
        if peer == "transformers" and peer in args.peers and not importlib.util.find_spec(peer):
            print(f"{workload}: transformers is not installed, so gox runs alone", file=sys.stderr)
        elif peer in args.peers and (args.device == "cpu" or peer in ON_PYTORCH):
            commands[peer] = [sys.executable, args.peer_script.resolve(), workload, "--peer", peer, "--device", args.device]
    return commands


def measure(commands, rounds):
    """Returns the median of each figure, for each command that prints any."""
    results = {}
    for _ in range(rounds):
        for name, command in commands.items():
            if line := output(*command, cwd=BENCH / "workloads").strip():
                results.setdefault(name, []).append(json.loads(line))
    figures = ("seconds", "peak_mib", "weights_mib")
    return {name: {figure: statistics.median(run[figure] for run in runs) for figure in figures if figure in runs[0]}
            for name, runs in results.items()}


def duration(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms")
    return f"{seconds * scale:.0f} {unit}" if seconds * scale >= 100 else f"{seconds * scale:#.3g} {unit}"


def rows(workload, results, on_cpu):
    peers = {name: results[name]["seconds"] for name in PEER_NAMES if name in results}
    forms = [form for form in ("eager", "hybridized") if form in results]
    for form in forms:
        ours = results[form]
        row = {"Workload": workload if len(forms) == 1 else f"{workload}, {form}", "gox": duration(ours["seconds"])}
        targets = {name: most for name, (_, most) in catalog.MAIN.items()} if on_cpu else catalog.GPU_TARGETS
        target = targets.get(workload) if form == forms[-1] else None
        if target:
            row["Target"] = f"{target:.2f}"
        if peers:
            fastest = min(peers, key=peers.get)
            ratio = ours["seconds"] / peers[fastest]
            row["Fastest peer"] = f"{PEER_NAMES[fastest]} {duration(peers[fastest])}"
            row["Ratio"] = f"{ratio:.2f}" + (" !" if target and ratio > target else "")
        row["gox MiB"] = f"{ours['peak_mib']:.0f}"
        for peer in results.keys() & ON_PYTORCH:
            row["PyTorch"] = duration(peers[peer])
            if (theirs := results[peer].get("peak_mib")) is not None:
                row["PyTorch MiB"] = f"{theirs:.0f}"
                packed_weights = ours["weights_mib"] if form == "hybridized" else 0
                if on_cpu:
                    over = ours["peak_mib"] > max(SMALL_MIB, theirs + packed_weights)
                else:
                    over = target and workload in catalog.GPU and ours["peak_mib"] > theirs
                if over:
                    row["gox MiB"] += " !"
        yield row


def print_row(row):
    print("| " + " | ".join(row.get(title, "").ljust(width) for title, width in COLUMNS.items()) + " |", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["main"], help="main, other, gpu, names, patterns or recipes")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers", nargs="*", choices=PEER_NAMES, default=list(PEER_NAMES), help="with none, gox runs alone")
    parser.add_argument("--peer-script", type=pathlib.Path, default=BENCH / "peer.py", metavar="FILE",
                        help="another script with the command line and output of peer.py")
    parser.add_argument("--cores", type=int, nargs="+", metavar="N", help="run everything on these cores")
    parser.add_argument("--avx2", action="store_true", help="keep gox, PyTorch and NumPy from using AVX-512")
    args = parser.parse_args()
    try:
        args.workloads = select(args.workloads)
        if args.cores:
            os.sched_setaffinity(0, args.cores)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def main():
    args = parse_arguments()
    if args.avx2:
        os.environ.update(AVX2_ONLY)
    with tempfile.TemporaryDirectory() as folder:
        gox = find_gox(folder, args.device)
        print(output(gox, "devices"))
        print_row({title: title for title in COLUMNS})
        print_row({title: "-" * width for title, width in COLUMNS.items()})
        for workload in args.workloads:
            for row in rows(workload, measure(contestants(workload, gox, args), args.rounds), args.device == "cpu"):
                print_row(row)


if __name__ == "__main__":
    main()
