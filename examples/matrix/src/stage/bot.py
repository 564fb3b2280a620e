"""The example bot, unchanged, as a process."""

import sys
from pathlib import Path

from .daemon import Daemon
from .model import Model
from .process import Process
from .user import User

SOURCE = Path(__file__).parents[3] / "python/matrix_bot.py"


class Bot(Process):
    def __init__(self, name: str, folder: Path, user: User, daemon: Daemon, model: Model) -> None:
        env = {
            "MATRIX_HOMESERVER": user.server,
            "MATRIX_ACCESS_TOKEN": user.token,
            "THREADMEND_URL": daemon.url,
            "THREADMEND_TOKEN": daemon.token,
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "stand-in",
        }
        super().__init__(name, folder, [sys.executable, str(SOURCE)], env)

    def is_ready(self) -> bool:
        return "is listening" in self.output()
