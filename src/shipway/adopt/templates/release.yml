# The release of {{ project.name | text }}, which builds with {{ project.backend | text }}.
# Next: shipway release pipelines/release.yml --dry-run
schema: 1
{% if stated_name %}
name: {{ stated_name | text }}
{% endif %}
# RelWithDebInfo is optimized too, and keeps symbols beside the packages.
configuration: Release
python: {{ pythons | texts }}
{% if clues.is_pure() %}
# No compiled code was found, so one wheel serves everywhere.
abi: pure
{% else %}
{% if pythons != clues.pythons() and project.abi == "cpython" %}
# For every Python that the project supports:
# python: {{ clues.pythons() | texts }}
{% endif %}
platforms: {{ platforms | texts }}
{% if platforms != clues.platforms() %}
# For a full release (`shipway doctor` says which of them this machine can build):
# platforms: {{ clues.platforms() | texts }}
{% endif %}
{% set cuda = clues.cuda() %}
{% if cuda and cuda.switch %}
variants:
  cpu:
    cmake: { {{- cuda.switch }}: OFF}
  gpu:
    accelerator: cuda
    # The GPUs that have to be covered. The gate fails the build if one is not.
    architectures: [80, 90]
    cmake: { {{- cuda.switch }}: ON}
{% elif cuda and cuda.always %}
variants:
  # The project always builds its CUDA code, so there is no CPU variant.
  gpu:
    name: "{name}"
    accelerator: cuda
{% elif cuda %}
# The project has CUDA code, but no CMake option for it was found. Say how to switch it on:
# variants:
#   cpu: {}
#   gpu: {accelerator: cuda, architectures: [80, 90], environment: {USE_CUDA: 1}}
{% endif %}
{% set wrapper = clues.wrapper() %}
{% if wrapper %}
dotnet:
  project: {{ wrapper.project | text }}
  # The libraries from the wheels that go into the NuGet packages.
  natives: [{% for library in wrapper.libraries %}{{ ("*" ~ library ~ "*") | text }}{{ ", " if not loop.last }}{% endfor %}]
{% endif %}
{% endif %}
# Commands that have to succeed where each wheel is installed:
# smoke:
#   - run: python -c "import {{ clues.import_name(project.name) | text }}"
# Where `shipway publish` uploads. There is no default.
# publish:
#   pypi: {repository: testpypi}
