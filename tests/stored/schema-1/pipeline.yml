# Every setting of schema 1, for a copy of the sample.
schema: 1
project: ../packaging/sample
name: sample
configuration: RelWithDebInfo
python: [3.11, 3.12]
abi: abi3
platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64]
builder: auto
cmake: {EVERYWHERE: ON}
environment: {MODE: stored}
config-settings: {build.verbose: "true"}
variants:
  cpu:
  cu13:
    name: "{name}-{variant}"
    accelerator: cuda
    architectures: [80, 90-virtual]
    cuda: 13.1
    platforms: [linux-x86_64, macos-arm64]
    dependencies: [packaging>=24]
    cmake: {SAMPLE_CUDA: ON}
    environment: {MODE: gpu}
    config-settings: {logging.level: INFO}
exclude:
  - {variant: cpu, platform: linux-aarch64, python: "3.*", reason: No runner}
overrides:
  - {variant: cu13, platform: linux-*, builder: host, runner: [self-hosted, large], image: own-image, cmake: {BIG: 1}}
sdist: true
symbols: beside
dotnet: {project: dotnet/Sample/Sample.csproj, natives: "*samplecore*", name: Stored.Sample}
smoke:
  - {run: "python -m sample.selftest --level {level}", with: {level: [0, 2]}, platform: linux-*, timeout: 60}
  - {run: python -m sample.selftest --device 0, gpu: true}
  - {dotnet: dotnet/SelfTest/Program.cs, arguments: "2", platform: linux-*}
exports:
  - {library: "*samplecore*", symbols: sample_create, variant: cpu}
external: libvendor*
waivers:
  - {rule: native-exports, symbol: "*_CUDA", path: "*", variant: cpu, reason: GPU only, expires: 2099-06-30}
sign:
  binaries: [python, -c, pass, "{file}"]
  binary-names: "*.dll"
  packages: [python, -c, pass, "{file}"]
  package-names: "*.nupkg"
publish:
  pypi: {repository: "https://index.example/upload/", index: "https://index.example/simple/", max-file-size: 100MiB, pypi-rules: true}
  nuget: {source: "https://feed.example/v3/index.json", max-file-size: 250MiB}
ci: {install: ., gpu-runner: gpu, secrets: SIGNING_PASSWORD, tags: v*, timeout: 90}
