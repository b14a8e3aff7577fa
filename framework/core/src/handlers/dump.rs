//! A peer's data, made fit for a log.

use std::fmt::{self, Write};

const ROW: usize = 16;

/// Shows bytes as rows of offset, hex and ASCII. Any byte that is not printable ASCII is a dot.
///
/// ```
/// # use tickwire::handlers::HexDump;
/// let row = "00000000  68 69 0a                                          |hi.|";
/// assert_eq!(HexDump(b"hi\n").to_string(), row);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct HexDump<'a>(pub &'a [u8]);

impl fmt::Display for HexDump<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, row) in self.0.chunks(ROW).enumerate() {
            write!(f, "{}{:08x}", if index == 0 { "" } else { "\n" }, index * ROW)?;
            for column in 0..ROW {
                f.write_str(if column % 8 == 0 { "  " } else { " " })?;
                match row.get(column) {
                    Some(byte) => write!(f, "{byte:02x}")?,
                    None => f.write_str("  ")?,
                }
            }
            f.write_str("  |")?;
            for &byte in row {
                f.write_char(if matches!(byte, b' '..=b'~') { byte.into() } else { '.' })?;
            }
            f.write_char('|')?;
        }
        Ok(())
    }
}

/// The length of `bytes`, and a dump of the first `limit`.
pub(super) fn hex(bytes: &[u8], limit: usize) -> String {
    let (total, shown) = (bytes.len(), HexDump(&bytes[..bytes.len().min(limit)]));
    let unit = if total == 1 { "byte" } else { "bytes" };
    match shown.0.len() {
        0 => format!("{total} {unit}"),
        count if count == total => format!("{total} {unit}\n{shown}"),
        count => format!("{total} {unit}, of which the first {count}\n{shown}"),
    }
}

/// `text` as one line of about `limit` bytes at most. Whatever could break the line or steer a
/// terminal is escaped.
pub(super) fn line(text: fmt::Arguments<'_>, limit: usize) -> String {
    let mut line = Line { text: String::new(), limit };
    if line.write_fmt(text).is_err() {
        line.text.push_str("...");
    }
    line.text
}

struct Line {
    text: String,
    limit: usize,
}

impl Write for Line {
    // Failing stops the formatting, so a huge message costs no more than a small one.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            match character {
                _ if self.text.len() >= self.limit => return Err(fmt::Error),
                ' '..='~' => self.text.push(character),
                _ => self.text.extend(character.escape_debug()),
            }
        }
        Ok(())
    }
}
