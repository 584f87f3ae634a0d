"""Times an imported module beside the same code in a compiled program, and a second import of public ones.

    GOX=path/to/gox python bench/modules.py [--repeats N] [--no-public]

$GOX must load plugins: see docs/modules.md. The two take turns, and a figure is the least time.
"""
import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RATIO_TARGET, SECONDS_TARGET, MIB_TARGET = 1.1, 1.0, 50
GOX = [os.path.abspath(shutil.which(os.environ.get("GOX", "gox")) or "gox"), "--mem=off", "-e"]

PUBLIC = {
    "github.com/parquet-go/parquet-go@v0.32.1": "github.com/parquet-go/parquet-go",
    "github.com/apache/arrow-go/v18@v18.9.0": "github.com/apache/arrow-go/v18/arrow/array",
    "google.golang.org/grpc@v1.85.0": "google.golang.org/grpc",
    "gonum.org/v1/plot@v0.17.0": "gonum.org/v1/plot/plotter",
}

# The magic ends a part, so that the import comes after the first readings.
SECOND_IMPORT = """
resident := func() int { pages, _ := os.ReadFile("/proc/self/statm"); n, _ := strconv.Atoi(strings.Fields(string(pages))[1]); return n * os.Getpagesize() }
before, start := resident(), time.Now()
%%env NEXT=part
import _ "%s"
fmt.Println(time.Since(start).Seconds(), float64(resident()-before)/(1<<20))
"""


def output(command: list[str], folder: str) -> str:
    return subprocess.run(command, check=True, cwd=folder, stdout=subprocess.PIPE, text=True).stdout


def own_code(folder: str, repeats: int) -> bool:
    shutil.copytree(Path(__file__).parent / "modules" / "internal" / "work", Path(folder, "work"))
    Path(folder, "go.mod").write_text("module bench.test\ngo 1.26\n")
    Path(folder, "main.go").write_text('package main\nimport "bench.test/work"\nfunc main() { work.Report() }\n')
    output(["go", "build", "-o", "program"], folder)
    cell: dict[str, float] = {}
    program: dict[str, float] = {}
    for _ in range(repeats):
        for times, command in [(cell, [*GOX, 'import "bench.test/work"; work.Report()']), (program, ["./program"])]:
            for name, seconds in map(str.split, output(command, folder).splitlines()):
                times[name] = min(float(seconds), times.get(name, float("inf")))
    print("| Workload | From a cell | As a program | Ratio |\n|---|---|---|---|")
    for name, least in cell.items():
        print(f"| {name} | {least * 1000:.1f} ms | {program[name] * 1000:.1f} ms | {least / program[name]:.2f} |")
    mean = statistics.geometric_mean(cell[name] / program[name] for name in cell)
    print(f"\ngeometric mean {mean:.2f} (target {RATIO_TARGET})\n", flush=True)
    return mean <= RATIO_TARGET


def second_imports(folder: str, repeats: int) -> bool:
    output([*GOX, "%get " + " ".join(PUBLIC)], folder)
    print("| Second import of | Time | Resident memory |\n|---|---|---|")
    met = True
    for path in PUBLIC.values():
        runs = [tuple(map(float, output([*GOX, SECOND_IMPORT % path], folder).split())) for _ in range(1 + repeats)][1:]
        seconds, mib = min(run[0] for run in runs), max(run[1] for run in runs)
        print(f"| {path} | {seconds:.2f} s | {mib:.0f} MiB |", flush=True)
        met = met and seconds < SECONDS_TARGET and mib < MIB_TARGET
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-public", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as own, tempfile.TemporaryDirectory() as empty:
        met = [own_code(own, args.repeats), args.no_public or second_imports(empty, args.repeats)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
