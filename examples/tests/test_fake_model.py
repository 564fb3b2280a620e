"""The other tests prove little unless the stand-in model refuses what a real one would."""

import anthropic
import openai
import pytest

from harness.fake_model import FakeModel

QUESTION = {"role": "user", "content": "The host is alder. Is it up?"}
EDITED = {"role": "user", "content": "The host is birch. Is it up?"}
THANKS = {"role": "user", "content": "Thanks"}


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


def test_claudes_thinking_holds_only_behind_what_it_followed(model):
    claude = anthropic.Anthropic(base_url=model.url, api_key="any")

    def ask(*messages, **settings):
        return claude.messages.create(model="any", max_tokens=1, messages=messages, **settings)

    reply = ask(QUESTION)
    assert [block.type for block in reply.content] == ["thinking", "text"]

    assert ask(QUESTION, reply.to_param(), THANKS).stop_reason == "end_turn"
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        ask(EDITED, reply.to_param(), THANKS)
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        ask(QUESTION, reply.to_param(), THANKS, system="Be brief.")


def test_gpts_reasoning_holds_only_with_the_item_that_followed_it(model):
    gpt = openai.OpenAI(base_url=f"{model.url}/v1", api_key="any")

    def ask(*items):
        return gpt.responses.create(model="any", input=list(items))

    reasoning, answer = ask(QUESTION).output

    assert ask(QUESTION, reasoning, answer, THANKS).status == "completed"
    with pytest.raises(openai.BadRequestError, match="reasoning without the item"):
        ask(QUESTION, reasoning, {"role": "assistant", "content": "It is."}, THANKS)
