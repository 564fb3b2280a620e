//! Reads a thread as it is now, for callers that store nothing.

use serde_json::value::RawValue;

use super::{
    pages::{self, PageSink, WalkedPage},
    writer::Stop,
};
use crate::{
    core::{
        Post, Reason, ReasonCode, ThreadRef, channel_walk::ChannelWalk, merge::FetchStart,
        plan::Purpose, thread_walk::ThreadWalk,
    },
    http::Context,
    platforms::{Conversation, ConversationKind, PageRequest, Places, Source},
};

pub const FULL_WALK: Purpose = Purpose {
    is_full: true,
    is_required: false,
    hint: None,
};

pub struct Whole {
    /// Its real name, if a reply's was given.
    pub thread: ThreadRef,
    pub conversation: Option<Conversation>,
    /// Each message once, oldest first.
    pub posts: Vec<Post>,
    pub raw_messages: Vec<Box<RawValue>>,
    pub pages: usize,
    /// The last page was read, even if something on the way could not be.
    pub has_ended: bool,
    pub reason: Option<Reason>,
    places: Places,
}

/// Of a channel it reads what `channel_walk` covers.
pub async fn read_whole(
    source: &dyn Source,
    thread: ThreadRef,
    channel_walk: ChannelWalk,
    places: Places,
    cx: &Context,
) -> Whole {
    let mut whole = Whole {
        thread,
        conversation: None,
        posts: Vec::new(),
        raw_messages: Vec::new(),
        pages: 0,
        has_ended: false,
        reason: None,
        places,
    };
    let mut outcome = cx.bound(whole.read(source, channel_walk.clone(), cx)).await;
    for _ in 0..crate::platforms::MOST_MOVES {
        let Err(Stop::Moved(thread)) = outcome else {
            break;
        };
        whole.thread = thread;
        outcome = cx.bound(whole.read(source, channel_walk.clone(), cx)).await;
    }
    whole.reason = match outcome {
        Ok(()) => None,
        Err(Stop::Platform(reason) | Stop::Gone(reason)) => Some(reason),
        Err(_) => Some(Reason::new(
            ReasonCode::NotAThread,
            "the name leads from one thread to another; name the root",
        )),
    };
    whole.posts.sort_by_key(|post| post.order);
    whole
}

impl Whole {
    async fn read(
        &mut self,
        source: &dyn Source,
        channel_walk: ChannelWalk,
        cx: &Context,
    ) -> Result<(), Stop> {
        let mut conversation = source.resolve(&self.thread, None, cx).await?;
        conversation.places = self.places.clone();
        self.conversation = Some(conversation.clone());
        let defect = match conversation.kind {
            ConversationKind::Thread => self.read_thread(source, &conversation, cx).await?,
            ConversationKind::Channel => {
                self.read_channel(source, &conversation, channel_walk, cx)
                    .await?
            }
        };
        self.has_ended = true;
        defect.map_or(Ok(()), |defect| Err(defect.into()))
    }

    async fn read_thread(
        &mut self,
        source: &dyn Source,
        conversation: &Conversation,
        cx: &Context,
    ) -> Result<Option<Reason>, Stop> {
        let mut walk = ThreadWalk::new(FULL_WALK, FetchStart::default(), None);
        pages::drive(source, conversation, &mut walk, self, cx).await?;
        Ok(walk.defect())
    }

    async fn read_channel(
        &mut self,
        source: &dyn Source,
        conversation: &Conversation,
        mut walk: ChannelWalk,
        cx: &Context,
    ) -> Result<Option<Reason>, Stop> {
        while let Some(request) = walk.next_request() {
            let page = source
                .fetch(conversation, &PageRequest::Backward(request.clone()), cx)
                .await?;
            self.add(walk.take(&request, &page).posts, page.raw_messages);
        }
        Ok(walk.defect)
    }

    fn add(&mut self, posts: Vec<Post>, raw_messages: Vec<Box<RawValue>>) {
        self.posts.extend(posts);
        self.raw_messages.extend(raw_messages);
        self.pages += 1;
    }
}

impl PageSink for Whole {
    async fn take(&mut self, _: &ThreadWalk, page: WalkedPage) -> Result<(), Stop> {
        self.add(page.posts, page.raw_messages);
        Ok(())
    }

    fn restart(&mut self) {
        self.posts.clear();
        self.raw_messages.clear();
    }
}
