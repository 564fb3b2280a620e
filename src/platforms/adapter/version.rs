//! A message as a transcript had it at some time, for a replay to put back.

use std::collections::HashMap;

use crate::core::{Mention, MessageId, time::Millis};

pub type Versions = HashMap<MessageId, PastVersion>;

#[derive(Clone, Debug, Default)]
pub struct PastVersion {
    /// What a reader saw, as Markdown.
    pub text: String,
    pub mentions: Vec<Mention>,
    pub edited_at: Option<Millis>,
}

/// A stretch of a version's text.
#[derive(Debug, PartialEq, Eq)]
pub enum TextPiece<'a> {
    Text(&'a str),
    Mention(&'a Mention),
}

impl PastVersion {
    /// The text, cut at the names of those whom it mentions.
    pub fn pieces(&self) -> Vec<TextPiece<'_>> {
        let (mut pieces, mut from) = (Vec::new(), 0);
        for (at, _) in self.text.match_indices('@') {
            let named = self
                .mentions
                .iter()
                .filter(|mention| self.text[at + 1..].starts_with(&mention.name));
            if let Some(mention) = named
                .max_by_key(|mention| mention.name.len())
                .filter(|_| at >= from)
            {
                pieces.extend([
                    TextPiece::Text(&self.text[from..at]),
                    TextPiece::Mention(mention),
                ]);
                from = at + 1 + mention.name.len();
            }
        }
        pieces.push(TextPiece::Text(&self.text[from..]));
        pieces.retain(|piece| *piece != TextPiece::Text(""));
        pieces
    }

    /// The text with mentions written `<@id>`, as more than one platform has them.
    pub fn with_angled_mentions(&self, escape: impl Fn(&str) -> String) -> String {
        let write = |piece| match piece {
            TextPiece::Text(text) => escape(text),
            TextPiece::Mention(mention) => format!("<@{}>", mention.id),
        };
        self.pieces().into_iter().map(write).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_that_fits_is_the_one_mentioned() {
        let mention = |id: &str, name: &str| Mention {
            id: id.into(),
            name: name.into(),
        };
        let version = PastVersion {
            text: "@Inès Roy, ask @Inès or a@b.example".into(),
            mentions: vec![mention("1", "Inès"), mention("2", "Inès Roy")],
            edited_at: None,
        };
        assert_eq!(
            version.with_angled_mentions(str::to_owned),
            "<@2>, ask <@1> or a@b.example"
        );
    }
}
