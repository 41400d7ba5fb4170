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
# Without one, even a CPU variant can get a torch with CUDA, which takes 5.5 GB on Linux.
variants:
{% if not (cuda and torch.question) %}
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
  # QUESTION: {{ torch.question }}. If the project builds without CUDA, add a variant for the CPU.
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
{% set dotnet = clues.dotnet %}
{% set wrapper = dotnet.wrapper if not (is_pure and libraries_from == "wheels") %}
{% if wrapper %}
dotnet:
  project: {{ wrapper | text }}
{% set is_split = dotnet.name.endswith(".Managed") and not dotnet.packs_its_libraries() and libraries_from not in ("package", "unknown") %}
{% if not dotnet.states_its_name %}
  name: {{ (dotnet.name.removesuffix(".Managed") if is_split else dotnet.name) | text }}
{% endif %}
{% if not is_split %}
  # Each project's package keeps its id. With "separate", the assemblies move to a package of their own.
  layout: single
{% endif %}
{% if libraries_from == "project" %}
  # The projects pack their own libraries, so the packages keep their layout and their targets.
  # If those libraries are downloaded, name the command under "before", beside "dotnet".
{% if dotnet.places() %}
  # QUESTION: the repository lacks some of them. If shipway is to build those, name the command:
  # command: make
  # place: {{ dotnet.places() | text }}
{% endif %}
{% elif libraries_from == "package" %}
  # Its libraries come from the package {{ dotnet.package_with_its_libraries() | text }}.
{% elif libraries_from == "prebuilt" %}
  prebuilt:
{% for pattern, runtime_ids in dotnet.committed().items() %}
    - {runtime: {{ runtime_ids | texts }}, from: {{ pattern | text }}}
{% endfor %}
{% elif libraries_from == "unknown" %}
  # QUESTION: where do its libraries{{ " (" ~ dotnet.libraries | map("text") | join(", ") ~ ")" if dotnet.libraries else "" }} come from? Name the files, or the command that builds them.
  # If users install them, list them under "external", beside "dotnet".
  # prebuilt:
  #   - {runtime: [linux-x64, win-x64], from: "native/{runtime}/*"}
  # command: make
{% else %}
{% if libraries_from == "cmake" %}
  cmake: {{ clues.cmake_folder() | text }}
{% elif libraries_from == "cargo" %}
  cargo: {{ dotnet.cargo_folder() | text }}
{% endif %}
  # The libraries that it imports. They go into the NuGet packages, with those that they need.
  natives: {{ dotnet.libraries | texts }}
{% if dotnet.packs_its_libraries() %}
  # The projects pack their own libraries, and take them from here.
  place: {{ dotnet.places() | text }}
{% endif %}
{% endif %}
{% if smoke and not dotnet.packs_its_libraries() and libraries_from not in ("package", "unknown") %}
  # QUESTION: the wrapper loads libraries by itself. If it does not look in runtimes/RID/native, where does it look?
  # loads-from: "runtimes/{runtime}"
{% endif %}
{% if not has_python and not dotnet.states_a_version and not (libraries_from == "cmake" and project.version) %}
  # QUESTION: the project states no version. Does it come from the tag?
  version: tag
{% endif %}
{% for entry in dotnet.other_projects() %}
{% if loop.first %}
  # MSBuild says that these can be packed too. Remove those that you do not publish.
  projects:
{% endif %}
    - {{ entry | text }}
{% endfor %}
{% for name in dotnet.unrelated %}
  # QUESTION: {{ name | text }} can be packed, but has no tie to the wrapper. If you publish it, add it to "projects".
{% endfor %}
{% for name in dotnet.unread %}
  # QUESTION: MSBuild cannot evaluate {{ name | text }} here. If you publish it, add it to "projects".
{% endfor %}
{% endif %}
# What has to succeed where each package is installed:
{% set tests = wheels.sections.smoke if wheels and not is_pure else [] %}
{% if tests or wrapper and smoke %}
smoke:
{% if wrapper and smoke %}
  # The wrapper loads libraries by itself, and only a program that calls it shows whether that works.
  - dotnet: {{ smoke | text }}
{% endif %}
{% for test in tests or () %}
  - run: {{ test.run | text }}
{% for key, values in test.items() if key != "run" %}
    {{ key }}: {{ values | texts }}
{% endfor %}
{% endfor %}
{% elif not has_python %}
# smoke:
#   - dotnet: tests/Tests.csproj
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
{% set newest = clues.tags() %}
{% set tags = newest if newest != "v*" %}
{% if install or tags %}
ci:
{% endif %}
{% if tags %}
  # This is how the repository's newest release is tagged.
  tags: {{ tags | text }}
{% endif %}
{% if install %}
  # Where CI gets shipway, which is on no index.
  install: {{ install | text }}
{% else %}
# shipway is on no index. For CI, fill in the URL of its repository and a whole commit hash:
{% if not tags %}
# ci:
{% endif %}
#   install: "shipway @ git+URL@COMMIT"
{% endif %}
{% if left %}

# Not carried over:
{% for line in left %}
# - {{ line }}
{% endfor %}
{% endif %}
