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
{% if pythons != every_python and project.abi == "cpython" %}
# For every Python that the project supports:
# python: {{ every_python | texts }}
{% endif %}
platforms: {{ platforms | texts }}
{% if platforms != every_platform %}
# For a full release (`shipway doctor` says which of them this machine can build):
# platforms: {{ every_platform | texts }}
{% endif %}
{% if project.abi == "cpython" and clues.may_use_the_stable_abi() %}
# QUESTION: setup.py mentions py_limited_api. If its wheels are tagged abi3, say so:
# abi: abi3
{% endif %}
{% if carried and carried.excluded %}
exclude:
{% for python, names in carried.excluded.items() %}
  - {python: {{ python | text }}, platform: {{ names | texts }}}
{% endfor %}
{% endif %}
{% set cuda = clues.cuda() %}
{% if cuda and cuda.switch %}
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
{% set wrapper = clues.wrapper() %}
{% if wrapper %}
dotnet:
  project: {{ wrapper.project | text }}
  # The libraries from the wheels that go into the NuGet packages.
  natives: [{% for library in wrapper.libraries %}{{ ("*" ~ library ~ "*") | text }}{{ ", " if not loop.last }}{% endfor %}]
{% endif %}
{% endif %}
# Commands that have to succeed where each wheel is installed:
{% if carried and carried.smoke %}
smoke:
{% for test in carried.smoke %}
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
#   pypi: {repository: testpypi}
{% if left %}

# Not carried over:
{% for line in left %}
# - {{ line }}
{% endfor %}
{% endif %}
