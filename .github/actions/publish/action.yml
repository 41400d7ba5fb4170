name: shipway publish
description: Check, try and compare the wheels, sdists and NuGet packages in a folder, and only then upload them.

inputs:
  path:
    description: The folder, or one package.
    default: dist
  repository-url:
    description: The upload URL of a Python index, or "testpypi". The default is twine's, which is PyPI.
    default: ""
  nuget-source:
    description: The feed for NuGet packages. Its key comes from the variable NUGET_API_KEY.
    default: ""
  pipeline:
    description: A pipeline file, whose rules, tests, waivers and destinations then apply, and whose cells are required.
    default: ""
  waivers:
    description: A YAML file of waivers.
    default: ""
  skip:
    description: The trials to leave out, separated by spaces.
    default: ""
  skip-existing:
    description: Whether a file is left out if its name is published with other bytes.
    default: "false"
  attestations:
    description: Whether the files are attested under trusted publishing.
    default: "true"
  dry-run:
    description: Whether to stop before the upload.
    default: "false"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      id: python
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install shipway
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # shipway comes from this action's own commit, and all else by the hashes that the commit holds.
        # The second lock file has pypi-attestations, which keeps an environment of its own.
        home="$GITHUB_ACTION_PATH/../../.."
        if [ "$RUNNER_OS" = Windows ]; then scripts=Scripts; else scripts=bin; fi
        for name in shipway shipway-publish; do
          "$PYTHON" -P -m venv "$RUNNER_TEMP/$name-environment"
          "$RUNNER_TEMP/$name-environment/$scripts/python" -P -m pip install --quiet --no-deps --require-hashes -r "$home/ci/$name.txt"
        done
        "$RUNNER_TEMP/shipway-environment/$scripts/python" -P -m pip install --quiet --no-deps --no-build-isolation "$home"
    - name: Publish
      shell: bash
      env:
        PACKAGES: ${{ inputs.path }}
        REPOSITORY: ${{ inputs.repository-url }}
        NUGET_SOURCE: ${{ inputs.nuget-source }}
        PIPELINE: ${{ inputs.pipeline }}
        WAIVERS: ${{ inputs.waivers }}
        SKIP: ${{ inputs.skip }}
        SKIP_EXISTING: ${{ inputs.skip-existing }}
        ATTESTATIONS: ${{ inputs.attestations }}
        DRY_RUN: ${{ inputs.dry-run }}
      run: |
        if [ "$RUNNER_OS" = Windows ]; then scripts=Scripts; else scripts=bin; fi
        PATH="$PATH:$(cd "$RUNNER_TEMP/shipway-publish-environment/$scripts" && pwd)"
        options=()
        if [ -n "$REPOSITORY" ]; then options+=("--repository-url=$REPOSITORY"); fi
        if [ -n "$NUGET_SOURCE" ]; then options+=("--nuget-source=$NUGET_SOURCE"); fi
        if [ -n "$PIPELINE" ]; then options+=("--pipeline=$PIPELINE"); fi
        if [ -n "$WAIVERS" ]; then options+=("--waivers=$WAIVERS"); fi
        for trial in $SKIP; do options+=("--skip=$trial"); done
        if [ "$SKIP_EXISTING" = true ]; then options+=(--skip-existing); fi
        if [ "$ATTESTATIONS" = false ]; then options+=(--no-attestations); fi
        # Only "false" uploads, so that a mistyped value cannot publish.
        if [ "$DRY_RUN" != false ]; then options+=(--dry-run); fi
        "$RUNNER_TEMP/shipway-environment/$scripts/python" -P -m shipway publish "${options[@]}" -- "$PACKAGES"
