"""The threadmend binary, with a data folder of its own."""

import json
import os
import secrets
import shutil
from pathlib import Path

from threadmend import Threadmend

from .process import Process, free_port, is_serving
from .user import User

CONFIG = """\
data_dir = "data"
openclaw_dir = ""

[server]
listen = "{address}"

[[matrix]]
base_url = "{server}"
channels = {rooms}
"""


class Daemon(Process):
    def __init__(self, folder: Path, bot: User, rooms: list[str]) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.token = secrets.token_hex()
        self.client = Threadmend(self.url, self.token)
        self._cache = folder / "data/cache"

        config = folder / "config.toml"
        config.write_text(
            CONFIG.format(address=address, server=bot.server, rooms=json.dumps(rooms))
        )
        env = {
            "THREADMEND_CONFIG": str(config),
            "THREADMEND_TOKEN": self.token,
            "MATRIX_ACCESS_TOKEN": bot.token,
        }
        super().__init__("threadmend", folder, [os.environ["THREADMEND_BIN"], "run"], env)

    def is_ready(self) -> bool:
        return is_serving(f"{self.url}/healthz")

    def delete_cache(self) -> None:
        shutil.rmtree(self._cache)
