//! The write token, the read token, and the cookie that stands for the read token in a browser.

use axum::http::HeaderMap;
use axum_extra::{
    extract::cookie::{Cookie, CookieJar, SameSite},
    headers::{Authorization, HeaderMapExt, authorization::Bearer},
};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::{
    api::Access,
    config::Config,
    core::text::sha256_hex,
    disk,
    error::{Error, Result},
};

const COOKIE: &str = "threadmend";

pub struct Tokens {
    pub write: SecretString,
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
        // A proxy in front may use another scheme for its own sign-in.
        if let Some(Authorization(bearer)) = headers.typed_get::<Authorization<Bearer>>() {
            return self.access_of(bearer.token());
        }
        let is_ours = |cookie: &Cookie| is_same(cookie.value(), &self.cookie_value());
        CookieJar::from_headers(headers)
            .get(COOKIE)
            .is_some_and(is_ours)
            .then_some(Access::Read)
    }

    /// It is derived from the read token, so changing that signs every browser out.
    fn cookie_value(&self) -> String {
        sha256_hex(format!("cookie {}", self.read.expose_secret()).as_bytes())
    }

    pub fn sign_in(&self) -> CookieJar {
        CookieJar::new().add(cookie(self.cookie_value()))
    }

    pub fn sign_out() -> CookieJar {
        let mut removal = cookie(String::new());
        removal.make_removal();
        CookieJar::new().add(removal)
    }
}

fn cookie(value: String) -> Cookie<'static> {
    Cookie::build((COOKIE, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .build()
}

fn load(config: &Config, variable: &str, file: &str) -> Result<SecretString> {
    if let Some(token) = config.env.secret(variable) {
        return Ok(token);
    }
    let path = config.data_dir.join(file);
    if let Some(kept) = disk::read_text(&path)?.filter(|kept| !kept.trim().is_empty()) {
        return Ok(kept.trim().into());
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
