{% macro access(job, contents="read", id_token=false) %}
{% set own = ci.job(job) %}
    permissions:
      contents: << contents >><< " # no other job may" if contents == "write" else "" >>
{% if job == "repository" and delivery.site %}
      pages: write # to ask for a build
{% endif %}
{% if id_token or own.id_token %}
      id-token: write # for << "trusted publishing" if id_token else "the project's own steps" >>
{% endif %}
<< variables(own.env) ->>
{% endmacro %}
{% macro variables(given) %}
{% if given %}
    env:
{% for name, value in given.items() %}
      << name | text >>: << value | secret_text >>
{% endfor %}
{% endif %}
{% endmacro %}
{% macro own_steps(steps) %}
{% for step in steps %}
<< own_step(step, loop.index) >>
{%- endfor %}
{% endmacro %}
{% macro check_out() %}
      - uses: << actions.checkout >>
        with:
          persist-credentials: false
          fetch-depth: 0
          submodules: recursive
{% for name, value in ci.checkout.items() %}
          << name >>: << value | secret_text | replace("|| ''", "|| github.token" if name == "token" else "|| ''") >>
{% endfor %}
{% if lfs %}
          lfs: true
{% endif %}
{% endmacro %}
{% macro prepare(job, pythons=none) %}
{% set publishes = job in ("publish", "repository") %}
<< check_out() >>      - uses: << actions.setup_python >>
        with:
          python-version: << pythons or python | text >>
          allow-prereleases: true
{% if global_json and not publishes %}
      - uses: << actions.setup_dotnet >>
        with:
          global-json-file: << global_json | string | text >>
{% endif %}
<< own_steps(ci.job(job).before) >>      - name: Install shipway
{% if lock_files %}
        run: |
          python -m pip install --require-hashes --no-deps<< " --only-binary :all:" if publishes else "" >> -r "$SHIPWAY_<< "PUBLISH_" if publishes else "" >>LOCK"
{%- for entry in ci.install %}{% if entry in from_source +%}
          python -m pip install --no-deps --no-build-isolation "$SHIPWAY_INSTALL_<< loop.index >>"
{%- endif %}{% endfor %}
{% else %}
        run: python -m pip install{% for _ in ci.install %} "$SHIPWAY_INSTALL_<< loop.index >>"{% endfor %}
{% endif %}
{% endmacro %}
{% macro download(pattern, path) %}
      - uses: << actions.download >>
        with:
          pattern: << pattern >>
          path: << path >>
{%- endmacro %}
{# An artifact that another job has replaced has another id. #}
{% macro download_release() %}
      - uses: << actions.download >>
        with:
          artifact-ids: ${{ needs.collect.outputs.release }}
          path: dist
{%- endmacro %}
{% macro upload(name, path, always=false, id=none) %}
      - uses: << actions.upload >>
        {% if id %}
        id: << id >>
        {% endif %}
        {% if always %}
        if: ${{ always() }}
        {% endif %}
        with:
          name: << name >>
          path: << path >>
          overwrite: true
          if-no-files-found: << "ignore" if always else "error" >>
{%- endmacro %}
{% macro own_step(step, number, in_matrix=false) %}
      - name: << (step.name or "Step " ~ number ~ " of the project") | text >>
{% set conditions = (["contains(matrix.steps, '," ~ number ~ ",')"] if in_matrix else []) + ([is_trusted] if step.takes_secrets else []) %}
{% if conditions %}
        if: << conditions | join(" && ") >>
{% endif %}
{% if step.uses %}
        uses: << step.uses | text >>
{% else %}
        run: << step.run | text >>
{% endif %}
{% for key, values in (("with", step.with_), ("env", step.env)) if values %}
        << key >>:
{% for name, value in values.items() %}
          << name | text >>: << value | secret_text >>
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
{% macro addresses(heading=false) %}
{% set names = (["TWINE_REPOSITORY_URL", "SHIPWAY_INDEX_URL"] if delivery.takes_address_from_variables else []) + (["SHIPWAY_NUGET_SOURCE"] if dotnet else []) %}
{% if heading and names %}
        env:
{% endif %}
{% for name in names %}
          << name >>: ${{ vars.<< name >> || env.<< name >> }}
{% endfor %}
{% endmacro %}
{% macro signing_secrets() %}
{% if ci.secrets %}

          # A pull request gets no secret, and builds without signing.
          SHIPWAY_SIGNING: ${{ github.event_name == 'pull_request' && '--no-sign' || '--sign' }}
{%- endif %}
{% for secret in ci.secrets %}

          << secret >>: ${{ github.event_name != 'pull_request' && secrets.<< secret >> || '' }}
{%- endfor %}
{% endmacro %}
{% set test_results = "dist/manifest.json\ndist/report.html\ndist/logs" | text %}
{% set signing = ' "$SHIPWAY_SIGNING"' if ci.secrets else "" %}
{% set compiling = stages | map("replace", "matrix", "build") | list %}
{% set builds = compiling + (["nuget"] if dotnet else []) %}
{% set nightly = ' "$SHIPWAY_NIGHTLY"' if delivery.nightly else "" %}
{% set on = ci.triggers %}
{% set event = {"tag": "push", "github-release": "release", "manual": "workflow_dispatch"}[on.publish] %}
{% set is_tag = "github.event_name == '" ~ event ~ "' && github.ref_type == 'tag'" %}
{% set schedule = delivery.nightly.schedule if delivery.nightly else on.schedule %}
{% set is_addition = "inputs.add-to-release" %}
{# A job is skipped when a release lacks none of its packages, and that must not stop the jobs after it. #}
{% set nothing_failed = "!cancelled() && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled')" %}
{% set is_needed = nothing_failed ~ " && needs.plan.outputs.needed == 'true'" %}
{% set is_home = "github.repository == '" ~ ci.repository ~ "'" if ci.repository else "!github.event.repository.fork" %}
{% set tests = (["gpu"] if has_gpu_job else []) + (["dotnet"] if dotnet_runners else []) %}
<< mark >> Change the pipeline, not this file, then run `shipway ci` again.
name: << name | text >>

on:
{% if on.pull_requests != () %}
  pull_request:
{% for key, patterns in (("branches", on.pull_requests), ("paths", on.paths)) if patterns %}
    << key >>: [<< patterns | map("expression") | join(", ") >>]
{% endfor %}
{% endif %}
{% if on.merge_queue %}
  merge_group:
{% endif %}
  workflow_dispatch:
    inputs:
      add-to-release:
        description: The tag of a published release that gets the packages it lacks. Leave it empty to rehearse.
        type: string
        default: ""
{% if event == "release" %}
  release:
    types: [published]
    # tags: [<< ci.tags | text >>]
{% endif %}
{% if event == "push" or on.pushes %}
  push:
{% if event == "push" %}
    tags: [<< ci.tags | text >>]
{% endif %}
{% if on.pushes %}
    branches: [<< on.pushes | map("expression") | join(", ") >>]
{% endif %}
{% endif %}
{% if schedule %}
  schedule:
    - cron: << schedule | text >>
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
  SHIPWAY_TAG: ${{ << is_addition >> || github.ref_type == 'tag' && github.ref_name || '' }}
  SHIPWAY_ADD_TO: ${{ << is_addition >> }}
{% if lock_files %}
  SHIPWAY_LOCK: << lock_files[0] | text >>
  SHIPWAY_PUBLISH_LOCK: << lock_files[1] | text >>
{% endif %}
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
{% set conditions = (["github.event_name != 'schedule' || " ~ is_home] if schedule else []) + (["github.event_name != 'release' || startsWith(github.ref_name, '" ~ ci.tags[:-1] ~ "')"] if event == "release" else []) %}
{% if conditions %}
    if: ${{ << conditions[0] if conditions | length == 1 else "(" ~ conditions | join(") && (") ~ ")" >> }}
{% endif %}
    runs-on: << linux >>
    timeout-minutes: 15
<< access("plan") >>    outputs:
{% for stage in stages %}
      << stage >>: ${{ steps.plan.outputs.<< stage >> }}
{% endfor %}
      nuget: ${{ steps.plan.outputs.nuget }}
      needed: ${{ steps.plan.outputs.needed }}
      stages: ${{ steps.plan.outputs.stages }}
    steps:
<< prepare("plan") >>
{% if delivery.site %}
<< check_out_site() >>
{% endif %}
      - name: Fetch what is published
        if: << is_addition >>
<< addresses(heading=true) >>        run: shipway fetch "$SHIPWAY_PIPELINE" --tag="$SHIPWAY_ADD_TO" --output "$RUNNER_TEMP/published"
      - name: Plan
        id: plan
        run: shipway plan "$SHIPWAY_PIPELINE" --matrix github --tag="$SHIPWAY_TAG" --from="${SHIPWAY_ADD_TO:+$RUNNER_TEMP/published}"<< nightly >> << '>>' >> "$GITHUB_OUTPUT"
      - uses: << actions.upload >>
        if: << is_addition >>
        with:
          name: build-published
          path: ${{ runner.temp }}/published
          overwrite: true
          if-no-files-found: error
<< own_steps(ci.job("plan").after) >>
{% for stage in stages %}
  << compiling[loop.index0] >>:
    name: ${{ matrix.name }}
    needs: [<< (["plan"] + compiling[:loop.index0]) | join(", ") >>]
    if: ${{ << nothing_failed >> && contains(needs.plan.outputs.stages, ',<< stage >>,') }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.<< stage >>) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: << ci.timeout >>
<< access("build") >>    steps:
<< prepare("build", "${{ matrix.pythons }}") >>
{% for step in ci.before %}
<< own_step(step, loop.index, in_matrix=true) >>
{%- endfor %}
      # A cache whose folder does not exist cannot be saved.
      - name: Make the caches' folders
        if: matrix.compiles
        run: mkdir -p "$RUNNER_TEMP/cibuildwheel" "$RUNNER_TEMP/compiled"
      # Only a pull request restores a cache, so none can reach a release.
      - uses: << actions.cache >> # zizmor: ignore[cache-poisoning]
        if: github.event_name == 'pull_request' && matrix.compiles
        with:
          path: ${{ runner.temp }}/cibuildwheel
          key: cibuildwheel-${{ matrix.name }}
{% if compiler_cache %}
      - uses: << actions.cache >> # zizmor: ignore[cache-poisoning]
        if: github.event_name == 'pull_request' && matrix.compiles
        with:
          path: ${{ runner.temp }}/compiled
          key: compiled-${{ matrix.name }}-${{ github.sha }}
          restore-keys: compiled-${{ matrix.name }}-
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
{% endif %}
          # Nothing from an earlier run's cache is published.
          CACHE: ${{ github.event_name == 'pull_request' && '--cache' || '--no-cache' }}
          CIBW_CACHE_PATH: ${{ runner.temp }}/cibuildwheel<< signing_secrets() >>
        run: shipway build "$SHIPWAY_PIPELINE" --cell "$CELLS" --output dist --trials "$CACHE" --add-to="$SHIPWAY_ADD_TO"<< signing >><< nightly >>{% if emulates %} --builder="$BUILDER"{% endif %}{% if not loop.first %} --from "$RUNNER_TEMP/builds"{% endif +%}
<< upload("build-${{ matrix.name }}", "dist", always=true) >>
<< own_steps(ci.job("build").after) ->>
{% endfor %}
{% if dotnet %}

  nuget:
    name: NuGet packages
    needs: [<< (["plan"] + compiling) | join(", ") >>]
    if: ${{ << nothing_failed >> && needs.plan.outputs.nuget != '' }}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
<< access("nuget") >>    steps:
<< prepare("nuget") >>
<< download("build-*", "${{ runner.temp }}/builds") >>
{% for number in packing_steps %}
<< own_step(ci.before[number - 1], number) >>
{%- endfor %}
      - name: Pack, check and smoke-test
        env:
          CELLS: ${{ needs.plan.outputs.nuget }}<< signing_secrets() >>
        run: shipway build "$SHIPWAY_PIPELINE" --cell "$CELLS" {% if stages %}--from "$RUNNER_TEMP/builds"{% else %}${SHIPWAY_ADD_TO:+--from "$RUNNER_TEMP/builds"}{% endif %} --output dist --no-cache --add-to="$SHIPWAY_ADD_TO"<< signing >><< nightly >>
<< upload("nuget", "dist", always=true) >>
<< own_steps(ci.job("nuget").after) ->>
{% endif %}
{% if dotnet_runners %}

  dotnet:
    name: NuGet packages on ${{ matrix.name }}
    needs: [<< (["plan"] + builds) | join(", ") >>]
    if: ${{ << is_needed >> }}
    strategy:
      fail-fast: false
      matrix:
        include:
{% for runner in dotnet_runners %}
          - {name: << runner >>, runner: << runner >>}
{% endfor %}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: << ci.timeout >>
<< access("dotnet") >>    steps:
<< prepare("dotnet") >>
<< download('"{build-*,nuget}"', "${{ runner.temp }}/builds") >>
      - name: Collect
        run: shipway collect "$RUNNER_TEMP/builds" --output dist
      - name: Bind and test where the libraries are native
        run: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --dotnet
<< upload("${{ matrix.runner }}-smoke", test_results, always=true) >>
<< own_steps(ci.job("dotnet").after) ->>
{% endif %}
{% if has_gpu_job %}

  gpu:
    name: GPU smoke tests
    needs: [<< (["plan"] + builds) | join(", ") >>]
    if: ${{ << is_needed >> }}
    runs-on: [<< ci.gpu_runner | map("text") | join(", ") >>]
    timeout-minutes: << ci.timeout >>
<< access("gpu") >>    steps:
<< prepare("gpu") >>
<< download('"{build-*,nuget}"', "${{ runner.temp }}/builds") >>
      - name: Collect
        run: shipway collect "$RUNNER_TEMP/builds" --output dist
      - name: Run the tests that need a GPU
        run: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --gpu
<< upload("gpu-smoke", test_results, always=true) >>
<< own_steps(ci.job("gpu").after) ->>
{% endif %}

  collect:
    name: Collect, gate and rehearse
    needs: [<< (["plan"] + builds + tests) | join(", ") >>]
    # Also after a failed cell, so that the report names what is missing.
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.needed == 'true' }}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
<< access("collect") >>    outputs:
      release: ${{ steps.release.outputs.artifact-id }}
    steps:
<< prepare("collect") >>
<< download('"{build-*,nuget}"', "${{ runner.temp }}/builds") >>
{% if tests %}
<< download('"*-smoke"', "${{ runner.temp }}/smoke") >>
{% endif %}
      - name: Collect and gate
        run: shipway collect "$RUNNER_TEMP/builds" --output dist --report markdown="$RUNNER_TEMP/report/summary.md"{% if tests %} --smoke-results "$RUNNER_TEMP/smoke"{% endif +%}
{% if needs_oldest_machine %}
      - name: Set up the oldest machine
        run: << install_emulators | text >>
{% endif %}
      - name: Rehearse
        run: shipway release "$SHIPWAY_PIPELINE" --dry-run --prebuilt --output dist --report markdown="$RUNNER_TEMP/report/summary.md"
<< upload("release", "dist", id="release") >>
<< own_steps(ci.job("collect").after) >>      - name: Write the summary
        if: ${{ always() }}
        env:
          REPORT: ${{ runner.temp }}/report
          FAILED: ${{ job.status != 'success' || contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled') }}
        run: |
          {%+ filter indent(10) %}{% include "last_word.sh" %}{% endfilter %}
          cat "$REPORT/summary.md" << '>>' >> "$GITHUB_STEP_SUMMARY"
<< upload("report", "${{ runner.temp }}/report", always=true) >>
{% for id, job in extra_jobs.items() %}
{% set has_packages = job.needs != "plan" %}
{% set needs = ["plan"] + (["collect"] if has_packages else []) + (["publish"] if job.needs == "publish" else []) %}

  << id >>:
    name: << id.removeprefix("extra_") | replace("_", "-") | text >>
    needs: [<< needs | join(", ") >>]
    if: ${{ !cancelled() && needs.plan.outputs.needed == 'true'{% for need in needs %} && needs.<< need >>.result == 'success'{% endfor %} }}
    permissions:
      contents: read
{% if job.workflow %}
    uses: << job.workflow | text >>
{% if job.with_ %}
    with:
{% for key, value in job.with_.items() %}
      << key | text >>: << value if value in ("true", "false", value | int | string) else value | text >>
{% endfor %}
{% endif %}
{% if job.secrets %}
    secrets:
{% for secret in job.secrets %}
      << secret | text >>: ${{ secrets.<< secret >> }}
{% endfor %}
{% endif %}
{% else %}
    strategy:
      fail-fast: false
      matrix:
        include:
{% for labels in job.runners or [[linux]] %}
          - runner: [<< labels | map("text") | join(", ") >>]
{% endfor %}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: << ci.timeout >>
<< variables(job.env) >>    steps:
<< check_out() ->>
{% if has_packages %}
<< download_release() >>
{% endif %}
<< own_steps(job.steps) ->>
{% endif %}
{% endfor %}

  publish:
    name: Publish
    needs: [<< (builds + tests + ["collect"] + awaited) | join(", ") >>]
    if: ${{ << nothing_failed >> && {% for need in ["collect"] + awaited %}needs.<< need >>.result == 'success' && {% endfor %}<< is_home >> && (<< is_tag >> || << is_addition >> != ''<< " || github.event_name == 'schedule'" if delivery.nightly else "" >>) }}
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
<< access("publish", id_token=delivery.trusted or delivery.nuget_accounts) >>    steps:
<< prepare("publish") >>
<< download_release() >>
      # An earlier attempt's receipt shows which duplicates are ours.
<< download("receipt", "dist") >>
{% if delivery.site %}
<< check_out_site() >>
{% endif %}
{% for kind, account in delivery.nuget_accounts.items() %}
      - name: Get a short-lived NuGet key
        id: << kind >>-key
        if: github.event_name << "==" if kind == "nightly" else "!=" >> 'schedule'
        uses: << actions.nuget_login >>
        with:
          user: << account | text >>
{% endfor %}
      # A variable that an earlier step of the project has set counts if there is no secret of its name.
      - name: Publish
        env:
<< addresses() ->>
{% for secret in ["TWINE_USERNAME", "TWINE_PASSWORD"] + delivery.variant_secrets + (["NUGET_USERNAME", "NUGET_PASSWORD"] if dotnet else []) %}
          << secret >>: ${{ secrets.<< secret >> || env.<< secret >> }}
{% endfor %}
{% if dotnet %}
          NUGET_API_KEY: ${{ {% for kind in delivery.nuget_accounts %}steps.<< kind >>-key.outputs.NUGET_API_KEY || {% endfor %}secrets.NUGET_API_KEY || env.NUGET_API_KEY }}
{% endif %}
        run: shipway publish dist --tag="$SHIPWAY_TAG"<< " --only uploads" if delivery.writes_to_repository else "" >>
<< upload("receipt", "dist/receipt.json", always=true) >>
<< own_steps(ci.job("publish").after) ->>
{% if delivery.writes_to_repository %}

  repository:
    name: << "GitHub release" if delivery.github_release else "Static indexes" >>
    needs: [collect, publish]
    if: ${{ !cancelled() && needs.publish.result == 'success'<< " && github.event_name != 'schedule'" if delivery.nightly and not delivery.site else "" >> }}
    runs-on: << linux >>
    timeout-minutes: << ci.timeout >>
<< access("repository", contents="write") >>    steps:
<< prepare("repository") >>
<< download_release() >>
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
{% if delivery.site %}
      # GitHub does not promise to build a site for a push that was made with the job's token.
      - name: Ask GitHub Pages for a build
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          pages="repos/$GITHUB_REPOSITORY/pages"
          if [[ "$(gh api "$pages" --jq '.build_type + " " + .source.branch')" == "legacy $SHIPWAY_SITE_BRANCH" ]]; then
            gh api --method POST "$pages/builds"
          else
            echo "::notice::No build was asked for, as GitHub Pages was not found to serve $SHIPWAY_SITE_BRANCH."
          fi
{% endif %}
<< own_steps(ci.job("repository").after) ->>
{% endif %}
