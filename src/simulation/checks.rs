//! The invariants of `docs/architecture.md`, as checks of a simulation.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;

use super::{World, files_under, model::*};
use crate::{
    api::Threadmend,
    core::{channel_walk::Stretch, json::Json, text_of_values},
    error::Error,
    platforms::fake::{self, FakeMessage},
    transcript::{Folded, Session},
    turn::Begun,
};

/// What a call that begins now must have read, if it says that it is complete.
pub struct Promise {
    pub before: Vec<FakeMessage>,
    /// The messages whose edits and deletions it covers.
    revisions: BTreeMap<Number, EditCount>,
    /// What the session held before the call.
    pub held: HashSet<Number>,
    own_posts: bool,
    pub resets_ended: usize,
}

/// What the active session holds.
struct SessionContents {
    session: String,
    reach: SessionReach,
    versions: BTreeMap<Number, EditCount>,
}

/// The part of the conversation that a session answers for.
struct SessionReach {
    after: Option<Number>,
    /// None for a thread, which is read whole.
    stretches: Option<Vec<Stretch>>,
}

impl SessionReach {
    fn covers(&self, message: &FakeMessage) -> bool {
        let is_read = self
            .stretches
            .as_ref()
            .is_none_or(|all| all.iter().any(|stretch| stretch.contains(message.order())));
        is_read && self.after.is_none_or(|after| message.number > after)
    }
}

fn version_of(message: &FakeMessage) -> EditCount {
    if message.is_deleted {
        DELETED
    } else {
        message.version
    }
}

/// The messages in a text, but for those that are only quoted.
pub fn versions_in(text: &str) -> Vec<(Number, EditCount)> {
    static MESSAGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<quoted.*?</quoted>|m([0-9]+)v([0-9]+)").unwrap());
    let read = |found: regex::Captures| {
        Some((found.get(1)?.as_str().parse().ok()?, found[2].parse().ok()?))
    };
    MESSAGE.captures_iter(text).filter_map(read).collect()
}

impl World {
    pub(super) fn number_of(&self, id: &str) -> Number {
        self.chat
            .lock()
            .messages
            .iter()
            .position(|message| message.id == id)
            .unwrap()
    }

    fn is_admitted(&self, message: &FakeMessage, own_posts: bool) -> bool {
        let is_root = match self.scenario.path {
            fake::THREAD => message.number == 0,
            _ => message.author == fake::OTHER_BOT && message.reply_to.is_none(),
        };
        message.is_from_person() || is_root || (own_posts && message.author == fake::OUR_ID)
    }

    pub(super) async fn promise(
        &self,
        threadmend: &Threadmend,
        is_full: bool,
        own_posts: bool,
    ) -> Promise {
        let resets_ended = self.model.lock().resets_ended;
        let held = self
            .held(threadmend)
            .await
            .map(|held| held.versions)
            .unwrap_or_default();
        let (before, model) = (self.chat.lock().messages.clone(), self.model.lock());
        let recent = match (is_full, self.scenario.has_large_pages) {
            (true, _) => usize::MAX,
            (false, true) => 50,
            (false, false) => 0,
        };
        let mut revisions = model.announced.clone();
        revisions.extend(
            before
                .iter()
                .rev()
                .take(recent)
                .map(|message| (message.number, version_of(message))),
        );
        // A deletion can only be found of a message that the session holds by now.
        revisions.retain(|number, version| *version != DELETED || held.contains_key(number));
        Promise {
            before,
            revisions,
            held: held.into_keys().collect(),
            own_posts,
            resets_ended,
        }
    }

    fn reach_of(
        &self,
        folded_header: &crate::core::entry::Header,
        stretches: Vec<Stretch>,
    ) -> SessionReach {
        SessionReach {
            after: folded_header
                .after
                .as_ref()
                .map(|id| self.number_of(id.as_str())),
            stretches: (self.scenario.path == fake::CHANNEL).then_some(stretches),
        }
    }

    /// None if there is no session, or a read was made to fail.
    async fn held(&self, threadmend: &Threadmend) -> Option<SessionContents> {
        let read = |session: Option<&Session>| {
            let session = session.ok_or_else(|| Error::not_found("there is no session"))?;
            let messages: crate::error::Result<Vec<_>> = session
                .state()
                .shown()
                .into_iter()
                .map(|message| session.message(message))
                .collect();
            Ok((
                session.header().clone(),
                session.state().stretches().collect(),
                messages?,
            ))
        };
        let (header, stretches, messages) =
            threadmend.parts.store.read(&self.key(), read).await.ok()?;
        let mut versions = BTreeMap::new();
        for message in messages {
            let version = versions_in(&message.text())
                .pop()
                .map_or(DELETED, |(_, version)| version);
            let earlier = versions.insert(
                self.number_of(message.origin.unwrap().message_id.as_str()),
                version,
            );
            assert_eq!(earlier, None, "I4");
        }
        Some(SessionContents {
            reach: self.reach_of(&header, stretches),
            session: header.id,
            versions,
        })
    }

    /// I2, I3 and I5: a complete read leaves nothing out, whatever became of the cache.
    pub(super) async fn check_reading(&self, threadmend: &Threadmend, promise: &Promise) {
        let Some(held) = self.held(threadmend).await else {
            return;
        };
        if self.model.lock().resets_begun != promise.resets_ended {
            // The session that was read may be an archive by now. `check_turns` covers this case.
            return;
        }
        let now = self.chat.lock().messages.clone();
        let newest = promise
            .before
            .iter()
            .rfind(|message| !now[message.number].is_deleted);
        if let Some((stretches, newest)) = held.reach.stretches.as_ref().zip(newest) {
            assert!(
                stretches
                    .last()
                    .is_some_and(|last| last.through >= newest.order()),
                "I5: {newest:?} was not reached"
            );
        }
        for message in promise.before.iter().filter(|message| {
            held.reach.covers(message) && self.is_admitted(message, promise.own_posts)
        }) {
            match held.versions.get(&message.number) {
                None => assert!(
                    now[message.number].is_deleted || self.may_be_erased(message),
                    "I3: {message:?} is missing"
                ),
                Some(version) => {
                    let promised = promise.revisions.get(&message.number).unwrap_or(&0);
                    assert!(
                        version >= promised,
                        "I3: {message:?} is held at version {version}"
                    );
                    assert!(
                        *version <= version_of(&now[message.number]),
                        "{message:?} was taken for deleted"
                    );
                }
            }
        }
    }

    fn may_be_erased(&self, message: &FakeMessage) -> bool {
        self.model
            .lock()
            .erased
            .get(message.author)
            .is_some_and(|erased| message.number < erased.perhaps_until)
    }

    fn transcripts(&self) -> Vec<String> {
        let paths = files_under(&self.path("data/agents/main/sessions"));
        paths
            .iter()
            .map(|path| fs::read_to_string(path).unwrap())
            .collect()
    }

    /// I10: no file holds what an erased person wrote.
    pub(super) fn check_erasure(&self) {
        let (chat, erased) = (
            self.chat.lock().messages.clone(),
            self.model.lock().erased.clone(),
        );
        let gone = chat.iter().filter(|message| {
            erased
                .get(message.author)
                .is_some_and(|erased| message.number < erased.surely_until)
        });
        let paths = files_under(&self.path("data"));
        let stored: String = paths
            .iter()
            .flat_map(fs::read)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect();
        for message in gone {
            // The whole text is looked for, since a random id may begin as one does.
            let mut texts =
                (0..=message.version).map(|version| format!(r#""m{}v{version}""#, message.number));
            assert!(
                !texts.any(|text| stored.contains(&text)),
                "I10: {message:?} is still there"
            );
        }
    }

    /// I1, I4 and I7, in the files themselves.
    pub(super) fn check_files(&self) {
        let chat = self.chat.lock().messages.clone();
        let (mut answers, mut fresh_sessions) = (HashMap::<String, Vec<Number>>::new(), 0);
        for transcript in self.transcripts() {
            let lines: Vec<Value> = transcript
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect();
            if lines[0]["sessionKey"] == super::agent::AGENT_KEY {
                continue;
            }
            let is_second = [super::copies::SECOND_KEY, super::summaries::KEY]
                .contains(&lines[0].text("sessionKey"));
            fresh_sessions += usize::from(lines[0]["previousSessionId"].is_null() && !is_second);
            let mut adopted = HashSet::new();
            for message in lines
                .iter()
                .filter(|line| line["threadmend"]["placement"] != "leadIn")
                .map(|line| &line["message"])
                .filter(|message| message.is_object())
            {
                let posted = &chat[self.number_of(message["origin"].text("messageId"))];
                assert_eq!(
                    message["role"] == "assistant",
                    posted.author == fake::OUR_ID,
                    "I1: {message}"
                );
                if message["origin"].flag("adopted") {
                    assert!(
                        self.is_admitted(posted, self.scenario.own_posts),
                        "I1: {message}"
                    );
                    assert!(adopted.insert(posted.number), "I4: {message}");
                } else {
                    assert_eq!(text_of_values(message.list("content")), posted.text());
                    answers
                        .entry(lines[0].text("id").to_owned())
                        .or_default()
                        .push(posted.number);
                }
            }
        }
        assert!(
            fresh_sessions <= 1,
            "a key has got a second session without a reset"
        );
        for turn in &self.model.lock().turns {
            let Some(((session, _), answer)) = turn
                .stored()
                .zip(turn.commit.as_ref().and_then(|commit| commit.answer))
            else {
                continue;
            };
            let copies = answers
                .get(session)
                .into_iter()
                .flatten()
                .filter(|&&number| number == answer)
                .count();
            assert_eq!(copies, 1, "I7: {turn:?}");
        }
    }

    /// I6 and I11: each turn was told all that no earlier commit had acknowledged, and nothing that
    /// one had.
    pub(super) fn check_turns(&self) {
        let chat = self.chat.lock().messages.clone();
        let transcripts = self.transcripts();
        let reach_at = |session: &str, seq| {
            let text = transcripts
                .iter()
                .find(|text| {
                    text.lines()
                        .next()
                        .unwrap()
                        .contains(&format!(r#""id":"{session}""#))
                })
                .unwrap();
            let folded = Folded::read_through(text.as_bytes(), seq).unwrap();
            self.reach_of(&folded.header, folded.state.stretches().collect())
        };
        let turns = self.model.lock().turns.clone();
        for turn in &turns {
            let Some((session, _)) = turn.stored() else {
                continue;
            };
            let has_answered_it = |earlier: &&TurnRecord| {
                earlier.trigger == turn.trigger
                    && earlier.stored().is_some_and(|(_, at)| at < turn.began)
            };
            if self.scenario.claims && turn.trigger.is_some() {
                let earlier = turns.iter().find(has_answered_it);
                assert!(
                    earlier.is_none(),
                    "I11: {turn:?} was granted after {earlier:?}, resets or not"
                );
            }
            let reach = reach_at(session, turn.at);
            let may_precede = |other: &&TurnRecord| {
                other
                    .commit
                    .as_ref()
                    .is_some_and(|commit| commit.began < turn.returned)
                    && other.stored().is_none_or(|(other, _)| other == session)
            };
            for message in turn.required.iter().map(|&number| &chat[number]) {
                let is_known = turns
                    .iter()
                    .filter(may_precede)
                    .chain([turn])
                    .any(|other| other.told.contains_key(&message.number));
                let is_owed =
                    reach.covers(message) && !message.is_deleted && !self.may_be_erased(message);
                assert!(
                    is_known || !is_owed,
                    "I6: {message:?} was kept from {turn:?}"
                );
            }
            for earlier in turns.iter().filter(|other| {
                other
                    .stored()
                    .is_some_and(|(other, at)| other == session && at < turn.began)
            }) {
                assert!(
                    !turn
                        .new
                        .iter()
                        .any(|number| earlier.told.contains_key(number)),
                    "I6: {turn:?} repeats {earlier:?}"
                );
                // Of an erased message, only a commit that had it as its trigger is remembered.
                let was_told = |trigger: Number| {
                    let is_for_its_author = earlier.trigger.is_none_or(|other| {
                        chat[other].author == chat[trigger].author
                            && earlier.knew_its_asker
                            && !self.may_be_erased(&chat[other])
                    });
                    earlier.told.contains_key(&trigger)
                        && is_for_its_author
                        && !self.may_be_erased(&chat[trigger])
                };
                let is_answered = turn
                    .trigger
                    .is_some_and(|trigger| earlier.trigger == Some(trigger) || was_told(trigger));
                assert!(
                    !(self.scenario.claims && is_answered),
                    "I11: {turn:?} was granted after {earlier:?}"
                );
            }
        }
    }

    /// I6: after its last turn, the bot has every message as the session has it.
    pub(super) async fn check_knowledge(&self, threadmend: &Threadmend, last: &Begun) {
        let held = self.held(threadmend).await.unwrap();
        if let Some(conversation) = &last.conversation {
            let mut given = versions_in(&Value::from(conversation.clone()).to_string());
            given.sort_unstable();
            let live: Vec<_> = held
                .versions
                .into_iter()
                .filter(|&(_, version)| version != DELETED)
                .collect();
            return assert_eq!(given, live, "the conversation has each message once");
        }
        let (chat, model) = (self.chat.lock().messages.clone(), self.model.lock());
        let turns = || {
            model.turns.iter().filter(|turn| {
                turn.stored()
                    .is_some_and(|(session, _)| session == held.session)
            })
        };
        for (&number, &version) in held
            .versions
            .iter()
            .filter(|&(&number, _)| chat[number].is_from_person())
        {
            let known = turns()
                .filter_map(|turn| turn.told.get(&number).copied())
                .max();
            assert_eq!(
                known.unwrap_or(DELETED),
                version,
                "I6: what the bot takes {:?} for",
                chat[number]
            );
        }
    }
}
