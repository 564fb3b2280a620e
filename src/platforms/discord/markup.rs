//! Discord's text is Markdown already, but for what it writes in angle brackets.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{core::time, platforms::adapter::names::Names};

static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?s:```.*?```) | `[^`]*`
        | <(?<sign>@!?|@&|\#)(?<id>[0-9]{1,20})>
        | <a?(?<emoji>:[A-Za-z0-9_~]{1,64}:)[0-9]{1,20}>
        | <t:(?<time>-?[0-9]{1,12})(?::[A-Za-z])?>
        | <(?<command>/[^:<>\n]{1,100}):[0-9]{1,20}>";
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn render(text: &str, names: &Names) -> String {
    if !text.contains('<') {
        return text.to_owned();
    }
    let replace = |found: &Captures| {
        if let (Some(sign), Some(id)) = (found.name("sign"), found.name("id")) {
            let id = id.as_str();
            let name = |key: char| {
                names
                    .get(&format!("{key}{id}"))
                    .unwrap_or_else(|| id.to_owned())
            };
            return match sign.as_str() {
                "#" => format!("#{}", name('#')),
                "@&" => format!("@{}", name('&')),
                _ => names.mention(id, &name('@')),
            };
        }
        if let Some(seconds) = found
            .name("time")
            .and_then(|seconds| seconds.as_str().parse::<i64>().ok())
        {
            return time::utc_minute(seconds * 1000);
        }
        // Code stays as it is.
        found
            .name("emoji")
            .or(found.name("command"))
            .map_or(&found[0], |part| part.as_str())
            .to_owned()
    };
    MARKUP.replace_all(text, replace).into_owned()
}
