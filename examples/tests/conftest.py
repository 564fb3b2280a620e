import pytest

from bot import Bot
from daemon import Daemon
from fake_discord import FakeDiscord
from fake_model import FakeModel
from fake_slack import FakeSlack


@pytest.fixture(params=["slack", "discord"])
def chat(request):
    with {"slack": FakeSlack, "discord": FakeDiscord}[request.param]() as fake:
        yield fake


@pytest.fixture
def model():
    with FakeModel() as fake:
        yield fake


@pytest.fixture
def daemon(tmp_path, chat):
    """Not started yet."""
    daemon = Daemon(tmp_path, chat)
    yield daemon
    daemon.kill()


@pytest.fixture
def bot(tmp_path, chat, model, daemon):
    """Not started yet."""
    bot = Bot(tmp_path, chat, model, daemon)
    yield bot
    bot.kill()
