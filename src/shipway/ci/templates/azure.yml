{% set is_no_fork = "${{ if ne(variables['System.PullRequest.IsFork'], 'True') }}:" %}
{% macro values(given, indent) %}
{% for name, value in given.items() if value is not secret %}
<< indent >><< name | text >>: << value | text >>
{% endfor %}
{% for name, value in given.items() if value is secret %}
{% if loop.first %}
<< indent >><< is_no_fork >>
{% endif %}
<< indent >>  << name | text >>: << value | secret_text >>
{% endfor %}
{% endmacro %}
{% macro steps_of(job) %}
{% if ci.job(job).env or job in ("nuget", "collect") %}
    variables:
{% if job == "nuget" %}
      cells: $[ dependencies.plan.outputs['plan.nuget'] ]
{% elif job == "collect" %}
      earlierJobFailed: $[ or({% for name in ["plan"] + builds + tests %}in(dependencies.<< name >>.result, 'Failed', 'Canceled')<< "" if loop.last else ", " >>{% endfor %}) ]
{% endif %}
<< values(ci.job(job).env, "      ") ->>
{% endif %}
    steps:
{%- endmacro %}
{% macro own_steps(steps) %}
{% for step in steps %}
<< own_step(step, loop.index) >>
{%- endfor %}
{% endmacro %}
{% macro check_out() %}
      - checkout: self
        fetchDepth: "0"
        fetchTags: "true"
        submodules: recursive
{% if lfs %}
        lfs: "true"
{% endif %}
        persistCredentials: "false"
{%- endmacro %}
{% macro prepare(job) %}
<< check_out() >>
      - task: UsePythonVersion@0
        inputs:
          versionSpec: << python | text >>
{% if global_json and job != "publish" %}
      - task: UseDotNet@2
        inputs:
          useGlobalJson: "true"
          workingDirectory: << global_json.parent | string | text >>
{% endif %}
<< own_steps(ci.job(job).before) ->>
{% if lock_files %}
      - bash: |
          set -e
          python -m pip install --require-hashes --no-deps<< " --only-binary :all:" if job == "publish" else "" >> -r "$SHIPWAY_<< "PUBLISH_" if job == "publish" else "" >>LOCK"
{% for entry in ci.install %}
{% if entry in from_source %}
          python -m pip install --no-deps --no-build-isolation "$SHIPWAY_INSTALL_<< loop.index >>"
{% endif %}
{% endfor %}
{% else %}
      - bash: python -m pip install{% for _ in ci.install %} "$SHIPWAY_INSTALL_<< loop.index >>"{% endfor +%}
{% endif %}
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
{% set conditions = (["contains(variables['ownSteps'], '," ~ number ~ ",')"] if in_matrix else []) + (["ne(variables['System.PullRequest.IsFork'], 'True')"] if step.takes_secrets else []) %}
{% if conditions %}
        condition: and(succeeded(), << conditions | join(", ") >>)
{% endif %}
{% if step.env %}
        env:
<< values(step.env, "          ") ->>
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
        condition: not(succeeded())
{%- endmacro %}
{% macro filters(key, patterns) %}
{% set excluded = patterns | select("negated") | list %}
{% if patterns %}
  << key >>:
    include: [<< (patterns | reject("negated") | list or ["*"]) | map("text") | join(", ") >>]
{% endif %}
{% if excluded %}
    exclude: [{% for pattern in excluded %}<< pattern[1:] | text >><< "" if loop.last else ", " >>{% endfor %}]
{% endif %}
{% endmacro %}
{% set on = ci.triggers %}
{% set signing = ' "$SHIPWAY_SIGNING"' if ci.secrets else "" %}
{% set compiling = stages | map("replace", "matrix", "build") | list %}
{% set builds = compiling + (["nuget"] if dotnet else []) %}
{% set nightly = ' "$SHIPWAY_NIGHTLY"' if delivery.nightly else "" %}
{% set is_needed = "eq(dependencies.plan.outputs['plan.needed'], 'true')" %}
{# A job is skipped when a release lacks none of its packages, and that must not stop the jobs after it. #}
{% set nothing_failed = "not(or(failed(), canceled()))" %}
{% set tests = (["gpu"] if has_gpu_job else []) + (["dotnet"] if dotnet_runners else []) %}
<< mark >> Change the pipeline, not this file, then run `shipway ci` again.
trigger:<< "" if on.publish == "tag" or on.pushes else " none" >>
{% if on.publish == "tag" %}
  tags:
    include: [<< ci.tags | text >>]
{% endif %}
<< filters("branches", on.pushes) >>
{% if on.pull_requests == () %}
pr: none
{% else %}
pr:
<< filters("branches", on.pull_requests or ["*"]) >><< filters("paths", on.paths) ->>
{% endif %}
{% if delivery.nightly or on.schedule %}
schedules:
  - cron: << (delivery.nightly or on).schedule | text >>
    branches:
      include: [<< (ci.nightly.branch if ci.nightly else "main") | text >>]
{% if on.schedule %}
    always: "true"
{% endif %}
{% endif %}

parameters:
  - name: addToRelease
    displayName: The tag of a published release that gets the packages it lacks, or "none" to rehearse
    type: string
    default: none

variables:
  CI: "true"
  ${{ if eq(parameters.addToRelease, 'none') }}:
    SHIPWAY_ADD_TO: ""
  ${{ else }}:
    SHIPWAY_ADD_TO: ${{ parameters.addToRelease }}
{% if lock_files %}
  SHIPWAY_LOCK: << lock_files[0] | text >>
  SHIPWAY_PUBLISH_LOCK: << lock_files[1] | text >>
{% endif %}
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
<< steps_of("plan") >>
<< prepare("plan") >>
      - bash: shipway fetch "$SHIPWAY_PIPELINE" --tag="$SHIPWAY_ADD_TO" --output "$AGENT_TEMPDIRECTORY/published"
        displayName: Fetch what is published
        condition: and(succeeded(), ne(variables['SHIPWAY_ADD_TO'], ''))
      - publish: $(Agent.TempDirectory)/published
        artifact: build-published
        condition: and(succeeded(), ne(variables['SHIPWAY_ADD_TO'], ''))
      - bash: |
          tag=""
          if [[ "$BUILD_SOURCEBRANCH" == refs/tags/* ]]; then tag="$BUILD_SOURCEBRANCH"; fi
          shipway plan "$SHIPWAY_PIPELINE" --matrix azure --tag="$tag" --from="${SHIPWAY_ADD_TO:+$AGENT_TEMPDIRECTORY/published}"<< nightly >>
        name: plan
        displayName: Plan
<< own_steps(ci.job("plan").after) >>
{% for stage in stages %}
  - job: << compiling[loop.index0] >>
    dependsOn: [<< (["plan"] + compiling[:loop.index0]) | join(", ") >>]
    condition: and(<< nothing_failed >>, contains(dependencies.plan.outputs['plan.stages'], ',<< stage >>,'))
    timeoutInMinutes: "<< ci.timeout >>"
    strategy:
      matrix: $[ dependencies.plan.outputs['plan.<< stage >>'] ]
    pool:
      name: $(agentPool)
      vmImage: $(image)
<< steps_of("build") >>
      - task: UsePythonVersion@0
        displayName: Set up the Python for the smoke tests
        condition: and(succeeded(), ne(variables['testPython'], ''))
        inputs:
          versionSpec: $(testPython)
<< prepare("build") >>
{% for step in ci.before %}
<< own_step(step, loop.index, in_matrix=true) >>
{%- endfor %}
      # Saving a cache fails if its folder does not exist.
      - bash: mkdir -p "$PIPELINE_WORKSPACE/cibuildwheel" "$PIPELINE_WORKSPACE/compiled"
        displayName: Make the cache's folder
      # Only a pull request restores a cache, so none can reach a release.
      - task: Cache@2
        condition: and(succeeded(), eq(variables['Build.Reason'], 'PullRequest'), eq(variables['compiles'], 'true'))
        inputs:
          key: '"cibuildwheel" | "$(name)"'
          path: $(Pipeline.Workspace)/cibuildwheel
{% if compiler_cache %}
      - task: Cache@2
        condition: and(succeeded(), eq(variables['Build.Reason'], 'PullRequest'), eq(variables['compiles'], 'true'))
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
          options=(--cell "$CELLS" --output dist --add-to="$SHIPWAY_ADD_TO")
{% if not loop.first %}
          options+=(--from "$AGENT_TEMPDIRECTORY/builds")
{% endif %}
{% if compiler_cache %}
          export SHIPWAY_COMPILER_CACHE_DIR="$PIPELINE_WORKSPACE/compiled"
{% endif %}
          # Nothing from an earlier run's cache is published.
          if [[ "$BUILD_REASON" != PullRequest ]]; then options+=(--no-cache); fi
          if [[ "$EMULATED" == true ]]; then options+=(--builder cibuildwheel); fi
          shipway build "$SHIPWAY_PIPELINE" "${options[@]}" --trials<< signing >><< nightly >>
        displayName: Build, check and smoke-test
        env:
          CIBW_CACHE_PATH: $(Pipeline.Workspace)/cibuildwheel<< signing_secrets() >>
      - publish: dist
        artifact: build-$(name)
<< keep_logs("$(name)") >>
<< own_steps(ci.job("build").after) ->>
{% endfor %}
{% if dotnet %}

  - job: nuget
    dependsOn: [<< (["plan"] + compiling) | join(", ") >>]
    condition: and(<< nothing_failed >>, ne(dependencies.plan.outputs['plan.nuget'], ''))
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      vmImage: << linux >>
<< steps_of("nuget") >>
<< prepare("nuget") >>
<< download(["build-*/**"], "builds") >>
{% for number in packing_steps %}
<< own_step(ci.before[number - 1], number) >>
{%- endfor %}
      - bash: shipway build "$SHIPWAY_PIPELINE" --cell "$CELLS" {% if stages %}--from "$AGENT_TEMPDIRECTORY/builds"{% else %}${SHIPWAY_ADD_TO:+--from "$AGENT_TEMPDIRECTORY/builds"}{% endif %} --output dist --no-cache --add-to="$SHIPWAY_ADD_TO"<< signing >><< nightly >>
        displayName: Pack, check and smoke-test
{% if ci.secrets %}
        env:<< signing_secrets() >>
{% endif %}
      - publish: dist
        artifact: nuget
<< keep_logs("nuget") >>
<< own_steps(ci.job("nuget").after) ->>
{% endif %}
{% if dotnet_runners %}

  - job: dotnet
    dependsOn: [<< (["plan"] + builds) | join(", ") >>]
    condition: and(<< nothing_failed >>, << is_needed >>)
    timeoutInMinutes: "<< ci.timeout >>"
    strategy:
      matrix:
{% for image in dotnet_runners %}
        << image | replace("-", "_") >>:
          image: << image >>
{% endfor %}
    pool:
      vmImage: $(image)
<< steps_of("dotnet") >>
<< prepare("dotnet") >>
<< download(["build-*/**", "nuget/**"], "builds") >>
      - bash: shipway collect "$AGENT_TEMPDIRECTORY/builds" --output dist
        displayName: Collect
      - bash: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --dotnet
        displayName: Bind and test where the libraries are native
      - publish: dist/manifest.json
        artifact: $(image)-smoke
<< keep_logs("$(image)") >>
<< own_steps(ci.job("dotnet").after) ->>
{% endif %}
{% if has_gpu_job %}

  - job: gpu
    dependsOn: [<< (["plan"] + builds) | join(", ") >>]
    condition: and(<< nothing_failed >>, << is_needed >>)
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      name: << ci.gpu_runner[0] | text >>
<< steps_of("gpu") >>
<< prepare("gpu") >>
<< download(["build-*/**", "nuget/**"], "builds") >>
      - bash: shipway collect "$AGENT_TEMPDIRECTORY/builds" --output dist
        displayName: Collect
      - bash: shipway smoke dist --pipeline "$SHIPWAY_PIPELINE" --gpu
        displayName: Run the tests that need a GPU
      - publish: dist/manifest.json
        artifact: gpu-smoke
<< keep_logs("gpu") >>
<< own_steps(ci.job("gpu").after) ->>
{% endif %}

  - job: collect
    dependsOn: [<< (["plan"] + builds + tests) | join(", ") >>]
    # Also after a failed cell, so that the report names what is missing.
    condition: and(not(canceled()), eq(dependencies.plan.result, 'Succeeded'), << is_needed >>)
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      vmImage: << linux >>
<< steps_of("collect") >>
<< prepare("collect") >>
<< download(["build-*/**", "nuget/**"], "builds") >>
{% if tests %}
<< download(["*-smoke/**"], "smoke") >>
{% endif %}
      - bash: shipway collect "$AGENT_TEMPDIRECTORY/builds" --output dist --report markdown="$AGENT_TEMPDIRECTORY/report/summary.md"{% if tests %} --smoke-results "$AGENT_TEMPDIRECTORY/smoke"{% endif +%}
        displayName: Collect and gate
{% if needs_oldest_machine %}
      - bash: << install_emulators | text >>
        displayName: Set up the oldest machine
{% endif %}
      - bash: shipway release "$SHIPWAY_PIPELINE" --dry-run --prebuilt --output dist --report markdown="$AGENT_TEMPDIRECTORY/report/summary.md"
        displayName: Rehearse
      - publish: dist
        artifact: release
<< own_steps(ci.job("collect").after) >>      - bash: |
          FAILED="$EARLIERJOBFAILED"
          if [[ "$AGENT_JOBSTATUS" != Succeeded* ]]; then FAILED=true; fi
          {%+ filter indent(10) %}{% include "last_word.sh" %}{% endfilter %}
          echo "##vso[task.uploadsummary]$REPORT/summary.md"
        displayName: Write the summary
        condition: always()
        env:
          REPORT: $(Agent.TempDirectory)/report
      - publish: $(Agent.TempDirectory)/report
        artifact: report-$(System.JobAttempt)
        condition: always()
{% for id, job in extra_jobs.items() %}
{% set has_packages = job.needs != "plan" %}
{% set needs = ["plan"] + (["collect"] if has_packages else []) + (["publish"] if job.needs == "publish" else []) %}

  - job: << id >>
    displayName: << id.removeprefix("extra_") | replace("_", "-") | text >>
    dependsOn: [<< needs | join(", ") >>]
    condition: and(not(canceled()), << is_needed >>{% for need in needs %}, eq(dependencies.<< need >>.result, 'Succeeded'){% endfor %})
    timeoutInMinutes: "<< ci.timeout >>"
    strategy:
      matrix:
{% for labels in job.runners or [[linux]] %}
        runner<< loop.index >>:
<< values(labels[0] | pool, "          ") ->>
{% endfor %}
    pool:
      name: $(agentPool)
      vmImage: $(image)
{% if job.env %}
    variables:
<< values(job.env, "      ") ->>
{% endif %}
    steps:
<< check_out() >>
{% if has_packages %}
      - task: DownloadPipelineArtifact@2
        inputs:
          artifactName: release
          targetPath: dist
{% endif %}
<< own_steps(job.steps) ->>
{% endfor %}

  - job: publish
    dependsOn: [<< (builds + tests + ["collect"] + awaited) | join(", ") >>]
{% if on.publish == "tag" %}
    # A run that is started by hand only rehearses, unless it adds to a release.
{% endif %}
    condition: >-
      and(<< nothing_failed >>,{% for need in ["collect"] + awaited %} eq(dependencies.<< need >>.result, 'Succeeded'),{% endfor +%}
{% if ci.repository %}
      eq(variables['Build.Repository.Name'], '<< ci.repository >>'),
{% endif %}
      or(ne(variables['SHIPWAY_ADD_TO'], ''),
{% if delivery.nightly %}
      eq(variables['Build.Reason'], 'Schedule'),
{% endif %}
      and(startsWith(variables['Build.SourceBranch'], 'refs/tags/'),
      in(variables['Build.Reason'], << "'IndividualCI', 'BatchedCI'" if on.publish == "tag" else "'Manual'" >>))))
    timeoutInMinutes: "<< ci.timeout >>"
    pool:
      vmImage: << linux >>
<< steps_of("publish") >>
<< prepare("publish") >>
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
{% set usual = ["TWINE_PASSWORD"] + (["NUGET_API_KEY", "NUGET_PASSWORD"] if dotnet else []) %}
{% set for_nightlies = ["NIGHTLY_TWINE_PASSWORD"] + (["NIGHTLY_NUGET_API_KEY"] if dotnet else []) %}
{% set passwords = usual + (for_nightlies if delivery.nightly else []) + delivery.variant_passwords %}
      - bash: |
          # Azure leaves the reference to an undefined variable as it is written.
          for name in << passwords | join(" ") >>; do
            if [[ "${!name}" == '$'"($name)" ]]; then export "$name="; fi
          done
          tag="${SHIPWAY_ADD_TO:-$BUILD_SOURCEBRANCH}"
{% if delivery.nightly %}
          if [[ "$BUILD_REASON" == Schedule ]]; then
            tag=""
            export TWINE_PASSWORD="$NIGHTLY_TWINE_PASSWORD" NUGET_API_KEY="$NIGHTLY_NUGET_API_KEY"
          fi
{% endif %}
          shipway publish "$PIPELINE_WORKSPACE/release" --tag="$tag"
        displayName: Publish
        env:
{% for secret in passwords %}
          << secret >>: $(<< secret >>)
{% endfor %}
      - publish: $(Pipeline.Workspace)/release/receipt.json
        artifact: receipt-$(System.JobAttempt)
        condition: always()
<< own_steps(ci.job("publish").after) ->>
