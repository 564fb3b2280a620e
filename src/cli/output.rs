//! What a command prints. Other people's text passes through `printable` before it is styled.

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    model::{
        Attachment, Status,
        json::Json,
        text::{printable, printable_line},
        time,
    },
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const PLACE: Style = AnsiColor::Magenta.on_default();

/// A command's result in both of its forms.
pub struct Report {
    json: Option<Value>,
    text: String,
    succeeded: bool,
}

impl Report {
    pub fn new(result: &impl Serialize, text: String) -> Self {
        Self {
            json: serde_json::to_value(result).ok(),
            text,
            succeeded: true,
        }
    }

    pub fn text(text: String) -> Self {
        Self {
            json: None,
            text,
            succeeded: true,
        }
    }

    pub fn nothing() -> Self {
        Self::text(String::new())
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
            None => anstream::stdout().write_all(self.text.as_bytes()),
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

/// "1 thread", "2 threads"
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lines up columns. The first row is the heading, and each other row has a style.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = (Style, [String; N])>,
) -> String {
    let rows = rows
        .into_iter()
        .map(|(style, cells)| (style, cells.map(|cell| printable_line(&cell))));
    let rows: Vec<_> = [(BOLD, heading.map(str::to_owned))]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|(_, cells)| cells[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |(style, cells): &(Style, [String; N])| {
        let cells: Vec<String> = cells
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        format!("{style}{}{style:#}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A message of either store: a heading, and its content indented, so that no text can pass for a heading.
pub fn message(message: &Value) -> String {
    let (origin, role) = (&message["origin"], message.text("role"));
    let author = &origin["author"];
    let marks = [
        ("bot", author["kind"] == "bot"),
        (
            "untrusted",
            author["trusted"] == false && author["kind"] == "human",
        ),
        ("edited", origin.flag("edited")),
        ("deleted", origin.flag("deleted")),
    ];
    let name = author.first(&["name"]);
    let marks: Vec<&str> = name
        .map(|_| role)
        .into_iter()
        .chain(
            marks
                .into_iter()
                .filter(|(_, applies)| *applies)
                .map(|(mark, _)| mark),
        )
        .collect();
    let marks = if marks.is_empty() {
        String::new()
    } else {
        format!(" {}", styled(DIM, format!("({})", marks.join(", "))))
    };
    let time = styled(
        DIM,
        format!(
            "[{}]",
            time::local_minute(message["timestamp"].as_i64().unwrap_or(0))
        ),
    );
    let mut text = format!("{time} {}{marks}\n", styled(BOLD, name.unwrap_or(role)));
    for block in message.list("content") {
        let content = match (Attachment::from_block(block), block.text("type")) {
            (Some(file), _) => {
                format!(
                    "[attachment: {}, {}]",
                    file.name,
                    file.path.or(file.unavailable).unwrap_or_default()
                )
            }
            (_, "text") => block.text("text").to_owned(),
            (_, kind) => format!("[{}]", [kind, block.text("name")].join(" ").trim_end()),
        };
        text.extend(
            printable(&content)
                .lines()
                .map(|line| format!("    {line}\n")),
        );
    }
    text
}
