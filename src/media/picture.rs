//! Makes a picture fit for any model's API: whole, still, upright and not too large.

use std::io::Cursor;

use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, Rgb, RgbImage,
    codecs::{gif::GifDecoder, jpeg::JpegEncoder, png::PngDecoder, webp::WebPDecoder},
    metadata::Orientation,
};
use memchr::memmem;

use super::Prepared;

/// 3.75 MiB, which is 5 MiB as base64, the strictest API's limit.
const MAX_BYTES: usize = 15 << 18;
const MAX_SIDE: u32 = 2000;
/// What decoding one picture may take: 80 megapixels in colour.
const MAX_DECODED_BYTES: u64 = 256 << 20;
const JPEG_QUALITY: u8 = 85;

/// The type of a JPEG, PNG, GIF or WebP, by its first bytes. What a file claims counts for nothing.
pub fn media_type_of(start: &[u8]) -> Option<&'static str> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    let format = image::guess_format(start)
        .ok()
        .filter(|format| [Jpeg, Png, Gif, WebP].contains(format))?;
    Some(format.to_mime_type())
}

pub(super) fn prepare(original: &[u8]) -> Prepared {
    // A decoder that panics on a strange file must not take the daemon's worker with it.
    match std::panic::catch_unwind(|| fit(original)) {
        Ok(Ok(prepared)) => prepared,
        Ok(Err(_)) | Err(_) => Prepared::Unusable,
    }
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits
}

fn fit(original: &[u8]) -> ImageResult<Prepared> {
    let format = image::guess_format(original)?;
    if is_torn(format, original) {
        return Ok(Prepared::Unusable);
    }
    let mut reader = ImageReader::with_format(Cursor::new(original), format);
    reader.limits(limits());
    let mut decoder = reader.into_decoder()?;
    limits().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;

    let side = picture.width().max(picture.height());
    let is_small = side <= MAX_SIDE && original.len() <= MAX_BYTES;
    if is_small && orientation == Orientation::NoTransforms && !is_animated(format, original)? {
        return Ok(Prepared::AsItIs);
    }
    if side > MAX_SIDE {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    picture.apply_orientation(orientation);
    encode(&picture, format).map(Prepared::Converted)
}

/// Whether the file lacks its end. Our decoders accept such a file, but a model's API may not.
fn is_torn(format: ImageFormat, bytes: &[u8]) -> bool {
    match format {
        ImageFormat::Png => memmem::rfind(bytes, b"IEND\xae\x42\x60\x82").is_none(),
        ImageFormat::Gif => memmem::rfind(bytes, b"\0;").is_none(),
        ImageFormat::Jpeg => {
            jpeg_scan(bytes).is_none_or(|scan| memmem::find(scan, b"\xff\xd9").is_none())
        }
        _ => false,
    }
}

/// A JPEG from its first scan on. The segments before that may hold a whole thumbnail.
fn jpeg_scan(bytes: &[u8]) -> Option<&[u8]> {
    let mut rest = bytes.get(2..)?;
    loop {
        rest = match *rest {
            [0xff, 0xda, ..] => return Some(rest),
            [0xff, 0xff, ..] => &rest[1..],
            [0xff, _, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?
            }
            _ => rest.get(1..)?,
        };
    }
}

fn is_animated(format: ImageFormat, bytes: &[u8]) -> ImageResult<bool> {
    let reader = Cursor::new(bytes);
    Ok(match format {
        ImageFormat::Png => PngDecoder::with_limits(reader, limits())?.is_apng()?,
        ImageFormat::WebP => WebPDecoder::new(reader)?.has_animation(),
        ImageFormat::Gif => {
            let mut decoder = GifDecoder::new(reader)?;
            decoder.set_limits(limits())?;
            let mut frames = image::AnimationDecoder::into_frames(decoder);
            frames.next().transpose()?;
            frames.next().is_some()
        }
        _ => false,
    })
}

fn encode(picture: &DynamicImage, original: ImageFormat) -> ImageResult<Vec<u8>> {
    // A screenshot's text stays sharper as PNG, if that fits.
    let mut bytes = Vec::new();
    if original != ImageFormat::Jpeg {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
    }
    let mut side = picture.width().max(picture.height());
    while bytes.is_empty() || bytes.len() > MAX_BYTES {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)
            .encode_image(&on_white(&picture.thumbnail(side, side)))?;
        side = side * 3 / 4;
    }
    Ok(bytes)
}

/// JPEG has no transparency, and without a white background dark text would stand on black.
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
    use image::{Frame, GenericImageView, ImageEncoder, RgbaImage, codecs::gif::GifEncoder};

    use super::*;

    fn encoded(format: ImageFormat, width: u32, height: u32) -> Vec<u8> {
        let noise = RgbImage::from_fn(width, height, |x, y| Rgb([(x * y) as u8, x as u8, 7]));
        let mut bytes = Vec::new();
        noise
            .write_to(&mut Cursor::new(&mut bytes), format)
            .unwrap();
        bytes
    }

    fn converted(original: &[u8]) -> (Option<&'static str>, (u32, u32)) {
        let Prepared::Converted(bytes) = prepare(original) else {
            panic!("it was not converted");
        };
        let size = image::load_from_memory(&bytes).unwrap().dimensions();
        (media_type_of(&bytes), size)
    }

    #[test]
    fn a_picture_that_fits_stays_as_it_is_and_a_torn_one_is_unusable() {
        use ImageFormat::{Gif, Jpeg, Png, WebP};
        for format in [Png, Jpeg, Gif, WebP] {
            let whole = encoded(format, 64, 64);
            let torn = &whole[..whole.len() * 9 / 10];
            assert_eq!(
                [prepare(&whole), prepare(torn)],
                [Prepared::AsItIs, Prepared::Unusable],
                "{format:?}"
            );
        }
    }

    #[test]
    fn a_wide_picture_is_scaled_down() {
        let wide = encoded(ImageFormat::Png, 4000, 8);
        assert_eq!(converted(&wide), (Some("image/png"), (MAX_SIDE, 4)));
    }

    #[test]
    fn an_animation_becomes_its_first_frame() {
        let mut gif = Vec::new();
        let frames = [(); 2].map(|()| Frame::new(RgbaImage::new(8, 4)));
        GifEncoder::new(&mut gif).encode_frames(frames).unwrap();
        assert_eq!(converted(&gif), (Some("image/png"), (8, 4)));
    }

    #[test]
    fn a_photograph_that_lies_on_its_side_is_turned_upright() {
        let rotated = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let mut jpeg = Vec::new();
        let mut encoder = JpegEncoder::new(&mut jpeg);
        encoder.set_exif_metadata(rotated.to_vec()).unwrap();
        encoder.encode_image(&RgbImage::new(16, 8)).unwrap();
        assert_eq!(converted(&jpeg), (Some("image/jpeg"), (8, 16)));
    }

    #[test]
    fn a_small_file_that_claims_a_huge_picture_is_refused() {
        let mut gif = b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\xff\xff\xff".to_vec();
        gif.extend(b",\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
        assert!(matches!(fit(&gif), Err(image::ImageError::Limits(_))));
    }
}
