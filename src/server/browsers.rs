//! The cookies that stand for the read token in browsers, and the links that give one. All of it blocks.

use std::time::Duration;

use axum::http::HeaderMap;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use secrecy::ExposeSecret;

use super::tokens::{Tokens, new_secret};
use crate::{
    board::Board,
    core::text::{sha256_hex, short_hash},
    error::Result,
    transcript::Storage,
};

const SIGN_IN_LASTS: Duration = Duration::from_hours(7 * 24);
/// A link stays in a terminal and in a browser's history, so it works once, and only for this long.
const LINK_LASTS: Duration = Duration::from_mins(10);

pub struct Browsers {
    board: Box<dyn Board>,
    /// Browsers do not tell cookies apart by port, so each store has its own name for one.
    cookie_name: String,
    /// Part of each flag's name, so that a new token signs every browser out.
    tokens_hash: String,
}

impl Browsers {
    pub fn new(storage: &dyn Storage, tokens: &Tokens) -> Self {
        let both = [&tokens.read, &tokens.write]
            .map(ExposeSecret::expose_secret)
            .join(" ");
        Self {
            board: storage.board(),
            cookie_name: format!("threadmend-{:x}", short_hash(storage.name().as_bytes())),
            tokens_hash: sha256_hex(both.as_bytes()),
        }
    }

    fn flag(&self, kind: &str, secret: &str) -> String {
        format!("{kind} {} {secret}", self.tokens_hash)
    }

    fn flag_of(&self, headers: &HeaderMap) -> Option<String> {
        Some(
            self.flag(
                "browser",
                CookieJar::from_headers(headers)
                    .get(&self.cookie_name)?
                    .value(),
            ),
        )
    }

    pub fn is_signed_in(&self, headers: &HeaderMap) -> Result<bool> {
        self.flag_of(headers)
            .map_or(Ok(false), |flag| self.board.is_up(&flag))
    }

    pub fn sign_in(&self) -> Result<CookieJar> {
        let secret = new_secret();
        self.board
            .raise(&self.flag("browser", &secret), SIGN_IN_LASTS)?;
        Ok(CookieJar::new().add(self.cookie(secret)))
    }

    /// Any copy of the cookie stops working too.
    pub fn sign_out(&self, headers: &HeaderMap) -> Result<CookieJar> {
        self.flag_of(headers)
            .map(|flag| self.board.lower(&flag))
            .transpose()?;
        let mut removal = self.cookie(String::new());
        removal.make_removal();
        Ok(CookieJar::new().add(removal))
    }

    /// The code of a link that signs in.
    pub fn new_code(&self) -> Result<String> {
        let code = new_secret();
        self.board
            .raise(&self.flag("link", &code), LINK_LASTS)
            .map(|_| code)
    }

    /// None if the code has been used, or is too old.
    pub fn redeem(&self, code: &str) -> Result<Option<CookieJar>> {
        self.board
            .lower(&self.flag("link", code))?
            .then(|| self.sign_in())
            .transpose()
    }

    fn cookie(&self, value: String) -> Cookie<'static> {
        let cookie = Cookie::build((self.cookie_name.clone(), value))
            .path("/")
            .http_only(true);
        // With `Strict`, a link from a chat would not be signed in. `Lax` is enough, since no page
        // changes anything.
        cookie.same_site(SameSite::Lax).build()
    }
}
