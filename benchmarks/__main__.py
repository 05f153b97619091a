"""Runs every benchmark, or those named, and prints a Markdown table."""

import argparse
from importlib import import_module

NAMES = (
    "audits",
    "paper_model",
    "truth",
    "tangents",
    "workers",
    "fairness",
    "scaling",
    "sizes",
    "meshes",
    "loops",
    "black_box",
    "load",
    "page",
    "results_view",
    "reader",
    "tangent_loss",
    "verdict",
    "surrogate_cures",
    "repairs",
    "repair_zoo",
    "monitor",
    "symmetrize",
    "gpu",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=", ".join(NAMES))
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"unknown benchmark {unknown.pop()}; choose from {', '.join(NAMES)}")

print("| What | Measured | Target | Met |\n| --- | --- | --- | --- |")
for name in names:
    for what, measured, target, met in import_module(f"benchmarks.{name}").run():
        verdict = "yes" if met else "**no**"
        if met is None:  # there is no target
            verdict = ""
        print(f"| {what} | {measured} | {target} | {verdict} |", flush=True)
