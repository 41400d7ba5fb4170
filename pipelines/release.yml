# yaml-language-server: $schema=../docs/pipeline.schema.json
schema: 1
project: ../packaging/sample
configuration: Release
python: ["3.11", "3.12"]
platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64, macos-x86_64]
variants:
  cpu: {}
  gpu:
    accelerator: cuda
    architectures: [80, 90]
    platforms: [linux-x86_64, windows-x86_64, macos-arm64]
    cmake: {SAMPLE_CUDA: ON}
dotnet:
  project: dotnet/Sample/Sample.csproj
  natives: ["*samplecore*"]
smoke:
  - run: python -m sample.selftest --level {level}
    with: {level: [0, 2]}
  - run: python -m sample.selftest --device 0
    gpu: true
  - dotnet: dotnet/SelfTest/Program.cs
    arguments: "{level}"
    with: {level: [0, 2]}
pgo: python -m sample.benchmark --seed 1
benchmarks: python -m sample.benchmark --seed 2
ci:
  install: .
  tags: sample-v*
