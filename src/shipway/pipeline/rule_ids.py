"""The rules' ids, which waivers name and reports carry. Each is also a module in shipway.rules."""

RULE_IDS = (
    *("managed-optimized", "native-optimized", "device-optimized", "debug-runtime", "symbols", "native-exports"),
    *("cpu-only", "gpu-coverage", "platform-arch", "platform-floor", "missing-library", "readable"),
    *("cpu-baseline", "python-abi", "undefined-symbol", "loadable", "float-mode", "package-valid", "regression"),
    *("assembly-references", "index-ready", "release-complete", "dependency-abi", "leaked-secret", "trial"),
    *("speed", "variant-properties"),
)
PIPELINE_RULE_IDS = ("cpu-only", "index-ready", "release-complete")
"""The rules that can find nothing unless the gate is told of a pipeline or of its destinations."""
TRIALS = (
    *("clean", "lowest", "oldest-machine", "nothing-borrowed", "sdist"),
    *("free-threaded", "large-pages", "neighbours", "fips", "speed"),
)
"""The trials. Their findings have the rule id `trial`, except that `speed` has its own."""
