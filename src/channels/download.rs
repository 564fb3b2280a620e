//! Fetches an attachment into a temporary file.

use std::{path::Path, time::Duration};

use reqwest::{Response, header};
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;
use url::Url;

use super::{Call, FileRef, Transport};
use crate::{
    disk,
    error::{IoContext, blocking},
};

const MAX_REDIRECTS: usize = 5;
const STALL: Duration = Duration::from_secs(30);

/// A file that is on disk, but has no name in the store yet. Dropping it removes it.
pub struct Download {
    pub temporary: TempPath,
    pub sha256: String,
    pub size: u64,
}

impl Download {
    pub const TEMPORARY_PREFIX: &str = ".incoming-";
}

impl Transport {
    /// Where to fetch a file, or why the settings rule that out.
    pub fn file_url(&self, file: &FileRef) -> Result<Url, String> {
        let url = file.url.as_ref().map_err(|why| (*why).to_owned())?;
        if !self.files.download {
            return Err("downloads are turned off".into());
        }
        self.check_size(file.size.unwrap_or(0))?;
        self.check_origin(Url::parse(url).map_err(|_| "its address is not a URL")?)
    }

    fn check_origin(&self, url: Url) -> Result<Url, String> {
        if self.account().file_origins.contains(&url.origin()) {
            return Ok(url);
        }
        Err(format!(
            "{} is not in file_origins",
            url.origin().ascii_serialization()
        ))
    }

    fn check_size(&self, size: u64) -> Result<(), String> {
        let limit = self.files.max_bytes;
        if size <= limit {
            Ok(())
        } else {
            Err(format!("it is larger than max_bytes ({limit})"))
        }
    }

    /// The error is the reason that the message shows in the file's place.
    pub async fn download(
        &self,
        file: &FileRef,
        folder: &Path,
        call: &Call,
    ) -> Result<Download, String> {
        let work = async { self.save(self.request_file(file).await?, folder).await };
        tokio::time::timeout_at(call.deadline(), work)
            .await
            .unwrap_or_else(|_| Err("the download took too long".into()))
    }

    async fn request_file(&self, file: &FileRef) -> Result<Response, String> {
        let mut url = self.file_url(file)?;
        let home = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self
                .client()
                .map_err(|reason| reason.message)?
                .get(url.clone());
            if file.needs_token && url.origin() == home {
                request = request.bearer_auth(self.token().map_err(|reason| reason.message)?);
            }
            let response = self.unless_stalled(request.send()).await?;
            let header = |name| {
                response
                    .headers()
                    .get(name)
                    .and_then(|value| value.to_str().ok())
                    .unwrap_or_default()
            };
            if response.status().is_redirection() {
                url = self.check_origin(
                    url.join(header(header::LOCATION))
                        .map_err(|_| "a redirect led nowhere")?,
                )?;
                continue;
            }
            if response.status() != reqwest::StatusCode::OK {
                return Err(format!(
                    "the download was answered with {}",
                    response.status()
                ));
            }
            // With a bad token or scope, Slack sends its sign-in page with status 200.
            let sizes_differ = file
                .size
                .zip(response.content_length())
                .is_some_and(|(declared, sent)| declared != sent);
            let is_html =
                |media_type: &str| media_type.to_ascii_lowercase().starts_with("text/html");
            if is_html(header(header::CONTENT_TYPE)) && (!is_html(&file.media_type) || sizes_differ)
            {
                return Err(
                    "a web page came instead of the file; on Slack, check the files:read scope"
                        .into(),
                );
            }
            self.check_size(response.content_length().unwrap_or(0))?;
            return Ok(response);
        }
        Err("it was redirected too often".into())
    }

    async fn unless_stalled<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, String> {
        let result = tokio::time::timeout(STALL, step)
            .await
            .map_err(|_| "the download stalled")?;
        result.map_err(|error| self.unreachable(error).message)
    }

    async fn save(&self, mut response: Response, folder: &Path) -> Result<Download, String> {
        let folder = folder.to_owned();
        let created = blocking(move || {
            disk::create_folder(&folder)?;
            tempfile::Builder::new()
                .prefix(Download::TEMPORARY_PREFIX)
                .tempfile_in(&folder)
                .cannot("write in", &folder)
        });
        let (file, temporary) = created
            .await
            .map_err(|error| error.to_string())?
            .into_parts();
        let unwritten = |error: std::io::Error| format!("it could not be written: {error}");
        let (mut file, mut hash, mut size) = (tokio::fs::File::from_std(file), Sha256::new(), 0);
        while let Some(chunk) = self.unless_stalled(response.chunk()).await? {
            size += chunk.len() as u64;
            self.check_size(size)?;
            hash.update(&chunk);
            file.write_all(&chunk).await.map_err(unwritten)?;
        }
        file.flush().await.map_err(unwritten)?;
        file.sync_data().await.map_err(unwritten)?;
        Ok(Download {
            temporary,
            sha256: hex::encode(hash.finalize()),
            size,
        })
    }
}
