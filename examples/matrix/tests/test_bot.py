"""Two replicas of the Matrix bot, on matrix-nio, the real daemon and a real Synapse."""

from stage.process import wait_until
from stage.user import place_of


def said(answer):
    return [(line.kind, line.text) for line in answer.prompt if line.kind != "note"]


def posts_of_the_bot(stage, place):
    events = stage.ines.timeline(place.room)
    ours = [e for e in events if e["type"] == "m.room.message" and e["sender"] == stage.mender.id]
    return [event["content"]["body"] for event in ours if place_of(event) == place]


def new_thread(stage, author, text):
    return stage.room.thread(author.say(stage.room, text))


def test_one_replica_answers_and_the_bots_words_are_its_own(stage):
    thread = new_thread(stage, stage.mender, "The certificate expires")
    first = stage.ask(stage.ines, thread, "Which one?")
    second = stage.ask(stage.kofi, thread, "Who owns it?")

    assert said(second) == [
        ("assistant", "The certificate expires"),
        ("user", "Which one?"),
        ("assistant", first.text),
        ("user", "Who owns it?"),
    ]
    assert [line.author for line in second.prompt if line.kind == "user"] == ["Ines", "Kofi"]
    assert posts_of_the_bot(stage, thread) == [first.text, second.text]


def test_a_tool_call_is_there_at_the_next_turn(stage):
    thread = new_thread(stage, stage.kofi, "The deploy is late")
    first = stage.ask(stage.ines, thread, "What time is it?")
    second = stage.ask(stage.ines, thread, "Thanks")

    assert [kind for kind, _ in said(first)] == ["user", "user", "call", "result"]
    assert said(second)[:4] == said(first)


def test_a_dm_needs_no_mention_and_its_edits_and_redactions_are_not_answered(stage):
    dm = stage.ines.create_room(stage.mender, is_direct=True)
    host = stage.ines.say(dm, "The host is alder")
    first = stage.answer_to(dm, host)
    password = stage.ines.say(dm, "The password is tulip")
    second = stage.answer_to(dm, password)
    stage.ines.edit(dm, host, "The host is birch")
    stage.ines.redact(dm, password)

    last = stage.answer_to(dm, stage.ines.say(dm, "Which host?"))

    people = [text for kind, text in said(last) if kind == "user"]
    assert people == ["The host is birch", "[deleted]", "Which host?"]
    assert posts_of_the_bot(stage, dm) == [first.text, second.text, last.text]


def test_a_mention_in_a_room_has_the_talk_above_it_without_the_threads(stage):
    room = stage.ines.create_room(stage.kofi, stage.mender)
    stage.ines.say(room.thread(stage.kofi.say(room, "Lunch?")), "Inside the thread")

    answer = stage.ask(stage.ines, room, "What do you think?")

    assert said(answer) == [("user", "Lunch?"), ("user", "What do you think?")]


def test_another_bots_notice_is_neither_answered_nor_adopted(stage):
    thread = new_thread(stage, stage.kofi, "The build is red")
    stage.kofi.say(thread, "Build 7 failed", to=stage.mender, msgtype="m.notice")

    answer = stage.ask(stage.ines, thread, "Why?")

    assert said(answer) == [("user", "The build is red"), ("user", "Why?")]
    assert posts_of_the_bot(stage, thread) == [answer.text]


def test_the_bot_answers_through_an_outage_and_nothing_is_lost_or_doubled(stage):
    thread = new_thread(stage, stage.kofi, "The disk is full")
    before = stage.ask(stage.ines, thread, "Which one?")
    stage.daemon.kill()
    try:
        stage.kofi.say(thread, "I emptied it")
        stage.ines.say(thread, "Any news?", to=stage.mender)
        # Without the daemon nothing is claimed, so both replicas answer.
        wait_until(lambda: len(posts_of_the_bot(stage, thread)) == 3, "both have answered")
    finally:
        stage.daemon.start()
    during = posts_of_the_bot(stage, thread)[1:]

    after = said(stage.ask(stage.ines, thread, "And now?"))

    people = ["The disk is full", "Which one?", "I emptied it", "Any news?", "And now?"]
    assert [text for kind, text in after if kind == "user"] == people
    assert sorted(text for kind, text in after if kind != "user") == sorted([before.text, *during])
