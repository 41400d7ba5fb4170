"""The last stage: rehearse an upload or make it, add to a release, and withdraw one."""
