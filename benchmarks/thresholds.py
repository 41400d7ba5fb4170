"""The margin of each threshold of the machine-code judge: how many verdicts go wrong at half and at twice its value.

Arguments are names from thresholds.py. The default is all of them.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import compiled_corpus
from shipway.inspect.binaries import HEAD_SIZE, read_images, recognise
from shipway.inspect.blob import Blob
from shipway.inspect.machine import function, thresholds
from shipway.inspect.machine.verdict import find_functions, judge_image

# Decoding and following the steps take most of the time, and no threshold changes what they find.
function.observe = cache(function.observe)


def wrong_verdicts(sample: compiled_corpus.Sample, settings: list[tuple[str, float]]) -> list[bool]:
    data = sample.file.read_bytes()
    (image,) = read_images(Blob.of(data), recognise(data[:HEAD_SIZE], sample.file.name))
    wrong = []
    for name, value in settings:
        usual = getattr(thresholds, name)
        setattr(thresholds, name, value)
        wrong.append(judge_image(image, find_functions(image)).verdict != sample.expected)
        setattr(thresholds, name, usual)
    function.observe.cache_clear()
    return wrong


def scaled(name: str, factor: float) -> tuple[str, float]:
    usual = getattr(thresholds, name)
    return name, type(usual)(usual * factor)


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in vars(thresholds) if name.isupper()]
    settings = [scaled(names[0], 1), *(scaled(name, factor) for name in names for factor in (0.5, 2))]
    samples = compiled_corpus.build_all()
    with ProcessPoolExecutor() as pool:
        rows = pool.map(wrong_verdicts, samples, [settings] * len(samples), chunksize=8)
        usual, *changed = map(sum, zip(*rows, strict=True))
    print(f"{usual} of {len(samples)} verdicts are wrong as it stands. The change at half, and at twice:")
    for name, half, twice in zip(names, changed[::2], changed[1::2], strict=True):
        print(f"{name:<42}{getattr(thresholds, name):>6}{half - usual:>+6}{twice - usual:>+6}")
