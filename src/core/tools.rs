//! The ids of tool calls. Every API wants them unique, and each has its own rule on their form.

use super::text::{prefix, short_hash};

/// The strictest API's limit on an id.
pub const LONGEST_ID: usize = 40;

/// A block that is a tool's call or its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolBlock {
    /// Its position in its message's content.
    pub position: usize,
    pub side: ToolSide,
    /// As the bot gave it.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolSide {
    Call,
    Result,
}

/// The id or name with only the characters that every API takes.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The id in a form that every API takes. Two ids that differ in this form also differ in each
/// API's own.
pub fn portable(id: &str) -> String {
    let plain = plain(id);
    if plain.len() <= LONGEST_ID {
        return plain;
    }
    let hash = format!("{:012x}", short_hash(plain.as_bytes()));
    format!("{}_{hash}", prefix(&plain, LONGEST_ID - hash.len() - 1))
}

/// The id of the call that is the `number`th in its session to be given `id`.
pub fn numbered(id: &str, number: u32) -> String {
    portable(&format!("{id}_{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_portable_id_is_short_and_plain_and_stays_as_it_is() {
        let long = |end: &str| portable(&format!("{}{end}", "é.".repeat(30)));
        assert_eq!(portable("functions.disk:0"), "functions_disk_0");
        assert_eq!(long("a").len(), LONGEST_ID);
        assert_ne!(long("a"), long("b"));
        assert_eq!(portable(&long("a")), long("a"));
    }
}
