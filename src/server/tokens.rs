//! The write token, the read token, and the cookies that stand for the read token in browsers.

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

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
    error::{Error, ErrorCode, Result},
};

const WRITE_VARIABLE: &str = "THREADMEND_TOKEN";
const WRITE_FILE: &str = "token";
/// A link stays in a terminal and in a browser's history, so it works once, and only for this long.
const LINK_TIME: Duration = Duration::from_mins(10);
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
    /// The hashes of the codes in sign-in links, with when each was made.
    codes: Mutex<LruCache<String, Instant>>,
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
            write: load(config, WRITE_VARIABLE, WRITE_FILE)?,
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
            codes: Mutex::new(LruCache::sparse(MOST_BROWSERS)),
        };
        if is_same(tokens.read.expose_secret(), tokens.write.expose_secret()) {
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
    pub fn of_daemon(config: &Config, is_generated: bool) -> Result<SecretString> {
        let token = match is_generated {
            true => kept(config, WRITE_FILE)?,
            false => Self::given(config),
        };
        token.ok_or_else(|| {
            let folder = config.data_dir.display();
            let cure = format!("the daemon on {folder} has a token that is not in that folder; set {WRITE_VARIABLE} to it");
            Error::new(ErrorCode::Unauthorized, cure)
        })
    }

    pub fn new_code(&self) -> String {
        let code = new_secret();
        self.codes
            .lock()
            .put(sha256_hex(code.as_bytes()), Instant::now());
        code
    }

    pub fn redeem(&self, code: &str) -> bool {
        let made_at = self.codes.lock().pop(&sha256_hex(code.as_bytes()));
        made_at.is_some_and(|made_at| made_at.elapsed() < LINK_TIME)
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
            // A link from a chat must keep its reader signed in. No page changes anything.
            .same_site(SameSite::Lax)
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

fn kept(config: &Config, file: &str) -> Result<Option<SecretString>> {
    let text = disk::read_text(&config.data_dir.join(file))?.unwrap_or_default();
    Ok(Some(text.trim())
        .filter(|token| !token.is_empty())
        .map(SecretString::from))
}

fn load(config: &Config, variable: &str, file: &str) -> Result<SecretString> {
    if let Some(token) = config.env.secret(variable) {
        return Ok(token);
    }
    if let Some(token) = kept(config, file)? {
        return Ok(token);
    }
    let path = config.data_dir.join(file);
    let token = new_secret();
    disk::replace_file(&path, format!("{token}\n").as_bytes())?;
    tracing::info!(path = ?path, "${variable} is not set, so a token was generated");
    Ok(token.into())
}
