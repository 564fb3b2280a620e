"""A throwaway Matrix server that listens on loopback and talks to no other."""

import base64
import json
import os
import secrets
from pathlib import Path
from typing import Any

from .process import HTTP, Process, free_port, is_serving
from .user import User

SERVER_NAME = "localhost"
NO_LIMIT = {"per_second": 1000, "burst_count": 1000}


class Synapse(Process):
    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.password = secrets.token_hex()
        self._bridge_token = secrets.token_hex()

        folder.mkdir()
        seed = base64.b64encode(secrets.token_bytes(32)).decode().rstrip("=")
        (folder / "signing.key").write_text(f"ed25519 demo {seed}\n")
        # JSON is YAML too.
        (folder / "homeserver.yaml").write_text(json.dumps(server_settings(port)))
        (folder / "bridge.yaml").write_text(json.dumps(bridge_settings(self._bridge_token)))
        (folder / "log.yaml").write_text(json.dumps(LOG_SETTINGS))
        python = os.environ["SYNAPSE_PYTHON"]
        command = [python, "-m", "synapse.app.homeserver", "--config-path", "homeserver.yaml"]
        super().__init__("synapse", folder, command, {})

    def is_ready(self) -> bool:
        return is_serving(f"{self.url}/_matrix/client/versions")

    def register(self, name: str) -> User:
        return self._register(name, {"password": self.password, "auth": {"type": "m.login.dummy"}})

    def register_bridged(self, name: str) -> User:
        """A user of the application service, which alone may choose a message's date."""
        body = {"type": "m.login.application_service"}
        return self._register(name, body, bridge_token=self._bridge_token)

    def _register(self, name: str, body: dict[str, Any], bridge_token: str | None = None) -> User:
        username = f"bridged_{name.lower()}" if bridge_token else name.lower()
        response = HTTP.post(
            f"{self.url}/_matrix/client/v3/register",
            json=body | {"username": username, "inhibit_login": bool(bridge_token)},
            headers={"Authorization": f"Bearer {bridge_token}"} if bridge_token else {},
        )
        account = response.raise_for_status().json()
        token = bridge_token or account["access_token"]
        user = User(self.url, account["user_id"], name, token, is_bridged=bool(bridge_token))
        user.request("PUT", f"profile/{user.id}/displayname", {"displayname": name})
        return user


def server_settings(port: int) -> dict[str, Any]:
    listener = {"type": "http", "port": port, "bind_addresses": ["127.0.0.1"]}
    return {
        "server_name": SERVER_NAME,
        "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": "homeserver.db"}},
        "media_store_path": "media",
        "signing_key_path": "signing.key",
        "log_config": "log.yaml",
        "macaroon_secret_key": secrets.token_hex(),
        "app_service_config_files": ["bridge.yaml"],
        # These are all the ways in which it would call out.
        "federation_domain_whitelist": [],
        "trusted_key_servers": [],
        "report_stats": False,
        "url_preview_enabled": False,
        "push": {"enabled": False},
        # Its users are made up, and act faster than people do.
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": NO_LIMIT,
        "rc_registration": NO_LIMIT,
        "rc_room_creation": NO_LIMIT,
        "rc_login": {"address": NO_LIMIT, "account": NO_LIMIT},
        "rc_joins": {"local": NO_LIMIT},
        "rc_joins_per_room": NO_LIMIT,
        "rc_invites": {"per_room": NO_LIMIT, "per_user": NO_LIMIT, "per_issuer": NO_LIMIT},
    }


def bridge_settings(token: str) -> dict[str, Any]:
    return {
        "id": "bridge",
        # It only posts, so the server has nothing to send it.
        "url": None,
        "as_token": token,
        "hs_token": secrets.token_hex(),
        "sender_localpart": "bridge",
        "namespaces": {"users": [{"exclusive": True, "regex": f"@bridged_.*:{SERVER_NAME}"}]},
    }


LOG_SETTINGS = {
    "version": 1,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"level": "WARNING", "handlers": ["console"]},
    "disable_existing_loggers": False,
}
