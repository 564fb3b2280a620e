//! Lets a test fail reads and writes under one folder.

use std::{
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    /// A write, sync, rename or removal. A failed write leaves two thirds of its bytes.
    Write,
}

pub struct Plan {
    pub folder: PathBuf,
    pub operation: Operation,
    /// This many succeed first.
    pub spared: usize,
    /// All that follow fail too, as they do in a crash or on a full disk.
    pub lasting: bool,
}

struct Armed {
    plan: Plan,
    has_struck: bool,
}

static ARMED: Mutex<Vec<Armed>> = Mutex::new(Vec::new());

pub fn arm(plan: Plan) {
    ARMED.lock().push(Armed {
        plan,
        has_struck: false,
    });
}

/// Gives whether anything failed.
pub fn disarm(folder: &Path) -> bool {
    let mut armed = ARMED.lock();
    let removed: Vec<Armed> = armed
        .extract_if(.., |armed| armed.plan.folder == folder)
        .collect();
    removed.iter().any(|armed| armed.has_struck)
}

fn strike(path: &Path, operation: Operation) -> io::Result<()> {
    let mut armed = ARMED.lock();
    let applies = |armed: &&mut Armed| {
        armed.plan.operation == operation && path.starts_with(&armed.plan.folder)
    };
    let Some(Armed { plan, has_struck }) = armed.iter_mut().find(applies) else {
        return Ok(());
    };
    if plan.spared > 0 {
        plan.spared -= 1;
        return Ok(());
    }
    if *has_struck && !plan.lasting {
        return Ok(());
    }
    *has_struck = true;
    Err(match operation {
        Operation::Write if plan.lasting => io::ErrorKind::StorageFull.into(),
        Operation::Write => io::ErrorKind::Other.into(),
        Operation::Read => io::Error::from_raw_os_error(libc::EMFILE),
    })
}

pub(super) fn fault(path: &Path) -> io::Result<()> {
    strike(path, Operation::Write)
}

pub fn read_fault(path: &Path) -> io::Result<()> {
    strike(path, Operation::Read)
}
