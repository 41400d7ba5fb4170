"""The gallery's rules on packages that shipway builds, and on their way to a feed that proves to be the gallery."""

import json

from dotnet_projects import csproj, project
from shipway.release.publishing.rehearsal import web_server
from support import cli, write

SETTINGS = "platforms: linux-x86_64\ndotnet: {project: cs/Tally/Tally.csproj}\n"


def test_what_shipway_packs_passes(sample_toolchains, tmp_path):
    properties = f"<Description>{'a' * 4000}</Description><PackageReadmeFile>docs/a.md</PackageReadmeFile>"
    properties += "<PackageLicenseExpression>MIT OR Apache-2.0</PackageLicenseExpression>"
    items = '<None Include="a.md" Pack="true" PackagePath="docs"/>'
    files = {"cs/Tally/Tally.csproj": csproj(properties, items), "cs/Tally/a.md": "Tally"}
    settings = f"{SETTINGS}publish: {{nuget: {{source: own, gallery-rules: true}}}}"
    cli("build", project(tmp_path, settings, files, "RelWithDebInfo"), "-o", tmp_path / "dist")
    assert sorted(file.suffix for file in (tmp_path / "dist").glob("*nupkg")) == [".nupkg", ".nupkg", ".snupkg"]


def test_preflight_applies_them_to_the_gallery_alone(sample_toolchains, tmp_path):
    files = {"cs/Tally/Tally.csproj": csproj("<PackageLicenseExpression>CC-BY-NC-4.0</PackageLicenseExpression>")}
    settings = f"{SETTINGS}publish: {{nuget: {{source: own, gallery-rules: false}}}}\ntrials: []"
    cli("build", project(tmp_path / "p", settings, files), "-o", tmp_path / "dist")
    with web_server(tmp_path) as url:

        def publish(further, *options, status):
            kinds = ("PackagePublish/2.0.0", "PackageBaseAddress/3.0.0", *further)
            write(tmp_path, {"index.json": json.dumps({"resources": [{"@type": k, "@id": url} for k in kinds]})})
            arguments = ("publish", tmp_path / "dist", "--nuget-source", f"{url}index.json", *options)
            return cli(*arguments, env={"NUGET_API_KEY": "the-api-key"}, status=status).output

        assert "CC-BY-NC-4.0" not in publish([], "--dry-run", status=0)
        assert '"CC-BY-NC-4.0" is not' in publish(["RepositorySignatures/5.0.0", "Catalog/3.0.0"], status=1)
    assert not (tmp_path / "dist" / "receipt.json").exists()
