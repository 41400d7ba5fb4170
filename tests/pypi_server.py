"""An index on loopback that answers as PyPI's server does, with a listing that lags as its CDN's can.

The replies follow warehouse's forklift/legacy.py. `python tests/pypi_server.py SECONDS` runs it with that lag.
"""

import base64
import hashlib
import html
import json
import sys
import threading
import time
from datetime import UTC, datetime
from email import policy
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.utils import canonicalize_name

TOKEN = "token-of-the-tests-index"
_DAY = 24 * 3600


def page(status, explanation=""):
    """The page that warehouse's web framework makes of a status line. For "200 OK" it has 106 bytes."""
    title = html.escape(status)
    head = f"<html>\n <head>\n  <title>{title}</title>\n </head>\n"
    return f"{head} <body>\n  <h1>{title}</h1>\n  {explanation}\n </body>\n</html>"


ACCEPTED = page("200 OK", "<br/><br/>\n\n\n")


class PyPI(ThreadingHTTPServer):
    """`files` has each name's form fields, bytes and time. A file is listed `lag` seconds after its upload."""

    def __init__(self, lag=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.lag = lag
        self.files = {}
        self.refusals = {}
        self.variables = {"TWINE_USERNAME": "__token__", "TWINE_PASSWORD": TOKEN}
        self.variables["TWINE_REPOSITORY_URL"] = f"{self.url}legacy/"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def take(self, name, fields, content):
        """Store a file, or return the reason to refuse it."""
        if name in self.files:
            return None if self.files[name]["content"] == content else f"File already exists ({name!r})."
        release = (file for file in self.files.values() if (file["name"], file["version"]) == fields[:2])
        if any(time.time() - file["time"] > 14 * _DAY for file in release):
            return "Uploading new files to releases older than 14 days is not allowed."
        if refusal := next((text for suffix, text in self.refusals.items() if name.endswith(suffix)), None):
            return refusal
        stated = dict(zip(("name", "version", "python"), fields, strict=True))
        self.files[name] = stated | {"content": content, "time": time.time()}
        return None

    def listing(self, project):
        return [
            {
                "filename": name,
                "url": f"{self.url}packages/{name}",
                "hashes": {"sha256": hashlib.sha256(file["content"]).hexdigest()},
                "requires-python": file["python"],
                "size": len(file["content"]),
                "upload-time": datetime.fromtimestamp(file["time"], UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            }
            for name, file in list(self.files.items())
            if file["name"] == project and time.time() - file["time"] >= self.lag
        ]


class _Handler(BaseHTTPRequestHandler):
    def reply(self, status, body, kind="text/html; charset=UTF-8", reason=None):
        data = body if isinstance(body, bytes) else body.encode()
        self.send_response(status, reason)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def refuse(self, status, text):
        usual = "The server could not comply with the request since it is either malformed or otherwise incorrect."
        self.reply(status, page(f"{status} {text}", f"{usual}<br/><br/>\n{html.escape(text)}\n\n"), reason=text)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Basic {base64.b64encode(f'__token__:{TOKEN}'.encode()).decode()}":
            return self.refuse(403, "Invalid or non-existent authentication information.")
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = BytesParser(policy=policy.HTTP).parsebytes(head + body).iter_parts()
        form = {part.get_param("name", header="content-disposition"): part for part in parts}
        name, version, python = (
            form[key].get_content() if key in form else None for key in ("name", "version", "requires_python")
        )
        file = form["content"]
        fields = (canonicalize_name(name), version, python)
        refusal = self.server.take(file.get_filename(), fields, file.get_payload(decode=True))
        return self.refuse(400, refusal) if refusal else self.reply(200, ACCEPTED)

    def do_GET(self):
        _, section, name, *_ = f"{self.path}/".split("/")
        if section == "packages" and name in self.server.files:
            return self.reply(200, self.server.files[name]["content"], "application/octet-stream")
        files = self.server.listing(name)
        if section != "simple" or (name and not files):
            return self.reply(404, "404 Not Found", "text/plain")
        if "json" in self.headers.get("Accept", ""):
            document = {"meta": {"api-version": "1.1"}, "name": name, "files": files, "versions": []}
            return self.reply(200, json.dumps(document), "application/vnd.pypi.simple.v1+json")
        links = (f'<a href="{f["url"]}#sha256={f["hashes"]["sha256"]}">{f["filename"]}</a>' for f in files)
        return self.reply(200, f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>")

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    with PyPI(float(sys.argv[1])) as server:
        print("\n".join(f"export {name}={value}" for name, value in server.variables.items()), flush=True)
        threading.Event().wait()
