//! The admission rule: a bot-authored message is adopted only if it is a root.

use serde::{Deserialize, Serialize};

use super::{
    Author, AuthorKind, Placement, Post, Sender, SortKey, ThreadRef, Verdict, erasure::Erasures,
};

/// In `allow_bots`, it stands for every bot but ours.
pub const ALL_BOTS: &str = "*";

/// The operator's settings for the rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Admission {
    pub allow_bots: Vec<String>,
    pub treat_as_human: Vec<String>,
    pub trusted_users: Vec<String>,
    pub untrusted: Untrusted,
}

/// What becomes of a person who is not in `trusted_users`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Untrusted {
    #[default]
    Label,
    Drop,
}

/// The rule as it applies to one session.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub admission: &'a Admission,
    pub erasures: &'a Erasures,
    pub thread: &'a ThreadRef,
    /// The session began with a reset after this message.
    pub after: Option<SortKey>,
    /// `ownPosts`: the bot names its posts in commits, and any that no commit names is adopted.
    pub own_posts: bool,
}

fn names(list: &[String], sender: &Sender) -> bool {
    sender
        .user
        .iter()
        .chain(&sender.bot)
        .chain(&sender.app)
        .any(|id| list.contains(id))
}

impl Admission {
    /// Whether the sender is a person whose messages `untrusted = "drop"` leaves out.
    pub fn drops(&self, sender: &Sender) -> bool {
        let author = self.author(sender);
        self.untrusted == Untrusted::Drop && author.kind == AuthorKind::Human && !author.trusted
    }

    fn author(&self, sender: &Sender) -> Author {
        let Admission {
            treat_as_human,
            trusted_users,
            ..
        } = self;
        let kind = match sender {
            Sender { ours: true, .. } => AuthorKind::Ours,
            _ if names(treat_as_human, sender) => AuthorKind::Human,
            Sender {
                marked_bot: true, ..
            } => AuthorKind::Bot,
            _ => AuthorKind::Human,
        };
        let trusted = match kind {
            AuthorKind::Ours => true,
            AuthorKind::Human if trusted_users.is_empty() => true,
            AuthorKind::Human => trusted_users.iter().any(|id| id == sender.id()),
            AuthorKind::Bot => names(trusted_users, sender),
        };
        Author {
            id: sender.id().to_owned(),
            name: sender.name.clone(),
            kind,
            trusted,
        }
    }
}

impl Rules<'_> {
    pub fn author(&self, sender: &Sender) -> Author {
        self.admission.author(sender)
    }

    /// The verdict on a message that the session does not hold.
    pub fn verdict(&self, post: &Post, author: &Author) -> Verdict {
        if post.system {
            Verdict::System
        } else if !self.may_speak(post, author) {
            Verdict::BotReply
        } else {
            self.verdict_on_content(post, author)
        }
    }

    /// Whether a reply may quote this message. A quotation is not an adoption, so a bot's reply may
    /// be quoted too.
    pub fn may_quote(&self, post: &Post, author: &Author) -> bool {
        !post.system && self.verdict_on_content(post, author) == Verdict::Adopt
    }

    fn may_speak(&self, post: &Post, author: &Author) -> bool {
        match (author.kind, post.placement) {
            (AuthorKind::Human, _) | (_, Placement::Root | Placement::LeadIn) => true,
            // Our bot posts its answers at a channel's top level too, so a post of ours there does
            // not count as a root.
            (AuthorKind::Ours, _) => self.own_posts,
            (AuthorKind::Bot, Placement::TopLevel) => true,
            (AuthorKind::Bot, Placement::Reply) => {
                let allowed = &self.admission.allow_bots;
                allowed.iter().any(|id| id == ALL_BOTS) || names(allowed, &post.sender)
            }
        }
    }

    fn verdict_on_content(&self, post: &Post, author: &Author) -> Verdict {
        if self.erasures.covers(self.thread, &author.id, post.time) {
            Verdict::Erased
        } else if self.after.is_some_and(|after| post.order <= after) {
            Verdict::BeforeReset
        } else if self.admission.drops(&post.sender) {
            Verdict::Untrusted
        } else if !post.is_empty() {
            Verdict::Adopt
        } else if post.damaged {
            Verdict::Unreadable
        } else {
            Verdict::Empty
        }
    }
}

/// The reason for a verdict, with the setting that would change it.
pub fn why(verdict: Verdict, post: &Post, author: &Author) -> String {
    let id = &author.id;
    match (verdict, author.kind) {
        (Verdict::Present, _) => "the session already holds it".into(),
        (Verdict::System, _) if post.tombstone => "it marks a deleted message".into(),
        (Verdict::System, _) => "it is a notice, such as a join, a pin or a rename".into(),
        (Verdict::BotReply, AuthorKind::Ours) => {
            "it is a reply of our own bot, which has it already; no setting admits it".into()
        }
        (Verdict::BotReply, _) => format!(
            "another bot wrote it below the root; to adopt it, add {id} to allow_bots, \
             or to treat_as_human if it is a person"
        ),
        (Verdict::Erased, _) => {
            "it was erased, with its author or by max_age; nothing brings it back".into()
        }
        (Verdict::BeforeReset, _) => {
            "the session was reset after it; a reset without `after` adopts it".into()
        }
        (Verdict::Untrusted, _) => format!(
            "untrusted is \"drop\"; to adopt it, add {id} to trusted_users or set untrusted \
             to \"label\""
        ),
        (Verdict::Empty, _) => "it has no text and no files".into(),
        (Verdict::Unreadable, _) => {
            "its fields have the wrong shape; `threadmend record` saves it for a bug report".into()
        }
        (Verdict::Adopt, AuthorKind::Human) if author.trusted => "a person wrote it".into(),
        (Verdict::Adopt, AuthorKind::Human) => {
            format!("a person wrote it; it is labelled untrusted unless {id} is in trusted_users")
        }
        (Verdict::Adopt, kind) => match (post.placement, kind) {
            (Placement::Root | Placement::LeadIn, _) => {
                "it is the root, which is taken whoever wrote it".into()
            }
            (_, AuthorKind::Ours) => {
                "our bot wrote it, no commit names it, and the session has ownPosts".into()
            }
            (Placement::TopLevel, _) => {
                "it replies to nothing, so in a channel it is a root".into()
            }
            (Placement::Reply, _) => "its bot is in allow_bots".into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{other_bot, ours, person, rules};

    #[test]
    fn whose_messages_are_adopted_depends_on_where_they_stand() {
        use Placement::*;
        use Verdict::{Adopt, BotReply};
        for (placement, expected) in [
            (Root, [Adopt, Adopt, Adopt]),
            (LeadIn, [Adopt, Adopt, Adopt]),
            (TopLevel, [Adopt, Adopt, BotReply]),
            (Reply, [Adopt, BotReply, BotReply]),
        ] {
            let verdict = |post: Post| {
                rules().verdict(
                    &Post {
                        placement,
                        ..post.clone()
                    },
                    &rules().author(&post.sender),
                )
            };
            let posts = [person(1, "hi"), other_bot(1, "hi"), ours(1, "hi")];
            assert_eq!(posts.map(verdict), expected, "{placement:?}");
        }
    }

    #[test]
    fn a_star_admits_every_bot_but_ours() {
        let admission = Admission {
            allow_bots: vec![ALL_BOTS.into()],
            ..Admission::default()
        };
        let rules = Rules {
            admission: &admission,
            ..rules()
        };
        let verdict = |post: Post| rules.verdict(&post, &rules.author(&post.sender));
        assert_eq!(
            [other_bot(1, "hi"), ours(1, "hi")].map(verdict),
            [Verdict::Adopt, Verdict::BotReply]
        );
    }
}
