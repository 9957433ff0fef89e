"""Enough of the Hugging Face Hub, on loopback, to push a model and load it again."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_only_for_the_fake_hub"


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})  # id -> files
    branches: dict = field(default_factory=lambda: {"main": "0" * 40})
    tags: dict = field(default_factory=dict)

    def commit_of(self, revision):
        return (self.branches | self.tags).get(revision, revision)

    def files(self, revision="main"):
        return self.commits[self.commit_of(revision)]


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.requests = {}, []
        self.failures = {}  # a part of a path -> an HTTP status, or "drop"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path))
        failure = next((how for part, how in hub.failures.items() if part in path), None)
        if failure == "drop":
            return None
        if failure:
            return self.reply({"error": "It went wrong"}, failure)
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials in Authorization header"}, 401)
        if path == "/api/whoami-v2":
            return self.reply({"name": "me"})
        if path == "/api/validate-yaml":
            if re.search("^license: .*[A-Z ]", json.loads(body)["content"], re.MULTILINE):
                return self.reply({"errors": [{"message": '"license" must be one of [mit, ...]'}]}, 400)
            return self.reply({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            hub.repos[name] = Repo(private=bool(asked.get("private")) or asked.get("visibility") == "private")
            return self.reply({"url": f"{hub.url}/{name}"})
        found = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/([^/]+)(?:/([^/]+)(?:/(.+))?)?)?", path)
        if not found or found[1] not in hub.repos:
            return self.reply({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        return self.in_repo(found[1], hub.repos[found[1]], found[2], found[3] or "main", found[4], body)

    def in_repo(self, name, repo, action, revision, file, body):
        if action == "refs":
            refs = {"branches": repo.branches, "tags": repo.tags, "converts": {}}
            return self.reply(
                {
                    kind: [{"name": ref, "ref": ref, "targetCommit": at} for ref, at in own.items()]
                    for kind, own in refs.items()
                }
            )
        if action == "branch":
            repo.branches.setdefault(revision, repo.branches["main"])
            return self.reply({})
        commit, files = repo.commit_of(revision), repo.files(revision)
        if action in (None, "revision"):
            return self.reply(
                {
                    "id": name,
                    "sha": commit,
                    "private": repo.private,
                    "siblings": [{"rfilename": path} for path in files],
                }
            )
        if action == "tag":
            repo.tags[json.loads(body)["tag"]] = commit
            return self.reply({})
        if action == "preupload":
            return self.reply(
                {
                    "files": [
                        {"path": item["path"], "uploadMode": "regular", "shouldIgnore": False}
                        for item in json.loads(body)["files"]
                    ]
                }
            )
        if action == "commit":
            return self.commit(name, repo, revision, body)
        if action == "tree" and file is None:
            return self.reply(
                [
                    {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for path, data in files.items()
                ]
            )
        if action == "resolve" and file in files:
            return self.reply(files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=commit)
        return self.reply({"error": "Entry not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    def commit(self, name, repo, branch, body):
        files = dict(repo.files(branch))
        for change in map(json.loads, body.splitlines()):
            if change["key"] == "file":
                files[change["value"]["path"]] = base64.b64decode(change["value"]["content"])
            elif change["key"] == "deletedFile":
                del files[change["value"]["path"]]
        commit = hashlib.sha1(body + repo.branches[branch].encode()).hexdigest()
        repo.commits[commit], repo.branches[branch] = files, commit
        self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{commit}", "commitOid": commit})

    do_GET = do_HEAD = do_POST = answer
