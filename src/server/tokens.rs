//! The write token, the read token, and the cookies that stand for the read token in browsers.

use std::num::NonZeroUsize;

use axum::http::HeaderMap;
use axum_extra::{
    extract::cookie::{Cookie, CookieJar, SameSite},
    headers::{Authorization, HeaderMapExt, authorization::Bearer},
};
use lru::LruCache;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::{
    api::Access,
    config::Config,
    core::text::{sha256_hex, short_hash},
    disk,
    error::{Error, Result},
};

const READ_VARIABLE: &str = "THREADMEND_READ_TOKEN";
const READ_FILE: &str = "read-token";
const MOST_BROWSERS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

pub struct Tokens {
    pub write: SecretString,
    pub read: SecretString,
    /// Where the operator finds the read token.
    pub read_is_in: String,
    /// Browsers do not tell cookies apart by port, so each data folder has its own name for one.
    cookie_name: String,
    /// The hashes of the cookies that are signed in. A restart signs all out.
    browsers: Mutex<LruCache<String, ()>>,
}

/// Hashes are compared, so that the time does not tell a token's length either.
fn is_same(given: &str, known: &str) -> bool {
    sha256_hex(given.as_bytes())
        .as_bytes()
        .ct_eq(sha256_hex(known.as_bytes()).as_bytes())
        .into()
}

impl Tokens {
    /// Takes each from its variable, else from its file in the data folder, which is made if need
    /// be. It blocks.
    pub fn load(config: &Config) -> Result<Self> {
        let tokens = Self {
            write: load(config, "THREADMEND_TOKEN", "token")?,
            read: load(config, READ_VARIABLE, READ_FILE)?,
            read_is_in: match config.env.secret(READ_VARIABLE) {
                Some(_) => format!("${READ_VARIABLE}"),
                None => config.data_dir.join(READ_FILE).display().to_string(),
            },
            cookie_name: format!(
                "threadmend-{:x}",
                short_hash(config.data_dir.as_os_str().as_encoded_bytes())
            ),
            browsers: Mutex::new(LruCache::sparse(MOST_BROWSERS)),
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
        let browser = self.browser(headers)?;
        self.browsers.lock().get(&browser).map(|()| Access::Read)
    }

    fn browser(&self, headers: &HeaderMap) -> Option<String> {
        let cookies = CookieJar::from_headers(headers);
        Some(sha256_hex(
            cookies.get(&self.cookie_name)?.value().as_bytes(),
        ))
    }

    pub fn sign_in(&self) -> CookieJar {
        let secret = new_secret();
        self.browsers.lock().put(sha256_hex(secret.as_bytes()), ());
        CookieJar::new().add(self.cookie(secret))
    }

    /// Any copy of the cookie stops working too.
    pub fn sign_out(&self, headers: &HeaderMap) -> CookieJar {
        if let Some(browser) = self.browser(headers) {
            self.browsers.lock().pop(&browser);
        }
        let mut removal = self.cookie(String::new());
        removal.make_removal();
        CookieJar::new().add(removal)
    }

    fn cookie(&self, value: String) -> Cookie<'static> {
        Cookie::build((self.cookie_name.clone(), value))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Strict)
            .build()
    }
}

/// Each half has 122 bits from the system's generator.
fn new_secret() -> String {
    format!(
        "{}{}",
        uuid::Uuid::new_v4().simple(),
        uuid::Uuid::new_v4().simple()
    )
}

fn load(config: &Config, variable: &str, file: &str) -> Result<SecretString> {
    if let Some(token) = config.env.secret(variable) {
        return Ok(token);
    }
    let path = config.data_dir.join(file);
    if let Some(kept) = disk::read_text(&path)?.filter(|kept| !kept.trim().is_empty()) {
        return Ok(kept.trim().into());
    }
    let token = new_secret();
    disk::replace_file(&path, format!("{token}\n").as_bytes())?;
    tracing::info!(path = ?path, "${variable} is not set, so a token was generated");
    Ok(token.into())
}
