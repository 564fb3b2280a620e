//! Stored files, and the pictures that a bot has recorded. A raster image is shown; anything else,
//! SVG and HTML included, is a download.

use axum::{
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use maud::html;
use serde::Deserialize;
use serde_json::Value;

use super::{blocks, layout::WebPage, links, params::QueryOf};
use crate::{
    api::Threadmend,
    core::ContentBlock,
    error::{Error, Result},
    history::items_of_result,
    media::media_type_of,
    server::{App, Refusal},
};

/// A browser's own viewer for a picture needs its styles.
const FILE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; sandbox";

pub async fn file(State(app): State<App>, Path(sha256): Path<String>) -> Result<Response, Refusal> {
    let missing =
        || Error::not_found("there is no such file; an attachment's path is files/<sha256>");
    let file = app
        .threadmend
        .parts
        .files
        .named(&sha256)
        .ok_or_else(missing)?;
    let read = move |this: &Threadmend| match this.parts.eraser.is_shown(&sha256)? {
        true => file.bytes(),
        false => Ok(None),
    };
    let bytes = app.threadmend.blocking(read).await?.ok_or_else(missing)?;
    let raster = media_type_of(&bytes);
    let headers = [
        (
            header::CONTENT_TYPE,
            raster.unwrap_or("application/octet-stream"),
        ),
        (
            header::CONTENT_DISPOSITION,
            if raster.is_some() {
                "inline"
            } else {
                "attachment"
            },
        ),
        (header::CONTENT_SECURITY_POLICY, FILE_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, bytes).into_response())
}

#[derive(Deserialize)]
pub struct BlockQuery {
    path: String,
    line: u32,
    block: usize,
    /// Of a tool's result.
    item: Option<usize>,
}

impl BlockQuery {
    /// It blocks.
    fn read(&self, threadmend: &Threadmend) -> Result<Value> {
        let message = threadmend.library.message_at(&self.path, self.line)?;
        let block = message.content.get(self.block).map(ContentBlock::outline);
        let found = match self.item {
            Some(item) => block.and_then(|block| items_of_result(&block).into_iter().nth(item)),
            None => block,
        };
        found.ok_or_else(|| Error::not_found("the message has no such block"))
    }
}

/// All of a block that its message shows cut.
pub async fn whole_block(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<BlockQuery>,
) -> Result<WebPage, WebPage> {
    let back = links::line(&wanted.path, wanted.line);
    let text = app
        .threadmend
        .blocking(move |this| Ok(blocks::readable(&wanted.read(this)?)))
        .await?;
    let body = html! { h1 { "The whole text" } p { a href=(back) { "Back to the transcript" } } pre { (text) } };
    Ok(WebPage::new("Sessions", "The whole text", body))
}

pub async fn picture(
    State(app): State<App>,
    QueryOf(wanted): QueryOf<BlockQuery>,
) -> Result<Response, WebPage> {
    let read = move |this: &Threadmend| {
        let bytes = STANDARD
            .decode(blocks::image_data(&wanted.read(this)?))
            .ok();
        let picture = bytes.and_then(|bytes| Some((media_type_of(&bytes)?, bytes)));
        picture.ok_or_else(|| Error::not_found("the message has no such picture"))
    };
    let (media_type, bytes) = app.threadmend.blocking(read).await?;
    Ok((
        [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, FILE_POLICY),
        ],
        bytes,
    )
        .into_response())
}
