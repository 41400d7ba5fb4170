name: shipway check
description: Prove that the wheels and NuGet packages in a folder are optimized and fit to ship.

inputs:
  path:
    description: The folder, or one package.
    default: dist
  pipeline:
    description: A pipeline file, whose rules and waivers then apply too.
    default: ""
  waivers:
    description: A YAML file of waivers.
    default: ""
  strict:
    description: Whether an unknown verdict fails.
    default: "false"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      id: python
      with:
        python-version: "3.12"
        update-environment: false
    - name: Check
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.path }}
        PIPELINE: ${{ inputs.pipeline }}
        WAIVERS: ${{ inputs.waivers }}
        STRICT: ${{ inputs.strict }}
      run: |
        # shipway comes from this action's own commit, and all else by the hashes that the commit holds.
        home="$GITHUB_ACTION_PATH/../../.."
        install=("$PYTHON" -P -m pip install --quiet --no-deps --target "$RUNNER_TEMP/shipway")
        "${install[@]}" --require-hashes -r "$home/ci/shipway.txt"
        PYTHONPATH="$RUNNER_TEMP/shipway" "${install[@]}" --no-build-isolation "$home"
        options=(--format github)
        if [ -n "$PIPELINE" ]; then options+=("--pipeline=$PIPELINE"); fi
        if [ -n "$WAIVERS" ]; then options+=("--waivers=$WAIVERS"); fi
        if [ "$STRICT" = true ]; then options+=(--strict); fi
        PYTHONPATH="$RUNNER_TEMP/shipway" "$PYTHON" -P -m shipway check "${options[@]}" -- "$PACKAGES"
