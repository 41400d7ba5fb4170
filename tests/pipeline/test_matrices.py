"""A variant's matrix expands when the file is read."""

import pytest

import shipway
from support import pipeline

pytestmark = pytest.mark.quick
MATRIX = """
python: "3.12"
platforms: linux-x86_64
sdist: false
variants:
  cpu: {}
  "pt{torch.digits}_cu{cuda.digits}":
    matrix: {torch: [2.9, 2.10], cuda: ["12.9", "13.0"]}
    accelerator: cuda
    cuda: "{cuda}"
    local: "pt{torch.digits}cu{cuda.digits}"
    build-against: {Torch: "{torch}"}
    environment: {"FOR_{cuda.digits}": "${HOME} {{print}} {prefix} {torch}"}
exclude: {variant: pt29_cu13*}
overrides: {variant: "*_cu129", cmake: {OLD: 1}}
"""


def test_each_combination_is_a_variant_that_patterns_select(tmp_path):
    plan = shipway.plan(pipeline(tmp_path, MATRIX))
    assert [(cell.variant, cell.cuda, cell.cmake) for cell in plan.cells] == [
        ("cpu", None, {}),
        ("pt29_cu129", "12.9", {"OLD": "1"}),
        ("pt210_cu129", "12.9", {"OLD": "1"}),
        ("pt210_cu130", "13.0", {}),
    ]
    assert plan.cells[3].environment == {"FOR_130": "${HOME} {print} {prefix} 2.10"}
    assert [pin.requirement for pin in plan.release.built_against("pt210_cu130")] == ["torch==2.10.*"]


def test_rows_give_only_their_own_combinations_and_can_hold_lists(tmp_path):
    text = """
    sdist: false
    platforms: linux-x86_64
    variants:
      "cu{cuda.digits}":
        matrix: [{cuda: "12.9", gpus: [70, 80]}, {cuda: "13.0", gpus: 90}]
        accelerator: cuda
        architectures: "{gpus}"
    """
    cells = shipway.plan(pipeline(tmp_path, text)).cells
    assert [(cell.name, cell.architectures) for cell in cells] == [
        ("demo-cu129", ("70", "80")),
        ("demo-cu130", ("90",)),
    ]


@pytest.mark.parametrize(
    ("variant", "line", "words"),
    [
        ('"a{x}":\n    matrix: {x: [1]}\n    local: "b{xx}"', 5, 'unknown placeholder "xx". Did you mean "x"?'),
        ('"a{x.major}":\n    matrix: {x: [1]}', 3, 'Only ".digits" can follow'),
        ('"a{x}":\n    matrix: {x: [1], y: [1, 2]}', 3, 'two variants would be named "a1"'),
        ('a1: {}\n  "a{x}":\n    matrix: {x: [1]}', 4, 'two variants would be named "a1"'),
        ('"a{x}":\n    matrix: {x: []}', 4, "has no value"),
        ('"a{x}":\n    matrix: [{x: 1}, {y: 2}]', 3, 'unknown placeholder "x"'),
        ('"a{name}":\n    matrix: {name: [1]}', 4, "has a meaning of its own"),
        ('"a{x}":\n    matrix: 3', 4, "takes lists of values"),
        ('"a{x}":\n    matrix: {x: [1]}\n    cuda: "{x}"', 4, "a CUDA version"),
        ("a:\n    matrix: {" + ", ".join(f"k{n}: [1, 2, 3, 4]" for n in range(30)) + "}", 4, "limit is 1,000"),
        ('a:\n    build-against: {torch: ">=2"}', 4, 'a version such as "2.13"'),
        ("a:\n    matrx: {x: [1]}", 4, 'Did you mean "matrix"?'),
    ],
)
def test_a_fault_names_its_line(tmp_path, variant, line, words):
    with pytest.raises(shipway.PipelineError) as error:
        shipway.load(pipeline(tmp_path, f"variants:\n  {variant}"))
    assert f"release.yml:{line}:" in str(error.value)
    assert words in str(error.value)
