"""Stands for a solver that is not Python's to call: `burgers_program.py INPUT OUTPUT`.

Each file holds one value on each line. It takes one step of Burgers' equation on a periodic line.
"""

import sys

VISCOSITY, HORIZON, SUBSTEPS = 0.05, 0.05, 50

with open(sys.argv[1]) as file:
    u = [float(line) for line in file]
n, dt = len(u), HORIZON / SUBSTEPS
for _ in range(SUBSTEPS):
    u = [
        here + dt * (VISCOSITY * n**2 * (left - 2 * here + right) - n * (right**2 - left**2) / 4)
        for left, here, right in zip(u[-1:] + u[:-1], u, u[1:] + u[:1], strict=True)
    ]
with open(sys.argv[2], "w") as file:
    file.writelines(f"{value!r}\n" for value in u)
