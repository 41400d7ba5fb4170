{% macro prepare(pythons=none, sdk=true) %}
      - uses: << actions.checkout >>
        with:
          persist-credentials: false
          fetch-depth: 0
          submodules: recursive
{% if lfs %}
          lfs: true
{% endif %}
      - uses: << actions.setup_python >>
        with:
          python-version: << pythons or python | text >>
          allow-prereleases: true
{% if global_json and sdk %}
      - uses: << actions.setup_dotnet >>
        with:
          global-json-file: << global_json | string | text >>
{% endif %}
      - name: Install shipway
        run: python -m pip install{% for _ in ci.install %} "$SHIPWAY_INSTALL_<< loop.index >>"{% endfor +%}
{%- endmacro %}
{% macro download(pattern, path) %}
      - uses: << actions.download >>
        with:
          pattern: << pattern >>
          path: << path >>
{%- endmacro %}
{% macro upload(name, path, always=false) %}
      - uses: << actions.upload >>
        {% if always %}
        if: ${{ !cancelled() }}
        {% endif %}
        with:
          name: << name >>
          path: << path >>
          overwrite: true
          if-no-files-found: << "ignore" if always else "error" >>
{%- endmacro %}
{% macro own_step(step, number, in_matrix=false) %}
      - name: << (step.name or "Step " ~ number ~ " of the project") | text >>
{% if in_matrix %}
        if: contains(matrix.steps, ',<< number >>,')
{% endif %}
{% if step.uses %}
        uses: << step.uses | text >>
{% else %}
        run: << step.run | text >>
{% endif %}
{% for key, values in (("with", step.with_), ("env", step.env)) if values %}
        << key >>:
{% for name, value in values.items() %}
          << name | text >>: << value | text >>
{% endfor %}
{% endfor %}
{% endmacro %}
{% macro check_out_site() %}
      - name: Check the static indexes out
        run: |
          git init --quiet "$SHIPWAY_SITE"
          if git show-ref --verify --quiet "refs/remotes/origin/$SHIPWAY_SITE_BRANCH"; then
            git -C "$SHIPWAY_SITE" fetch --quiet "$PWD" "refs/remotes/origin/$SHIPWAY_SITE_BRANCH"
            git -C "$SHIPWAY_SITE" checkout --quiet FETCH_HEAD
          fi
{%- endmacro %}
{% macro push_site() %}
      - name: Push the static indexes
        env:
          SHIPWAY_GITHUB_TOKEN: ${{ github.token }}
        run: |
          origin="$(git remote get-url origin)"
          cd "$SHIPWAY_SITE"
          git add --all --force
          git diff --cached --quiet || git -c user.name=shipway -c user.email=shipway@localhost commit --quiet -m "Publish"
          # shellcheck disable=SC2016
          helper='!f() { echo username=x-access-token; echo "password=$SHIPWAY_GITHUB_TOKEN"; }; f'
          if git rev-parse --verify --quiet HEAD; then
            git -c credential.helper="$helper" push --quiet "$origin" "HEAD:refs/heads/$SHIPWAY_SITE_BRANCH"
          fi
{%- endmacro %}
{% macro signing_secrets() %}
{% if ci.secrets %}

          # A pull request gets no secret, and builds without signing.
          SHIPWAY_SIGNING: ${{ github.event_name == 'pull_request' && '--no-sign' || '--sign' }}
{%- endif %}
{% for secret in ci.secrets %}

          << secret >>: ${{ github.event_name != 'pull_request' && secrets.<< secret >> || '' }}
{%- endfor %}
{% endmacro %}
{% set signing = ' "$SHIPWAY_SIGNING"' if ci.secrets else "" %}
{% set compiling = stages | map("replace", "matrix", "build") | list %}
{% set builds = compiling + (["nuget"] if dotnet else []) %}
{% set nightly = ' "$SHIPWAY_NIGHTLY"' if delivery.nightly else "" %}
{% set is_tag = "github.event_name == 'push' && github.ref_type == 'tag'" %}
{% set is_home = "github.repository == '" ~ ci.repository ~ "'" if ci.repository else "!github.event.repository.fork" %}
{% set tests = (["gpu"] if has_gpu_job else []) + (["dotnet"] if dotnet_runners else []) %}
<< mark >> Change the pipeline, not this file, then run `shipway ci` again.
name: << name | text >>

on:
  pull_request:
  workflow_dispatch:
  push:
    tags: [<< ci.tags | text >>]
{% if delivery.nightly %}
  schedule:
    - cron: << delivery.nightly.schedule | text >>
{% endif %}

permissions: {}

concurrency:
  group: ${{ github.workflow_ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  SHIPWAY_PIPELINE: << pipeline | text >>
  SHIPWAY_TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
{% if delivery.nightly %}
  SHIPWAY_NIGHTLY: ${{ github.event_name == 'schedule' && '--nightly' || '--no-nightly' }}
{% endif %}
{% if delivery.site %}
  SHIPWAY_SITE: << delivery.site.folder | text >>
  SHIPWAY_SITE_BRANCH: << delivery.site.branch | text >>
{% endif %}
{% for argument in ci.install %}
  SHIPWAY_INSTALL_<< loop.index >>: << argument | text >>
{% endfor %}

jobs:
  plan:
    name: Plan
{% if delivery.nightly %}
    if: ${{ github.event_name != 'schedule' || << is_home >> }}
{% endif %}
    runs-on: << linux >>
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
{% for stage in stages %}
      << stage >>: ${{ steps.plan.outputs.<< stage >> }}
{% endfor %}
      nuget: ${{ steps.plan.outputs.nuget }}
{% if delivery.nightly %}
      needed: ${{ steps.plan.outputs.needed }}
{% endif %}
    steps:
<< prepare() >>
{% if delivery.nightly and delivery.site %}
<< check_out_site() >>
{% endif %}
      - name: Plan
        id: plan
        run: shipway plan "$SHIPWAY_PIPELINE" --matrix github --tag="$SHIPWAY_TAG"<< nightly >> << '>>' >> "$GITHUB_OUTPUT"

{% for stage in stages %}
  << compiling[loop.index0] >>:
    name: ${{ matrix.name }}
    needs: [<< (["plan"] + compiling[:loop.index0]) | join(", ") >>]
{% if delivery.nightly %}
    if: needs.plan.outputs.needed == 'true'
{% endif %}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.<< stage >>) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: << ci.timeout >>
    permissions:
      contents: read
    steps:
<< prepare("${{ matrix.pythons }}") >>
{% for step in ci.before %}
<< own_step(step, loop.index, in_matrix=true) >>
{%- endfor %}
      # Only a pull request restores a cache, so none can reach a release.
      - uses: << actions.cache >> # zizmor: ignore[cache-poisoning]
        if: github.event_name == 'pull_request'
        with:
          path: ${{ runner.temp }}/cibuildwheel
          key: cibuildwheel-${{ matrix.name }}
{% if compiler_cache %}
      - uses: << actions.cache >> # zizmor: ignore[cache-poisoning]
        if: github.event_name == 'pull_request'
        with:
          path: ${{ runner.temp }}/compiled
          key: compiled-${{ matrix.name }}-${{ github.sha }}
          restore-keys: compiled-${{ matrix.name }}-
      - uses: << actions.micromamba >>
        if: github.event_name == 'pull_request'
        with:
          init-shell: none
{% endif %}
{% if emulates %}
      - name: Set up emulation
        if: matrix.emulated
        run: sudo apt-get update && sudo apt-get install -y qemu-user-static binfmt-support
{% endif %}
{% if rust %}
      - name: Set up Rust for another processor
        if: matrix.rustTarget != ''
        env:
          RUST_TARGET: ${{ matrix.rustTarget }}
        run: rustup target add "$RUST_TARGET"
{% endif %}
{% if not loop.first %}
<< download("build-*", "${{ runner.temp }}/builds") >>
{% endif %}
{% if cuda %}
      - uses: << actions.micromamba >>
        if: matrix.micromamba
        with:
          init-shell: none
      - name: Set up CUDA
        if: matrix.cuda != ''
        env:
          CUDA: ${{ matrix.cuda }}
        run: shipway setup-cuda "$CUDA" --provider github
{% endif %}
      - name: Build, check and smoke-test
        env:
          CELLS: ${{ matrix.cells }}
{% if emulates %}
          BUILDER: ${{ matrix.emulated && 'cibuildwheel' || '' }}
{% endif %}
{% if compiler_cache %}
          SHIPWAY_COMPILER_CACHE_DIR: ${{ runner.temp }}/compiled
          SHIPWAY_NO_COMPILER_CACHE: ${{ github.event_name != 'pull_request' && '1' || '' }}
{% endif %}
          CIBW_CACHE_PATH: ${{ runner.temp }}/cibuildwheel<< signing_secrets() >>
        run: shipway build "$SHIPWAY_PIPELINE" --cell "$CELLS" --output dist --trials<< signing >><< nightly >>{% if emulates %} --builder="$BUILDER"{% endif %}{% if not loop.first %} --from "$RUNNER_TEMP/builds"{% endif +%}
<< upload("build-${{ matrix.name }}", "dist", always=true) >>
{% endfor %}
{% if dotnet %}

  nuget:
    name: NuGet packages
    needs: [<< (["plan"] + compiling) | join(", ") >>]
{% if delivery.nightly %}
    if: needs.plan.outputs.needed == 'true'
{% endif %}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
    permissions:
      contents: read
    steps:
<< prepare() >>
{% if stages %}
<< download("build-*", "${{ runner.temp }}/builds") >>
{% endif %}
{% for number in packing_steps %}
<< own_step(ci.before[number - 1], number) >>
{%- endfor %}
      - name: Pack, check and smoke-test
        env:
          CELLS: ${{ needs.plan.outputs.nuget }}<< signing_secrets() >>
        run: shipway build "$SHIPWAY_PIPELINE" --cell "$CELLS"{% if stages %} --from "$RUNNER_TEMP/builds"{% endif %} --output dist<< signing >><< nightly >>
<< upload("nuget", "dist", always=true) >>
{% endif %}
{% if dotnet_runners %}

  dotnet:
    name: NuGet packages on ${{ matrix.name }}
    needs: [<< builds | join(", ") >>]
    strategy:
      fail-fast: false
      matrix:
        include:
{% for runner in dotnet_runners %}
          - {name: << runner >>, runner: << runner >>}
{% endfor %}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: << ci.timeout >>
    permissions:
      contents: read
    steps:
<< prepare() >>
<< download('"{build-*,nuget}"', "${{ runner.temp }}/builds") >>
      - name: Collect
        run: shipway collect "$RUNNER_TEMP/builds" --output dist
      - name: Bind and test where the libraries are native
        run: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --dotnet
<< upload("${{ matrix.runner }}-smoke", "dist/manifest.json", always=true) >>
{% endif %}
{% if has_gpu_job %}

  gpu:
    name: GPU smoke tests
    needs: [<< builds | join(", ") >>]
    runs-on: [<< ci.gpu_runner | map("text") | join(", ") >>]
    timeout-minutes: << ci.timeout >>
    permissions:
      contents: read
    steps:
<< prepare() >>
<< download('"{build-*,nuget}"', "${{ runner.temp }}/builds") >>
      - name: Collect
        run: shipway collect "$RUNNER_TEMP/builds" --output dist
      - name: Run the tests that need a GPU
        run: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --gpu
<< upload("gpu-smoke", "dist/manifest.json", always=true) >>
{% endif %}

  collect:
    name: Collect, gate and rehearse
    needs: [<< (["plan"] + builds + tests) | join(", ") >>]
    # Also after a failed cell, so that the report names what is missing.
    if: ${{ !cancelled() && needs.plan.result == 'success'<< " && needs.plan.outputs.needed == 'true'" if delivery.nightly else "" >> }}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
    permissions:
      contents: read
    steps:
<< prepare() >>
<< download('"{build-*,nuget}"', "${{ runner.temp }}/builds") >>
{% if tests %}
<< download('"*-smoke"', "${{ runner.temp }}/smoke") >>
{% endif %}
      - name: Collect and gate
        run: shipway collect "$RUNNER_TEMP/builds" --output dist --job-summary{% if tests %} --smoke-results "$RUNNER_TEMP/smoke"{% endif +%}
{% if needs_oldest_machine %}
      - uses: << actions.micromamba >>
        with:
          init-shell: none
      - name: Set up the oldest machine
        run: << install_emulators | text >>
{% endif %}
      - name: Rehearse
        run: shipway release "$SHIPWAY_PIPELINE" --dry-run --prebuilt --output dist
<< upload("report", "dist/report.html", always=true) >>
<< upload("release", "dist") >>

  publish:
    name: Publish
    needs: [<< (builds + tests + ["collect"]) | join(", ") >>]
    if: ${{ << "((" ~ is_tag ~ ") || github.event_name == 'schedule')" if delivery.nightly else is_tag >> && << is_home >> }}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
    environment:
{% set environment = ci.environment.name if ci.environment else "release" %}
{% if delivery.nightly %}
      name: << ("${{ github.event_name == 'schedule' && '" ~ delivery.nightly.environment | replace("'", "''") ~ "' || '" ~ environment | replace("'", "''") ~ "' }}") | expression >>
{% else %}
      name: << environment | text >>
{% endif %}
{% if ci.environment and ci.environment.url %}
      url: << ci.environment.url | text >>
{% endif %}
    permissions:
      contents: read
{% if delivery.trusted %}
      id-token: write # for trusted publishing
{% endif %}
    steps:
<< prepare(sdk=false) >>
      - uses: << actions.download >>
        with:
          name: release
          path: dist
      # An earlier attempt's receipt shows which duplicates are ours.
<< download("receipt", "dist") >>
{% if delivery.site %}
<< check_out_site() >>
{% endif %}
      - name: Publish
        env:
{% if delivery.takes_address_from_variables %}
          TWINE_REPOSITORY_URL: ${{ vars.TWINE_REPOSITORY_URL }}
          SHIPWAY_INDEX_URL: ${{ vars.SHIPWAY_INDEX_URL }}
{% endif %}
          TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
          TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
{% for secret in delivery.variant_secrets %}
          << secret >>: ${{ secrets.<< secret >> }}
{% endfor %}
{% if dotnet %}
          SHIPWAY_NUGET_SOURCE: ${{ vars.SHIPWAY_NUGET_SOURCE }}
          NUGET_API_KEY: ${{ secrets.NUGET_API_KEY }}
{% endif %}
        run: shipway publish dist --tag="$SHIPWAY_TAG"<< " --only uploads" if delivery.writes_to_repository else "" >><< " --wait 1800" if delivery.github_release else "" >>
<< upload("receipt", "dist/receipt.json", always=true) >>
{% if delivery.writes_to_repository %}

  repository:
    name: << "GitHub release" if delivery.github_release else "Static indexes" >>
    needs: [publish]
{% if delivery.nightly and not delivery.site %}
    if: github.event_name != 'schedule'
{% endif %}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
    permissions:
      contents: write # no other job may
    steps:
<< prepare(sdk=false) >>
      - uses: << actions.download >>
        with:
          name: release
          path: dist
<< download("receipt", "dist") >>
{% if delivery.site %}
<< check_out_site() >>
      - name: Add to the static indexes
        run: shipway publish dist --tag="$SHIPWAY_TAG" --only static-indexes
<< push_site() >>
{% endif %}
{% if delivery.github_release %}
      - name: Create the release
        if: github.event_name != 'schedule'
        env:
          SHIPWAY_GITHUB_TOKEN: ${{ github.token }}
        run: shipway publish dist --tag="$SHIPWAY_TAG" --only github-release
{% if delivery.links_to_assets %}
<< push_site() >>
{% endif %}
{% endif %}
<< upload("receipt", "dist/receipt.json") >>
{% endif %}
