"""The command-line tools. Each imports shared code, never another tool."""

import os

# The matrices here are too small for threads to help, and spinning threads slow down the rollout workers and
# any tool running alongside. BLAS reads these once, so they are set before a tool imports NumPy.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
    os.environ.setdefault(_variable, "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
