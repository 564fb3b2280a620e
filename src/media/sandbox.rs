//! Reads each document in a process of its own. Only a process can be stopped when a file takes too
//! much time or memory, and only it can crash without the daemon.

use std::{
    io::{self, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    sync::OnceLock,
};

use rlimit::Resource;

use super::{Prepared, document};

/// The argument with which the program starts itself.
const COMMAND: &str = "__extract-text";
const CPU_SECONDS: u64 = 5;
const MEMORY_BYTES: u64 = 1 << 30;

/// Unset in another program that uses the library, since that would not know [`COMMAND`].
static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// The `threadmend` program calls this first. If the process was started to read a document, it
/// does so and gives the status to exit with.
pub fn enter() -> Option<ExitCode> {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == COMMAND)
    {
        return Some(serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS));
    }
    // On Linux this names the running program even after an upgrade has replaced its file.
    let running = PathBuf::from("/proc/self/exe");
    let program = match running.exists() {
        true => running,
        false => std::env::current_exe().ok()?,
    };
    PROGRAM.get_or_init(|| program);
    None
}

/// Writes the text of the document on standard input, or nothing if it has none.
fn serve() -> io::Result<()> {
    let limits = [
        (Resource::CPU, CPU_SECONDS),
        (Resource::AS, MEMORY_BYTES),
        (Resource::CORE, 0),
    ];
    for (resource, limit) in limits {
        // It fails where the limit is lower already, and macOS has none on memory.
        resource.set(limit, limit).ok();
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    match document::extract(&bytes) {
        Prepared::Converted(text) => io::stdout().write_all(&text),
        Prepared::AsItIs | Prepared::Unusable => Ok(()),
    }
}

/// A document that breaks a limit or crashes its reader is [`Prepared::Unusable`], which is cached.
/// An error says nothing about the document, so a later turn tries again.
pub(super) fn extract(bytes: &[u8]) -> io::Result<Prepared> {
    let Some(program) = PROGRAM.get() else {
        return Ok(document::extract(bytes));
    };
    let mut child = Command::new(program)
        .arg(COMMAND)
        // The reader must get neither the tokens nor a Ctrl-C that is meant for the daemon.
        .env_clear()
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let sent = child.stdin.take().map(|mut input| input.write_all(bytes));
    let output = child.wait_with_output()?;
    match output.status.signal() {
        Some(libc::SIGXCPU | libc::SIGKILL | libc::SIGABRT | libc::SIGSEGV) => {
            Ok(Prepared::Unusable)
        }
        _ if !output.status.success() => Err(io::Error::other(format!(
            "its reader ended with {}",
            output.status
        ))),
        _ if output.stdout.is_empty() => sent.transpose().map(|_| Prepared::Unusable),
        _ => Ok(Prepared::Converted(output.stdout)),
    }
}
