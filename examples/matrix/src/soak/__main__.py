"""Soaks threadmend on a real Synapse. It exits 1 if it finds a fault."""

import argparse
import pickle
import random
import shutil
import tempfile
from pathlib import Path

from stage.signals import exit_on_signals
from stage.stage import running_stage

from .report import judge
from .run import run

FAULTS_SHOWN = 30


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("seconds", type=int, help="how long people talk and processes crash")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--keep", action="store_true", help="keep the logs and data of a pass too")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("seconds must be at least 1")
    exit_on_signals()

    folder = Path(tempfile.mkdtemp(prefix="threadmend-soak-"))
    print(f"Seed {arguments.seed}. Logs and data are in {folder}.", flush=True)
    with running_stage(folder, replica_count=2) as stage:
        evidence = run(stage, arguments.seconds, arguments.seed)
    # A run cannot be repeated exactly, so a fault is studied in this file.
    (folder / "evidence.pickle").write_bytes(pickle.dumps(evidence))

    report = judge(evidence)
    for name, figure in report.figures.items():
        print(f"{figure:8}  {name}")
    for fault in report.faults[:FAULTS_SHOWN]:
        print(f"{fault.kind}: {fault.detail}")
    print(f"{len(report.faults):8}  faults")
    if report.faults:
        raise SystemExit(1)
    if not arguments.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
