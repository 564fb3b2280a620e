//! A message's files. `attachments` leaves out those that an embed or a component shows.

use serde_json::Value;
use url::Url;

use super::rich;
use crate::{
    core::{FileRef, json::Json},
    platforms::adapter::{
        markdown::MAX_DEPTH,
        platform::{is_under, segments},
    },
};

/// A file that an embed or a component shows.
pub struct ShownFile {
    /// The JSON pointer, within the message, of the object that has its address.
    pub pointer: String,
    pub file: FileRef,
}

/// The id and the name in the address of a file that Discord keeps.
pub fn id_and_name(address: &str) -> Option<(String, String)> {
    let url = Url::parse(address).ok()?;
    let is_signed = url.query_pairs().any(|(name, _)| name == "hm");
    let is_discords =
        is_signed || is_under(&url, "discordapp.com") || is_under(&url, "discordapp.net");
    match segments(&url)[..] {
        ["attachments" | "ephemeral-attachments", _, id, name] if is_discords => {
            Some((id.into(), name.into()))
        }
        _ => None,
    }
}

pub fn files(message: &Value) -> Vec<FileRef> {
    let attached = message
        .list("attachments")
        .iter()
        .filter(|file| file.is_object());
    let mut files: Vec<FileRef> = attached
        .map(|file| file_ref(file, file.scalar("id"), file.first(&["filename", "title"])))
        .collect();
    let mut ids: std::collections::HashSet<String> =
        files.iter().map(|file| file.id.clone()).collect();
    files.extend(
        shown(message)
            .into_iter()
            .map(|shown| shown.file)
            .filter(|file| ids.insert(file.id.clone())),
    );
    files
}

pub fn shown(message: &Value) -> Vec<ShownFile> {
    let mut found = Vec::new();
    for (index, embed) in rich::embeds(message).enumerate() {
        for key in ["image", "thumbnail", "video"]
            .into_iter()
            .filter(|_| !rich::is_preview(embed, message.text("content")))
        {
            found.extend(upload(embed, key, &format!("/embeds/{index}")));
        }
    }
    in_components(message, "", 0, &mut found);
    found
}

fn in_components(holder: &Value, pointer: &str, depth: usize, found: &mut Vec<ShownFile>) {
    if depth > MAX_DEPTH {
        return;
    }
    found.extend(
        ["file", "media"]
            .into_iter()
            .filter_map(|key| upload(holder, key, pointer)),
    );
    for key in ["components", "items"] {
        for (index, inner) in holder.list(key).iter().enumerate() {
            in_components(inner, &format!("{pointer}/{key}/{index}"), depth + 1, found);
        }
    }
    if let Some(accessory) = holder.get("accessory") {
        in_components(accessory, &format!("{pointer}/accessory"), depth + 1, found);
    }
}

fn upload(holder: &Value, key: &str, pointer: &str) -> Option<ShownFile> {
    let media = holder.get(key)?;
    let (id, name) = id_and_name(media.text("url"))?;
    let mut file = file_ref(
        media,
        Some(id),
        Some(holder.first(&["name"]).unwrap_or(&name)),
    );
    file.size = file.size.or(holder["size"].as_u64());
    Some(ShownFile {
        pointer: format!("{pointer}/{key}"),
        file,
    })
}

fn file_ref(file: &Value, id: Option<String>, name: Option<&str>) -> FileRef {
    let name = name.unwrap_or("file");
    FileRef {
        id: id.unwrap_or_else(|| name.to_owned()),
        name: name.to_owned(),
        media_type: file
            .first(&["content_type"])
            .unwrap_or("application/octet-stream")
            .to_owned(),
        size: file["size"].as_u64(),
        url: file
            .first(&["url", "proxy_url"])
            .map(str::to_owned)
            .ok_or("Discord gives no address for it"),
        needs_token: false,
    }
}
