"""`make bench`. Each figure is added to build/bench.jsonl, and the table is of all runs in that file."""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks import burst, busy, delays, guest, laptop, packed, peers, plain, plot, pods, scale, teams

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (burst, busy, packed, plain, delays, scale, pods, peers, laptop, guest, teams)
}
RESULTS = Path("build/bench.jsonl")


def main():
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--append", action="store_true", help="keep the runs that the file has")
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    RESULTS.parent.mkdir(exist_ok=True)
    with RESULTS.open("a" if options.append else "w", buffering=1) as results:
        for name in (options.parts or list(PARTS)) * options.runs:
            for label, figure in PARTS[name].measure():
                print(f"  {label}: {figure:.4g}", flush=True)
                print(json.dumps([label, figure]), file=results)
    figures = defaultdict(list)
    for label, figure in map(json.loads, RESULTS.read_text().splitlines()):
        figures[label].append(figure)
    print(f"{'':<56}{'median':>8}{'least':>8}{'most':>8}{'runs':>6}")
    for label, runs in figures.items():
        print(f"{label:<56}{statistics.median(runs):>8.3g}{min(runs):>8.3g}{max(runs):>8.3g}{len(runs):>6}")
    if options.plot:
        plot.draw(figures, options.plot)


if __name__ == "__main__":
    main()
