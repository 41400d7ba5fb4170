"""Which files of the previous release are downloaded."""

import pytest

from shipway.host.package_source import Listed
from shipway.inspect.previous import known_by_name
from shipway.release.proving.previous_release import fetch_previous

pytestmark = pytest.mark.quick
WHEELS = ["cp311-cp311-win_amd64", "cp312-cp312-win_amd64", "cp312-cp312-macosx_11_0_arm64"]


class Source:
    address = "the source"

    def published(self, project):
        if project == "Demo.Native":
            return [Listed(f"{project}.{version}.nupkg", version, "") for version in ("0.9.0", "0.10.0", "1.0.0")]
        endings = [".tar.gz", *(f"-{tags}.whl" for tags in WHEELS)]
        versions = ("0.7", "0.8", "0.9", "1.0")
        return [Listed(f"demo-{v}{ending}", v, "", yanked=v == "0.9") for v in versions for ending in endings]

    def download(self, listed, file):
        file.touch()


def test_only_counterparts_are_downloaded_and_the_rest_is_known_by_name(tmp_path):
    expected = {
        "demo-1.0-cp312-cp312-win_amd64.whl": ["demo-0.8-cp312-cp312-win_amd64.whl"],
        "demo-1.0-cp312-cp312-win_arm64.whl": [],
        "demo-1.0.tar.gz": ["demo-0.8.tar.gz"],
    }
    current = [known_by_name(name, "demo", "1.0") for name in expected]
    current.append(known_by_name("Demo.Native.1.0.0.nupkg", "Demo.Native", "1.0.0"))
    expected["Demo.Native.1.0.0.nupkg"] = ["Demo.Native.0.10.0.nupkg"]
    files, others = fetch_previous(Source(), current, tmp_path)
    assert files == [tmp_path / name for then in expected.values() for name in then]
    assert set(files) == set(tmp_path.iterdir())
    assert [other.file.name for other in others] == [f"demo-0.8-{tags}.whl" for tags in WHEELS[::2]]


def test_a_first_release_has_none(tmp_path):
    said = []
    assert not fetch_previous(Source(), [known_by_name("demo-0.1.tar.gz", "demo", "0.1")], tmp_path, said.append)[0]
    assert said == ["the source has no release of demo before 0.1 to compare with"]


@pytest.mark.parametrize(
    ("now", "python", "expected", "passed_over"),
    [
        ("cp310-abi3-win32", None, "cp39-abi3-win32", "cp314-cp314t-win32"),
        ("cp310-abi3-win32", "3.12", "cp312-cp312-win32", "cp310-cp310-win32"),
        ("pp311-pypy311_pp73-win32", None, "pp310-pypy310_pp73-win32", "cp310-cp310-win32"),
        ("cp312-cp312-win32", None, "py3-none-any", "cp312-cp312-win_amd64"),
        ("cp312-cp312-win32", None, "cp311-cp311-win32", "py3-none-any"),
        ("py3-none-any", None, "cp312-cp312-win32", ""),
        ("py3-none-macosx_11_0_arm64", None, "py3-none-macosx_11_0_arm64", "py3-none-macosx_10_9_universal2"),
        ("py3-none-macosx_14_0_arm64", None, "py3-none-macosx_11_0_arm64", "py3-none-macosx_14_0_arm64"),
    ],
)
def test_the_counterpart_is_the_wheel_that_the_same_users_had(tmp_path, now, python, expected, passed_over):
    source = Source()
    source.published = lambda _: [Listed(f"demo-1-{tags}.whl", "1", "") for tags in [*passed_over.split(), expected]]
    files, _ = fetch_previous(source, [known_by_name(f"demo-2-{now}.whl", "demo", "2")], tmp_path, python=python)
    assert files == [tmp_path / f"demo-1-{expected}.whl"]
