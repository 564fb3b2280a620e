//! Turns ids into names, asking the platform only about those that a page needs.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    num::NonZeroUsize,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use lru::LruCache;
use parking_lot::RwLock;
use rayon::prelude::*;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use crate::{
    blocking::blocking,
    core::{Mention, Page, Post, Reason, ReasonCode, json::lenient},
    http::{Context, Priority},
};

const KEPT_FOR: Duration = Duration::from_hours(6);
const MOST_KEPT: NonZeroUsize = NonZeroUsize::new(50_000).unwrap();
/// Of one message, the ids of this many people are kept.
const MOST_MENTIONS: usize = 50;
const LOOKUPS_AT_ONCE: usize = 4;
/// While no name is known, the names in this many of a large page's messages are looked up first. A
/// few people write most of a page, so most of it then need not be read twice.
const SAMPLE: usize = 32;
const LARGE_PAGE: usize = 256;
/// A name must not hold up its message. One that comes too late is filled in afterwards.
const TIME_FOR_WAITING: Duration = Duration::from_millis(1500);
const TIME_FOR_BACKGROUND: Duration = Duration::from_secs(5);

struct CachedName {
    /// None if the platform has no name to give us.
    name: Option<String>,
    learned_at: Instant,
}

impl CachedName {
    fn is_fresh(&self) -> bool {
        self.learned_at.elapsed() < KEPT_FOR
    }
}

/// The names that one account has looked up.
#[derive(Clone)]
pub struct NameCache(Arc<RwLock<LruCache<String, CachedName>>>);

/// The names for rendering one message. It notes the ids that it does not know.
#[derive(Default)]
pub struct Names<'a> {
    cache: Option<&'a LruCache<String, CachedName>>,
    /// Names that the message itself gives.
    given: HashMap<String, String>,
    missing: RefCell<Vec<String>>,
    mentioned: RefCell<Vec<Mention>>,
}

impl Names<'_> {
    pub fn give(&mut self, id: impl Into<String>, name: &str) {
        if !name.is_empty() {
            self.given.insert(id.into(), name.to_owned());
        }
    }

    /// Notes that the message mentions a person, and gives the text for that.
    pub fn mention(&self, id: &str, name: &str) -> String {
        let mut mentioned = self.mentioned.borrow_mut();
        if mentioned.len() < MOST_MENTIONS && mentioned.iter().all(|known| known.id != id) {
            let (id, name) = (id.to_owned(), name.to_owned());
            mentioned.push(Mention { id, name });
        }
        format!("@{name}")
    }

    /// The people whom the text that was rendered since the last call mentions.
    pub fn take_mentions(&self) -> Vec<Mention> {
        self.mentioned.take()
    }

    pub fn get(&self, id: &str) -> Option<String> {
        if let Some(name) = self.given.get(id) {
            return Some(name.clone());
        }
        match self.cache?.peek(id).filter(|known| known.is_fresh()) {
            Some(known) => known.name.clone(),
            None => {
                self.missing.borrow_mut().push(id.to_owned());
                None
            }
        }
    }
}

/// How long a rendering waits for names.
#[derive(Clone, Copy)]
pub enum Patience {
    Brief,
    UntilDeadline,
}

impl NameCache {
    pub fn new() -> Self {
        Self(Arc::new(RwLock::new(LruCache::sparse(MOST_KEPT))))
    }

    pub fn known(&self) -> BTreeMap<String, String> {
        self.0
            .read()
            .iter()
            .filter_map(|(id, known)| Some((id.clone(), known.name.clone()?)))
            .collect()
    }

    fn learn(&self, id: String, name: Option<String>) {
        self.0.write().put(
            id,
            CachedName {
                name,
                learned_at: Instant::now(),
            },
        );
    }

    /// One name. `look_up` runs only if it is not known.
    pub async fn one(
        &self,
        id: &str,
        look_up: impl Future<Output = Result<Option<String>, Reason>>,
    ) -> Result<Option<String>, Reason> {
        let known = self
            .0
            .read()
            .peek(id)
            .filter(|known| known.is_fresh())
            .map(|known| known.name.clone());
        if let Some(name) = known {
            return Ok(name);
        }
        let name = match look_up.await {
            Err(reason) if reason.code == ReasonCode::NotFound => None,
            name => name?,
        };
        self.learn(id.to_owned(), name.clone());
        Ok(name)
    }

    /// Reads one message with the names that are known already.
    pub fn read_now(&self, read: impl FnOnce(&mut Names) -> Option<Post>) -> Option<Post> {
        read(&mut Names {
            cache: Some(&self.0.read()),
            ..Names::default()
        })
    }

    /// Reads each message by itself, looks up the names that were missing, and reads those messages
    /// again. `read` gives nothing for a message without an id.
    pub async fn render<F: Future<Output = Result<Option<String>, Reason>>>(
        &self,
        raw: Vec<Box<RawValue>>,
        patience: Patience,
        cx: &Context,
        read: impl Fn(&Value, &mut Names) -> Option<Post> + Send + Sync + 'static,
        look_up: impl Fn(String, Context) -> F,
    ) -> Result<Page, Reason> {
        let mut pass = Pass {
            posts: vec![None; raw.len()],
            raw,
            missing: BTreeSet::new(),
            cache: self.clone(),
            read,
        };
        let for_names = || {
            cx.within(match (patience, cx.priority()) {
                (Patience::UntilDeadline, _) => cx.remaining(),
                (Patience::Brief, Priority::Waiting) => TIME_FOR_WAITING.min(cx.remaining() / 2),
                (Patience::Brief, _) => TIME_FOR_BACKGROUND.min(cx.remaining() / 2),
            })
        };
        let mut asked = BTreeSet::new();
        if pass.raw.len() >= LARGE_PAGE && self.0.read().is_empty() {
            pass = pass.run(SAMPLE).await?;
            asked = std::mem::take(&mut pass.missing);
            self.look_up_all(asked.clone(), &for_names(), &look_up)
                .await;
        }
        pass = pass.run(usize::MAX).await?;
        let unasked = &pass.missing - &asked;
        if !unasked.is_empty() {
            self.look_up_all(unasked, &for_names(), &look_up).await;
            pass = pass.run(usize::MAX).await?;
        }

        let advice = "the platform sent an entry without an id; the rest was kept, and the next sync tries again";
        let defect = pass
            .posts
            .iter()
            .any(Option::is_none)
            .then(|| Reason::new(ReasonCode::Unreadable, advice));
        Ok(Page {
            posts: pass.posts.into_iter().flatten().collect(),
            raw_messages: pass.raw,
            defect,
            ..Page::default()
        })
    }

    async fn look_up_all<F: Future<Output = Result<Option<String>, Reason>>>(
        &self,
        ids: BTreeSet<String>,
        cx: &Context,
        look_up: impl Fn(String, Context) -> F,
    ) {
        let ids = ids.into_iter().take_while(|_| !cx.remaining().is_zero());
        let look_up = &look_up;
        // Another sync may have learned a name while this one waited for its turn.
        let learn = |id: String| async move {
            if let Err(reason) = self.one(&id, look_up(id.clone(), cx.clone())).await {
                tracing::debug!("a name stays an id for now: {reason}");
            }
        };
        futures::stream::iter(ids)
            .for_each_concurrent(LOOKUPS_AT_ONCE, learn)
            .await;
        cx.set_delay(None);
    }
}

/// The platform's own words for those of the posts that lack a name.
pub fn unnamed_originals(posts: &[Post]) -> Vec<Box<RawValue>> {
    posts
        .iter()
        .filter_map(|post| post.unnamed.clone())
        .collect()
}

struct Pass<R> {
    raw: Vec<Box<RawValue>>,
    posts: Vec<Option<Post>>,
    missing: BTreeSet<String>,
    cache: NameCache,
    read: R,
}

impl<R: Fn(&Value, &mut Names) -> Option<Post> + Send + Sync + 'static> Pass<R> {
    /// Reads those of the first `count` messages that are unread or lacked a name, off the async runtime.
    async fn run(mut self, count: usize) -> Result<Self, Reason> {
        let work = move || {
            let (cache, read) = (&self.cache, &self.read);
            let messages = self
                .raw
                .par_iter()
                .zip(&mut self.posts)
                .take(count)
                .with_min_len(128);
            let unread = messages
                .filter(|(_, post)| post.as_ref().is_none_or(|post| post.unnamed.is_some()));
            self.missing.par_extend(unread.flat_map_iter(|(raw, slot)| {
                let (message, lost_a_field) = lenient(raw);
                let known = cache.0.read();
                let mut names = Names {
                    cache: Some(&known),
                    ..Names::default()
                };
                *slot = read(&message, &mut names);
                let missing = names.missing.into_inner();
                if let Some(post) = slot {
                    post.damaged |= lost_a_field;
                    post.unnamed = (!missing.is_empty()).then(|| raw.clone());
                }
                missing
            }));
            Ok(self)
        };
        blocking(work).await.map_err(|error| {
            Reason::new(
                ReasonCode::Unreadable,
                format!("reading a page stopped ({error}); please report it"),
            )
        })
    }
}
