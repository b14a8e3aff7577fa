//! The binary protocol over the framed transport, spelled out by hand for peers that misbehave.

use tickwire::Result;
use tickwire_suite::Peer;
use tickwire_thrift::wire::{ApplicationError, Protocol};

pub(crate) const CALL: u8 = 1;
pub(crate) const REPLY: u8 = 2;
pub(crate) const EXCEPTION: u8 = 3;
pub(crate) const ONEWAY: u8 = 4;

#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) kind: u8,
    pub(crate) name: String,
    pub(crate) seqid: i32,
    pub(crate) body: Vec<u8>,
}

pub(crate) fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub(crate) fn unframed(kind: u8, name: &str, seqid: i32, body: &[u8]) -> Vec<u8> {
    [&[0x80, 1, 0, kind][..], &sized(name.as_bytes()), &seqid.to_be_bytes(), body].concat()
}

pub(crate) fn framed(kind: u8, name: &str, seqid: i32, body: &[u8]) -> Vec<u8> {
    sized(&unframed(kind, name, seqid, body))
}

/// The arguments of `run` and `post`.
pub(crate) fn token(token: i64, millis: i32) -> Vec<u8> {
    [&[10, 0, 1][..], &token.to_be_bytes(), &[8, 0, 2], &millis.to_be_bytes(), &[0]].concat()
}

/// A call of `run` with the seqid 0, as Python sends them all.
pub(crate) fn run(number: i64, millis: i32) -> Vec<u8> {
    framed(CALL, "run", 0, &token(number, millis))
}

/// The reply to `run`.
pub(crate) fn ran(seqid: i32, token: i64) -> Vec<u8> {
    framed(REPLY, "run", seqid, &[&[10, 0, 0][..], &token.to_be_bytes(), &[0]].concat())
}

#[track_caller]
pub(crate) fn receive(peer: &Peer) -> Result<Message> {
    let length = u32::from_be_bytes(peer.receive(4)?.try_into().expect("a frame's length"));
    let frame = peer.receive(length as usize)?;
    let (header, body) = Protocol::Binary.decode_header(&frame)?;
    let (kind, name, seqid) = (header.kind as u8, header.name.into(), header.seqid);
    Ok(Message { kind, name, seqid, body: body.into() })
}

impl Message {
    #[track_caller]
    pub(crate) fn exception(&self) -> ApplicationError {
        assert_eq!(self.kind, EXCEPTION, "{self:?}");
        Protocol::Binary.decode(&self.body).unwrap()
    }
}
