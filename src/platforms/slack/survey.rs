//! Finds where the bot was mentioned: `users.conversations` gives its channels, and one reading of a
//! channel's history gives both its top-level mentions and its threads.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, value::RawValue};

use super::{
    api::{Messages, stats_of},
    ids::{self, Address, Ts, is_id, path_of_thread},
    message,
    methods::{self, UsersConversations},
    reading,
    workspace::Workspace,
};
use crate::{
    clock,
    core::{
        Reason, ReasonCode, ThreadStats,
        json::{Json, lenient},
        time::Millis,
    },
    http::Context,
    platforms::{
        Identity, ListedChannel, ListedThread, Reach, Source, Survey, SurveyRequest,
        adapter::names::Patience,
    },
};

/// Each kind of conversation: its value in `types`, the scope that lists it, and what people call
/// it.
const KINDS: [(&str, &str, &str); 4] = [
    ("im", "im:read", "DMs"),
    ("mpim", "mpim:read", "group DMs"),
    ("private_channel", "groups:read", "private channels"),
    ("public_channel", "channels:read", "public channels"),
];

pub async fn reach(workspace: &Workspace, cx: &Context) -> Result<Reach, Reason> {
    let mut reach = Reach::default();
    let is_refusal = |reason: &Reason| reason.code == ReasonCode::Forbidden;
    match channels_of(workspace, &KINDS.map(|(kind, ..)| kind).join(","), cx).await {
        // One missing scope fails the whole request.
        Err(reason) if is_refusal(&reason) => {
            for (kind, scope, name) in KINDS {
                match channels_of(workspace, kind, cx).await {
                    Err(reason) if is_refusal(&reason) => reach.not_covered.push(format!(
                        "Slack does not list the bot's {name}, so only those with a session were read; add the scope {scope} and reinstall the app."
                    )),
                    channels => reach.channels.extend(channels?),
                }
            }
        }
        channels => reach.channels = channels?,
    }
    for id in &workspace.account().channels {
        if reach
            .channels
            .iter()
            .all(|listed| listed.channel.path() != id)
        {
            reach.channels.push(listed_channel(workspace, id, false));
        }
    }
    Ok(reach)
}

fn listed_channel(workspace: &Workspace, id: &str, is_group_dm: bool) -> ListedChannel {
    ListedChannel {
        channel: workspace.account().thread(id),
        latest: None,
        is_answered_in_place: is_group_dm || ids::is_direct(id),
    }
}

async fn channels_of(
    workspace: &Workspace,
    types: &str,
    cx: &Context,
) -> Result<Vec<ListedChannel>, Reason> {
    let mut request = UsersConversations {
        types: types.into(),
        exclude_archived: true,
        limit: 999,
        cursor: None,
    };
    let (mut channels, mut cursors) = (Vec::new(), Cursors::default());
    loop {
        let answer: Value = workspace.api.call(&request, cx).await?;
        let listed = answer
            .list("channels")
            .iter()
            .filter(|channel| is_id(channel.text("id")));
        channels.extend(
            listed.map(|channel| {
                listed_channel(workspace, channel.text("id"), channel.flag("is_mpim"))
            }),
        );
        let Some(cursor) = answer["response_metadata"].first(&["next_cursor"]) else {
            return Ok(channels);
        };
        request.cursor = Some(cursors.follow(cursor)?.into());
    }
}

/// The cursors that a listing has followed. A repeat is an error, since the listing would never
/// end.
#[derive(Default)]
pub struct Cursors(HashSet<String>);

impl Cursors {
    pub fn follow(&mut self, cursor: &str) -> Result<String, Reason> {
        let advice = "Slack's pages go round in circles; check base_url and any proxy";
        let is_new = self.0.insert(cursor.to_owned());
        is_new
            .then(|| cursor.to_owned())
            .ok_or_else(|| Reason::new(ReasonCode::Unreadable, advice))
    }
}

/// What one page of a channel's history says.
struct SurveyedPage {
    roots: Vec<(Ts, ThreadStats)>,
    mentions: Vec<Box<RawValue>>,
    next: Option<String>,
    defect: Option<Reason>,
}

pub async fn survey(
    workspace: &Workspace,
    request: &SurveyRequest,
    cx: &Context,
) -> Result<Survey, Reason> {
    let address = Address::of(&request.channel);
    let thread_under = |root| {
        request
            .channel
            .with_path(&path_of_thread(address.channel, root))
    };
    let mut unseen: BTreeSet<Ts> = request
        .watched
        .iter()
        .filter_map(|thread| Address::of(thread).root)
        .collect();
    let mut history = methods::history(address.channel, reading::HISTORY_PAGE)
        .with_oldest(Ts::end_of(request.since.min(request.roots_since) - 1).into())
        .with_latest(Ts::end_of(clock::now() + reading::A_YEAR).into());
    let (mut threads, mut mentions, mut cursors) = (Vec::new(), Vec::new(), Cursors::default());
    loop {
        let (identity, since, is_direct) = (
            workspace.identity(cx).await?,
            request.since,
            address.is_direct(),
        );
        let body = workspace.api.post(&history, cx).await?;
        let parse = move |body: &str| parse_page(body, &identity, since, is_direct);
        let mut page = workspace.transport().parse(body, parse).await?;
        if let Some(defect) = page.defect {
            return Err(defect);
        }
        for (root, stats) in page.roots {
            if unseen.remove(&root) || stats.replies.is_some_and(|replies| replies > 0) {
                let active_at = stats.latest.map_or(root, Ts::at).time();
                threads.push(ListedThread {
                    thread: thread_under(root),
                    stats,
                    active_at,
                    discoverable: true,
                });
            }
        }
        mentions.append(&mut page.mentions);
        let Some(cursor) = page.next else { break };
        history.cursor = Some(cursors.follow(&cursor)?.into());
    }
    let mentions =
        reading::render(workspace, &request.channel, mentions, Patience::Brief, cx).await?;
    Ok(Survey {
        threads,
        unlisted: unseen.into_iter().map(thread_under).collect(),
        mentions: Some(mentions.posts),
    })
}

fn parse_page(
    body: &str,
    identity: &Identity,
    since: Millis,
    is_direct: bool,
) -> serde_json::Result<SurveyedPage> {
    let answer: Messages = serde_json::from_str(body)?;
    let mut page = SurveyedPage {
        roots: Vec::new(),
        mentions: Vec::new(),
        next: answer.next_cursor(),
        defect: answer.cut_short(),
    };
    for raw in answer.messages {
        let message = lenient(&raw).0;
        // A reply that was also sent to the channel is found in its thread.
        let is_root =
            |ts: &Ts| Ts::in_field(&message, "thread_ts").is_none_or(|parent| parent == *ts);
        let Some(ts) = Ts::in_field(&message, "ts").filter(is_root) else {
            continue;
        };
        page.roots.push((ts, stats_of(&message)));
        if ts.time() >= since && (is_direct || message::calls_for_us(&message, identity)) {
            page.mentions.push(raw);
        }
    }
    Ok(page)
}
