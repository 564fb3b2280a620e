//! Someone's message inside another's. It is erased with its own author, and the rest stays.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::time::Millis;

pub const ERASED: &str = "[a forwarded message that was erased]";

/// Where a message holds a forwarded one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forward {
    /// Who wrote the original. None once it has been erased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author_id: Option<String>,
    /// When the original was posted.
    pub time: Millis,
    /// Its bytes in the message's text.
    pub text: Range<usize>,
    /// Its files' positions among the message's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<usize>,
}

impl Forward {
    /// A forward for each place at which `text` has `part`.
    pub fn find_all(text: &str, part: &str, author_id: &str, time: Millis) -> Vec<Self> {
        let part = part.trim();
        let forward = |(start, _)| Self {
            author_id: Some(author_id.to_owned()),
            time,
            text: start..start + part.len(),
            files: Vec::new(),
        };
        match part {
            "" => Vec::new(),
            _ => text.match_indices(part).map(forward).collect(),
        }
    }

    /// Whether the forward must be erased: it has not been yet, and `is_erased` holds for its
    /// author and time.
    pub fn is_due(&self, is_erased: impl Fn(&str, Millis) -> bool) -> bool {
        self.author_id
            .as_ref()
            .is_some_and(|author| is_erased(author, self.time))
    }
}

/// Takes the forwards that are due out of a message's text and files, and marks where they stood.
pub fn erase<F>(
    forwards: &mut [Forward],
    text: &mut String,
    files: &mut Vec<F>,
    is_erased: impl Fn(&str, Millis) -> bool,
) {
    while let Some(due) = forwards.iter().find(|forward| forward.is_due(&is_erased)) {
        let Forward {
            text: gone,
            files: gone_files,
            ..
        } = due.clone();
        if text.get(gone.clone()).is_some() {
            text.replace_range(gone.clone(), ERASED);
        }
        let mut positions = 0..;
        files.retain(|_| positions.next().is_some_and(|at| !gone_files.contains(&at)));

        for forward in forwards.iter_mut() {
            // A forward of a forward has the same text under each of its authors.
            if forward.text == gone {
                forward.author_id = None;
                forward.text.end = gone.start + ERASED.len();
            } else if forward.text.start >= gone.end {
                let moved = |at: usize| at.saturating_sub(gone.len()) + ERASED.len();
                forward.text = moved(forward.text.start)..moved(forward.text.end);
            }
            forward.files.retain(|at| !gone_files.contains(at));
            for at in &mut forward.files {
                *at -= gone_files.iter().filter(|gone| **gone < *at).count();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_authors_forwards_go_and_anothers_can_go_later() {
        let mut text = "look\n> Ada's\n> Bo's\n> Ada's".to_owned();
        let mut forwards = Forward::find_all(&text, "> Ada's", "ada", 0);
        forwards.extend(Forward::find_all(&text, "> Bo's", "bo", 0));
        (forwards[0].files, forwards[2].files) = (vec![1], vec![2]);
        let mut files = vec!["own", "Ada's", "Bo's"];

        erase(&mut forwards, &mut text, &mut files, |id, _| id == "ada");
        assert_eq!(text, format!("look\n{ERASED}\n> Bo's\n{ERASED}"));
        assert_eq!(files, ["own", "Bo's"]);

        erase(&mut forwards, &mut text, &mut files, |_, _| true);
        assert_eq!(text, format!("look\n{ERASED}\n{ERASED}\n{ERASED}"));
        assert_eq!(files, ["own"]);
    }
}
