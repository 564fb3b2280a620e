//! The commands and their flags. Help, the man page and completions all come from here.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{core::SessionKey, history::StoreKind, platforms::GivenThread, recall::When};

macro_rules! example {
    ($($line:literal),+) => {
        concat!("Example:", $("\n  threadmend ", $line),+)
    };
}

/// Backfills Slack, Discord and Matrix threads into a bot's transcripts, without echoing the bot to
/// itself
#[derive(Parser)]
#[command(name = "threadmend", version, after_help = example!("demo"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The config file [default: $THREADMEND_CONFIG, else threadmend/config.toml in the config
    /// folder]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Global options"
    )]
    pub config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// How to write logs to standard error [default: $THREADMEND_LOG_FORMAT, else text]
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        help_heading = "Global options"
    )]
    pub log_format: Option<LogFormat>,
    /// error, warn, info or debug [default: $THREADMEND_LOG, else info for run and warn for the
    /// rest]
    #[arg(
        long,
        global = true,
        value_name = "LEVEL",
        help_heading = "Global options"
    )]
    pub log_level: Option<tracing::Level>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the main job on bundled threads, with no token and no network
    #[command(after_help = example!("demo", "demo --serve"))]
    Demo {
        /// Then serve the web page on the demo's data
        #[arg(long)]
        serve: bool,
        /// Where to serve it
        #[arg(
            long,
            requires = "serve",
            default_value = "127.0.0.1:0",
            value_name = "ADDRESS"
        )]
        listen: SocketAddr,
    },
    /// Write a commented config file
    #[command(after_help = example!("init", "init --config threadmend.toml"))]
    Init,
    /// Check each account, the data folder and the cache
    #[command(after_help = example!("doctor"))]
    Doctor,
    /// Run the daemon
    #[command(after_help = example!("run --log-format json"))]
    Run {
        /// End after the last process that `attach` has noted
        #[arg(long, hide = true)]
        for_clients: bool,
    },
    /// Find the data folder's daemon or start one, as the clients do
    #[command(after_help = example!("attach --client $$ --json"))]
    Attach(AttachArgs),
    /// Write the store as a data folder; run it again to go on after a break
    #[command(after_help = example!("export ./backup"))]
    Export {
        /// A new or empty folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Read a data folder into an empty store; run it again to go on after a break
    #[command(after_help = example!("import ~/.local/share/threadmend"))]
    Import {
        /// A data folder on which no daemon runs
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print a link that signs in to the daemon's web page
    #[command(after_help = example!("link"))]
    Link,
    /// Fetch threads and merge them into their sessions
    #[command(after_help = example!("sync slack:C0123ABCD:1712345678.000100 discord:1234567890123456789"))]
    Sync {
        /// Thread names, or links to messages
        #[arg(required = true, value_name = "THREAD", value_parser = thread_name)]
        threads: Vec<String>,
        /// Read each from its start, which also finds edits and deletions
        #[arg(long)]
        full: bool,
        /// The session's key, if it is not the thread's name
        #[arg(long, value_name = "KEY")]
        session_key: Option<SessionKey>,
        /// Give up on a thread after this long; the next sync goes on from there
        #[arg(long, default_value_t = 3_600_000, value_name = "MS")]
        deadline_ms: u64,
    },
    /// Say why each message of a thread is adopted or left out
    #[command(after_help = example!("explain https://acme.slack.com/archives/C0123ABCD/p1712345678000100"))]
    Explain {
        /// A thread's name, or a link to a message
        #[arg(value_parser = thread_name)]
        thread: String,
        /// The session's key, if it is not the thread's name
        #[arg(long, value_name = "KEY")]
        session_key: Option<SessionKey>,
    },
    /// Show how the followed threads stand
    #[command(after_help = example!("status"))]
    Status {
        #[command(flatten)]
        page: PageArgs,
    },
    /// Print a session's messages
    #[command(after_help = example!("history slack:C0123ABCD:1712345678.000100 --family"))]
    History {
        /// The session's key, or a link to its thread
        key: SessionKey,
        /// Include what was said before its resets
        #[arg(long)]
        family: bool,
        /// Go further back, from where an earlier page ended
        #[arg(long, value_name = "CURSOR")]
        before: Option<String>,
        #[command(flatten)]
        page: PageArgs,
        #[command(flatten)]
        scope: ScopeArgs,
    },
    /// Show what the bot was told in each turn
    #[command(after_help = example!("turns slack:C0123ABCD:1712345678.000100", "turns slack:C0123ABCD:1712345678.000100 last"))]
    Turns {
        /// The session's key, or a link to its thread
        key: SessionKey,
        /// Print all that the model was given in this turn, or in the `last` one
        turn: Option<String>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// List the agents that have transcripts
    #[command(after_help = example!("agents"))]
    Agents,
    /// List transcripts and archives, newest first
    #[command(after_help = example!("list --agent main --start 2d"))]
    List {
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// Find a phrase in all transcripts and archives
    #[command(after_help = example!("search \"release date\" --start 1w"))]
    Search {
        /// Plain text, in any case
        query: String,
        #[command(flatten)]
        search: SearchFlags,
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// Print the messages around a hit
    #[command(after_help = example!("show ~/.openclaw/agents/main/sessions/9f2c.jsonl:57 --before 2"))]
    Show {
        /// As search prints it; a path alone shows the start
        #[arg(value_name = "PATH:LINE")]
        place: String,
        /// Messages before it
        #[arg(long, default_value_t = 5, value_name = "N")]
        before: usize,
        /// Messages after it
        #[arg(long, default_value_t = 5, value_name = "N")]
        after: usize,
    },
    /// Bring the search cache up to date; results never depend on it
    #[command(after_help = example!("index"))]
    Index,
    /// Serve history and search to an agent, as MCP tools on standard input and output
    #[command(after_help = example!("mcp --thread slack:C0123ABCD"))]
    Mcp {
        /// Of threadmend's own store, read what the readers of this conversation may. Without this or
        /// --all, only OpenClaw's store is read
        #[arg(long, value_name = "NAME", value_parser = thread_name)]
        thread: Option<String>,
        /// Read all of threadmend's own store, with everyone's DMs and tool calls
        #[arg(long, conflicts_with = "thread")]
        all: bool,
        /// Confine the tools to this agent's transcripts
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
    },
    /// Archive a session's transcript and start a new one
    #[command(after_help = example!("reset slack:C0123ABCD:1712345678.000100 --after 1712345750.000700"))]
    Reset {
        /// The session's key
        key: SessionKey,
        /// Adopt only what is newer than this message
        #[arg(long, value_name = "ID")]
        after: Option<String>,
        /// Create the session on this thread if the key is unknown
        #[arg(long, value_parser = thread_name)]
        thread: Option<String>,
    },
    /// Archive a session's transcript as deleted, and stop following it
    #[command(after_help = example!("delete slack:C0123ABCD:1712345678.000100"))]
    Delete {
        /// The session's key
        key: SessionKey,
    },
    /// Erase a session's transcripts, archives and files for good
    #[command(after_help = example!("purge slack:C0123ABCD:1712345678.000100"))]
    Purge {
        /// The session's key
        key: SessionKey,
    },
    /// Erase all that one person has written, for good
    #[command(after_help = example!("erase slack U0123ABCD", "erase discord 1234567890123456789 --yes"))]
    Erase(Erase),
    /// List, add or remove accounts
    #[command(after_help = example!("accounts", "accounts put slack acme < token.txt", "accounts remove slack acme --purge"))]
    Accounts {
        #[command(subcommand)]
        action: Option<AccountAction>,
    },
    /// Save a thread as a recording, with no tokens or signed URLs
    #[command(after_help = example!("record discord:1234567890123456789 --out thread.json --anonymize"))]
    Record(Record),
    /// Run the real adapters over a recording or an export, with no token and no network
    #[command(after_help = example!("replay thread.json --expect thread.expected.json", "replay export.zip --self U0123BOT"))]
    Replay(ReplayArgs),
    /// Call any method, with or without a daemon
    #[command(after_help = example!("call turn.begin --params '{\"thread\": \"discord:1234567890123456789\"}'"))]
    Call {
        /// Such as turn.begin; a wrong name lists them all
        method: String,
        /// One JSON object, or - to read it from standard input
        #[arg(long, default_value = "{}", value_name = "JSON")]
        params: String,
    },
    /// Print completions for a shell
    #[command(after_help = example!("completions bash > ~/.local/share/bash-completion/completions/threadmend"))]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the OpenAPI description of the methods
    #[command(after_help = example!("openapi > openapi.json"))]
    Openapi,
    /// Print the man page
    #[command(after_help = example!("man | man -l -"))]
    Man,
}

#[derive(Args)]
pub struct PageArgs {
    /// How many to print
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit: Option<usize>,
    /// How many to skip
    #[arg(long, value_name = "N")]
    pub offset: Option<usize>,
}

#[derive(Args)]
pub struct ScopeArgs {
    /// Only this agent's transcripts
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
    /// Only this store's transcripts
    #[arg(long)]
    pub store: Option<StoreKind>,
}

#[derive(Args)]
pub struct FilterArgs {
    /// Only messages from this time on: 30m, 6h, 2d, 1w, 3mo, today, yesterday, 2026-03-01, 03-01
    /// or 2026-03-01T14:00
    #[arg(long, value_name = "TIME", value_parser = time_word)]
    pub start: Option<String>,
    /// Only messages up to this time; a day is included
    #[arg(long, value_name = "TIME", value_parser = time_word)]
    pub end: Option<String>,
    #[command(flatten)]
    pub page: PageArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
}

#[derive(Args)]
pub struct SearchFlags {
    /// Find messages that hold every word, in any order
    #[arg(long)]
    pub words: bool,
    /// Find the phrase as a reader sees it, across markup and line breaks
    #[arg(long, conflicts_with = "words")]
    pub phrase: bool,
    /// Take the query as a question or keywords, and give the best matches first
    #[arg(long, conflicts_with_all = ["words", "phrase"])]
    pub ranked: bool,
    /// Only this person's messages: an id or a part of a name, or "assistant" for the bot's own
    #[arg(long, value_name = "PERSON")]
    pub author: Option<String>,
    /// Only this session's transcripts and archives
    #[arg(long, value_name = "KEY")]
    pub session: Option<SessionKey>,
}

fn time_word(word: &str) -> Result<String, String> {
    word.parse::<When>().map(|_| word.to_owned())
}

/// The account that it leaves out is only known once the settings are.
fn thread_name(text: &str) -> Result<String, String> {
    GivenThread::parse(text).map(|_| text.trim().to_owned())
}

#[derive(Args)]
pub struct Erase {
    /// As in thread names
    pub platform: String,
    /// The person's id
    #[arg(value_name = "USER_ID")]
    pub user: String,
    /// Only in this account [default: all of the platform's]
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    /// Only show what would be erased
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum AccountAction {
    /// List them, with what is wrong with any
    List,
    /// Add or replace one; its token is read from standard input
    Put {
        /// As in thread names
        platform: String,
        /// The account's name
        name: String,
        /// The platform's address, if it is not that of the config file's first table
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// Our bot's ids, when the token is a user's or a second app's
        #[arg(long = "self", value_name = "ID", value_delimiter = ',')]
        self_ids: Vec<String>,
        /// Follow every thread in these channels
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        channels: Vec<String>,
    },
    /// Stop one's work, and forget its token
    Remove {
        /// As in thread names
        platform: String,
        /// The account's name
        name: String,
        /// Erase its sessions too
        #[arg(long)]
        purge: bool,
    },
}

#[derive(Args)]
pub struct Record {
    /// A thread's name, or a link to a message
    #[arg(value_parser = thread_name)]
    pub thread: String,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// Keep the session's transcript and the files too
    #[arg(long)]
    pub with_session: bool,
    /// The session's key, if it is not the thread's name
    #[arg(long, value_name = "KEY")]
    pub session_key: Option<SessionKey>,
    /// Replace ids, names, text and pictures
    #[arg(long)]
    pub anonymize: bool,
    /// Replace only ids, names and e-mail addresses, so that a model can still answer
    #[arg(long, requires = "anonymize")]
    pub keep_words: bool,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A recording, a saved API answer, a Slack export (folder or zip), or a JSON export from
    /// DiscordChatExporter or Element
    pub path: PathBuf,
    /// A user, bot or application id of our bot; may be repeated
    #[arg(long = "self", value_name = "ID", value_delimiter = ',')]
    pub self_ids: Vec<String>,
    /// Of a Slack export, replay only the channel with this name or id
    #[arg(long, value_name = "NAME")]
    pub channel: Option<String>,
    /// Start from a copy of this transcript
    #[arg(long, value_name = "FILE")]
    pub transcript: Option<PathBuf>,
    /// Compare the JSON result with this file, and exit 1 with a diff if they differ
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Write the result to the --expect file instead
    #[arg(long, requires = "expect")]
    pub update: bool,
    /// Serve the recording as its platform on loopback, until stopped
    #[arg(long, conflicts_with = "expect")]
    pub serve: bool,
    /// With --serve, also run a daemon on a scratch store in front of it
    #[arg(long, requires = "serve")]
    pub daemon: bool,
    /// Play the thread as it stood when this message was posted; --serve then prints its event
    #[arg(long, value_name = "ID")]
    pub until: Option<String>,
    /// The port for --serve [default: a free one]
    #[arg(long, requires = "serve")]
    pub port: Option<u16>,
    /// At most this many messages a page
    #[arg(long, default_value_t = 1000, value_name = "N")]
    pub page_size: usize,
    /// Serve Slack's newest page first
    #[arg(long)]
    pub newest_first: bool,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_commands_help_has_an_example_of_it() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                help.contains(&format!("threadmend {}", command.get_name())),
                "{}",
                command.get_name()
            );
        }
    }
}

#[derive(Args)]
pub struct AttachArgs {
    /// The process that needs the daemon
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    pub client: i32,
    /// How long a daemon that a client has started goes on after that process
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub linger: std::time::Duration,
    /// Take the running daemon even if it is of another version, or has older settings
    #[arg(long)]
    pub rejoin: bool,
}
