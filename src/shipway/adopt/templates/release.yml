# The release of {{ project.name | text }}, which builds with {{ project.backend | text if has_python else "CMake and the .NET SDK" if libraries_from == "cmake" else "the .NET SDK" }}.
{% set compiles = libraries_from in ("wheels", "cmake", "cargo") %}
# Next: shipway release pipelines/release.yml --dry-run
schema: 1
{% if subfolder %}
project: {{ ("../" ~ subfolder) | text }}
{% endif %}
{% if stated_name %}
name: {{ stated_name | text }}
{% endif %}
# RelWithDebInfo is optimized too, and keeps symbols beside the packages.
configuration: Release
{% if has_python %}
python: {{ pythons | texts }}
{% endif %}
{% if is_pure %}
# There is no compiled code, so one wheel serves everywhere.
abi: pure
{% elif compiles %}
{% if pythons != every_python and project.abi == "cpython" %}
# For every Python that the project supports:
# python: {{ every_python | texts }}
{% endif %}
{% if clues.is_pure() %}
# QUESTION: the last release has compiled wheels, and nothing here seems to compile. If a script prepares that, name it under "before".
{% endif %}
platforms: {{ platforms | texts }}
{% if platforms != every_platform %}
# For a full release (`shipway doctor` says which of them this machine can build):
# platforms: {{ every_platform | texts }}
{% endif %}
{% if wheels and wheels.abi != "cpython" and project.abi in ("cpython", "abi3") and wheels.abi != project.abi %}
abi: {{ wheels.abi }}
{% elif project.abi == "cpython" and clues.may_use_the_stable_abi() %}
# QUESTION: setup.py mentions py_limited_api. If its wheels are tagged abi3, say so:
# abi: abi3
{% endif %}
{% if wheels and wheels.sections.exclude %}
exclude:
{% for entry in wheels.sections.exclude %}
  - {{ entry | text }}
{% endfor %}
{% endif %}
{% if wheels and wheels.sections.overrides %}
# The oldest systems of the last release, and the variables that the workflow gave to cibuildwheel.
overrides:
{% for entry in wheels.sections.overrides %}
{% for key, value in entry.items() %}
{% if value is mapping %}
    {{ key }}:
{% for name, text in value.items() %}
      {{ name | text }}: {{ text | text }}
{% endfor %}
{% else %}
  {{ "-" if loop.first else " " }} {{ key }}: {{ value | text }}
{% endif %}
{% endfor %}
{% endfor %}
{% endif %}
{% set cuda = clues.cuda() %}
{% set torch = clues.torch_extension() %}
{% if torch %}
# A PyTorch extension needs a wheel for each minor version of torch, which its local version names.
# QUESTION: which versions do you support? Give torch an "index" to choose among its builds for the CPU and for CUDA.
variants:
{% if not cuda or torch.cpu or torch.gpu or cuda.switch %}
  "pt{torch.digits}_cpu":
    matrix: {torch: ["{{ torch_version }}"]}
    local: "pt{torch.digits}cpu"
    build-against: {torch: "{torch}"}
{% if torch.cpu %}
    environment: {{ torch.cpu | variables }}
{% elif cuda and cuda.switch and not torch.gpu %}
    cmake: {{ cuda.switch.cpu | variables }}
{% endif %}
{% else %}
  # QUESTION: no switch that leaves the CUDA code out was found. If there is one, add a variant for the CPU.
{% endif %}
{% if cuda %}
  "pt{torch.digits}_cu{cuda.digits}":
    matrix: {torch: ["{{ torch_version }}"], cuda: ["{{ torch_cuda }}"]}
    local: "pt{torch.digits}cu{cuda.digits}"
    build-against: {torch: "{torch}"}
    accelerator: cuda
    cuda: "{cuda}"
    # The GPUs that have to be covered. The gate fails the build if one is not.
    architectures: [80, 90]
{% if torch.gpu %}
    environment: {{ torch.gpu | variables }}
{% elif cuda.switch %}
    cmake: {{ cuda.switch.gpu | variables }}
{% endif %}
{% endif %}
{% elif cuda and cuda.switch %}
{% if cuda.switch.question %}
# QUESTION: {{ cuda.switch.question }}
{% endif %}
variants:
  cpu:
    cmake: {{ cuda.switch.cpu | variables }}
  gpu:
    accelerator: cuda
    # The GPUs that have to be covered. The gate fails the build if one is not.
    architectures: [80, 90]
    cmake: {{ cuda.switch.gpu | variables }}
{% elif cuda and cuda.always %}
variants:
  # The project always builds its CUDA code, so there is no CPU variant.
  gpu:
    name: "{name}"
    accelerator: cuda
{% elif cuda %}
# QUESTION: the project has CUDA code, and no CMake option for it was found. How is it switched on?
# variants:
#   cpu: {}
#   gpu: {accelerator: cuda, architectures: [80, 90], environment: {USE_CUDA: 1}}
{% endif %}
{% if has_pure %}
{% if not (torch or cuda and (cuda.switch or cuda.always)) %}
variants:
  cpu: {}
{% endif %}
  # The last release has a pure wheel too.
{% if clues.pure_switch() %}
  pure: {abi: pure, environment: {{ clues.pure_switch() | text }}}
{% else %}
  # QUESTION: does your build compile nothing outside cibuildwheel? If it does compile, switch that off under "environment".
  pure: {abi: pure}
{% endif %}
{% endif %}
{% endif %}
{% set wrapper = clues.dotnet.wrapper if not is_pure %}
{% if wrapper %}
dotnet:
  project: {{ wrapper.project | text }}
{% if libraries_from == "project" %}
  # The project packs its own runtimes/, so its packages keep their ids, their layout and their targets.
  # If those libraries are downloaded, name the command under "before", beside "dotnet".
  layout: single
{% elif libraries_from == "package" %}
  # Its libraries come from the package {{ clues.dotnet.package_with_its_libraries() | text }}.
  layout: single
{% elif libraries_from == "prebuilt" %}
  # One package holds the assemblies and the libraries.
  layout: single
  prebuilt:
{% for pattern, runtime_ids in clues.dotnet.committed().items() %}
    - {runtime: {{ runtime_ids | texts }}, from: {{ pattern | text }}}
{% endfor %}
{% elif libraries_from == "unknown" %}
  layout: single
  # QUESTION: where do its libraries{{ " (" ~ wrapper.libraries | map("text") | join(", ") ~ ")" if wrapper.libraries else "" }} come from? Name the files, or the command that builds them.
  # If users install them, list them under "external", beside "dotnet".
  # prebuilt:
  #   - {runtime: [linux-x64, win-x64], from: "native/{runtime}/*"}
  # command: make
{% else %}
{% if libraries_from == "cmake" %}
  cmake: {{ clues.cmake_folder() | text }}
{% elif libraries_from == "cargo" %}
  # One package holds the assemblies and the libraries.
  layout: single
  cargo: {{ clues.dotnet.cargo_folder() | text }}
{% endif %}
  # The libraries that it imports. They go into the NuGet packages, with those that they need.
  natives: {{ wrapper.libraries | texts }}
{% endif %}
{% if not has_python and not clues.dotnet.states_a_version and not (libraries_from == "cmake" and project.version) %}
  # QUESTION: the project states no version. Does it come from the tag, as in v1.2.0? For other tags, set "ci.tags".
  version: tag
{% endif %}
{% if wrapper.users %}
  projects: {{ wrapper.users | texts }}
{% endif %}
{% if wrapper.other_wrappers %}
  # QUESTION: these call native code too. Add those that you publish to "projects":
{% for name in wrapper.other_wrappers %}
  #   {{ name | text }}
{% endfor %}
{% endif %}
{% endif %}
# What has to succeed where each package is installed:
{% if not has_python %}
# smoke:
#   - dotnet: tests/Tests.csproj
{% elif wheels and wheels.sections.smoke and not is_pure %}
smoke:
{% for test in wheels.sections.smoke %}
  - run: {{ test.run | text }}
{% for key, values in test.items() if key != "run" %}
    {{ key }}: {{ values | texts }}
{% endfor %}
{% endfor %}
{% else %}
# smoke:
#   - run: python -c "import {{ clues.import_name(project.name) }}"
{% endif %}
# Where `shipway publish` uploads. There is no default.
# publish:
{% if has_python %}
#   pypi: {repository: testpypi}
{% endif %}
{% if wrapper %}
#   nuget: {source: ./feed}
{% endif %}
{% if install %}
# Where CI gets shipway, which is on no index.
ci:
  install: {{ install | text }}
{% else %}
# shipway is on no index. For CI, fill in the URL of its repository and a whole commit hash:
# ci:
#   install: "shipway @ git+URL@COMMIT"
{% endif %}
{% if left %}

# Not carried over:
{% for line in left %}
# - {{ line }}
{% endfor %}
{% endif %}
