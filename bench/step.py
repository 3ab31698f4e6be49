"""Runs step-short through cohort and through TRL in turn: speed.py, for that one workload.

python bench/step.py [--bin build/bin] [--threads N] [--rounds 3] [--trl SETTING...]
"""

import sys

import speed

if __name__ == "__main__":
    speed.main(["step-short", *sys.argv[1:]])
