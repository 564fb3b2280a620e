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
    disk,
    error::{Error, IoContext},
    prompt::media_type_of,
    server::{App, Refusal},
};

pub async fn file(State(app): State<App>, Path(sha256): Path<String>) -> Result<Response, Refusal> {
    let missing =
        || Error::not_found("there is no such file; an attachment's path is files/<sha256>");
    let path = app
        .threadmend
        .parts
        .files
        .path(&sha256)
        .ok_or_else(missing)?;
    if !app
        .threadmend
        .blocking(move |this| this.parts.eraser.is_shown(&sha256))
        .await?
    {
        return Err(missing().into());
    }
    let file = disk::if_present(tokio::fs::File::open(&path).await)
        .cannot("read", &path)?
        .ok_or_else(missing)?;
    let len = file
        .metadata()
        .await
        .cannot("read", &path)?
        .len()
        .to_string();
    let mut reader = BufReader::new(file);
    let raster = media_type_of(reader.fill_buf().await.cannot("read", &path)?);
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
