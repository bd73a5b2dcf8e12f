//! Repairs the frames that the client cannot parse. RabbitMQ passes on any bytes in a short string,
//! such as a `correlation-id`, but the client drops its connection unless they are UTF-8.

use amq_protocol::frame::{FRAME_HEADER_SIZE, parse_frame};
use amq_protocol::protocol::constants::{FRAME_END, FRAME_HEADER, FRAME_METHOD};
use amq_protocol::types::parsing::parse_value;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// The header that holds the bytes of a table from its first entry of an unknown type onwards.
const UNPARSED: &[u8] = b"Fusebox-Unparsed-Headers";

#[derive(Clone, Copy)]
enum Field {
    Fixed(usize),
    ShortString,
    Table,
}

use Field::{Fixed, ShortString, Table};

/// The properties of a message, in the order of their flags from the highest bit.
const PROPERTIES: [Field; 14] = [
    ShortString,
    ShortString,
    Table,
    Fixed(1),
    Fixed(1),
    ShortString,
    ShortString,
    ShortString,
    ShortString,
    Fixed(8),
    ShortString,
    ShortString,
    ShortString,
    ShortString,
];

/// Returns a frame that the client can parse, in place of a whole frame that it cannot.
pub(super) fn repair(frame: &[u8]) -> Option<Vec<u8>> {
    let kind = *frame
        .first()
        .filter(|kind| [FRAME_METHOD, FRAME_HEADER].contains(kind))?;
    parse_frame(frame).err()?;
    let mut rest = frame.get(FRAME_HEADER_SIZE..frame.len() - 1)?;
    let fields = if kind == FRAME_HEADER {
        header_fields(rest)?
    } else {
        method_fields(rest)?
    };
    let mut payload = Vec::new();
    for field in fields {
        match field {
            Fixed(length) => payload.extend(rest.split_off(..length)?),
            ShortString => write_short_string(&mut payload, read_short_string(&mut rest)?),
            Table => write_long(&mut payload, &repair_table(read_long(&mut rest)?)),
        }
    }
    payload.extend(rest);
    let mut repaired = frame[..3].to_vec();
    write_long(&mut repaired, &payload);
    repaired.push(FRAME_END);
    Some(repaired)
}

/// Returns the fields of a content header: the class, the weight, the body's size and the flags,
/// and then the properties that are present.
fn header_fields(payload: &[u8]) -> Option<Vec<Field>> {
    let flags = u16::from_be_bytes(*payload.get(12..)?.first_chunk()?);
    let present = PROPERTIES
        .iter()
        .enumerate()
        .filter(|(index, _)| flags & (0x8000 >> index) != 0);
    Some(
        [Fixed(14)]
            .into_iter()
            .chain(present.map(|(_, field)| *field))
            .collect(),
    )
}

/// Returns the fields of the methods that carry a publisher's exchange and routing key, which are
/// deliver and get-ok.
fn method_fields(payload: &[u8]) -> Option<Vec<Field>> {
    match payload.first_chunk()? {
        [0, 60, 0, 60] => Some(vec![
            Fixed(4),
            ShortString,
            Fixed(9),
            ShortString,
            ShortString,
        ]),
        [0, 60, 0, 71] => Some(vec![Fixed(13), ShortString, ShortString]),
        _ => None,
    }
}

fn repair_table(mut rest: &[u8]) -> Vec<u8> {
    let mut table = Vec::new();
    while !rest.is_empty() {
        let entry = rest;
        if repair_entry(&mut rest, &mut table).is_none() {
            write_byte_array(&mut table, UNPARSED, entry);
            break;
        }
    }
    table
}

/// Copies one entry of a table. A nested table or array that the client cannot parse becomes bytes.
fn repair_entry(rest: &mut &[u8], table: &mut Vec<u8>) -> Option<()> {
    let name = read_short_string(rest)?;
    if let Ok((after, _)) = parse_value(*rest) {
        write_short_string(table, name);
        table.extend(rest.split_off(..rest.len() - after.len())?);
    } else {
        rest.split_off_first()
            .filter(|kind| matches!(kind, b'F' | b'A'))?;
        write_byte_array(table, name, read_long(rest)?);
    }
    Some(())
}

fn read_short_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = *rest.split_off_first()?;
    rest.split_off(..usize::from(length))
}

fn read_long<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..length as usize)
}

/// Percent-encodes bytes that are not UTF-8, and cuts the result to the longest short string.
fn write_short_string(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut text = match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => percent_encode(bytes, ESCAPED).to_string(),
    };
    text.truncate(u8::MAX.into());
    out.push(text.len() as u8);
    out.extend(text.as_bytes());
}

fn write_long(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend(bytes);
}

fn write_byte_array(table: &mut Vec<u8>, name: &[u8], bytes: &[u8]) {
    write_short_string(table, name);
    table.push(b'x');
    write_long(table, bytes);
}
