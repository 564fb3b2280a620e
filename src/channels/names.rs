//! Turns ids into names, asking the platform only about those that a page needs.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use parking_lot::RwLock;
use rayon::prelude::*;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use super::{Call, Post, Priority, lenient};
use crate::model::{Reason, ReasonCode};

const KEPT_FOR: Duration = Duration::from_hours(6);
const MOST_KEPT: usize = 50_000;
/// A name must not hold up its message. One that comes too late is filled in by a later full walk.
const TIME_FOR_WAITING: Duration = Duration::from_millis(1500);
const TIME_FOR_BACKGROUND: Duration = Duration::from_secs(20);

/// No name means that the platform has none to give us.
type Entries = HashMap<String, (Option<String>, Instant)>;

#[derive(Clone, Default)]
pub struct NameBook(Arc<RwLock<Entries>>);

/// The names for rendering one message. It notes the ids that it does not know.
#[derive(Default)]
pub struct Names<'a> {
    book: Option<&'a Entries>,
    /// Names that the message itself gives.
    given: HashMap<String, String>,
    missing: RefCell<Vec<String>>,
}

impl Names<'_> {
    pub fn give(&mut self, id: impl Into<String>, name: &str) {
        if !name.is_empty() {
            self.given.insert(id.into(), name.to_owned());
        }
    }

    pub fn get(&self, id: &str) -> Option<String> {
        if let Some(name) = self.given.get(id) {
            return Some(name.clone());
        }
        match self.book?.get(id).filter(|(_, at)| at.elapsed() < KEPT_FOR) {
            Some((name, _)) => name.clone(),
            None => {
                self.missing.borrow_mut().push(id.to_owned());
                None
            }
        }
    }
}

pub struct Rendered {
    pub posts: Vec<Post>,
    pub raw: Vec<Box<RawValue>>,
    pub gap: Option<Reason>,
}

impl NameBook {
    pub fn known(&self) -> BTreeMap<String, String> {
        self.0
            .read()
            .iter()
            .filter_map(|(id, (name, _))| Some((id.clone(), name.clone()?)))
            .collect()
    }

    pub fn learn(&self, id: String, name: Option<String>) {
        let mut entries = self.0.write();
        if entries.len() >= MOST_KEPT {
            entries.clear();
        }
        entries.insert(id, (name, Instant::now()));
    }

    /// Reads each message by itself, looks up the names that were missing, and reads those messages again.
    ///
    /// `read` gives nothing for a message without an id.
    pub async fn render<F: Future<Output = Result<Option<String>, Reason>>>(
        &self,
        raw: Vec<Box<RawValue>>,
        call: &Call,
        read: impl Fn(&Value, &mut Names) -> Option<Post> + Send + Sync + 'static,
        look_up: impl Fn(String, Call) -> F,
    ) -> Result<Rendered, Reason> {
        let mut pass = Pass {
            posts: vec![None; raw.len()],
            raw,
            missing: BTreeSet::new(),
            book: self.clone(),
            read,
        };
        pass = pass.run().await?;
        if !pass.missing.is_empty() {
            let time = if call.priority() == Priority::Waiting {
                TIME_FOR_WAITING
            } else {
                TIME_FOR_BACKGROUND
            };
            let call = call.within(time.min(call.remaining() / 2));
            let lookups = std::mem::take(&mut pass.missing)
                .into_iter()
                .take_while(|_| !call.remaining().is_zero());
            let learn = |id: String| async {
                match look_up(id.clone(), call.clone()).await {
                    Ok(name) => self.learn(id, name),
                    Err(reason) if reason.code == ReasonCode::NotFound => self.learn(id, None),
                    Err(reason) => tracing::debug!("a name stays an id for now: {reason}"),
                }
            };
            futures::stream::iter(lookups)
                .for_each_concurrent(4, learn)
                .await;
            call.set_setback(None);
            pass = pass.run().await?;
        }
        let advice = "the platform sent an entry without an id; the rest was kept, and the next sync tries again";
        let gap = pass
            .posts
            .iter()
            .any(Option::is_none)
            .then(|| Reason::new(ReasonCode::Unreadable, advice));
        Ok(Rendered {
            posts: pass.posts.into_iter().flatten().collect(),
            raw: pass.raw,
            gap,
        })
    }
}

struct Pass<R> {
    raw: Vec<Box<RawValue>>,
    posts: Vec<Option<Post>>,
    missing: BTreeSet<String>,
    book: NameBook,
    read: R,
}

impl<R: Fn(&Value, &mut Names) -> Option<Post> + Send + Sync + 'static> Pass<R> {
    /// Reads the messages that are unread or lacked a name, off the async runtime.
    async fn run(mut self) -> Result<Self, Reason> {
        let work = move || {
            let (book, read) = (&self.book, &self.read);
            let messages = self.raw.par_iter().zip(&mut self.posts).with_min_len(128);
            let unread = messages.filter(|(_, post)| post.as_ref().is_none_or(|post| post.unnamed));
            self.missing.par_extend(unread.flat_map_iter(|(raw, post)| {
                let (message, lost) = lenient(raw);
                let entries = book.0.read();
                let mut names = Names {
                    book: Some(&entries),
                    ..Names::default()
                };
                let read = read(&message, &mut names);
                let missing = names.missing.into_inner();
                *post = read.map(|post| Post {
                    unnamed: !missing.is_empty(),
                    damaged: post.damaged || lost,
                    ..post
                });
                missing
            }));
            self
        };
        let stopped = |error| {
            Reason::new(
                ReasonCode::Unreadable,
                format!("reading a page stopped ({error}); please report it"),
            )
        };
        tokio::task::spawn_blocking(work).await.map_err(stopped)
    }
}
