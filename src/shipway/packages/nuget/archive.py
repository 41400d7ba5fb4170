"""A NuGet package as files that can be changed, and packed to the same bytes each time."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import jinja2

from shipway.inspect.metadata import nuspec_metadata
from shipway.packages.zips import write_zip
from shipway.pipeline.versions import as_nuget_writes

_PACKAGING = ("_rels/", "package/services/", "[Content_Types].xml", ".signature.p7s")


def render(template: str, **values: Any) -> bytes:
    loader = jinja2.PackageLoader("shipway.packages.nuget")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return templates.get_template(template).render(values).encode()


@dataclass
class NuGetArchive:
    """The metadata and files of a NuGet package, held so that they can be edited and written again."""

    metadata: ElementTree.Element
    """The nuspec's <metadata> element, with the XML namespace removed from its tags."""
    namespace: str
    members: dict[str, Path | bytes]

    @classmethod
    def read(cls, file: Path) -> Self:
        """Load a .nupkg file, leaving out its signature and the packaging files that `write` generates."""
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if not name.startswith(_PACKAGING)]
            nuspec = next(name for name in names if name.endswith(".nuspec") and "/" not in name)
            source = archive.read(nuspec)
            members: dict[str, Path | bytes] = {unquote(name): archive.read(name) for name in names if name != nuspec}
        namespace = ElementTree.fromstring(source).tag.removesuffix("package").strip("{}")
        return cls(nuspec_metadata(source), namespace, members)

    def text(self, name: str) -> str:
        return self.metadata.findtext(name, "")

    def rename(self, package_id: str) -> None:
        next(self.metadata.iter("id")).text = package_id

    def dependencies(self) -> list[ElementTree.Element]:
        return list(self.metadata.iter("dependency"))

    def write(self, folder: Path) -> Path:
        root = ElementTree.Element("package", xmlns=self.namespace)
        root.append(self.metadata)
        ElementTree.indent(root)
        nuspec = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
        named = {f"{self.text('id')}.nuspec": nuspec, **self.members}
        members = {quote(name): content for name, content in named.items()}
        packaging = {
            "_rels/.rels": render("package.rels", nuspec=next(iter(members))),
            "[Content_Types].xml": render("content_types.xml", names=members),
        }
        file = folder / f"{self.text('id')}.{as_nuget_writes(self.text('version'))}.nupkg"
        write_zip(file, [*packaging.items(), *members.items()])
        return file
