"""Records what the bot gives its model."""

from aiohttp import web

from loopback import Gate, Server


class ModelInput:
    def __init__(self, history, prompt):
        self.history, self.prompt = history, prompt

    def count(self, text):
        """How often `text` stands anywhere in the input."""
        return self.count_as_user(text) + sum(answer.count(text) for answer in self.answers())

    def count_as_user(self, text):
        """How often `text` stands in user turns, which is where quoted context goes."""
        earlier = [message["content"] for message in self.history if message["role"] == "user"]
        return sum(content.count(text) for content in [*earlier, self.prompt])

    def answers(self):
        return [message["content"] for message in self.history if message["role"] == "assistant"]

    def __repr__(self):
        return f"ModelInput({self.history!r}, {self.prompt!r})"


class FakeModel(Server):
    def __init__(self):
        self.inputs = []
        self.answers = Gate()

    def routes(self):
        return [web.post("/", self._complete)]

    async def _complete(self, request):
        self.inputs.append(ModelInput(**await request.json()))
        answer = f"answer #{len(self.inputs)}."
        await self.answers.passed()
        return web.Response(text=answer)
