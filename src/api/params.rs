//! A call's parameters, within limits on their size. They stay JSON text until they get their type.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::{
    core::{
        json::{self, MAX_VALUES, RawFields},
        text::{decode, quoted},
    },
    error::{Error, ErrorCode, Result},
    turn::MAX_TURNS,
};

pub const MAX_PARAMS_BYTES: usize = 32 << 20;

/// Valid JSON on one line.
pub struct Params(String);

pub fn too_large(limit: usize) -> Error {
    let advice = format!(
        "the body is larger than {} MiB; send less in one call",
        limit >> 20
    );
    Error::new(ErrorCode::TooLarge, advice)
}

impl Params {
    /// No parameters at all are an empty object.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_PARAMS_BYTES {
            return Err(too_large(MAX_PARAMS_BYTES));
        }
        let text = decode(bytes).ok_or_else(|| Error::invalid("the parameters are not UTF-8"))?;
        let text = Some(text.trim())
            .filter(|text| !text.is_empty())
            .unwrap_or("{}");
        let not_json = |error| Error::invalid(format!("the parameters are not JSON: {error}"));
        json::compact(text).map(Self).map_err(not_json)
    }

    pub fn of(value: &Value) -> Self {
        Self(value.to_string())
    }

    pub fn json(&self) -> &str {
        &self.0
    }

    pub(super) fn typed<P: DeserializeOwned>(self) -> Result<P> {
        if !self.0.starts_with('{') {
            return Err(Error::invalid("the parameters must be one JSON object"));
        }
        // Most calls are below both limits as a whole, and need no closer look.
        if json::has_more_values(&self.0, MAX_TURNS.min(MAX_VALUES)) {
            check_fields(&json::typed(&self.0).map_err(Error::invalid)?)?;
        }
        json::typed(&self.0).map_err(Error::invalid)
    }
}

fn check_fields(fields: &RawFields) -> Result<()> {
    for (name, value) in fields {
        let count_items =
            || serde_json::from_str::<Vec<IgnoredAny>>(value.get()).map_or(0, |items| items.len());
        let advice = match name.as_str() {
            "turns" if count_items() > MAX_TURNS => {
                format!("turns: there are at most {MAX_TURNS}; send several commits")
            }
            "turns" => continue,
            _ if json::has_more_values(value.get(), MAX_VALUES) => {
                format!(
                    "{} has more than {MAX_VALUES} JSON values; send less in one call",
                    quoted(name)
                )
            }
            _ => continue,
        };
        return Err(Error::new(ErrorCode::TooLarge, advice));
    }
    Ok(())
}
