//! A model of the RESP decoder: a reader that has the whole stream before it.

use tickwire::bytes::{Bytes, BytesMut};
use tickwire::codec::Codec;
use tickwire_delay::resp::{Reply, Resp};

/// Why a stream gives no further reply.
#[derive(Debug, PartialEq)]
enum Stop {
    End,
    Truncated,
    Bad,
}

/// Decodes `stream` in reads of the lengths in `sizes`, and panics where the model disagrees.
/// Returns the replies.
pub fn check(stream: &[u8], sizes: &[u8]) -> Vec<Reply> {
    let (mut rest, mut expected) = (stream, Vec::new());
    let stop = loop {
        match if rest.is_empty() { Err(Stop::End) } else { read(&mut rest, None) } {
            Ok(reply) => expected.push(reply),
            Err(stop) => break stop,
        }
    };
    let mut replies = Vec::new();
    assert_eq!((decode(stream, sizes, &mut replies), &replies), (stop, &expected));
    replies
}

fn decode(mut stream: &[u8], sizes: &[u8], replies: &mut Vec<Reply>) -> Stop {
    let (mut codec, mut input) = (Resp::default(), BytesMut::new());
    let mut sizes = sizes.iter().map(|&size| usize::from(size) + 1).cycle();
    while !stream.is_empty() {
        let (read, rest) = stream.split_at(sizes.next().unwrap_or(usize::MAX).min(stream.len()));
        input.extend_from_slice(read);
        stream = rest;
        while let Some(reply) = codec.decode(&mut input).transpose() {
            let Ok(reply) = reply else { return Stop::Bad };
            replies.push(reply);
        }
    }
    if codec.decode_eof(&mut input).is_ok() { Stop::End } else { Stop::Truncated }
}

/// Inside an array, `used` is the bytes of the strings before this one.
fn read(stream: &mut &[u8], used: Option<usize>) -> Result<Reply, Stop> {
    let line = match stream.iter().position(|&byte| byte == b'\n') {
        Some(end) if end < 4096 => stream.split_off(..=end).unwrap_or_default(),
        None if stream.len() < 4096 => return Err(Stop::Truncated),
        _ => return Err(Stop::Bad),
    };
    let [kind, text @ .., b'\r', b'\n'] = line else { return Err(Stop::Bad) };
    let number = String::from_utf8_lossy(text).parse::<i64>().ok();
    match (kind, number) {
        (b'+', _) => Ok(Reply::Status(Bytes::copy_from_slice(text))),
        (b'-', _) => Ok(Reply::Error(Bytes::copy_from_slice(text))),
        (b':', Some(number)) => Ok(Reply::Integer(number)),
        (b'*', _) if used.is_some() => Err(Stop::Bad),
        (b'$' | b'*', _) if text == b"-1" => Ok(Reply::Nil),
        (b'*', Some(count @ 0..=65_536)) => {
            let (mut items, mut used) = (Vec::new(), 0);
            for _ in 0..count {
                items.push(read(stream, Some(used))?);
                if let Some(Reply::Bulk(text) | Reply::Status(text) | Reply::Error(text)) =
                    items.last()
                {
                    used += text.len();
                }
            }
            Ok(Reply::Array(items))
        }
        (b'$', Some(length @ 0..)) if length as usize <= (64 << 20) - used.unwrap_or(0) => {
            match stream.split_off(..length as usize + 2) {
                Some([string @ .., b'\r', b'\n']) => {
                    Ok(Reply::Bulk(Bytes::copy_from_slice(string)))
                }
                Some(_) => Err(Stop::Bad),
                None => Err(Stop::Truncated),
            }
        }
        _ => Err(Stop::Bad),
    }
}
