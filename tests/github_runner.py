"""Execute a GitHub workflow's own `run` steps: each job in a folder of its own, with only its artifacts passed on."""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import yaml


class Scope(dict):
    """In an expression, whatever is absent is the empty string."""

    def __getattr__(self, name):
        value = self.get(name, "")
        return Scope(value) if isinstance(value, dict) else value


def evaluate(expression, context):
    code = re.sub(r"!(?!=)", " not ", expression).replace("&&", " and ").replace("||", " or ")
    names = {name: Scope(value) for name, value in context.items()}
    return eval(code.strip(), {"fromJSON": json.loads, "cancelled": lambda: False}, names)


def expand(value, context):
    if whole := re.fullmatch(r"\$\{\{((?:(?!\}\}).)*)\}\}", str(value)):
        return evaluate(whole[1], context)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), str(value))


class Run:
    def __init__(self, repository, workflow, folder, github, variables, secrets, drop=None):
        """`drop` names a leg of a matrix that never runs, and is not missed by the service."""
        self.workflow = yaml.safe_load((repository / workflow).read_bytes())
        self.repository, self.folder, self.log = repository, folder, ""
        self.jobs, self.artifacts = {}, folder / "artifacts"
        self.artifacts.mkdir(parents=True)
        for name, job in self.workflow["jobs"].items():
            needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            context = {
                "github": github,
                "vars": variables,
                "secrets": secrets,
                "needs": {n: self.jobs[n] for n in needs},
            }
            self.jobs[name] = {"result": "skipped", "outputs": {}}
            if self._wanted(job, all(self.jobs[need]["result"] == "success" for need in needs), context):
                legs = expand(job["strategy"]["matrix"], context)["include"] if "strategy" in job else [{}]
                passed = [
                    self._job(name, job, context | {"matrix": leg}) for leg in legs if leg.get("name", "") != drop
                ]
                self.jobs[name]["result"] = "success" if all(passed) else "failure"

    @property
    def results(self):
        return {name: job["result"] for name, job in self.jobs.items()}

    def _wanted(self, item, fine_so_far, context):
        condition = item.get("if", "True").removeprefix("${{").removesuffix("}}")
        return (fine_so_far or "cancelled()" in condition) and evaluate(condition, context)

    def _job(self, name, job, context):
        home = self.folder / f"{name}-{context['matrix'].get('name', '')}"
        work, temporary = home / "work", home / "temp"
        temporary.mkdir(parents=True)
        context, fine = context | {"runner": {"temp": str(temporary)}, "steps": {}}, True
        for step in job["steps"]:
            if not self._wanted(step, fine, context):
                continue
            if "run" in step:
                fine &= self._run(step, work, temporary, context)
            else:
                self._action(step["uses"], {k: expand(v, context) for k, v in step.get("with", {}).items()}, work)
        self.jobs[name]["outputs"] = {
            key: expand(value, context) for key, value in job.get("outputs", {}).items() if fine
        }
        return fine

    def _run(self, step, work, temporary, context):
        (output := temporary / "output").write_text("")
        variables = {
            name: str(expand(value, context)) for name, value in (self.workflow["env"] | step.get("env", {})).items()
        }
        variables |= {
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
            "CI": "true",
        }
        variables |= {
            "RUNNER_TEMP": str(temporary),
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=work, env=os.environ | variables, capture_output=True, text=True)
        self.log += f"\n$ {step['run']}\n{done.stdout}{done.stderr[-1500:]}"
        context["steps"][step.get("id")] = {
            "outputs": dict(line.split("=", 1) for line in output.read_text().splitlines())
        }
        return done.returncode == 0

    def _action(self, action, inputs, work):
        if action.startswith("actions/checkout@"):
            subprocess.run(["git", "clone", "--quiet", self.repository, work], check=True)
        elif action.startswith("actions/upload-artifact@") and (source := work / inputs["path"]).exists():
            target = self.artifacts / inputs["name"]
            target.mkdir()
            shutil.copytree(source, target, dirs_exist_ok=True) if source.is_dir() else shutil.copy(source, target)
        elif action.startswith("actions/download-artifact@"):
            patterns = inputs.get("name", inputs.get("pattern")).strip("{}").split(",")
            found = [a for a in self.artifacts.iterdir() if any(fnmatch.fnmatch(a.name, p) for p in patterns)]
            for artifact in found:
                # As the action does, a lone artifact goes straight into the path.
                shutil.copytree(
                    artifact, Path(work, inputs["path"], artifact.name * (len(found) > 1)), dirs_exist_ok=True
                )
