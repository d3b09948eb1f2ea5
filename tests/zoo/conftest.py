"""A small Hugging Face Hub on loopback, written from the requests that `huggingface_hub` makes."""

import base64
import hashlib
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http

REPO = r"([^/]+/[^/]+)"


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)
    """The files of each commit, by its hash, oldest first."""

    def files(self):
        return next(reversed(self.commits.values()), {})

    def commit(self, files):
        name = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[name] = {path: content for path, content in (self.files() | files).items() if content is not None}
        return name


class Hub(ThreadingHTTPServer):
    """`token` belongs to the user `me`. A request that matches `cut` loses its connection, `cuts` times."""

    token, chunk, ranges, sent = "hf_test", 1 << 30, True, 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.parts, self.objects = {}, {}, {}
        self.requests, self.received = [], b""
        self.cut, self.cuts = "", 0


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self):
        hub, request = self.server, f"{self.command} {unquote(urlsplit(self.path).path)}"
        hub.requests.append(request)
        self.broken = bool(hub.cuts and re.search(hub.cut, request))
        hub.cuts -= self.broken
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)) // (2 if self.broken else 1))
        hub.received += self.body
        if self.broken and self.command != "GET":
            return
        self.known = self.headers.get("Authorization") == f"Bearer {hub.token}"
        if "Authorization" in self.headers and not self.known:
            return self.send(401, {}, {"X-Error-Message": "Invalid credentials in Authorization header"})
        routes = {
            "POST /api/repos/create": self.create,
            "POST /api/validate-yaml": self.validate,
            r"PUT /parts/(\w+)/(\d+)": self.part,
            r"POST /parts/(\w+)": self.complete,
        }
        for pattern, route in routes.items():
            if match := re.fullmatch(pattern, request):
                return self.send(*route(*match.groups()))
        routes = {
            f"GET /api/models/{REPO}(?:/revision/main)?": self.info,
            f"POST /api/models/{REPO}/preupload/main": self.preupload,
            f"POST /{REPO}.git/info/lfs/objects/batch": self.batch,
            f"POST /api/models/{REPO}/commit/main": self.commit,
            f"(?:HEAD|GET) /{REPO}/resolve/([^/]+)/(.+)": self.resolve,
        }
        for pattern, route in routes.items():
            if match := re.fullmatch(pattern, request):
                self.name, self.repository = match[1], hub.repositories.get(match[1])
                if self.repository is None or (self.repository.private and not self.known):
                    return self.send(404 if self.known else 401, {}, {"X-Error-Code": "RepoNotFound"})
                return self.send(*route(*match.groups()[1:]))
        self.send(404, {})

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def send(self, status, content, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent += len(content)
            self.wfile.write(content[: len(content) // 2] if self.broken else content)

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if not self.known or asked["organization"] != "me":
            return 403 if self.known else 401, {"error": "You may not write here"}
        status = 409 if name in self.server.repositories else 200
        private = asked.get("visibility") == "private" or bool(asked.get("private"))
        self.server.repositories.setdefault(name, Repository(private))
        return status, {"url": f"{self.server.url}/{name}"}

    def validate(self):
        if "license: nonsense" in json.loads(self.body)["content"]:
            return 400, {"errors": [{"message": '"license" must be one of the known licences'}]}
        return 200, {}

    def info(self):
        sha = next(reversed(self.repository.commits), None)
        files = [{"rfilename": name} for name in self.repository.files()]
        return 200, {"id": self.name, "private": self.repository.private, "sha": sha, "siblings": files}

    def preupload(self):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith((".safetensors", ".onnx")) else "regular" for path in paths}
        return 200, {"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]}

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            url, count = f"{self.server.url}/parts/{item['oid']}", -(-item["size"] // self.server.chunk)
            parts = {"chunk_size": self.server.chunk} | {str(part): f"{url}/{part}" for part in range(1, count + 1)}
            item["actions"] = {"upload": {"href": url, "header": parts} if count > 1 else {"href": f"{url}/0"}}
        return 200, {"objects": objects}

    def part(self, oid, number):
        self.server.parts[oid, int(number)] = self.body
        if number == "0":
            self.server.objects[oid] = self.body
        return 200, b"", {"ETag": number}

    def complete(self, oid):
        numbers = [int(part["etag"]) for part in json.loads(self.body)["parts"]]
        self.server.objects[oid] = b"".join(self.server.parts[oid, number] for number in numbers)
        return 200, {}

    def commit(self):
        files = {}
        for line in map(json.loads, self.body.splitlines()[1:]):
            value = line["value"]
            if line["key"] == "deletedFile":
                files[value["path"]] = None
                continue
            content = base64.b64decode(value["content"]) if line["key"] == "file" else self.server.objects[value["oid"]]
            if line["key"] == "lfsFile" and hashlib.sha256(content).hexdigest() != value["oid"]:
                return 400, {"error": "The large file is damaged"}
            files[value["path"]] = content
        sha = self.repository.commit(files)
        return 200, {"commitOid": sha, "commitUrl": f"{self.server.url}/{self.name}/commit/{sha}"}

    def resolve(self, revision, path):
        commits = self.repository.commits
        sha = next(reversed(commits), None) if revision == "main" else revision
        if sha not in commits:
            return 404, {}, {"X-Error-Code": "RevisionNotFound"}
        if path not in commits[sha]:
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha}
        content = commits[sha][path]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if self.server.ranges and (asked := re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            first, last = int(asked[1]), min(int(asked[2] or len(content)), len(content) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
            return 206, content[first : last + 1], headers
        return 200, content, headers


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A running `Hub`, which the client uses in this process and in those that it starts, with an empty cache."""
    server = Hub()
    server.add = lambda name, files: server.repositories.setdefault(name, Repository(False)).commit(files)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    home = tmp_path / "hf"
    variables = {"HF_ENDPOINT": server.url, "HF_TOKEN": server.token, "HF_HOME": home, "HF_HUB_CACHE": home / "hub"}
    variables |= {"HF_HUB_DISABLE_XET": 1, "HF_HUB_DISABLE_TELEMETRY": 1, "HF_HUB_OFFLINE": 0, "NO_PROXY": "127.0.0.1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    # The client reads the environment on import.
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    for module in (_http, file_download):  # They retry as they would, without the waits.
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None}))
    yield server
    server.shutdown()
    server.server_close()
