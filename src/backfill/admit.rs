//! The admission rule: a bot-authored message is adopted only if it is the thread's root.

use crate::{
    channels::{Post, Sender},
    config::{Admission, Untrusted},
    model::{Author, AuthorKind, MessageId, ThreadRef, Verdict},
};

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub admission: &'a Admission,
    pub thread: &'a ThreadRef,
    /// The session began with a reset after this message.
    pub after: Option<MessageId>,
}

fn names(list: &[String], sender: &Sender) -> bool {
    sender
        .user
        .iter()
        .chain(&sender.bot)
        .any(|id| list.contains(id))
}

impl Rules<'_> {
    pub fn author(&self, sender: &Sender) -> Author {
        let Admission {
            treat_as_human,
            trusted_users,
            ..
        } = self.admission;
        let kind = match sender {
            Sender { ours: true, .. } => AuthorKind::Ours,
            Sender {
                user: Some(user), ..
            } if treat_as_human.contains(user) => AuthorKind::Human,
            Sender {
                marked_bot: true, ..
            } => AuthorKind::Bot,
            _ => AuthorKind::Human,
        };
        let trusted = match kind {
            AuthorKind::Ours => true,
            AuthorKind::Human => {
                trusted_users.is_empty() || trusted_users.iter().any(|id| id == sender.id())
            }
            AuthorKind::Bot => names(trusted_users, sender),
        };
        Author {
            id: sender.id().to_owned(),
            name: sender.name.clone(),
            kind,
            trusted,
        }
    }

    /// The verdict on a message that the session does not hold.
    pub fn verdict(&self, post: &Post, author: &Author) -> Verdict {
        let may_reply = match author.kind {
            AuthorKind::Human => true,
            AuthorKind::Bot => names(&self.admission.allow_bots, &post.sender),
            AuthorKind::Ours => false,
        };
        let is_dropped = author.kind == AuthorKind::Human
            && !author.trusted
            && self.admission.untrusted == Untrusted::Drop;
        match post {
            _ if post.system => Verdict::System,
            _ if !may_reply && post.id != self.thread.root => Verdict::BotReply,
            _ if Some(post.id) <= self.after => Verdict::BeforeReset,
            _ if is_dropped => Verdict::Untrusted,
            _ if post.is_empty() && !post.damaged => Verdict::Empty,
            _ if post.is_empty() => Verdict::Unreadable,
            _ => Verdict::Adopt,
        }
    }

    /// The reason for a verdict, with the setting that would change it.
    pub fn why(&self, verdict: Verdict, post: &Post, author: &Author) -> String {
        let id = &author.id;
        match (verdict, author.kind) {
            (Verdict::Present, _) => "the session already holds it".into(),
            (Verdict::System, _) if post.tombstone => "it marks a deleted message".into(),
            (Verdict::System, _) => "it is a notice, such as a join, a pin or a rename".into(),
            (Verdict::BotReply, AuthorKind::Ours) => {
                "our own bot wrote it below the root; no setting admits it".into()
            }
            (Verdict::BotReply, _) => {
                format!(
                    "another bot wrote it below the root; to adopt it, add {id} to allow_bots, or to treat_as_human if it is a person"
                )
            }
            (Verdict::BeforeReset, _) => {
                "the session was reset after it; a reset without `after` adopts it".into()
            }
            (Verdict::Untrusted, _) => {
                format!(
                    "untrusted is \"drop\"; to adopt it, add {id} to trusted_users or set untrusted to \"label\""
                )
            }
            (Verdict::Empty, _) => "it has no text and no files".into(),
            (Verdict::Unreadable, _) => {
                "its fields have the wrong shape; `threadmend record` saves it for a bug report"
                    .into()
            }
            (Verdict::Adopt, AuthorKind::Human) if author.trusted => "a person wrote it".into(),
            (Verdict::Adopt, AuthorKind::Human) => {
                format!(
                    "a person wrote it; it is labelled untrusted unless {id} is in trusted_users"
                )
            }
            (Verdict::Adopt, _) if post.id == self.thread.root => {
                "it is the root, which is adopted whoever wrote it".into()
            }
            (Verdict::Adopt, _) => "its bot is in allow_bots".into(),
        }
    }
}
