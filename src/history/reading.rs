//! A stretch of a conversation for a person to read, with the bot's turns and the resets in place.

use std::{collections::HashSet, ops::Range};

use super::{
    HistoryMessage, Library, Location, Overview, Scope, StoreKind, TranscriptFile,
    contents::read_aside,
    family::FamilyMember,
    turn_marks::{TurnMark, TurnPlaces, state_in},
    window::{MessageCopy, Opened, Window, WindowItem, name_all},
    work::{MessageNotes, NoteTaker, join_openclaws},
};
use crate::{
    core::{MessageId, SessionKey, SortKey, ThreadRef, entry::SummaryEntry, time::Millis},
    error::{Error, ErrorCode, Result},
};

const PAGE_MESSAGES: usize = 100;
/// A page ends early once its lines are this long, so that pictures cannot make it slow.
const PAGE_BYTES: usize = 8 << 20;
/// How many earlier messages a page shows above the one that was asked for.
const LEAD: usize = 25;

pub enum Target {
    Session {
        key: SessionKey,
        has_family: bool,
    },
    /// One transcript, by the path that a search gave.
    Path(String),
    Archive(String),
}

/// Which page. Messages are counted from 0.
pub enum Start {
    From(usize),
    /// The page ends before this message.
    Until(usize),
    AroundLine(u32),
    AroundMessage(MessageId),
}

pub struct TranscriptPage {
    pub store: StoreKind,
    pub agent_id: String,
    /// None for a file of OpenClaw's, which does not say.
    pub key: Option<String>,
    pub thread: Option<ThreadRef>,
    /// Whether the key has an active session.
    pub is_live: bool,
    /// The one transcript, if that is what was asked for.
    pub file: Option<TranscriptFile>,
    pub overview: Overview,
    pub page: Range<usize>,
    pub total: usize,
    pub entries: Vec<PageEntry>,
    /// Lines of its transcripts that cannot be read.
    pub damaged_lines: usize,
    /// What stands for the dropped messages in the next conversation.
    pub summary: Option<String>,
}

pub enum PageEntry {
    Message(Box<ShownMessage>),
    Turn(TurnMark),
    Reset(Option<Millis>),
    /// This many messages stood here.
    Erased(usize),
}

impl PageEntry {
    pub(super) fn message_mut(&mut self) -> Option<&mut ShownMessage> {
        match self {
            Self::Message(shown) => Some(shown),
            Self::Turn(_) | Self::Reset(_) | Self::Erased(_) => None,
        }
    }
}

pub struct ShownMessage {
    pub message: HistoryMessage,
    pub notes: MessageNotes,
    pub location: Location,
    /// None for an aside of OpenClaw's.
    pub line: Option<u32>,
    /// It is the message that was asked for.
    pub is_wanted: bool,
    /// No commit has acknowledged it, or its latest change.
    pub is_pending: bool,
    /// The next turn's answer stands below it, and yet was made without it.
    pub is_unseen: bool,
}

/// The transcripts behind a target.
struct Opening {
    window: Window,
    reading: TranscriptPage,
}

impl Opening {
    /// Newest first.
    fn shown_transcripts(&self) -> &[Opened] {
        let all = &self.window.transcripts;
        match self.reading.file {
            None => all,
            Some(_) => &all[all.len().saturating_sub(1)..],
        }
    }
    fn items(&self) -> Vec<WindowItem<'_>> {
        match (&self.reading.file, self.window.transcripts.first()) {
            (Some(_), Some(transcript)) if self.window.parts.is_empty() => {
                let messages = transcript.outline.everything().into_iter();
                messages
                    .map(|message| {
                        WindowItem::alone(MessageCopy {
                            transcript,
                            message,
                        })
                    })
                    .collect()
            }
            // Later transcripts are there only to say what was edited or deleted.
            (Some(_), _) => self
                .window
                .items()
                .into_iter()
                .filter(|item| item.part == 0)
                .collect(),
            (None, _) => self.window.items(),
        }
    }
}

impl Library {
    pub fn read(&self, target: &Target, scope: &Scope, start: &Start) -> Result<TranscriptPage> {
        let opening = self.opening(target, scope)?;
        let items = opening.items();
        let wanted = match start {
            Start::AroundLine(line) => {
                let later = items
                    .iter()
                    .enumerate()
                    .filter(|(_, item)| item.line() >= *line);
                later
                    .min_by_key(|(_, item)| item.line())
                    .map(|(place, _)| place)
            }
            Start::AroundMessage(id) => items
                .iter()
                .position(|item| item.first.message.id.as_ref() == Some(id)),
            Start::From(_) | Start::Until(_) => None,
        };
        let page = page_of(&items, start, wanted);
        let entries = entries(&opening, &items, page.clone(), wanted)?;
        let (total, shown) = (items.len(), opening.shown_transcripts());
        let entries = if opening.reading.store == StoreKind::Openclaw {
            join_openclaws(entries)
        } else {
            entries
        };
        let damaged_lines = shown
            .iter()
            .map(|transcript| transcript.outline.damaged_lines)
            .sum();
        let summary = shown.first().map(summary_of).transpose()?.flatten();
        Ok(TranscriptPage {
            page,
            total,
            entries,
            damaged_lines,
            summary,
            ..opening.reading
        })
    }

    /// The messages with these ids, as the key's family has them now.
    pub fn messages_named(
        &self,
        key: &SessionKey,
        scope: &Scope,
        ids: &[MessageId],
    ) -> Result<(Overview, Vec<HistoryMessage>)> {
        let Opening { window, reading } = self
            .open_every_file(key, scope)?
            .ok_or_else(|| key.unknown())?;
        let ids: HashSet<&MessageId> = ids.iter().collect();
        let is_named = |item: &WindowItem| {
            item.first
                .message
                .id
                .as_ref()
                .is_some_and(|id| ids.contains(id))
        };
        let read = |item: WindowItem| {
            let mut message = item.read()?.without_pictures();
            message.name_the_bot(window.bot_name());
            Ok(message)
        };
        let messages = window.items().into_iter().filter(is_named).map(read);
        Ok((reading.overview, messages.collect::<Result<_>>()?))
    }

    /// The message that begins at a line, with its pictures.
    pub fn message_at(&self, path: &str, line: u32) -> Result<HistoryMessage> {
        let opening = self.opening(&Target::Path(path.into()), &Scope::default())?;
        let items = opening.items();
        let item = items.iter().find(|item| item.line() == line);
        item.ok_or_else(|| Error::not_found(format!("there is no message at line {line}")))?
            .read()
    }

    fn opening(&self, target: &Target, scope: &Scope) -> Result<Opening> {
        match target {
            Target::Session { key, has_family } => self.open_session(key, scope, *has_family),
            Target::Path(path) => self.open_file(self.source_at(path, scope)?),
            Target::Archive(name) => self.open_file(self.archive_named(name, scope)?),
        }
    }

    fn open_session(&self, key: &SessionKey, scope: &Scope, has_family: bool) -> Result<Opening> {
        let family = match self.family(key, scope, has_family) {
            Err(error) if error.code() == ErrorCode::NotFound && has_family => {
                return self.open_every_file(key, scope)?.ok_or(error);
            }
            family => family?,
        };
        let (transcripts, size) = match has_family {
            true => (name_all(family.readable()), usize::MAX),
            false => (name_all(family.active.iter()), 1),
        };
        let window = self.window(family.agent.store, transcripts, size)?;
        let mut overview = self.overview_of_family(&family);
        if let Some(first) = family.readable().next().filter(|_| has_family) {
            let Overview {
                title, first_line, ..
            } = self.overview(&first.location, family.agent.store);
            if !title.is_empty() {
                (overview.title, overview.first_line) = (title, first_line);
            }
        }
        let reading = TranscriptPage {
            key: Some(family.key.clone()),
            thread: family.thread.clone(),
            is_live: true,
            ..TranscriptPage::blank(family.agent.store, &family.agent.id, overview)
        };
        Ok(Opening { window, reading })
    }

    /// All of a key's transcripts in our store, those of deleted sessions included.
    fn open_every_file(&self, key: &SessionKey, scope: &Scope) -> Result<Option<Opening>> {
        for agent in self
            .agents(scope)?
            .iter()
            .filter(|agent| agent.store == StoreKind::Threadmend)
        {
            let files = self
                .store_of(&agent.id)
                .catalog(|catalog| catalog.family(key).to_vec())?;
            let transcripts: Vec<_> = files
                .iter()
                .map(|file| FamilyMember::ours(agent, file))
                .collect();
            let Some((file, first)) = files.first().zip(transcripts.first()) else {
                continue;
            };
            let reading = TranscriptPage {
                key: Some(key.to_string()),
                thread: Some(file.header.thread.clone()),
                ..TranscriptPage::blank(
                    agent.store,
                    &agent.id,
                    self.overview(&first.location, agent.store),
                )
            };
            let window = self.window(agent.store, name_all(transcripts.iter()), usize::MAX)?;
            return Ok(Some(Opening { window, reading }));
        }
        Ok(None)
    }

    fn open_file(&self, file: TranscriptFile) -> Result<Opening> {
        let (agent, location) = (file.agent.clone(), file.location.clone());
        let mut reading = TranscriptPage::blank(
            agent.store,
            &agent.id,
            self.overview(&location, agent.store),
        );
        let mut successors = Vec::new();
        if let Some((key, thread)) = reading
            .overview
            .session
            .clone()
            .filter(|_| agent.store == StoreKind::Threadmend)
        {
            let files = self
                .store_of(&agent.id)
                .catalog(|catalog| catalog.family(&key).to_vec())?;
            reading.is_live = files.last().is_some_and(|newest| newest.archival.is_none());
            (reading.key, reading.thread) = (Some(key.to_string()), Some(thread));
            let transcripts = files.iter().map(|file| FamilyMember::ours(&agent, file));
            successors.extend(transcripts.skip_while(|transcript| transcript.location != location));
        }
        let mut window = self.window(agent.store, name_all(successors.iter()), usize::MAX)?;
        if successors.is_empty() {
            let contents = self.open(&location, agent.store)?;
            window.transcripts.push(Opened::new(location, contents));
        }
        reading.file = Some(file);
        Ok(Opening { window, reading })
    }
}

impl TranscriptPage {
    fn blank(store: StoreKind, agent_id: &str, overview: Overview) -> Self {
        Self {
            store,
            agent_id: agent_id.to_owned(),
            key: None,
            thread: None,
            is_live: false,
            file: None,
            overview,
            page: 0..0,
            total: 0,
            entries: Vec::new(),
            damaged_lines: 0,
            summary: None,
        }
    }
}

/// How many of these messages, up to `most`, fit on a page. The first always does.
fn fitting<'a>(items: impl Iterator<Item = &'a WindowItem<'a>>, most: usize) -> usize {
    let mut bytes = 0;
    let has_room = |item: &&WindowItem| {
        let had_room = bytes < PAGE_BYTES;
        bytes += item.first.message.span.len as usize;
        had_room
    };
    items.take(most).take_while(has_room).count()
}

fn page_of(items: &[WindowItem], start: &Start, wanted: Option<usize>) -> Range<usize> {
    let before = |end: usize, most| end - fitting(items[..end].iter().rev(), most);
    let after = |start: usize, most| start + fitting(items[start..].iter(), most);
    match (start, wanted) {
        (_, Some(place)) => before(place, LEAD)..after(place, PAGE_MESSAGES - LEAD),
        (&Start::From(start), _) if start < items.len() => start..after(start, PAGE_MESSAGES),
        (&Start::Until(end), _) if (1..items.len()).contains(&end) => {
            before(end, PAGE_MESSAGES)..end
        }
        _ => before(items.len(), PAGE_MESSAGES)..items.len(),
    }
}

fn entries(
    opening: &Opening,
    items: &[WindowItem],
    page: Range<usize>,
    wanted: Option<usize>,
) -> Result<Vec<PageEntry>> {
    let (window, is_whole_session) = (&opening.window, opening.reading.file.is_none());
    let active = window
        .transcripts
        .first()
        .and_then(|newest| newest.outline.state())
        .filter(|_| opening.reading.is_live);
    let is_pending = |id: &MessageId| {
        let stored = active.and_then(|state| state.stored(id));
        stored.is_some_and(|message| message.delivery.news(message.role).is_some())
    };
    let turns = TurnPlaces::new(opening.shown_transcripts(), items, page.clone())?;
    let mut note_taker = NoteTaker::new(window);
    let resets = |parts: Range<usize>| {
        window
            .parts
            .get(parts)
            .unwrap_or_default()
            .iter()
            .map(|part| PageEntry::Reset(part.ended))
    };

    let mut entries = Vec::new();
    for place in page.clone() {
        let (item, previous) = (
            &items[place],
            place.checked_sub(1).map(|before| &items[before]),
        );
        entries.extend(resets(
            previous.map_or(0, |previous| previous.part)..item.part,
        ));
        entries.extend(erased_between(
            items[..place].iter().rev(),
            item.first.transcript,
            Some(item),
        ));
        entries.extend(turns.before(place).map(PageEntry::Turn));
        let shown = |message: HistoryMessage, line, notes| ShownMessage {
            message: message.without_pictures(),
            notes,
            location: item.first.transcript.location.clone(),
            line,
            is_wanted: line.is_some() && wanted == Some(place),
            is_pending: item.first.message.id.as_ref().is_some_and(is_pending),
            is_unseen: turns.is_unseen(place),
        };
        let MessageCopy {
            transcript,
            message,
        } = item.first;
        let content = item.read()?;
        let notes = note_taker.notes(item.first, &content)?;
        entries.push(PageEntry::Message(Box::new(shown(
            content,
            Some(item.line()),
            notes,
        ))));
        for &span in transcript.outline.asides_after(message) {
            let aside = transcript.with_body(|body| read_aside(body, span))?;
            entries.push(PageEntry::Message(Box::new(shown(
                aside,
                None,
                MessageNotes::default(),
            ))));
        }
    }
    if page.end == items.len() {
        let newest = opening.shown_transcripts().first();
        entries.extend(newest.and_then(|newest| erased_between(items.iter().rev(), newest, None)));
        entries.extend(turns.before(items.len()).map(PageEntry::Turn));
        let last_part = window.parts.len().saturating_sub(1);
        entries.extend(
            resets(items.last().map_or(0, |item| item.part)..last_part)
                .filter(|_| is_whole_session),
        );
    }
    Ok(entries)
}

/// The transcript's erased messages between the nearest posted one of the `earlier` items and `next`.
fn erased_between<'a>(
    mut earlier: impl Iterator<Item = &'a WindowItem<'a>>,
    transcript: &Opened,
    next: Option<&WindowItem>,
) -> Option<PageEntry> {
    let place_of = |item: &WindowItem| {
        Some(
            state_in(transcript, item)
                .filter(|message| message.id.is_some())?
                .order,
        )
    };
    let until = next.map_or(Some(SortKey::END), place_of)?;
    let from = earlier
        .find(|item| item.first.message.id.is_some())
        .and_then(place_of)
        .unwrap_or(SortKey::START);
    let between = transcript
        .outline
        .state()
        .filter(|_| from < until)?
        .named_between(from, until);
    Some(between.filter(|message| message.is_erased).count())
        .filter(|&count| count > 0)
        .map(PageEntry::Erased)
}

fn summary_of(transcript: &Opened) -> Result<Option<String>> {
    let Some(current) = transcript
        .outline
        .state()
        .and_then(|state| state.summaries().current())
    else {
        return Ok(None);
    };
    let summary: SummaryEntry = transcript.with_entries(|entries| entries.data(current.entry))?;
    Ok(Some(summary.text))
}
