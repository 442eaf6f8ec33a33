"""Runs the benchmarks and prints Markdown table rows. Run nothing else on the machine meanwhile."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import closed_loop, context, decide, drain, latency, produce, restore, shards, sizes, sources
from benchmarks.bench import Bench, install_peers
from tests.support.servers import Kafka, Redis

MODULES = latency, decide, closed_loop, shards, restore, sources, produce, sizes, context
BENCHMARKS = drain.BENCHMARKS | {module.__name__.rpartition(".")[2]: module.run for module in MODULES}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--runs", type=int, default=3, help="the median of this many")
    parser.add_argument("--scale", type=float, default=1, help="of each input's size")
    options = parser.parse_args()
    install_peers()
    with Kafka(full_jit=True) as kafka, Redis() as redis, tempfile.TemporaryDirectory() as directory:
        bench = Bench(kafka, redis, Path(directory), options.runs, options.scale)
        print("| Work | adbandit | Beside | Ratio | Target |\n|---|---|---|---|---|")
        for name in options.only:
            for row in BENCHMARKS[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
