"""Times the cells in bench/workloads beside PyTorch, in one run.

    GOX=path/to/gox python bench/tensors.py PEER [WORKLOAD...] [--rounds N]

PEER is a script that takes a workload's name and prints {"seconds": ...}. The
two take turns, each in a new process, and every figure is a median.
"""
import argparse
import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys

WORKLOADS = pathlib.Path(__file__).parent / "workloads"


def output(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def main():
    names = sorted(path.stem for path in WORKLOADS.glob("*-*.gox"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer")
    parser.add_argument("workloads", nargs="*", default=names)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    gox = shutil.which(os.environ.get("GOX", "gox"))
    if not gox:
        parser.error("set GOX to the path of a gox binary")

    print(f"{'workload':<20}{'gox ms':>10}{'PyTorch ms':>12}{'ratio':>8}")
    for name in args.workloads:
        ours, theirs = [], []
        for _ in range(args.rounds):
            ours.append(float(output(os.path.abspath(gox), "--mem=off", name + ".gox", cwd=WORKLOADS)))
            theirs.append(json.loads(output(sys.executable, args.peer, name))["seconds"])
        a, b = statistics.median(ours), statistics.median(theirs)
        print(f"{name:<20}{1000 * a:>10.4g}{1000 * b:>12.4g}{a / b:>8.2f}")


if __name__ == "__main__":
    main()
