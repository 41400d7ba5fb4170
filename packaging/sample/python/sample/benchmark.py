"""Run a layer of random weights many times, to train a profile or to be timed."""

import argparse
import random

import sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other numbers")
    chance = random.Random(parser.parse_args().seed)
    rows = [[chance.uniform(-1, 1) for _ in range(256)] for _ in range(258)]
    session = sample.Session(rows[2:], rows[1])
    for _ in range(5000):
        session.run(rows[0])


if __name__ == "__main__":
    main()
