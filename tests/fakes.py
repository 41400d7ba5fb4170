"""Facts and destinations that are built by hand, for the quick tests."""

from pathlib import Path

from shipway.inspect.facts import Artifact, Binary, Linkage, Metadata, NativeCode, Need
from shipway.inspect.names import NameTable
from shipway.publish.destination import Destination, DuplicateError, Presence, Upload
from shipway.rules.gate import GateOptions, judge

SYSTEMS = {"elf": "linux", "pe": "windows", "macho": "macos"}


def binary(path="demo/a.so", format="elf", arch="x86_64", needs=(), exports=(), imports=(), linkage=None, **facts):
    own = Linkage(
        tuple(map(Need, needs)),
        exports=NameTable.of(exports),
        imports=NameTable.of(imports),
        modules=tuple(name.removeprefix("PyInit_") for name in exports if name.startswith("PyInit_")),
        **linkage or {},
    )
    facts = {"kind": "library", "native": NativeCode("optimized", "by hand")} | facts
    return Binary(path, format, arch, size=1, os=SYSTEMS[format], linkage=own, **facts)


def wheel_facts(*binaries, tag="manylinux_2_17_x86_64", name="demo", version="1.0", requires=(), python="cp311-cp311"):
    stem = f"{name.replace('-', '_')}-{version}"
    members = (*(b.path for b in binaries), *(f"{stem}.dist-info/{file}" for file in ("METADATA", "WHEEL", "RECORD")))
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {r}" for r in requires),
    ]
    metadata = Metadata(name, version, (tag,), tuple(requires), source="\n".join(lines).encode())
    return Artifact(Path(f"{stem}-{python}-{tag}.whl"), "wheel", 1, metadata, members, binaries)


def nuget_facts(*binaries, name="Demo", version="1.0.0"):
    members = tuple(b.path for b in binaries)
    return Artifact(Path(f"{name}.{version}.nupkg"), "nuget", 1, Metadata(name, version), members, binaries)


def severities(rule, *artifacts, **options):
    return [finding.severity for finding in judge(artifacts, GateOptions(**options)).findings if finding.rule == rule]


def upload(folder, name, kind="wheel", project="demo", requires=(), size=1):
    (folder / name).write_bytes(bytes(size))
    return Upload(folder / name, kind, name, f"hash of {name}", project, "1.0", tuple(requires))


class FakeDestination(Destination):
    """Holds hashes by file name. `replies` are for the next uploads: an exception to raise, or None to go on."""

    ecosystem, address, is_local = "python", "fake", True

    def __init__(self, held=(), replies=()):
        self.held, self.replies, self.sent, self.hidden = dict(held), list(replies), [], set()

    def connect(self):
        pass

    def published(self, project):
        return []

    def presence(self, uploads):
        visible = {name: value for name, value in self.held.items() if name not in self.hidden}
        found = {u: visible.get(u.file.name) for u in uploads}
        return {
            u: {None: Presence.ABSENT, u.sha256: Presence.SAME}.get(v, Presence.DIFFERENT) for u, v in found.items()
        }

    def upload(self, upload):
        self.sent.append(upload.file.name)
        if self.replies and (reply := self.replies.pop(0)):
            raise reply
        if upload.file.name in self.held:
            raise DuplicateError("409 it exists")
        self.held[upload.file.name] = upload.sha256
