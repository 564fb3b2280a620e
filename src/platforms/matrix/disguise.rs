//! Stand-ins for Matrix's ids.

use std::collections::HashMap;

use crate::platforms::adapter::recording::Disguise;

/// An id without a server's name is a hash of this many characters, after its first.
const HASH_CHARS: usize = 43;

#[derive(Default)]
pub struct MatrixDisguise {
    stand_ins: HashMap<String, String>,
}

impl Disguise for MatrixDisguise {
    fn markup(&self) -> &'static str {
        concat!(
            r"\bm\.(?:text|notice|emote|image|file|audio|video|location|thread|replace|reference)\b",
            r"|matrix\.to/#/|geo:|&(?:amp|lt|gt|quot|nbsp|#[0-9]+);",
            r"|</?(?:mx-reply|blockquote|strong|details|summary|table|thead|tbody|code|span|del|div|img|pre",
            r"|br|em|hr|li|ol|td|th|tr|ul|h[1-6]|[abipsu])\b",
            r"| (?:href|src|alt|start|class)=| data-mx-[a-z]+",
        )
    }

    /// Links have ids percent-encoded.
    fn compound_id(&self) -> Option<&'static str> {
        Some(concat!(
            r"mxc://[\w.:-]+/[\w-]+",
            r"|(?:[@!]|%40|%21|(?:\$|%24)[\w+/=-]*)[\w.=+-]*[\w=+-]",
            r"(?:(?::|%3[Aa])[\w-]+(?:\.[\w-]+)*(?::[0-9]+)?)?",
        ))
    }

    fn id(&mut self, word: &str, is_in_prose: bool) -> Option<String> {
        let id = percent_encoding::percent_decode_str(word)
            .decode_utf8()
            .ok()?;
        if let Some(known) = self.stand_ins.get(&*id) {
            return Some(known.clone());
        }
        // People write `!deploy` and `$5` too.
        if is_in_prose && !id.contains(':') && id.len() <= HASH_CHARS {
            return None;
        }
        let number = self.stand_ins.len() + 1;
        let stand_in = match id.chars().next()? {
            '@' => format!("@user{number}:example.org"),
            '!' => format!("!room{number}:example.org"),
            '$' => format!("$event{number}"),
            _ if id.starts_with("mxc://") => format!("mxc://example.org/file{number}"),
            _ => return None,
        };
        self.stand_ins.insert(id.into_owned(), stand_in.clone());
        Some(stand_in)
    }
}
