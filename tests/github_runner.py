"""Execute a GitHub workflow's own `run` steps: each job in a folder of its own, with only its artifacts passed on.

GitHub's own parser reads the file, and its own evaluator every expression and condition.
"""

import atexit
import fnmatch
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import forked_cli
from support import from_npm, need, run

SEQUENCE, MAPPING, EXPRESSION = 1, 2, 3
# The real gh would call GitHub. This one answers that Pages serves the branch "pages".
GH = 'gh() { if [ "$2" = --method ]; then echo "gh $*"; else echo "legacy pages"; fi; }\n'


@cache
def _reader():
    folder = from_npm("@actions/workflow-parser@0.3.61", "@actions/expressions@0.3.61", "esbuild@0.25")
    # The packages are made for bundlers, and node alone cannot load them.
    handle, bundle = tempfile.mkstemp(".cjs")
    os.close(handle)
    atexit.register(os.remove, bundle)
    options = {"entryPoints": [str(Path(__file__).with_name("github_reader.mjs"))], "outfile": bundle, "bundle": True}
    options |= {"platform": "node", "nodePaths": [str(folder / "node_modules")]}
    run(need("node"), "-e", f"require('esbuild').buildSync({json.dumps(options)})", cwd=folder)
    return subprocess.Popen([need("node"), bundle], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")


def _ask(**request):
    print(json.dumps(request), file=_reader().stdin, flush=True)
    answer = json.loads(_reader().stdout.readline())
    assert "error" not in answer, answer["error"]
    return answer["value"]


def parse(text):
    """The workflow as GitHub's model of it. Its values are tokens, which `expand` evaluates."""
    return _ask(text=text)


def expand(token, context, succeeded=True):
    if not isinstance(token, dict):
        return token
    if token["type"] == EXPRESSION:
        return _ask(expression=token["expr"], context=context, succeeded=succeeded)
    if token["type"] == SEQUENCE:
        return [expand(item, context) for item in token["seq"]]
    assert token["type"] == MAPPING
    return {pair["Key"]: expand(pair["Value"], context) for pair in token["map"]}


class Run:
    def __init__(self, repository, workflow, folder, github, variables, secrets, drop=None, earlier=None, inputs=None):
        """`drop` names a leg of a matrix that never runs, and is not missed by the service.

        With `earlier`, that run's failed jobs are run again, with the artifacts that it left.
        """
        self.workflow = parse((repository / workflow).read_text(encoding="utf-8"))
        self.repository, self.folder, self.log = repository, folder, ""
        self.jobs, self.artifacts, self.legs = {}, folder / "artifacts", []
        shutil.copytree(earlier.artifacts, self.artifacts) if earlier else self.artifacts.mkdir(parents=True)
        ancestors = {}
        by_id = {job["id"]: job for job in self.workflow["jobs"]}
        order = TopologicalSorter({name: job.get("needs", []) for name, job in by_id.items()}).static_order()
        for job in map(by_id.get, order):
            name, needs = job["id"], {need: self.jobs[need] for need in job.get("needs", [])}
            ancestors[name] = set(needs).union(*(ancestors[need] for need in needs))
            context = {"github": github, "vars": variables, "secrets": secrets, "needs": needs, "inputs": inputs or {}}
            if earlier and earlier.results[name] == "success":
                self.jobs[name] = earlier.jobs[name]
                continue
            self.jobs[name] = {"result": "skipped", "outputs": {}}
            # On GitHub, success() is false if any job further up the chain was skipped.
            if expand(job["if"], context, all(self.jobs[other]["result"] == "success" for other in ancestors[name])):
                legs = expand(job["strategy"], context)["matrix"]["include"] if "strategy" in job else [{}]
                assert legs, "GitHub fails on an empty matrix"
                self.legs += [leg["name"] for leg in legs if "name" in leg]
                passed = [
                    self._job(name, job, context | {"matrix": leg}) for leg in legs if leg.get("name", "") != drop
                ]
                self.jobs[name]["result"] = "success" if all(passed) else "failure"

    @property
    def results(self):
        return {name: job["result"] for name, job in self.jobs.items()}

    def _job(self, name, job, context):
        home = self.folder / f"{name}-{context['matrix'].get('name', '')}"
        work, temporary = home / "work", home / "temp"
        temporary.mkdir(parents=True)
        context, fine = context | {"runner": {"temp": str(temporary)}, "steps": {}}, True
        context["env"] = expand(self.workflow["env"], context) | (expand(job.get("env"), context) or {})
        for step in job["steps"]:
            context["job"] = {"status": "success" if fine else "failure"}
            if not expand(step["if"], context, fine):
                continue
            if step.get("name") == "Install shipway":
                continue  # The jobs use the shipway that runs the tests.
            if "run" in step:
                fine &= self._run(step, work, temporary, context)
            else:
                inputs = expand(step.get("with"), context)
                self._action(step["uses"], inputs, work)
                # An artifact's name stands for its id here.
                context["steps"][step.get("id")] = {"outputs": {"artifact-id": (inputs or {}).get("name")}}
        if fine and "outputs" in job:
            self.jobs[name]["outputs"] = expand(job["outputs"], context)
        return fine

    def _run(self, step, work, temporary, context):
        (output := temporary / "output").write_text("")
        (exported := temporary / "exported").write_text("")
        stated = context["env"] | (expand(step.get("env"), context) or {})
        variables = {name: "" if value is None else str(value) for name, value in stated.items()}
        variables |= {
            "GITHUB_OUTPUT": str(output),
            "GITHUB_ENV": str(exported),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
            "CI": "true",
            "GITHUB_API_URL": context["github"].get("api_url", ""),
            "GITHUB_REPOSITORY": context["github"].get("repository", ""),
        }
        variables |= {
            "RUNNER_TEMP": str(temporary),
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        }
        command = [
            need("bash"),
            "--noprofile",
            "--norc",
            "-eo",
            "pipefail",
            "-c",
            GH + forked_cli.shell_function() + step["run"],
        ]
        done = subprocess.run(command, cwd=work, env=os.environ | variables, capture_output=True, text=True)
        self.log += f"\n$ {step['run']}\n{done.stdout}{done.stderr[-1500:]}"
        context["steps"][step.get("id")] = {
            "outputs": dict(line.split("=", 1) for line in output.read_text().splitlines())
        }
        context["env"] |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
        return done.returncode == 0

    def _action(self, action, inputs, work):
        if action.startswith("actions/checkout@"):
            subprocess.run(["git", "clone", "--quiet", self.repository, work], check=True)
        elif action.startswith("actions/cache@"):
            assert Path(inputs["path"]).is_dir(), "GitHub cannot save a folder that does not exist"
        elif action.startswith("actions/upload-artifact@"):
            paths = [work / line for line in inputs["path"].splitlines()]
            # As the action does, names start below the folder that all of the paths share.
            top = paths[0].parent if len(paths) == 1 and paths[0].is_file() else os.path.commonpath(paths)
            found = [file for path in paths for file in (path, *path.rglob("[!.]*")) if file.is_file()]
            target = self.artifacts / inputs["name"]
            if found:
                shutil.rmtree(target, ignore_errors=True)
            for file in found:
                (target / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, target / file.relative_to(top))
        elif action.startswith("actions/download-artifact@"):
            patterns = (inputs.get("artifact-ids") or inputs.get("name") or inputs["pattern"]).strip("{}").split(",")
            found = [a for a in self.artifacts.iterdir() if any(fnmatch.fnmatch(a.name, p) for p in patterns)]
            for artifact in found:
                # As the action does, a lone artifact goes straight into the path.
                shutil.copytree(
                    artifact, Path(work, inputs["path"], artifact.name * (len(found) > 1)), dirs_exist_ok=True
                )
