//! The write token and the read token.

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::{
    api::Access,
    config::Config,
    core::text::sha256_hex,
    error::{Error, ErrorCode, Result},
    shelf::Shelf,
};

const WRITE_VARIABLE: &str = "THREADMEND_TOKEN";
const WRITE_ITEM: &str = "token";
const READ_VARIABLE: &str = "THREADMEND_READ_TOKEN";
const READ_ITEM: &str = "read-token";

pub struct Tokens {
    pub write: SecretString,
    pub read: SecretString,
    /// Where the operator finds the read token.
    pub read_is_in: String,
}

/// Hashes are compared, so that the time does not tell a token's length either.
pub fn is_same(given: &str, known: &SecretString) -> bool {
    let [given, known] = [given, known.expose_secret()].map(|text| sha256_hex(text.as_bytes()));
    given.as_bytes().ct_eq(known.as_bytes()).into()
}

impl Tokens {
    /// Takes each from its variable, else from the store, where it is generated if need be. It blocks.
    pub fn load(config: &Config, shelf: &dyn Shelf) -> Result<Self> {
        let load = |variable, item| {
            config
                .env
                .secret(variable)
                .map_or_else(|| kept_or_new(shelf, variable, item), Ok)
        };
        let tokens = Self {
            write: load(WRITE_VARIABLE, WRITE_ITEM)?,
            read: load(READ_VARIABLE, READ_ITEM)?,
            read_is_in: match config.env.secret(READ_VARIABLE) {
                Some(_) => format!("${READ_VARIABLE}"),
                None => shelf.path_of(READ_ITEM).display().to_string(),
            },
        };
        if is_same(tokens.read.expose_secret(), &tokens.write) {
            return Err(Error::invalid(
                "THREADMEND_READ_TOKEN is the same as the write token, so it could write; give it its own value",
            ));
        }
        Ok(tokens)
    }

    /// The write token that the environment gives.
    pub fn given(config: &Config) -> Option<SecretString> {
        config.env.secret(WRITE_VARIABLE)
    }

    /// The write token of the daemon that holds the data folder. It blocks.
    pub fn of_daemon(
        config: &Config,
        shelf: &dyn Shelf,
        is_generated: bool,
    ) -> Result<SecretString> {
        let token = match is_generated {
            true => kept(shelf, WRITE_ITEM)?,
            false => Self::given(config),
        };
        token.ok_or_else(|| {
            let folder = config.data_dir.display();
            let cure = format!("the daemon on {folder} has a token that is not in that folder; set {WRITE_VARIABLE} to it");
            Error::new(ErrorCode::Unauthorized, cure)
        })
    }

    pub fn access_of(&self, token: &str) -> Option<Access> {
        let matches = [(&self.write, Access::Write), (&self.read, Access::Read)]
            .map(|(known, access)| is_same(token.trim(), known).then_some(access));
        matches.into_iter().max().flatten()
    }
}

/// Each half has 122 bits from the system's generator.
pub fn new_secret() -> String {
    format!(
        "{}{}",
        uuid::Uuid::new_v4().simple(),
        uuid::Uuid::new_v4().simple()
    )
}

fn kept(shelf: &dyn Shelf, item: &str) -> Result<Option<SecretString>> {
    let text = shelf.text(item)?.unwrap_or_default();
    Ok(Some(text.trim())
        .filter(|token| !token.is_empty())
        .map(SecretString::from))
}

fn kept_or_new(shelf: &dyn Shelf, variable: &str, item: &str) -> Result<SecretString> {
    // Daemons that start at once must agree.
    let locked = shelf.lock("tokens.lock")?;
    if let Some(token) = kept(shelf, item)? {
        return Ok(token);
    }
    let token = new_secret();
    locked.put(item, format!("{token}\n").as_bytes())?;
    tracing::info!(path = ?shelf.path_of(item), "${variable} is not set, so a token was generated");
    Ok(token.into())
}
