//! `/files/<sha256>`. A raster image is shown; anything else, SVG and HTML included, is a download.

use axum::{
    body::Body,
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::io::ReaderStream;

use crate::{
    daemon::{App, Refusal},
    error::{Error, IoContext},
};

/// The type of a raster image, by its first bytes. What a file claims to be counts for nothing.
pub fn raster_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

pub async fn file(State(app): State<App>, Path(sha256): Path<String>) -> Result<Response, Refusal> {
    let missing =
        || Error::not_found("there is no such file; an attachment's path is files/<sha256>");
    let path = app
        .threadmend
        .backfill
        .files
        .path(&sha256)
        .ok_or_else(missing)?;
    let file = tokio::fs::File::open(&path).await.map_err(|_| missing())?;
    let len = file
        .metadata()
        .await
        .cannot("read", &path)?
        .len()
        .to_string();
    let mut reader = BufReader::new(file);
    let raster = raster_type(reader.fill_buf().await.cannot("read", &path)?);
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
        (header::CONTENT_LENGTH, &len),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; sandbox",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, Body::from_stream(ReaderStream::new(reader))).into_response())
}
