//! A request's parameters, from its query and from a body of any kind that a bot library sends.

use std::convert::Infallible;

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::platforms::stage::SentFile;

#[derive(Default)]
pub struct Sent {
    pub params: Map<String, Value>,
    pub files: Vec<SentFile>,
}

impl Sent {
    pub async fn read(query: &str, content_type: &str, body: Bytes) -> Result<Self, multer::Error> {
        let mut sent = Self::default();
        sent.add_form(query.as_bytes());
        let Ok(boundary) = multer::parse_boundary(content_type) else {
            if !sent.add_json(&body) {
                sent.add_form(&body);
            }
            return Ok(sent);
        };
        let mut parts =
            multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
        while let Some(part) = parts.next_field().await? {
            let field = part.name().unwrap_or_default().to_owned();
            let name = part.file_name().map(str::to_owned);
            let media_type = part.content_type().map(ToString::to_string);
            let data = part.bytes().await?;
            match name {
                Some(name) => sent.files.push(SentFile {
                    name,
                    media_type,
                    data,
                }),
                // The parameters of a request with files may be one part.
                None if sent.add_json(&data) => {}
                None => {
                    _ = sent
                        .params
                        .insert(field, String::from_utf8_lossy(&data).into())
                }
            }
        }
        Ok(sent)
    }

    fn add_form(&mut self, form: &[u8]) {
        let fields = url::form_urlencoded::parse(form);
        self.params
            .extend(fields.map(|(key, value)| (key.into_owned(), value.into())));
    }

    /// False if it is no JSON object.
    fn add_json(&mut self, json: &[u8]) -> bool {
        serde_json::from_slice::<Map<String, Value>>(json)
            .map(|fields| self.params.extend(fields))
            .is_ok()
    }
}
