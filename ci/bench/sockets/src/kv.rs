//! `getValue` and `setValue` in Thrift's binary protocol, by hand, for the load and for the floor.

use std::{collections::HashMap, io};

use crate::HEADER;

const CALL: u8 = 1;
const REPLY: u8 = 2;
const BOOL: u8 = 2;
const STRING: u8 = 11;

/// Where the seqid is in a frame. Both methods' names have eight letters.
pub const SEQID_AT: usize = HEADER + 16;

/// A store that does the least that answers the load: it trusts its input, and copies nothing twice.
#[derive(Default)]
pub struct Store(HashMap<Vec<u8>, Vec<u8>>);

/// Appends the frames of a `getValue` and of its reply.
pub fn get(key: &[u8], value: &[u8], calls: &mut Vec<u8>, replies: &mut Vec<u8>) {
    frame(calls, CALL, b"getValue\0\0\0\0", |out| string(out, 1, key));
    frame(replies, REPLY, b"getValue\0\0\0\0", |out| string(out, 0, value));
}

/// Appends the frames of a `setValue` and of its reply.
pub fn set(key: &[u8], value: &[u8], calls: &mut Vec<u8>, replies: &mut Vec<u8>) {
    frame(calls, CALL, b"setValue\0\0\0\0", |out| {
        string(out, 1, key);
        string(out, 2, value);
    });
    frame(replies, REPLY, b"setValue\0\0\0\0", |out| out.extend_from_slice(&[BOOL, 0, 0, 1]));
}

impl Store {
    /// Appends the frame that answers `call`.
    pub fn answer(&mut self, call: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let invalid = || io::Error::from(io::ErrorKind::InvalidData);
        let (header, arguments) = call.split_at_checked(20).ok_or_else(invalid)?;
        let (key, rest) = take_string(arguments).ok_or_else(invalid)?;
        if header[8..].starts_with(b"getValue") {
            let value = self.0.get(key).map_or(&[][..], Vec::as_slice);
            frame(output, REPLY, &header[8..], |out| string(out, 0, value));
        } else {
            self.0.insert(key.into(), take_string(rest).ok_or_else(invalid)?.0.into());
            frame(output, REPLY, &header[8..], |out| out.extend_from_slice(&[BOOL, 0, 0, 1]));
        }
        Ok(())
    }
}

fn frame(out: &mut Vec<u8>, kind: u8, name_and_seqid: &[u8], fields: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, 0x80, 1, 0, kind, 0, 0, 0, 8]);
    out.extend_from_slice(name_and_seqid);
    fields(out);
    out.push(0);
    let length = (out.len() - start - HEADER) as u32;
    out[start..][..HEADER].copy_from_slice(&length.to_be_bytes());
}

fn string(out: &mut Vec<u8>, id: u8, bytes: &[u8]) {
    out.extend_from_slice(&[STRING, 0, id]);
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn take_string(field: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = field.strip_prefix(&[STRING])?.get(2..)?.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}
