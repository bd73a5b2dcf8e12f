use java_properties::{LineContent, PropertiesIter};

use super::node::Census;
use super::{Document, Node, Stop, broken_line, segments};
use crate::Origin;
use crate::origin::Source;

pub(super) fn read(text: &str, file: &Source) -> Result<Vec<Document>, Stop> {
    let (mut documents, mut current) = (Vec::new(), Vec::new());
    let (mut source, mut census) = (file.document(0), Census::default());
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        // The library's own message can quote the value.
        let malformed =
            "this line has a `\\u` without four hexadecimal digits; write a backslash as `\\\\`";
        let line = line.map_err(|error| {
            (broken_line(text, file, error.line_number().unwrap_or(1)), malformed.into())
        })?;
        match line.content() {
            LineContent::Comment(comment) if comment == "---" => {
                documents.push(std::mem::take(&mut current));
                source = file.document(documents.len());
            }
            LineContent::Comment(_) => {}
            LineContent::KVPair(key, value) => {
                census.count(key).map_err(|why| (Origin::of(file), why))?;
                let origin = Origin::new(&source, line.line_number(), format!("{key}="));
                current.push(Node::leaf(value, origin).at(segments(key)));
            }
        }
    }
    documents.push(current);
    Ok(documents)
}
