//! Makes pictures fit for a model. One that an API refuses would fail every later turn, so each is
//! decoded once, and scaled down if need be. The outcome is kept in the cache.

use std::{
    fs::{self, File},
    io::{self, Cursor, Read, Write},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder,
};
use parking_lot::Mutex;

use super::neutral::{Picture, PictureSource};
use crate::{
    core::text::sha256_hex,
    disk,
    error::{IoContext, Result},
    files::Files,
};

/// 5 MiB as base64, which is the strictest API's limit.
const MAX_BYTES: usize = 15 << 18;
const MAX_SIDE: u32 = 2000;
/// What decoding one picture may take: 80 megapixels in colour.
const MAX_DECODED_BYTES: u64 = 256 << 20;
const JPEG_QUALITY: u8 = 85;
/// What the cache has for a picture that needs no change, and for one that cannot be decoded.
const AS_IT_IS: &[u8] = b"as it is";
const UNUSABLE: &[u8] = b"unusable";

/// The type of a JPEG, PNG, GIF or WebP, by its first bytes. What a file claims counts for nothing.
pub fn media_type_of(start: &[u8]) -> Option<&'static str> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    let format = image::guess_format(start)
        .ok()
        .filter(|format| [Jpeg, Png, Gif, WebP].contains(format))?;
    Some(format.to_mime_type())
}

pub struct Pictures {
    folder: PathBuf,
    /// One picture is decoded at a time, which bounds the memory.
    decoding: Mutex<()>,
}

impl Pictures {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("cache/pictures"),
            decoding: Mutex::new(()),
        }
    }

    /// None for anything that is not a usable picture.
    pub(super) fn prepare(&self, source: &PictureSource, files: &Files) -> Option<Picture> {
        let prepared = match source {
            PictureSource::File(hash) => {
                let path = files.path(hash)?;
                let prepared = starts_like_a_picture(&path).and_then(|is_picture| {
                    if is_picture {
                        self.prepared(hash, || fs::read(&path))
                    } else {
                        Ok(None)
                    }
                });
                prepared.inspect_err(
                    |error| tracing::warn!(path = ?path, "a file is only named: {error}"),
                )
            }
            PictureSource::Base64(data) => {
                let bytes = STANDARD
                    .decode(data)
                    .ok()
                    .filter(|bytes| media_type_of(bytes).is_some())?;
                self.prepared(&sha256_hex(&bytes), || Ok(bytes))
            }
        };
        let bytes = prepared.ok()??;
        Some(Picture {
            media_type: media_type_of(&bytes)?,
            base64: STANDARD.encode(bytes),
        })
    }

    fn prepared(
        &self,
        hash: &str,
        original: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> io::Result<Option<Vec<u8>>> {
        let path = self.folder.join(hash);
        let mut _decoding = None;
        if !path.exists() {
            _decoding = Some(self.decoding.lock());
        }
        // A cache that cannot be read only costs the decoding.
        match fs::read(&path).unwrap_or_default() {
            cached if cached == AS_IT_IS => return original().map(Some),
            cached if cached == UNUSABLE => return Ok(None),
            cached if media_type_of(&cached).is_some() => return Ok(Some(cached)),
            _ => {}
        }

        let original = original()?;
        // A decoder that panics on a strange file must not take the turn with it.
        let fitted = std::panic::catch_unwind(|| fit(&original))
            .ok()
            .and_then(Result::ok);
        let cached = match &fitted {
            None => UNUSABLE,
            Some(None) => AS_IT_IS,
            Some(Some(scaled)) => scaled,
        };
        if let Err(error) = self.keep(&path, cached) {
            tracing::warn!("a picture will be decoded again at the next turn: {error}");
        }
        Ok(fitted.map(|scaled| scaled.unwrap_or(original)))
    }

    fn keep(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        disk::create_folder(&self.folder)?;
        let mut draft =
            tempfile::NamedTempFile::new_in(&self.folder).cannot("write in", &self.folder)?;
        draft
            .write_all(bytes)
            .and_then(|()| draft.as_file().sync_data())
            .cannot("write", path)?;
        draft
            .persist(path)
            .map(drop)
            .map_err(|error| error.error)
            .cannot("write", path)
    }

    /// Removes every scaled copy. Those that are still needed are made again.
    pub fn clear(&self) -> Result<()> {
        disk::entries(&self.folder)?
            .into_iter()
            .try_for_each(|(_, entry)| disk::remove(&entry.path()))
    }
}

fn starts_like_a_picture(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(32).read_to_end(&mut start)?;
    Ok(media_type_of(&start).is_some())
}

/// A smaller copy, or None if the original will do.
fn fit(original: &[u8]) -> ImageResult<Option<Vec<u8>>> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::new(Cursor::new(original)).with_guessed_format()?;
    let is_photograph = reader.format() == Some(ImageFormat::Jpeg);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;

    let mut side = picture.width().max(picture.height());
    if side <= MAX_SIDE && original.len() <= MAX_BYTES {
        return Ok(None);
    }
    side = side.min(MAX_SIDE);
    picture = picture.thumbnail(side, side);
    picture.apply_orientation(orientation);

    // A screenshot's text stays sharper as PNG, if that fits.
    let mut bytes = Vec::new();
    if !is_photograph {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
    }
    while bytes.is_empty() || bytes.len() > MAX_BYTES {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)
            .encode_image(&on_white(&picture.thumbnail(side, side)))?;
        side = side * 3 / 4;
    }
    Ok(Some(bytes))
}

/// JPEG has no transparency, and without a ground dark text would stand on black.
fn on_white(picture: &DynamicImage) -> RgbImage {
    if !picture.has_alpha() {
        return picture.to_rgb8();
    }
    let picture = picture.to_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue, alpha] = picture.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|colour| ((colour * alpha + 255 * (255 - alpha)) / 255) as u8))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn png(width: u32, height: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        DynamicImage::new_rgba8(width, height)
            .write_to(Cursor::new(&mut bytes), ImageFormat::Png)
            .unwrap();
        bytes
    }

    #[test]
    fn a_picture_is_decoded_once_and_scaled_only_if_it_must_be() {
        let folder = tempfile::tempdir().unwrap();
        let pictures = Pictures::new(folder.path());
        let prepared = |name: &str, bytes: Vec<u8>| pictures.prepared(name, || Ok(bytes)).unwrap();

        assert_eq!(prepared("small", png(8, 8)), Some(png(8, 8)));
        let scaled = prepared("wide", png(4000, 8)).unwrap();
        assert_eq!(image::load_from_memory(&scaled).unwrap().width(), MAX_SIDE);
        assert_eq!(prepared("wide", Vec::new()), Some(scaled));
        assert_eq!(prepared("cut short", png(8, 8)[..40].to_vec()), None);
    }

    #[test]
    fn a_small_file_that_claims_a_huge_picture_is_refused() {
        let mut gif = b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\xff\xff\xff".to_vec();
        gif.extend(b",\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
        assert!(matches!(fit(&gif), Err(image::ImageError::Limits(_))));
    }
}
