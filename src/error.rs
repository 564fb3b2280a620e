//! The error of a call. Trouble with a platform is not one: that is a [`crate::Reason`].

use std::{
    fmt::{self, Display},
    io,
    path::Path,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. More kinds may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// A parameter, setting or input file is wrong.
    InvalidParams,
    /// The token is missing or unknown.
    Unauthorized,
    /// The token may not call this method.
    Forbidden,
    /// There is no such session, archive or file.
    NotFound,
    /// There is no such method.
    UnknownMethod,
    /// The call contradicts what is stored.
    Conflict,
    /// An input is past a stated limit.
    TooLarge,
    /// The disk or the process failed.
    Internal,
}

/// A refused or failed call. Its message names the cause and, where there is one, the cure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    code: ErrorCode,
    message: String,
    /// What the system or a library reported, if that is the cause.
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// A derived `source` would give the `Arc`, which no caller can downcast.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl Error {
    /// The kind of error, as `error.code` gives it over HTTP.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    pub(crate) fn new(code: ErrorCode, message: impl Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            source: None,
        }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorCode::InvalidParams, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(ErrorCode::NotFound, message)
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(ErrorCode::Conflict, message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(ErrorCode::Internal, message)
    }

    /// A failure that has no known cure.
    pub(crate) fn unexpected(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::internal(&source).caused_by(source)
    }

    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// An I/O error, with the file and the cure.
    pub(crate) fn io(verb: &str, path: &Path, error: io::Error) -> Self {
        use io::ErrorKind::*;
        let cure = match error.kind() {
            StorageFull | QuotaExceeded => "; free some space and try again",
            FileTooLarge => "; raise the limit on file size (ulimit -f)",
            PermissionDenied => "; check its owner and permissions",
            ReadOnlyFilesystem => "; use a writable folder",
            NotFound | NotADirectory => "; check the path",
            _ if error.raw_os_error() == Some(libc::EMFILE) => {
                "; raise the limit on open files (ulimit -n)"
            }
            _ => "",
        };
        Self::internal(format!("cannot {verb} {}: {error}{cure}", path.display())).caused_by(error)
    }

    /// Whether the system or the database failed, and no one file, so that the call may work later.
    pub(crate) fn may_pass(&self) -> bool {
        self.source.as_deref().is_some_and(|source| {
            source.is::<sqlx::Error>() || source.downcast_ref().is_some_and(may_pass)
        })
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "error": self })
    }
}

/// [`Error::may_pass`], for an I/O error.
pub(crate) fn may_pass(error: &io::Error) -> bool {
    use libc::{EDQUOT, EFBIG, EMFILE, ENFILE, ENOMEM, ENOSPC, EROFS, ESTALE, ETIMEDOUT};
    const OF_THE_SYSTEM: [i32; 9] = [
        EMFILE, ENFILE, ENOMEM, ENOSPC, EDQUOT, EFBIG, EROFS, ESTALE, ETIMEDOUT,
    ];
    match error.raw_os_error() {
        Some(number) => OF_THE_SYSTEM.contains(&number),
        None => error
            .get_ref()
            .and_then(|inner| inner.downcast_ref())
            .is_some_and(Error::may_pass),
    }
}

pub(crate) trait IoContext<T> {
    /// Says what could not be done to which file, and how to cure it.
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(verb, path, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_of_the_system_or_the_database_may_pass_and_a_files_own_does_not() {
        let passes = |error| Error::io("read", Path::new("a"), error).may_pass();
        let of_database = io::Error::other(Error::unexpected(sqlx::Error::PoolTimedOut));
        assert!(passes(of_database) && passes(io::Error::from_raw_os_error(libc::EMFILE)));
        assert!(!passes(io::Error::from_raw_os_error(libc::EACCES)));
        assert!(!passes(io::Error::other("it is empty")));
    }

    #[test]
    fn an_error_keeps_what_the_system_reported() {
        let error = Error::io("write", Path::new("a"), io::ErrorKind::StorageFull.into());
        let source = std::error::Error::source(&error)
            .unwrap()
            .downcast_ref::<io::Error>();
        assert_eq!(source.unwrap().kind(), io::ErrorKind::StorageFull);
    }
}
