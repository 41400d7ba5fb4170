"""The trial `speed`, and its statistics. The benchmarks report made-up times, so that no test depends on a clock."""

import json
import random

import pytest

from dotnet_projects import CMAKE, project, wrapper
from shipway.report import html, markdown
from shipway.rules.gate import judge_trials
from shipway.rules.trial_results import Obstacle, Status, Timing, TrialResult
from shipway.trials import timing
from shipway.trials.timing import _cases_in
from support import cli, cli_json, pipeline, pure_project, wheel, write

REPORTING = """
import json, demo
cases = [{"fullname": name, "stats": {"min": seconds}} for name, seconds in demo.TIMES.items()]
json.dump({"benchmarks": cases}, open("out.json", "w"))
"""


def verdict_on(slowdown, chance):
    pairs = []
    while len(pairs) < 40:
        # Noise only ever adds time.
        pairs.append([seconds * (1 + chance.expovariate(12)) for seconds in (slowdown, 1)])
        if (found := timing.estimate(pairs, 1)) and (
            verdict := Timing("", None, *found, 0, 0.05, "").verdict
        ) != "unknown":
            return verdict
    return "unknown"


@pytest.mark.quick
def test_noise_neither_raises_an_alarm_nor_hides_a_slowdown():
    chance = random.Random(1)
    assert "slower" not in {verdict_on(1, chance) for _ in range(100)}
    verdicts = [verdict_on(1.15, chance) for _ in range(100)]
    assert "passed" not in verdicts
    assert verdicts.count("slower") >= 95


@pytest.mark.quick
def test_few_runs_or_many_cases_give_no_interval():
    pairs = [(2, 1)] * 9
    assert timing.estimate(pairs, 1) == pytest.approx((2, 2, 2))
    assert timing.estimate(pairs[:7], 1) is None
    assert timing.estimate(pairs, 100) is None


@pytest.mark.quick
def test_pyperfs_cases_are_read_without_their_calibration(tmp_path):
    runs = [{"warmups": [[1, 0.1]]}, {"values": [3, 2]}]
    write(tmp_path, {"a.json": json.dumps({"metadata": {"name": "only"}, "benchmarks": [{"runs": runs}]})})
    assert dict(_cases_in(tmp_path / "a.json")) == {"only": 2}


@pytest.mark.quick
@pytest.mark.parametrize(("strict", "severity"), [(False, "warning"), (True, "error")])
def test_an_open_answer_is_no_pass_and_has_a_bar(strict, severity):
    timing = Timing("python <b>.py", None, 1.04, 0.97, 1.2, 40, 0.05, "old.whl")
    result = TrialResult(
        trial="speed", status=Status.NOT_RUN, obstacle=Obstacle.CANNOT, timings=(timing,), artifact="a.whl"
    )
    outcome = judge_trials((), [result], strict=strict)
    assert [(finding.rule, finding.severity) for finding in outcome.findings] == [("speed", severity)]
    assert "`..........=#==.......`" in markdown.render(outcome)
    page = html.render(outcome)
    assert 'x1="47.8%" x2="63.2%"' in page
    assert "<b>" not in page


@pytest.mark.quick
def test_a_benchmark_needs_a_previous_release_and_a_percentage(tmp_path):
    assert "needs the previous release" in cli("try", tmp_path, "--benchmark", "a", status=2).stderr
    file = pipeline(tmp_path, "benchmarks: {run: a, tolerance: 0.05}")
    assert 'such as "5%"' in cli("plan", file, status=2).stderr


def test_a_case_that_became_slower_stops_the_release_and_both_get_one_dependency(tmp_path):
    for version in ("1.0", "2.0"):
        wheel(tmp_path / "index", {"dep.py": f"TIME = {version}"}, "any", "dep", version, python="py3-none")
    for version, times, needs in (("1.0", "'b': 1", "dep"), ("1.1", "'b': 1.2, 'new': 9", "dep<2")):
        code = {"demo.py": f"import dep\nTIMES = {{'a': dep.TIME, {times}}}"}
        wheel(tmp_path / version, code, "any", version=version, python="py3-none", requires=[needs])
    write(tmp_path, {"bench.py": REPORTING})
    options = ["--previous", "1.0", "--benchmark", "python bench.py", "--only", "speed"]
    variables = {"PIP_FIND_LINKS": str(tmp_path / "index"), "PIP_NO_INDEX": "1"}
    report = cli_json("try", "1.1", *options, cwd=tmp_path, env=variables, status=1)
    assert {row["case"]: round(row["ratio"], 2) for row in report["benchmarks"]} == {"a": 1, "b": 1.2}
    assert [(finding["rule"], finding["symbol"]) for finding in report["findings"]] == [("speed", "b")]


def test_a_new_label_is_timed_against_the_plain_wheel_and_an_untimed_package_is_reported(tmp_path):
    write(tmp_path, {"bench.py": REPORTING})
    wheel(tmp_path / "old", {"demo.py": "TIMES = {'a': 1}"}, "any", version="0.9", python="py3-none")
    wheel(tmp_path / "other", {"demo.py": ""}, "win_amd64", version="0.9", python="py3-none")
    new = wheel(tmp_path / "new", {"demo.py": "TIMES = {'a': 2}"}, "linux_x86_64", python="py3-none")
    new.rename(new.with_name(f"{new.stem}-v3.whl"))
    command = ["try", "new", "--benchmark", "python bench.py", "--only", "speed", "--strict", "--previous"]
    assert "a takes 2.00" in cli(*command, "old", cwd=tmp_path, status=1).stdout
    assert "no package that installs" in cli(*command, "other", cwd=tmp_path, status=1).stdout


def test_a_rehearsal_times_against_the_destination_and_a_waiver_accepts_it(tmp_path):
    text = "abi: pure\nsdist: false\ntrials: []\nbenchmarks: python {project}/bench.py\n"
    text += "publish: {pypi: {repository: ../site}}\n"
    folder = tmp_path / "project"
    write(pure_project(folder), {"bench.py": REPORTING, "src/demo.py": "TIMES = {'a': 1}"})
    assert cli_json("release", pipeline(folder, text), cwd=folder)["benchmarks"] == []
    write(pure_project(folder, version="1.1"), {"src/demo.py": "TIMES = {'a': 2}"})
    assert "a takes 2.00 (2.00 to 2.00) times as long" in cli("release", "release.yml", cwd=folder, status=1).stdout
    assert not list(tmp_path.glob("site/**/demo-1.1*"))
    pipeline(folder, text + "waivers: {rule: speed, symbol: a, version: '1.1', reason: Safer}")
    cli("release", "release.yml", "--dry-run", cwd=folder)


@pytest.mark.exhaustive
def test_a_csharp_program_times_a_nuget_package(sample_toolchains, tmp_path):
    text = "dotnet: {project: cs/Tally/Tally.csproj}\nplatforms: linux-x86_64\n"
    for version, body in (("1.2.0", "tally(n)"), ("1.3.0", "2 * tally(n)")):
        files = {"CMakeLists.txt": CMAKE.replace("1.2.0", version), "cs/Tally/Tally.cs": wrapper(body)}
        cli("build", project(tmp_path / version, text, files), cwd=tmp_path / version)
    report = json.dumps(json.dumps({"benchmarks": [{"fullname": "a", "stats": {"min": 0}}]}))
    write(
        tmp_path, {"Bench.cs": f'System.IO.File.WriteAllText("out.json", {report}.Replace("0", $"{{Tally.Of(1)}}"));'}
    )
    options = ["--previous", "1.2.0/dist", "--benchmark", "Bench.cs", "--only", "speed"]
    rows = cli_json("try", "1.3.0/dist", *options, cwd=tmp_path, status=1)["benchmarks"]
    assert {round(row["ratio"], 2) for row in rows} == {2}
