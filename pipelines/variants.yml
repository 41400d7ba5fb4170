# yaml-language-server: $schema=../docs/pipeline.schema.json
# The sample as wheel variants: one name, and uv chooses by the machine. The GPU build also goes out as sample-gpu.
schema: 1
project: ../packaging/sample
configuration: Release
python: "3.11"
platforms: [linux-x86_64]
variants:
  cpu: {}
  v3:
    label: v3
    baseline: x86-64-v3
    environment: {CFLAGS: -march=x86-64-v3}
    publish: &own {pypi: {repository: ./site}}
  gpu:
    accelerator: cuda
    architectures: [80, 90]
    cmake: {SAMPLE_CUDA: ON}
  cuda: {copy-of: gpu, label: cuda, publish: *own}
smoke:
  - run: python -m sample.selftest
