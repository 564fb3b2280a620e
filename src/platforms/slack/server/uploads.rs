//! A bot uploads a file in three steps: it asks for an address, sends the bytes there, and shares
//! the file.

use serde_json::{Value, json};

use super::{
    ErrorName, fields, messages,
    posting::{address, as_our_bot, done, list_in},
};
use crate::{
    core::json::Json,
    platforms::{
        adapter::stage::{ActionKind, Reply, Stage, StageRequest, Upload, file_url},
        slack::KEY,
    },
};

/// The method that takes the bytes is this, followed by the file's id.
pub const RECEIVE: &str = "replay.upload.";

pub fn announce(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let name = Some(request.param("filename")).filter(|name| !name.is_empty());
    let (name, length) = name
        .zip(request.param("length").parse().ok())
        .ok_or("invalid_arguments")?;
    let id = format!("F0REPLAY{}", stage.uploads.len() + 1);
    let url = format!("{}/api/{RECEIVE}{id}", request.origin);
    stage.uploads.insert(
        id.clone(),
        Upload {
            name,
            length,
            bytes: None,
        },
    );
    Ok(Reply::ok(
        &json!({ "ok": true, "file_id": id, "upload_url": url }),
    ))
}

pub fn receive(stage: &mut Stage, id: &str, request: &StageRequest) -> Result<Reply, ErrorName> {
    let upload = stage.uploads.get_mut(id).ok_or("file_not_found")?;
    let bytes = request
        .files
        .first()
        .map_or(request.body, |file| &file.data);
    if bytes.len() != upload.length {
        return Err("invalid_arguments");
    }
    upload.bytes = Some(bytes.to_vec().into());
    Ok(Reply::ok(&json!({ "ok": true })))
}

pub fn complete(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let (mut files, mut contents) = (Vec::<Value>::new(), Vec::new());
    for named in list_in(request, "files")?.ok_or("invalid_arguments")? {
        let id = named.text("id");
        let upload = stage.uploads.get(id).ok_or("file_not_found")?;
        contents.push((id.to_owned(), upload.bytes.clone().ok_or("file_not_found")?));
        files.push(json!({
            "id": id, "name": upload.name, "title": named.first(&["title"]).unwrap_or(&upload.name),
            "mimetype": "application/octet-stream", "size": upload.length, "url_private": file_url(request.origin, id),
        }));
    }
    let channel = request.param("channel_id");
    if !channel.is_empty() {
        let message = as_our_bot(
            stage,
            fields(json!({ "text": request.param("initial_comment"), "files": files })),
        );
        let posted = messages::add(stage, address(&channel, request), message)?;
        for (id, data) in contents {
            stage.keep_file(KEY, posted.thread.path(), &id, data);
        }
        done(stage, ActionKind::Post, &posted);
    }
    Ok(Reply::ok(&json!({ "ok": true, "files": files })))
}
