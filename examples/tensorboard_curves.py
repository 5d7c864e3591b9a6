"""Write the scalars and PR curves of an improving model to a directory (by default logs/demo)."""

import sys

import numpy as np

import classtally as ct
from classtally.integrations.tensorboard import write_report

if __name__ == "__main__":
    directory = sys.argv[1] if len(sys.argv) > 1 else "logs/demo"
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 5000, p=[0.8, 0.15, 0.05])
    for epoch in range(5):
        tally = ct.Multiclass(["common", "medium", "rare"], score_type="logit")
        tally.update(labels, rng.normal(0.6 * epoch * np.eye(3)[labels]))
        write_report(directory, tally.compute(), epoch, prefix="val/")
    print(f"See it with: tensorboard --logdir {directory}")
