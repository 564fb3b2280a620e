"""Programs written against the first release must keep working.

threadmend_client.py is the client that came with that release, and is never changed.
`examples/check` runs this test, and lends it the fake Slack.
"""

from harness.daemon import Daemon
from harness.fake_chat import BOT
from harness.fake_slack import FakeSlack
from threadmend_client import Threadmend


def test_the_calls_of_the_first_client_still_work(tmp_path, monkeypatch, request, caplog):
    with FakeSlack() as slack:
        daemon = Daemon(tmp_path, slack)
        request.addfinalizer(daemon.kill)
        daemon.start()
        monkeypatch.setenv("THREADMEND_URL", daemon.url)
        monkeypatch.setenv("THREADMEND_TOKEN", daemon.token)
        client = Threadmend(tmp_path / "outbox")
        thread = slack.new_thread(BOT, "The certificate expires on Friday")
        name = slack.name_of(thread)

        def offered_with(text):
            return client.begin(name, trigger=slack.say(thread, "Ines", text).id).text

        question = slack.say(thread, "Ines", "Which one?")
        batch = client.begin(name, trigger=question.id)
        assert batch.text.startswith('<thread-context status="complete"')
        assert "expires on Friday" in batch.text
        assert not batch.trigger_seen

        answer = slack.say(thread, BOT, "The wildcard")
        turns = [
            {"role": "user", "content": question.text, "messageId": question.id},
            {"role": "assistant", "content": answer.text, "messageId": answer.id},
        ]
        client.commit(name, batch, turns)
        assert client.begin(name, trigger=question.id).trigger_seen
        assert daemon.history(name)[1:] == [("user", "Which one?"), ("assistant", "The wildcard")]

        heard = slack.say(thread, "Kofi", "I will renew it")
        slack.say(thread, BOT, "A reply that no commit names")
        slack.say(thread, "Kofi", "I renewed it")
        client.take_over(name, last_heard=heard.id)
        offered = offered_with("Any news?")
        assert (offered.count("<message "), offered.count("I renewed it")) == (1, 1)

        client.reset(name, after=slack.say(thread, "Ines", "reset").id)
        slack.say(thread, "Kofi", "About the backups")
        offered = offered_with("Do they run?")
        assert (offered.count("<message "), offered.count("About the backups")) == (1, 1)

    # The client logs a refused or failed call, and does not raise.
    assert [record.message for record in caplog.records if record.name == "threadmend"] == []
