//! What a command prints. Other people's text passes through `printable` before it is styled.

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::Value;

use crate::{
    clock,
    core::{
        Attachment, AuthorKind, ContentBlock, Status,
        json::Json,
        text::{printable, printable_line},
    },
    error::{Error, Result},
    history::HistoryMessage,
    replay::Scratch,
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const PLACE: Style = AnsiColor::Magenta.on_default();

/// A command's result in both of its forms.
pub struct Report {
    json: Option<Value>,
    text: Box<dyn FnOnce() -> String + Send>,
    succeeded: bool,
    _scratch: Option<Scratch>,
}

impl Report {
    pub fn new(result: &impl Serialize, text: String) -> Self {
        Self {
            json: serde_json::to_value(result).ok(),
            ..Self::text(text)
        }
    }

    /// For a text that is worth making only if it is printed.
    pub fn described<T: Serialize + Send + 'static>(
        result: T,
        describe: impl FnOnce(&T) -> String + Send + 'static,
    ) -> Self {
        let report = Self::new(&result, String::new());
        Self {
            text: Box::new(move || describe(&result)),
            ..report
        }
    }

    pub fn text(text: String) -> Self {
        Self {
            json: None,
            text: Box::new(|| text),
            succeeded: true,
            _scratch: None,
        }
    }

    pub fn nothing() -> Self {
        Self::text(String::new())
    }

    /// A report outlives the runtime, and so the scratch store is removed only when no blocking
    /// work is left that could make it again.
    pub fn and_then_remove(self, scratch: Scratch) -> Self {
        Self {
            _scratch: Some(scratch),
            ..self
        }
    }

    pub fn succeeded(self, succeeded: bool) -> Self {
        Self { succeeded, ..self }
    }

    /// Gives whether the command succeeded. A reader that has closed the pipe is no error.
    pub fn print(self, as_json: bool) -> Result<bool> {
        let written = match self.json.filter(|_| as_json) {
            Some(json) if io::stdout().is_terminal() => {
                writeln!(io::stdout(), "{}", escape_controls(&format!("{json:#}")))
            }
            Some(json) => io::stdout().write_all(format!("{json}\n").as_bytes()),
            None => anstream::stdout().write_all((self.text)().as_bytes()),
        };
        match written.and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::internal(format!("cannot write the result: {error}")))
            }
            _ => Ok(self.succeeded),
        }
    }
}

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
fn escape_controls(json: &str) -> String {
    json.chars()
        .map(|c| {
            if c.is_control() && c != '\n' {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A line on standard error.
pub fn note(text: &str) {
    writeln!(anstream::stderr(), "{text}").ok();
}

/// One line of anyone's text, in a style.
pub fn styled(style: Style, text: impl ToString) -> String {
    format!("{style}{}{style:#}", printable_line(&text.to_string()))
}

pub fn status(status: Status) -> String {
    styled(
        if status == Status::Complete {
            GOOD
        } else {
            BAD
        },
        status,
    )
}

/// Lines up columns. The first row is the heading, and each other row has a style.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = (Style, [String; N])>,
) -> String {
    let (styles, rows): (Vec<Style>, Vec<[String; N]>) = rows.into_iter().unzip();
    let mut table = comfy_table::Table::new();
    table
        .load_preset(comfy_table::presets::NOTHING)
        .set_header(heading);
    table.add_rows(
        rows.iter()
            .map(|cells| cells.iter().map(|cell| printable_line(cell))),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let styles = [BOLD].into_iter().chain(styles);
    table
        .lines()
        .zip(styles)
        .map(|(line, style)| styled(style, line.trim_end()) + "\n")
        .collect()
}

/// Anyone's text, indented so that none of it can pass for a heading.
pub fn indented(text: &str) -> String {
    printable(text)
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect()
}

/// A message of either store, under a heading.
pub fn message(message: &HistoryMessage) -> String {
    let mut marks = Vec::new();
    if let Some(origin) = &message.origin {
        if let Some(author) = &origin.author {
            marks.push(message.role.as_str());
            marks.extend((author.kind == AuthorKind::Bot).then_some("bot"));
            marks.extend(
                (author.kind == AuthorKind::Human && !author.trusted).then_some("untrusted"),
            );
        }
        marks.extend(origin.edited.then_some("edited"));
        marks.extend(origin.deleted.then_some("deleted"));
    }
    let time = styled(DIM, format!("[{}]", clock::local_minute(message.timestamp)));
    let mut text = format!("{time} {}", styled(BOLD, message.speaker()));
    if !marks.is_empty() {
        text += &format!(" {}", styled(DIM, format!("({})", marks.join(", "))));
    }
    text.push('\n');
    text.extend(
        message
            .content
            .iter()
            .map(|block| indented(&block_text(block))),
    );
    text
}

fn block_text(block: &ContentBlock) -> String {
    let (file, block) = (Attachment::from_block(block), block.outline());
    match (file, block.text("type")) {
        (Some(file), _) => format!(
            "[attachment: {}, {}]",
            file.name,
            file.path.or(file.unavailable).unwrap_or_default()
        ),
        (_, "text") => block.text("text").to_owned(),
        (_, kind) => format!("[{}]", [kind, block.text("name")].join(" ").trim_end()),
    }
}

/// A conversation in any of the formats: each item's role, and then its text or its JSON.
pub fn conversation(items: &[Value]) -> String {
    let part = |part: &Value| {
        indented(
            &part
                .first(&["text"])
                .or(part.as_str())
                .map_or_else(|| part.to_string(), str::to_owned),
        )
    };
    let item = |item: &Value| {
        let body = match &item["content"] {
            _ if item.get("tool_calls").is_some() => part(item),
            Value::Array(parts) => parts.iter().map(part).collect(),
            Value::Null => part(item),
            content => part(content),
        };
        format!(
            "{}\n{body}",
            styled(BOLD, item.first(&["role", "type"]).unwrap_or_default())
        )
    };
    items.iter().map(item).collect()
}
