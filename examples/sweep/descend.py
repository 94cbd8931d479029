"""Minimises (x - 3)^2 by gradient descent. One job runs for each row of settings.csv.

    allot submit --each examples/sweep/settings.csv --wait -- python3 examples/sweep/descend.py {lr} {steps}
"""

import sys

lr, steps = float(sys.argv[1]), int(sys.argv[2])
x = 0.0
for _ in range(steps):
    x -= lr * 2 * (x - 3)
print(f"lr={lr} steps={steps}: x={x:.3f}")
