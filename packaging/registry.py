"""Serves packed npm packages on loopback, so that npm chooses among them as it would in public."""

import json
import tarfile
from pathlib import Path

from aiohttp import web

from harness.loopback import Server


def manifest_of(archive: Path) -> dict[str, object]:
    with tarfile.open(archive) as files:
        return json.load(files.extractfile("package/package.json"))


class Registry(Server):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manifests = {archive.name: manifest_of(archive) for archive in folder.glob("*.tgz")}

    def routes(self) -> list[web.AbstractRouteDef]:
        return [web.static("/archives", self._folder), web.get("/{name:.+}", self._describe)]

    async def _describe(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        for archive, manifest in self._manifests.items():
            if manifest["name"] == name:
                version = manifest["version"]
                release = manifest | {"dist": {"tarball": f"{self.url}/archives/{archive}"}}
                tags = {"latest": version}
                return web.json_response(
                    {"name": name, "dist-tags": tags, "versions": {version: release}}
                )
        raise web.HTTPNotFound
