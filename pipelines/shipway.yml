# yaml-language-server: $schema=../docs/pipeline.schema.json
# shipway's own release. Its destination comes from the repository's variables.
schema: 1
configuration: Release
python: "3.11"
abi: pure
smoke:
  - run: shipway explain native-optimized
ci:
  install: .
  lock: ci/shipway.txt
