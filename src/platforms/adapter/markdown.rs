//! The few pieces of Markdown that the renderers write.

/// Past this depth of quotes and containers, only a mark is rendered. It keeps the work linear.
pub const MAX_DEPTH: usize = 24;
pub const TOO_DEEP: &str = "[more, nested too deeply]";

/// Joins the parts that are not blank.
pub fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    let (mut joined, mut after_quote) = (String::new(), false);
    for part in parts.into_iter().filter(|part| !part.trim().is_empty()) {
        if !joined.is_empty() {
            joined.push_str(separator);
        }
        // Without a blank line, Markdown would take what follows a quote for more of it.
        if after_quote && separator == "\n" {
            joined.push('\n');
        }
        after_quote = part
            .trim_end()
            .lines()
            .next_back()
            .is_some_and(|line| line.starts_with('>'));
        joined.push_str(part.trim_matches('\n').trim_end());
    }
    joined
}

pub fn lines(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, "\n")
}

pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, "\n\n")
}

pub fn link(label: &str, url: &str) -> String {
    let bare = url
        .split_once("://")
        .map_or(url.trim_start_matches("mailto:"), |(_, rest)| rest);
    match label.trim() {
        label if url.is_empty() => label.to_owned(),
        label if label.is_empty() || label == url => url.to_owned(),
        label if label == bare => if url.starts_with("mailto:") {
            label
        } else {
            url
        }
        .to_owned(),
        label => format!("[{label}]({url})"),
    }
}

/// Puts a marker such as `**` around text, inside any white space at its ends.
pub fn styled(text: &str, marker: &str) -> String {
    let core = text.trim();
    if core.is_empty() || (core.starts_with(marker) && core.ends_with(marker)) {
        return text.to_owned();
    }
    let (before, after) = (
        &text[..text.len() - text.trim_start().len()],
        &text[text.trim_end().len()..],
    );
    format!("{before}{marker}{core}{marker}{after}")
}

pub fn bold(text: &str) -> String {
    styled(text, "**")
}

pub fn quote(text: &str) -> String {
    let quoted: Vec<String> = text
        .trim_end()
        .lines()
        .map(|line| format!("> {line}").trim_end().to_owned())
        .collect();
    quoted.join("\n")
}

pub fn fenced(code: &str) -> String {
    let fence = if code.contains("```") { "~~~~" } else { "```" };
    format!("{fence}\n{}\n{fence}", code.trim_matches('\n'))
}

/// `name: value`, or whichever of the two there is.
pub fn field(name: &str, value: &str) -> String {
    match (name.trim().trim_end_matches(':'), value.trim()) {
        ("", value) => value.to_owned(),
        (name, "") => bold(name),
        (name, value) => format!("{}: {value}", bold(name)),
    }
}

/// Something that a reader sees and that is not text, such as `[image: chart](https://...)`.
pub fn thing(kind: &str, label: &str, url: &str) -> String {
    let label = if label.trim().is_empty() {
        kind.to_owned()
    } else {
        format!("{kind}: {}", label.trim())
    };
    if url.is_empty() {
        format!("[{label}]")
    } else {
        link(&label, url)
    }
}

/// The first row is the heading.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines = Vec::new();
    for row in rows {
        let cells: Vec<String> = row
            .iter()
            .map(|cell| cell.replace('|', "\\|").replace('\n', " "))
            .collect();
        lines.push(format!("| {} |", cells.join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", " --- |".repeat(row.len())));
        }
    }
    lines.join("\n")
}
