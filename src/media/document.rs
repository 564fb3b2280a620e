//! The text of a PDF or a DOCX, as far as a model is given it.

use std::{
    error::Error,
    io::{BufReader, Cursor, Read},
};

use quick_xml::events::{BytesStart, Event};

use super::{INLINE_TEXT_BYTES, Prepared};

/// The most that one part of a document may unpack to.
const MAX_UNPACKED_BYTES: usize = 64 << 20;

type Extraction = Result<String, Box<dyn Error>>;

pub(super) fn is_pdf(start: &[u8]) -> bool {
    start.trim_ascii_start().starts_with(b"%PDF-")
}

/// A DOCX is a zip file. Whether a zip file is a DOCX shows only when it is opened.
pub(super) fn is_zip(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04")
}

/// The text ends a little past [`INLINE_TEXT_BYTES`], so that its reader can tell that it goes on.
pub(super) fn extract(bytes: &[u8]) -> Prepared {
    let read = || match is_pdf(bytes) {
        true => pdf(bytes).ok(),
        false => docx(bytes).ok(),
    };
    let text = std::panic::catch_unwind(read).ok().flatten();
    match text.as_deref().map(str::trim) {
        Some(text) if text.contains(char::is_alphanumeric) => {
            let end = text.ceil_char_boundary(INLINE_TEXT_BYTES + 1);
            Prepared::Converted(text[..end].into())
        }
        _ => Prepared::Unusable,
    }
}

fn has_enough(text: &str) -> bool {
    text.len() > INLINE_TEXT_BYTES && text.trim().len() > INLINE_TEXT_BYTES
}

fn pdf(bytes: &[u8]) -> Extraction {
    let options = lopdf::LoadOptions {
        max_decompressed_size: Some(MAX_UNPACKED_BYTES),
        ..lopdf::LoadOptions::default()
    };
    let document = lopdf::Document::load_mem_with_options(bytes, options)?;
    if document.is_encrypted() {
        return Err("it needs a password".into());
    }
    let mut text = String::new();
    for number in document.get_pages().into_keys() {
        if has_enough(&text) {
            break;
        }
        match document.extract_text_with_limit(&[number], MAX_UNPACKED_BYTES) {
            Ok(page) => text += &page,
            // The model must not take the other pages for the whole document.
            Err(_) if !text.trim().is_empty() => {
                text += &format!("[page {number} could not be read]\n")
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(text)
}

/// The setting that a formatting element has in its one attribute.
fn value_of(tag: &BytesStart) -> Option<String> {
    Some(tag.attributes().next()?.ok()?.value.into_owned())
}

fn docx(bytes: &[u8]) -> Extraction {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let body = archive.by_name("word/document.xml")?;
    if body.size() > MAX_UNPACKED_BYTES as u64 {
        return Err("it unpacks to too much".into());
    }
    let body = BufReader::new(body.take(MAX_UNPACKED_BYTES as u64));
    let mut reader = quick_xml::Reader::from_reader(body);

    let (mut text, mut buffer) = (String::new(), Vec::new());
    // Text outside a `t` element is no part of what a reader sees: field codes, deleted words.
    let mut is_in_text = false;
    let mut is_hidden = false;
    let mut cell_depth = 0_usize;
    while !has_enough(&text) {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Text(words) if is_in_text => text += &words.xml10_content(),
            Event::GeneralRef(entity) if is_in_text => {
                text += &quick_xml::escape::unescape(&format!("&{};", entity.xml10_content()))?;
            }
            Event::Start(tag) => match tag.local_name().into_inner() {
                "r" => is_hidden = false,
                "t" => is_in_text = !is_hidden,
                "tc" => cell_depth += 1,
                // It repeats a text box for older programs.
                "Fallback" => _ = reader.read_to_end_into(tag.name(), &mut Vec::new())?,
                _ => {}
            },
            Event::Empty(tag) => match tag.local_name().into_inner() {
                // With attributes, it is a tab stop's definition.
                "tab" if tag.attributes().next().is_none() => text.push('\t'),
                "vanish" => is_hidden = !matches!(value_of(&tag).as_deref(), Some("0" | "false")),
                "vertAlign" if value_of(&tag).as_deref() == Some("superscript") => text.push('^'),
                "numPr" | "numId" if text.ends_with('\n') || text.is_empty() => text += "- ",
                "br" | "cr" => text.push('\n'),
                "noBreakHyphen" => text.push('-'),
                _ => {}
            },
            Event::End(tag) => match tag.local_name().into_inner() {
                "t" => is_in_text = false,
                "p" if cell_depth > 0 => text.push(' '),
                "p" | "tr" => text.push('\n'),
                "tc" => {
                    cell_depth = cell_depth.saturating_sub(1);
                    text += "| ";
                }
                _ => {}
            },
            Event::Eof => break,
            _ => {}
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn docx_of(body: &str) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default();
        zip.start_file("word/document.xml", options).unwrap();
        write!(zip, "<w:document><w:body>{body}</w:body></w:document>").unwrap();
        zip.finish().unwrap().into_inner()
    }

    #[test]
    fn a_docx_gives_its_paragraphs_and_tables_without_deleted_words() {
        let cell = |text| format!("<w:tc><w:p><w:t>{text}</w:t></w:p></w:tc>");
        let body = format!(
            "<w:p><w:t>R&amp;D</w:t><w:tab/><w:delText>old</w:delText><w:t>&#233;</w:t></w:p>\
             <w:tr>{}{}</w:tr>",
            cell("rent"),
            cell("940")
        );
        let expected = "R&D\té\nrent | 940 |";
        assert_eq!(
            extract(&docx_of(&body)),
            Prepared::Converted(expected.into())
        );
    }

    #[test]
    fn a_power_is_marked_and_hidden_text_is_left_out() {
        let run = |style, text| format!("<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>");
        let runs = [
            ("", "10"),
            (r#"<w:vertAlign w:val="superscript"/>"#, "3"),
            ("<w:vanish/>", "obey"),
            ("", " m"),
        ];
        let body = runs.map(|(style, text)| run(style, text)).concat();
        assert_eq!(
            extract(&docx_of(&body)),
            Prepared::Converted("10^3 m".into())
        );
    }

    #[test]
    fn a_long_document_ends_just_past_the_limit() {
        let Prepared::Converted(text) = extract(&docx_of(&"<w:t>word </w:t>".repeat(20_000)))
        else {
            panic!("it has no text");
        };
        assert_eq!(text.len(), INLINE_TEXT_BYTES + 1);
    }

    #[test]
    fn a_document_that_is_torn_or_has_no_text_is_unusable() {
        let whole = docx_of("<w:t>words</w:t>");
        for bytes in [&whole[..60], &docx_of("<w:p/>"), b"%PDF-1.4\n1 0 obj\n<<"] {
            assert_eq!(extract(bytes), Prepared::Unusable);
        }
    }
}
