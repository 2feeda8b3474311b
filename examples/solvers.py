"""Plots how fast each batch solver converges, on a regression and on a classification."""

import matplotlib.pyplot as plt
import numpy as np

from hedgerow import experts

SOLVERS = ["gd", "newton", "lbfgs", "sgd", "sag", "svrg"]
L2 = 1e-3

random = np.random.default_rng(0)
# A shared factor correlates the columns, which is what slows plain gradient descent.
X = random.normal(size=(2_000, 20)) + random.normal(size=(2_000, 1))
y = X @ random.normal(0, 0.5, 20) + random.logistic(size=len(X))

figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for panel, (loss, outcomes) in zip(panels, {"squared": y, "log": y > 0}.items(), strict=True):
    least = experts.solve(X, outcomes, loss, l2=L2).objective
    for solver in SOLVERS:
        fit = experts.solve(X, outcomes, loss, solver=solver, l2=L2, epochs=40)
        panel.semilogy(np.maximum(fit.history - least, 1e-15), label=solver)
    panel.set(title=f"{loss} loss", xlabel="steps, or passes over the rows")
panels[0].set_ylabel("objective above its minimum")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
figure.savefig("solvers.png", dpi=120)
print("Saved solvers.png")
