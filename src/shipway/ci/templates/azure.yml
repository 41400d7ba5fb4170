{% macro prepare(sdk=true) %}
      - checkout: self
        fetchDepth: "0"
        fetchTags: "true"
        submodules: recursive
{% if lfs %}
        lfs: "true"
{% endif %}
        persistCredentials: "false"
      - task: UsePythonVersion@0
        inputs:
          versionSpec: << python | text >>
{% if global_json and sdk %}
      - task: UseDotNet@2
        inputs:
          useGlobalJson: "true"
          workingDirectory: << global_json.parent | string | text >>
{% endif %}
      - bash: python -m pip install{% for _ in ci.install %} "$SHIPWAY_INSTALL_<< loop.index >>"{% endfor +%}
        displayName: Install shipway
{%- endmacro %}
{% macro download(patterns, folder) %}
      - task: DownloadPipelineArtifact@2
        inputs:
          itemPattern: << patterns | join("\n") | text >>
          targetPath: $(Agent.TempDirectory)/<< folder >>
{%- endmacro %}
{% macro own_step(step, number, in_matrix=false) %}
      - bash: << step.run | text >>
        displayName: << (step.name or "Step " ~ number ~ " of the project") | text >>
{% if in_matrix %}
        condition: and(succeeded(), contains(variables['ownSteps'], ',<< number >>,'))
{% endif %}
{% if step.env %}
        env:
{% for name, value in step.env.items() %}
          << name | text >>: << value | text >>
{% endfor %}
{% endif %}
{% endmacro %}
{% macro signing_secrets() %}
{% if ci.secrets %}

          # A pull request gets no secret, and builds without signing.
          ${{ if eq(variables['Build.Reason'], 'PullRequest') }}:
            SHIPWAY_SIGNING: --no-sign
          ${{ else }}:
            SHIPWAY_SIGNING: --sign
{%- endif %}
{% for secret in ci.secrets %}

            << secret >>: $(<< secret >>)
{%- endfor %}
{% endmacro %}
{% macro keep_logs(name) %}
      - publish: dist/logs
        artifact: logs-<< name >>-$(System.JobAttempt)
        condition: failed()
{%- endmacro %}
{% set signing = ' "$SHIPWAY_SIGNING"' if ci.secrets else "" %}
{% set compiling = stages | map("replace", "matrix", "build") | list %}
{% set builds = compiling + (["nuget"] if dotnet else []) %}
{% set nightly = ' "$SHIPWAY_NIGHTLY"' if delivery.nightly else "" %}
{% set is_needed = "eq(dependencies.plan.outputs['plan.needed'], 'true')" %}
{% set tests = (["gpu"] if has_gpu_job else []) + (["dotnet"] if dotnet_runners else []) %}
<< mark >> Change the pipeline, not this file, then run `shipway ci` again.
trigger:
  tags:
    include: [<< ci.tags | text >>]

pr:
  branches:
    include: ["*"]
{% if delivery.nightly %}
schedules:
  - cron: << delivery.nightly.schedule | text >>
    branches:
      include: [<< delivery.nightly.branch | text >>]
{% endif %}

variables:
  CI: "true"
  SHIPWAY_PIPELINE: << pipeline | text >>
{% if delivery.nightly %}
  SHIPWAY_NIGHTLY: $[ iif(eq(variables['Build.Reason'], 'Schedule'), '--nightly', '--no-nightly') ]
{% endif %}
{% for argument in ci.install %}
  SHIPWAY_INSTALL_<< loop.index >>: << argument | text >>
{% endfor %}

jobs:
  - job: plan
    timeoutInMinutes: "15"
    pool:
      vmImage: << linux >>
    steps:
<< prepare() >>
      - bash: |
          tag=""
          if [[ "$BUILD_SOURCEBRANCH" == refs/tags/* ]]; then tag="$BUILD_SOURCEBRANCH"; fi
          shipway plan "$SHIPWAY_PIPELINE" --matrix azure --tag="$tag"<< nightly >>
        name: plan
        displayName: Plan

{% for stage in stages %}
  - job: << compiling[loop.index0] >>
    dependsOn: [<< (["plan"] + compiling[:loop.index0]) | join(", ") >>]
{% if delivery.nightly %}
    condition: and(succeeded(), << is_needed >>)
{% endif %}
    timeoutInMinutes: "<< ci.timeout >>"
    strategy:
      matrix: $[ dependencies.plan.outputs['plan.<< stage >>'] ]
    pool:
      name: $(agentPool)
      vmImage: $(image)
    steps:
      - task: UsePythonVersion@0
        displayName: Set up the Python for the smoke tests
        condition: and(succeeded(), ne(variables['testPython'], ''))
        inputs:
          versionSpec: $(testPython)
<< prepare() >>
{% for step in ci.before %}
<< own_step(step, loop.index, in_matrix=true) >>
{%- endfor %}
      # Saving a cache fails if its folder does not exist.
      - bash: mkdir -p "$PIPELINE_WORKSPACE/cibuildwheel" "$PIPELINE_WORKSPACE/compiled"
        displayName: Make the cache's folder
      # Only a pull request restores a cache, so none can reach a release.
      - task: Cache@2
        condition: and(succeeded(), eq(variables['Build.Reason'], 'PullRequest'))
        inputs:
          key: '"cibuildwheel" | "$(name)"'
          path: $(Pipeline.Workspace)/cibuildwheel
{% if compiler_cache %}
      - task: Cache@2
        condition: and(succeeded(), eq(variables['Build.Reason'], 'PullRequest'))
        inputs:
          key: '"compiled" | "$(name)" | "$(Build.SourceVersion)"'
          restoreKeys: '"compiled" | "$(name)"'
          path: $(Pipeline.Workspace)/compiled
{% endif %}
{% if not loop.first %}
<< download(["build-*/**"], "builds") >>
{% endif %}
      - bash: sudo apt-get update && sudo apt-get install -y qemu-user-static binfmt-support
        displayName: Set up emulation
        condition: and(succeeded(), eq(variables['emulated'], 'true'))
{% if rust %}
      - bash: rustup target add "$RUSTTARGET"
        displayName: Set up Rust for another processor
        condition: and(succeeded(), ne(variables['rustTarget'], ''))
{% endif %}
{% if cuda %}
      - bash: shipway setup-cuda "$CUDA" --provider azure
        displayName: Set up CUDA
        condition: and(succeeded(), ne(variables['cuda'], ''))
{% endif %}
      - bash: |
          options=(--cell "$CELLS" --output dist)
{% if not loop.first %}
          options+=(--from "$AGENT_TEMPDIRECTORY/builds")
{% endif %}
{% if compiler_cache %}
          export SHIPWAY_COMPILER_CACHE_DIR="$PIPELINE_WORKSPACE/compiled"
          if [[ "$BUILD_REASON" != PullRequest ]]; then export SHIPWAY_NO_COMPILER_CACHE=1; fi
{% endif %}
          if [[ "$EMULATED" == true ]]; then options+=(--builder cibuildwheel); fi
          shipway build "$SHIPWAY_PIPELINE" "${options[@]}" --trials<< signing >><< nightly >>
        displayName: Build, check and smoke-test
        env:
          CIBW_CACHE_PATH: $(Pipeline.Workspace)/cibuildwheel<< signing_secrets() >>
      - publish: dist
        artifact: build-$(name)
<< keep_logs("$(name)") >>
{% endfor %}
{% if dotnet %}

  - job: nuget
    dependsOn: [<< (["plan"] + compiling) | join(", ") >>]
{% if delivery.nightly %}
    condition: and(succeeded(), << is_needed >>)
{% endif %}
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      vmImage: << linux >>
    variables:
      cells: $[ dependencies.plan.outputs['plan.nuget'] ]
    steps:
<< prepare() >>
{% if stages %}
<< download(["build-*/**"], "builds") >>
{% endif %}
{% for number in packing_steps %}
<< own_step(ci.before[number - 1], number) >>
{%- endfor %}
      - bash: shipway build "$SHIPWAY_PIPELINE" --cell "$CELLS"{% if stages %} --from "$AGENT_TEMPDIRECTORY/builds"{% endif %} --output dist<< signing >><< nightly >>
        displayName: Pack, check and smoke-test
{% if ci.secrets %}
        env:<< signing_secrets() >>
{% endif %}
      - publish: dist
        artifact: nuget
<< keep_logs("nuget") >>
{% endif %}
{% if dotnet_runners %}

  - job: dotnet
    dependsOn: [<< builds | join(", ") >>]
    timeoutInMinutes: "<< ci.timeout >>"
    strategy:
      matrix:
{% for image in dotnet_runners %}
        << image | replace("-", "_") >>:
          image: << image >>
{% endfor %}
    pool:
      vmImage: $(image)
    steps:
<< prepare() >>
<< download(["build-*/**", "nuget/**"], "builds") >>
      - bash: shipway collect "$AGENT_TEMPDIRECTORY/builds" --output dist
        displayName: Collect
      - bash: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --dotnet
        displayName: Bind and test where the libraries are native
      - publish: dist/manifest.json
        artifact: $(image)-smoke
{% endif %}
{% if has_gpu_job %}

  - job: gpu
    dependsOn: [<< builds | join(", ") >>]
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      name: << ci.gpu_runner[0] | text >>
    steps:
<< prepare() >>
<< download(["build-*/**", "nuget/**"], "builds") >>
      - bash: shipway collect "$AGENT_TEMPDIRECTORY/builds" --output dist
        displayName: Collect
      - bash: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --gpu
        displayName: Run the tests that need a GPU
      - publish: dist/manifest.json
        artifact: gpu-smoke
{% endif %}

  - job: collect
    dependsOn: [<< (["plan"] + builds + tests) | join(", ") >>]
    # Also after a failed cell, so that the report names what is missing.
    condition: and(not(canceled()), eq(dependencies.plan.result, 'Succeeded')<< ", " ~ is_needed if delivery.nightly else "" >>)
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      vmImage: << linux >>
    steps:
<< prepare() >>
<< download(["build-*/**", "nuget/**"], "builds") >>
{% if tests %}
<< download(["*-smoke/**"], "smoke") >>
{% endif %}
      - bash: shipway collect "$AGENT_TEMPDIRECTORY/builds" --output dist --job-summary{% if tests %} --smoke-results "$AGENT_TEMPDIRECTORY/smoke"{% endif +%}
        displayName: Collect and gate
{% if needs_oldest_machine %}
      - bash: << install_emulators | text >>
        displayName: Set up the oldest machine
{% endif %}
      - bash: shipway release "$SHIPWAY_PIPELINE" --dry-run --prebuilt --output dist
        displayName: Rehearse
      - publish: dist/report.html
        artifact: report-$(System.JobAttempt)
        condition: succeededOrFailed()
      - publish: dist
        artifact: release

  - job: publish
    dependsOn: [<< (builds + tests + ["collect"]) | join(", ") >>]
    # A run that is started by hand only rehearses.
    condition: >-
      and(succeeded(),
{% if ci.repository %}
      eq(variables['Build.Repository.Name'], '<< ci.repository >>'),
{% endif %}
{% if delivery.nightly %}
      or(eq(variables['Build.Reason'], 'Schedule'),
{% endif %}
      and(startsWith(variables['Build.SourceBranch'], 'refs/tags/'),
      in(variables['Build.Reason'], 'IndividualCI', 'BatchedCI')))<< ")" if delivery.nightly else "" >>
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      vmImage: << linux >>
    steps:
<< prepare(sdk=false) >>
      - download: current
        artifact: release
      # The last attempt's receipt shows which duplicates are ours.
<< download(["receipt-*/**"], "receipts") >>
      - bash: |
          for ((attempt = 1; attempt < SYSTEM_JOBATTEMPT; attempt++)); do
            receipt="$AGENT_TEMPDIRECTORY/receipts/receipt-$attempt/receipt.json"
            if [ -f "$receipt" ]; then cp "$receipt" "$PIPELINE_WORKSPACE/release"; fi
          done
        displayName: Restore the receipt
      - bash: |
          tag="$BUILD_SOURCEBRANCH"
{% if delivery.nightly %}
          if [[ "$BUILD_REASON" == Schedule ]]; then
            tag=""
            export TWINE_PASSWORD="$NIGHTLY_TWINE_PASSWORD" NUGET_API_KEY="$NIGHTLY_NUGET_API_KEY"
          fi
{% endif %}
          shipway publish "$PIPELINE_WORKSPACE/release" --tag="$tag"
        displayName: Publish
        env:
          TWINE_PASSWORD: $(TWINE_PASSWORD)
{% for secret in delivery.variant_secrets if secret.endswith("PASSWORD") %}
          << secret >>: $(<< secret >>)
{% endfor %}
{% if delivery.nightly %}
          NIGHTLY_TWINE_PASSWORD: $(NIGHTLY_TWINE_PASSWORD)
{% if dotnet %}
          NIGHTLY_NUGET_API_KEY: $(NIGHTLY_NUGET_API_KEY)
{% endif %}
{% endif %}
{% if dotnet %}
          NUGET_API_KEY: $(NUGET_API_KEY)
{% endif %}
      - publish: $(Pipeline.Workspace)/release/receipt.json
        artifact: receipt-$(System.JobAttempt)
        condition: succeededOrFailed()
