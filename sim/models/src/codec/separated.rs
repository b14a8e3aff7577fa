//! The codecs that search for the end of a frame.

use tickwire::{ErrorKind, codec};

use super::{Item, Model, limit};

fn within(max_length: u8, length: usize, frame: &[u8]) -> Item {
    if length <= limit(max_length) { Ok(frame.to_vec()) } else { Err(ErrorKind::FrameTooLong) }
}

/// The model of [`codec::ByteLines`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct ByteLines {
    /// The longest line; 255 is no limit.
    pub max_length: u8,
    /// Whether writes end in CRLF.
    pub crlf: bool,
}

impl Model for ByteLines {
    type Codec = codec::ByteLines;

    fn codec(&self) -> Option<Self::Codec> {
        let codec = codec::ByteLines::new(limit(self.max_length));
        Some(if self.crlf { codec.crlf() } else { codec })
    }

    fn read(&self, stream: &[u8]) -> Vec<Item> {
        let item = |line: &[u8]| {
            let ([text @ .., b'\r', b'\n'] | [text @ .., b'\n'] | text) = line;
            within(self.max_length, text.len(), text)
        };
        stream.split_inclusive(|byte| *byte == b'\n').map(item).collect()
    }

    fn echo(&self, message: &[u8]) -> Option<Item> {
        (!message.contains(&b'\n')).then(|| within(self.max_length, message.len(), message))
    }

    fn most_held(&self) -> usize {
        limit(self.max_length).saturating_add(1)
    }
}

/// The model of [`codec::Lines`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Lines(pub ByteLines);

impl Model for Lines {
    type Codec = codec::Lines;

    fn codec(&self) -> Option<Self::Codec> {
        let codec = codec::Lines::new(limit(self.0.max_length));
        Some(if self.0.crlf { codec.crlf() } else { codec })
    }

    fn read(&self, stream: &[u8]) -> Vec<Item> {
        let text = |line| String::from_utf8(line).map(Vec::from).or(Err(ErrorKind::InvalidUtf8));
        self.0.read(stream).into_iter().map(|item| item.and_then(text)).collect()
    }

    fn echo(&self, message: &[u8]) -> Option<Item> {
        self.0.echo(message)
    }

    fn most_held(&self) -> usize {
        self.0.most_held()
    }
}

/// The model of [`codec::Delimited`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Delimited {
    /// The longest frame; 255 is no limit.
    pub max_length: u8,
    /// Writing adds the first.
    pub delimiters: Vec<Vec<u8>>,
    /// Whether frames keep their delimiter.
    pub keep: bool,
}

impl Delimited {
    /// The length of the first frame, without and with its delimiter.
    fn cut(&self, stream: &[u8]) -> Option<(usize, usize)> {
        (0..=stream.len()).find_map(|end| {
            let complete = self.delimiters.iter().filter(|bytes| stream[..end].ends_with(bytes));
            Some((end - complete.map(Vec::len).max()?, end))
        })
    }

    fn frame(&self, stream: &[u8], (length, end): (usize, usize)) -> Item {
        within(self.max_length, length, &stream[..if self.keep { end } else { length }])
    }
}

impl Model for Delimited {
    type Codec = codec::Delimited;

    fn codec(&self) -> Option<Self::Codec> {
        let codec = codec::Delimited::any_of(limit(self.max_length), &self.delimiters).ok();
        let usable =
            |bytes: &Vec<u8>| !bytes.is_empty() && self.cut(bytes) == Some((0, bytes.len()));
        let valid = !self.delimiters.is_empty() && self.delimiters.iter().all(usable);
        assert_eq!(codec.is_some(), valid, "whether the delimiters are accepted");
        codec.map(|codec| if self.keep { codec.keep_delimiter() } else { codec })
    }

    fn read(&self, mut stream: &[u8]) -> Vec<Item> {
        let mut items = Vec::new();
        while let Some(cut) = self.cut(stream) {
            items.push(self.frame(stream, cut));
            stream = &stream[cut.1..];
        }
        match stream.len() {
            0 => {}
            rest if rest > self.most_held() => items.push(Err(ErrorKind::FrameTooLong)),
            _ => items.push(Err(ErrorKind::TruncatedFrame)),
        }
        items
    }

    fn echo(&self, message: &[u8]) -> Option<Item> {
        let stream = [message, if self.keep { &[] } else { &self.delimiters[0] }].concat();
        let (length, end) = self.cut(&stream)?;
        let whole = end == stream.len() && (self.keep || length == message.len());
        whole.then(|| self.frame(&stream, (length, end)))
    }

    fn most_held(&self) -> usize {
        let longest = self.delimiters.iter().map(Vec::len).max().unwrap_or(1);
        limit(self.max_length).saturating_add(longest - 1)
    }
}
