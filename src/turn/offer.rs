//! Works a batch out from a transcript. `turn.begin` and `turns.show` both do it here.

use std::time::{Duration, Instant};

use super::{
    Begun, Turns, batch_id::BatchId, family::EarlierTurns, params::TurnRequest,
    pending::pending_calls,
};
use crate::{
    core::{
        Attachment, ContentBlock, Message, MessageId, Placement, Post, SortKey, Status,
        admit::Rules,
        batch::{Batch, Change, Reading, Trigger, TriggerAuthor},
        entry::Quote,
        merge::{FetchStart, FileState, Merger, Rendition},
        state::{Offer, SessionState},
        time::Millis,
    },
    error::Result,
    prompt::{
        Inliner, MessageReader,
        block::{
            self, Answered, BlockRequest, ContextBlock, Offered, OfferedMessage, TriggerReply,
        },
        conversation::{self, ConversationRequest, Cutting, EventMessage},
    },
    sync::Synced,
    transcript::Session,
};

/// Even a call whose read has used up its deadline waits this long for files to be decoded.
const LEAST_TIME_FOR_FILES: Duration = Duration::from_millis(500);

/// Where a message of the block comes from.
enum Provenance<'a> {
    Session(Offer<'a>),
    /// The number of one of the bot's own turns from before a reset.
    Family(usize),
}

pub struct TextBlock {
    pub block: ContextBlock,
    /// The newest of the session's messages that it left out.
    omitted_through: Option<SortKey>,
}

impl Turns {
    /// It blocks.
    pub(super) fn offer(
        &self,
        wanted: &TurnRequest,
        session: Option<&Session>,
        synced: Synced,
        nonce: u64,
    ) -> Result<Begun> {
        let Synced {
            thread,
            session_key,
            status,
            reason,
            unread,
            our_latest,
            ..
        } = synced;
        let state = Session::state_or_empty(Session::on(session, &thread)?);
        let reader = MessageReader {
            session,
            state,
            has_replies: wanted.platform.profile().has_replies,
        };
        let (config, erasures) = (self.settings.get(), self.eraser.erasures()?);
        let rules = Rules {
            admission: &config.admission,
            erasures: &erasures,
            thread: &thread,
            after: state.after(),
            own_posts: false,
        };
        let trigger = wanted.trigger.as_ref().map(|given| Trigger {
            id: given.id.clone(),
            order: given.order(state),
            source: wanted.event.as_ref().map(|post| post.source),
            author: wanted
                .event
                .as_ref()
                .and_then(|post| unknown_author(post, state, rules)),
        });
        let mut batch = Batch {
            at: state.seq(),
            trigger,
            exclude: wanted.exclude.clone(),
            resend: wanted.resend,
            include_family: wanted.include_family && !state.has_commit(),
            own_posts: wanted.sync.own_posts,
            reading: Some(Reading {
                status,
                reason: reason.clone(),
                unread,
            }),
            max_chars: wanted.max_chars,
            format: wanted.format,
            keep_reasoning: wanted.keep_reasoning,
            up_to_now: wanted.up_to_now,
            resumed: wanted.terms.refreshes == 0
                && wanted
                    .trigger
                    .as_ref()
                    .is_some_and(|trigger| state.was_interrupted(&trigger.id)),
            ..Batch::default()
        };
        if batch.up_to_now {
            let trigger_order = batch.trigger.as_ref().and_then(|trigger| trigger.order);
            let newest = state.last(|message| message.id.is_some());
            batch.after = newest
                .filter(|newest| Some(newest.order) >= trigger_order && !batch.is_trigger(newest))
                .and_then(|newest| newest.id.clone());
        }

        let event = wanted
            .event
            .as_ref()
            .and_then(|post| Self::event_message(post, state, rules));
        let offers = state.offered(&batch);
        let TextBlock {
            block,
            omitted_through,
        } = self.text_block(reader, &batch, &offers, event.as_ref())?;
        batch.omitted_through = omitted_through;
        let mut omitted = block.omitted.len();

        let mut conversation = None;
        if let Some(format) = wanted.format {
            let time_left = wanted
                .sync
                .deadline
                .saturating_duration_since(tokio::time::Instant::now());
            let deadline = Instant::now() + time_left.max(LEAST_TIME_FOR_FILES);
            let built = conversation::build(&ConversationRequest {
                reader,
                inliner: &Inliner::new(&self.files, &self.media, deadline),
                batch: &batch,
                format,
                max_images: wanted.terms.max_images,
                event: event.as_ref(),
                cutting: Cutting::Anew,
            })?;
            batch.cut = built.cut;
            batch.dropped = built.cut.map(|_| state.dropped_by(&batch));
            omitted = offers
                .iter()
                .filter(|offer| !offer.is_repeat && batch.omits(offer.message))
                .count();
            conversation = Some(built.messages);
        }

        let trigger = batch.trigger.clone();
        let trigger_order = trigger.as_ref().and_then(|trigger| trigger.order);
        let our_posts = [our_latest, state.our_latest()].into_iter().flatten();
        Ok(Begun {
            r#where: wanted.platform.where_to_post(&thread),
            covers: batch.up_to_now.then(|| covers(state, &batch)),
            resumed: batch.resumed,
            pending: pending_calls(&self.store, reader, &batch)?,
            dropped: batch.dropped.unwrap_or(omitted),
            trigger_files: trigger_files(reader, trigger.as_ref(), event.as_ref())?,
            batch_id: BatchId::new(&session_key, &thread, session, nonce, batch, wanted.terms)
                .to_string(),
            trigger_seen: trigger.as_ref().is_some_and(|trigger| {
                state.delivery_of(&trigger.id, trigger.order).told.is_some()
            }),
            bot_posted_after: our_posts
                .max()
                .zip(trigger_order)
                .is_some_and(|(ours, trigger)| ours > trigger),
            trigger: trigger.map(|trigger| trigger.id),
            gap: state.has_untold_gap(),
            messages: block.messages,
            text: block.text,
            omitted,
            conversation,
            claim: None,
            thread,
            session_key,
            status,
            reason,
        })
    }

    /// The event's message, unless the rules keep it from the model.
    fn event_message(post: &Post, state: &SessionState, rules: Rules) -> Option<EventMessage> {
        let merger = Merger {
            rules,
            state,
            start: FetchStart::default(),
            file_state: &|_| FileState::Wanted,
        };
        let author = merger.admit_trigger(post)?;
        let Rendition { content, meta } = merger.render(post);
        Some(EventMessage {
            message: merger.message(post, author, content),
            quote: meta.quote.map(|quote| *quote),
            mentions: meta.mentions,
        })
    }

    pub(super) fn text_block(
        &self,
        reader: MessageReader,
        batch: &Batch,
        offers: &[Offer],
        event: Option<&EventMessage>,
    ) -> Result<TextBlock> {
        let earlier = match reader.session {
            Some(session) if batch.include_family => {
                EarlierTurns::read(&self.store, session.header(), reader.state)?
            }
            _ => EarlierTurns::default(),
        };
        let entries = merge_by_time(offers, &earlier);
        let load = |number: usize| match entries[number] {
            Provenance::Session(Offer {
                message: stored,
                change,
                ..
            }) => {
                let message = reader.message(stored)?;
                let answered = answered(reader, &message, reader.quote(stored, &message)?);
                Ok(OfferedMessage {
                    offered: Offered { message, change },
                    answered,
                })
            }
            Provenance::Family(index) => Ok(OfferedMessage {
                offered: Offered {
                    message: earlier.message(index)?,
                    change: Change::New,
                },
                answered: None,
            }),
        };

        let complete = Reading {
            status: Status::Complete,
            reason: None,
            unread: None,
        };
        let request = BlockRequest {
            reading: batch.reading.as_ref().unwrap_or(&complete),
            has_gap: reader.state.has_untold_gap(),
            count: entries.len(),
            root: entries.iter().position(|entry| matches!(entry, Provenance::Session(offer) if offer.message.placement == Placement::Root)),
            trigger: batch.trigger.as_ref().map(|trigger| trigger_reply(reader, &trigger.id, event)).transpose()?.flatten(),
            max_chars: batch.max_chars,
            is_withdrawn: &|id| reader.is_deleted(id),
        };
        let block = block::build(&request, load)?;
        let omitted_through =
            block
                .omitted
                .iter()
                .rev()
                .find_map(|&number| match entries[number] {
                    Provenance::Session(offer) => Some(offer.message.order),
                    Provenance::Family(_) => None,
                });
        Ok(TextBlock {
            block,
            omitted_through,
        })
    }
}

/// The messages that the commit will answer, the trigger included, in the thread's order.
fn covers(state: &SessionState, batch: &Batch) -> Vec<MessageId> {
    let mut covers = state.covered_by(batch);
    if let Some(trigger) = &batch.trigger {
        let end = trigger.order.unwrap_or(SortKey::END);
        let place = covers.partition_point(|id| state.order_of(id) < Some(end));
        covers.insert(place, trigger.id.clone());
    }
    covers
}

/// The event's author, unless the transcript knows who wrote the message.
fn unknown_author(post: &Post, state: &SessionState, rules: Rules) -> Option<TriggerAuthor> {
    let is_known = state
        .stored(&post.id)
        .is_some_and(|stored| stored.fetched().is_some());
    let author = rules.author(&post.sender);
    let has_id = post.sender.user.is_some() || post.sender.bot.is_some();
    (has_id && !is_known).then_some(TriggerAuthor {
        id: author.id,
        kind: author.kind,
        time: post.time,
    })
}

fn trigger_files(
    reader: MessageReader,
    trigger: Option<&Trigger>,
    event: Option<&EventMessage>,
) -> Result<Vec<ContentBlock>> {
    let mut content = match trigger.and_then(|trigger| reader.state.stored(&trigger.id)) {
        Some(stored) => reader.message(stored)?.content,
        None => event.map_or_else(Vec::new, |event| event.message.content.clone()),
    };
    content.retain(|block| Attachment::from_block(block).is_some());
    Ok(content)
}

fn answered(reader: MessageReader, message: &Message, quote: Option<Quote>) -> Option<Answered> {
    reader.answered(message).map(|id| Answered {
        id: id.clone(),
        quote,
    })
}

fn trigger_reply(
    reader: MessageReader,
    id: &MessageId,
    event: Option<&EventMessage>,
) -> Result<Option<TriggerReply>> {
    let answered = match (
        reader
            .state
            .stored(id)
            .filter(|stored| stored.fetched().is_some()),
        event,
    ) {
        (Some(stored), _) if reader.has_replies => {
            let message = reader.message(stored)?;
            answered(reader, &message, reader.quote(stored, &message)?)
        }
        (None, Some(event)) => answered(reader, &event.message, event.quote.clone()),
        _ => None,
    };
    Ok(answered.map(|answered| TriggerReply {
        id: id.clone(),
        answered,
    }))
}

/// The session's messages keep the thread's order, and no earlier turn goes before the root.
fn merge_by_time<'a>(offers: &[Offer<'a>], earlier: &EarlierTurns) -> Vec<Provenance<'a>> {
    let mut turns = earlier.times().enumerate().peekable();
    let mut entries = Vec::with_capacity(offers.len());
    for &offer in offers {
        let time = match offer.message.placement {
            Placement::Root | Placement::LeadIn => Millis::MIN,
            Placement::TopLevel | Placement::Reply => offer.message.time,
        };
        while let Some((index, _)) = turns.next_if(|&(_, turn_time)| turn_time < time) {
            entries.push(Provenance::Family(index));
        }
        entries.push(Provenance::Session(offer));
    }
    entries.extend(turns.map(|(index, _)| Provenance::Family(index)));
    entries
}
