//! The write token, the read token, and the cookie that stands for the read token in a browser.

use std::{fs, io};

use axum::http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::{
    api::Access,
    config::Config,
    disk,
    error::{Error, IoContext, Result},
    model::text::{sha256_hex, without_bom},
};

const COOKIE: &str = "threadmend";
const COOKIE_ATTRIBUTES: &str = "Path=/; HttpOnly; SameSite=Strict";

pub struct Tokens {
    write: SecretString,
    pub read: SecretString,
}

/// Hashes are compared, so that the time does not tell a token's length either.
fn is_same(given: &str, known: &str) -> bool {
    sha256_hex(given.as_bytes())
        .as_bytes()
        .ct_eq(sha256_hex(known.as_bytes()).as_bytes())
        .into()
}

impl Tokens {
    /// Takes each from its variable, else from its file in the data folder, which is made if need be. It blocks.
    pub fn load(config: &Config) -> Result<Self> {
        let tokens = Self {
            write: load(config, "THREADMEND_TOKEN", "token")?,
            read: load(config, "THREADMEND_READ_TOKEN", "read-token")?,
        };
        if is_same(tokens.read.expose_secret(), tokens.write.expose_secret()) {
            return Err(Error::invalid(
                "THREADMEND_READ_TOKEN is the same as the write token, so it could write; give it its own value",
            ));
        }
        Ok(tokens)
    }

    pub fn access_of(&self, token: &str) -> Option<Access> {
        let matches = [(&self.write, Access::Write), (&self.read, Access::Read)]
            .map(|(known, access)| is_same(token.trim(), known.expose_secret()).then_some(access));
        matches.into_iter().max().flatten()
    }

    pub fn access(&self, headers: &HeaderMap) -> Option<Access> {
        if let Some(authorization) = headers.get(header::AUTHORIZATION) {
            let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
            // A proxy in front may use Basic for its own sign-in.
            if scheme.eq_ignore_ascii_case("bearer") {
                return self.access_of(token);
            }
        }
        let mut cookies = headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(';'));
        let ours = self.cookie();
        cookies
            .any(|cookie| is_same(cookie.trim(), &ours))
            .then_some(Access::Read)
    }

    /// It is derived from the read token, so changing that signs every browser out.
    fn cookie(&self) -> String {
        format!(
            "{COOKIE}={}",
            sha256_hex(format!("cookie {}", self.read.expose_secret()).as_bytes())
        )
    }

    pub fn sign_in_cookie(&self) -> String {
        format!("{}; {COOKIE_ATTRIBUTES}", self.cookie())
    }

    pub fn sign_out_cookie() -> String {
        format!("{COOKIE}=; Max-Age=0; {COOKIE_ATTRIBUTES}")
    }
}

fn load(config: &Config, variable: &str, file: &str) -> Result<SecretString> {
    if let Some(token) = config.env.secret(variable) {
        return Ok(token);
    }
    let path = config.data_dir.join(file);
    let kept = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        kept => kept.cannot("read", &path)?,
    };
    let kept = String::from_utf8_lossy(without_bom(&kept).trim_ascii());
    if !kept.is_empty() {
        return Ok((*kept).into());
    }
    // Each has 122 bits from the system's generator.
    let token = format!(
        "{}{}",
        uuid::Uuid::new_v4().simple(),
        uuid::Uuid::new_v4().simple()
    );
    disk::replace_file(&path, format!("{token}\n").as_bytes())?;
    tracing::info!(path = ?path, "${variable} is not set, so a token was generated");
    Ok(token.into())
}
