//! Fetches an attachment, from allowed origins only.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use reqwest::{Response, StatusCode, header};
use url::Url;

use super::{Transport, transport::unreachable};
use crate::core::FileRef;

const MAX_REDIRECTS: usize = 5;
const STALL: Duration = Duration::from_secs(30);
const STALLED: &str = "the download stalled";

pub type ByteStream = BoxStream<'static, Result<Bytes, DownloadFailure>>;

#[derive(Clone)]
pub struct DownloadFailure {
    /// The message shows it in the file's place.
    pub why: String,
    /// Another try may go better.
    pub is_passing: bool,
}

impl DownloadFailure {
    pub fn passing(why: impl ToString) -> Self {
        Self {
            why: why.to_string(),
            is_passing: true,
        }
    }
}

impl From<String> for DownloadFailure {
    fn from(why: String) -> Self {
        Self {
            why,
            is_passing: false,
        }
    }
}

impl Transport {
    /// Where to fetch a file, or why the settings rule that out.
    pub fn file_url(&self, file: &FileRef) -> Result<Url, String> {
        let url = file.url.as_ref().map_err(|why| (*why).to_owned())?;
        if !self.transfer.files.download {
            return Err("downloads are turned off".into());
        }
        check_size(file.size.unwrap_or(0), self.transfer.files.max_bytes)?;
        self.check_origin(Url::parse(url).map_err(|_| "its address is not a URL")?)
    }

    fn check_origin(&self, url: Url) -> Result<Url, String> {
        if self.account().file_origins.contains(&url.origin()) || self.is_own_file_server(&url) {
            return Ok(url);
        }
        Err(format!(
            "{} is not in file_origins",
            url.origin().ascii_serialization()
        ))
    }

    fn is_own_file_server(&self, url: &Url) -> bool {
        let account = self.account();
        account.dialect.serves_files_itself
            && Url::parse(&account.base_url).is_ok_and(|base| base.origin() == url.origin())
    }

    pub async fn download(&self, file: &FileRef) -> Result<ByteStream, DownloadFailure> {
        let permits = (
            self.downloads.clone().acquire_owned().await,
            self.shared.downloads.clone().acquire_owned().await,
        );
        let response = self.follow_redirects(file).await?;
        let (platform, limit) = (self.account().dialect.title, self.transfer.files.max_bytes);
        check_size(response.content_length().unwrap_or(0), limit)?;

        let chunks =
            futures::stream::try_unfold((response, 0), move |(mut response, size)| async move {
                let chunk = tokio::time::timeout(STALL, response.chunk())
                    .await
                    .map_err(|_| DownloadFailure::passing(STALLED))?;
                let Some(chunk) = chunk.map_err(|error| {
                    DownloadFailure::passing(unreachable(platform, error).message)
                })?
                else {
                    return Ok(None);
                };
                let size = size + chunk.len() as u64;
                check_size(size, limit)?;
                Ok(Some((chunk, (response, size))))
            });
        // The stream holds the permits until it is dropped.
        Ok(chunks
            .map(move |chunk| {
                let _permits = &permits;
                chunk
            })
            .boxed())
    }

    async fn follow_redirects(&self, file: &FileRef) -> Result<Response, DownloadFailure> {
        let mut url = self.file_url(file)?;
        let cure = self.account().dialect.web_page_cure;

        for _ in 0..=MAX_REDIRECTS {
            let mut request = self
                .client(url.as_str())
                .map_err(|reason| reason.message)?
                .get(url.clone());
            // A platform that serves files itself gets the token only at its own origin. Any other
            // gets it at every origin in `file_origins`.
            let may_get_token =
                !self.account().dialect.serves_files_itself || self.is_own_file_server(&url);
            if file.needs_token && may_get_token {
                request = request.bearer_auth(self.token().map_err(|reason| reason.message)?);
            }
            let sent = tokio::time::timeout(STALL, request.send())
                .await
                .map_err(|_| DownloadFailure::passing(STALLED))?;
            let response =
                sent.map_err(|error| DownloadFailure::passing(self.unreachable(error).message))?;
            if response.status().is_redirection() {
                let target = url.join(header_of(&response, header::LOCATION));
                let explained = |why| {
                    format!("it was redirected, and {why}; if that is a sign-in page, {cure}")
                };
                url = self
                    .check_origin(target.map_err(|_| "a redirect led nowhere".to_owned())?)
                    .map_err(explained)?;
                continue;
            }
            let status = response.status();
            let answered = format!("the download was answered with {status}");
            return match status {
                StatusCode::OK if is_page_in_place_of(&response, file) => {
                    Err(format!("a web page came instead of the file; {cure}").into())
                }
                StatusCode::OK => Ok(response),
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                    Err(format!("{answered}; {cure}").into())
                }
                StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                    Err(DownloadFailure::passing(answered))
                }
                _ if status.is_server_error() => Err(DownloadFailure::passing(answered)),
                _ => Err(answered.into()),
            };
        }
        Err("it was redirected too often".to_owned().into())
    }
}

fn header_of(response: &Response, name: header::HeaderName) -> &str {
    let value = response.headers().get(name);
    value
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// With a bad token or scope, a platform may send its sign-in page with status 200.
fn is_page_in_place_of(response: &Response, file: &FileRef) -> bool {
    let is_html = |media_type: &str| {
        media_type
            .parse::<mime::Mime>()
            .is_ok_and(|mime| mime.essence_str() == mime::TEXT_HTML)
    };
    let sizes = file.size.zip(response.content_length());
    let sizes_differ = sizes.is_some_and(|(declared, sent)| declared != sent);
    is_html(header_of(response, header::CONTENT_TYPE))
        && (!is_html(&file.media_type) || sizes_differ)
}

fn check_size(size: u64, limit: u64) -> Result<(), String> {
    if size <= limit {
        Ok(())
    } else {
        Err(format!("it is larger than max_bytes ({limit})"))
    }
}
