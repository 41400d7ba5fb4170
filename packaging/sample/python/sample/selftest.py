"""Run a small layer, and compare with the known answer."""

import argparse
import sys

import sample

WEIGHTS = [[1, 2, 3, 4, 5], [-1, -2, -3, -4, -5], [0.5, 0, -0.5, 2, 0.25]]
BIAS = [0.5, 1, -1]
INPUT = [1, 2, 3, 4, 8]
EXPECTED = [70.5, 0, 8]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", type=int, default=1, help="the optimization level")
    parser.add_argument("--device", type=int, help="a GPU's id; the default is the CPU")
    options = parser.parse_args()
    try:
        result = sample.Session(WEIGHTS, BIAS, options.level, options.device).run(INPUT)
    except (ValueError, RuntimeError) as error:
        sys.exit(str(error))
    if result != EXPECTED:
        sys.exit(f"expected {EXPECTED}, but got {result}")
    print(f"ok: {result}")


if __name__ == "__main__":
    main()
