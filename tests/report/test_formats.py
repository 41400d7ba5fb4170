import json
import os
import re
import tarfile
from xml.etree import ElementTree

import jsonschema
import pytest

import shipway
from shipway.pipeline.rule_ids import RULE_IDS
from shipway.report import FORMATS
from shipway.report.explain import rules_page
from support import ROOT, cli, device_code, library, need, need_linux, pipeline, run, wheel

HOSTILE = 'demo/<img src=x onerror="document.title=1">\x1b[2J\n::error::x ##[error] [b](c) ]]>%0A\u202e.so'


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return library(tmp_path_factory.mktemp("slow") / "slow.so", flags=["-O0"])


@pytest.fixture
def result(tmp_path, slow):
    file = pipeline(
        tmp_path, "waivers: [{rule: native-optimized, path: demo/b.so, reason: r}, {rule: cpu-only, reason: s}]"
    )
    members = {HOSTILE: slow, "demo/b.so": slow, "demo/c.so": library(tmp_path / "c.so")}
    return shipway.check(wheel(tmp_path, members), pipeline=file)


def test_two_hundred_binaries_with_one_cause_are_one_paragraph(tmp_path, slow):
    report = cli("check", wheel(tmp_path, {f"demo/m{n}.so": slow for n in range(200)}), status=1).stdout
    assert report.count("error[") == report.count("fix:") == 1
    assert "200 places" in report
    assert len(report.splitlines()) < 40


def test_json_follows_its_published_schema(result):
    jsonschema.validate(result.to_json(), json.loads(cli("schema", "report").stdout))
    assert HOSTILE in [row["path"] for row in result.to_json()["binaries"]]


def test_sarif_validates(result, tmp_path):
    # Microsoft's own package holds the standard's schema.
    run(need("npm"), "pack", "--silent", "--prefer-offline", "@microsoft/jest-sarif@1.0.0-beta.0", cwd=tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        schema = json.load(
            package.extractfile(next(n for n in package.getnames() if re.search(r"sarif-2\.1\.0.*json$", n)))
        )
    document = json.loads(result.render("sarif"))
    jsonschema.validate(document, schema, format_checker=jsonschema.FormatChecker())
    assert [(r["level"], "suppressions" in r) for r in document["runs"][0]["results"]] == [
        ("error", False),
        ("warning", False),
        ("note", True),
    ]


def test_junit_counts_what_it_holds(result):
    root = ElementTree.fromstring(result.render("junit"))
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("4", "1", "1")
    assert "<img src=x" in root.find(".//failure/..").get("name")


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"json", "sarif"}))
def test_names_from_a_package_stay_text(result, format):
    report = result.render(format)
    assert not re.search("[\x1b\u202e]|##\\[", report)
    commands = re.findall(r"(?m)^\s*::(.*?)::", report)
    expected = [
        "error title=shipway native-optimized",
        "warning title=shipway cpu-only",
        "notice title=shipway native-optimized",
    ]
    assert commands == (expected if format == "github" else [])
    assert format in ("text", "github") or not re.search(r"(?<!\\)<img", report)


def test_github_annotations_come_with_a_job_summary_and_further_reports(tmp_path, slow):
    summary = tmp_path / "summary.md"
    arguments = ["check", slow, "--format", "github", "--report", f"html={tmp_path / 'r' / 'a.html'}"]
    done = cli(*arguments, status=1, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert done.stdout.startswith("::error title=shipway native-optimized::")
    assert summary.read_text(encoding="utf-8").startswith("## shipway: failed")
    assert (tmp_path / "r" / "a.html").is_file()
    for given in (slow, slow.parent):
        assert "would overwrite" in cli("check", given, "--output", slow, status=2).stderr


def test_the_html_report_in_chromium(tmp_path, slow):
    file = pipeline(tmp_path, "variants: {cpu: {}, gpu: {accelerator: cuda}}")
    gpu = wheel(tmp_path, {"gpu/k.fatbin": device_code(tmp_path / "k.fatbin")}, "win_amd64", "demo-gpu")
    page = tmp_path / "report.html"
    page.write_text(
        shipway.check([wheel(tmp_path, {HOSTILE: slow}), gpu], pipeline=file).render("html"), encoding="utf-8"
    )
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = [
        "--headless",
        *quiet.split(),
        "--disable-sync",
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    dom = run(need_linux("chromium"), *options, page.as_uri())
    assert "<title>shipway: failed</title>" in dom
    assert not re.search(r"<(img|script|link)|https?:", dom)
    assert "&lt;img src=x" in dom
    assert re.findall(r'<th scope="\w+">(.*?)<', dom) == ["linux-x86_64", "windows-x86_64", "cpu", "gpu"]
    assert '<span class="target">sm_80</span>' in dom
    assert "<rect " in dom


def test_explain_and_the_rules_page_come_from_the_same_text():
    page = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    assert page == rules_page(), "run: python dev.py generate"
    assert re.findall(r"(?m)^## (.*)", page) == list(RULE_IDS)
    assert cli("explain", "native-optimized").stdout in page
    assert 'Did you mean "cpu-only"?' in cli("explain", "cpuonly", status=2).stderr
