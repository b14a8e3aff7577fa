//! Cuts text into tokens.

use crate::error::{Fault, Result};
use crate::sources::Span;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// A name or keyword, with any dots in it. Which it is depends on where it stands.
    Name,
    Integer(i128),
    Double(f64),
    Text(String),
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) span: Span,
    /// The last doc comment since the token before.
    pub(super) doc: &'a str,
}

pub(super) struct Lexer<'a> {
    file: usize,
    text: &'a str,
    /// Whether U+FFFD in the text may stand for bytes that were not UTF-8.
    malformed: bool,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(file: usize, text: &'a str, malformed: bool) -> Self {
        Self { file, text, malformed, at: 0 }
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>> {
        let previous_end = self.at;
        let doc = self.skip_blanks()?;
        let start = self.at;
        let kind = match self.rest().as_bytes() {
            [] => {
                // An error at the end of the file is shown after its last token.
                let span = Span { file: self.file, start: previous_end, end: previous_end };
                return Ok(Token { kind: Kind::End, text: "", span, doc });
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.name(),
            [b'0'..=b'9', ..]
            | [b'+' | b'-' | b'.', b'0'..=b'9', ..]
            | [b'+' | b'-', b'.', b'0'..=b'9', ..] => self.number()?,
            [quote @ (b'"' | b'\''), ..] => self.string(char::from(*quote))?,
            [symbol, ..] if b"{}()[]<>,;:=*&-".contains(symbol) => {
                self.at += 1;
                Kind::Symbol
            }
            _ => return Err(self.stray_character()),
        };
        Ok(Token { kind, text: &self.text[start..self.at], span: self.since(start), doc })
    }

    /// Passes spaces and comments, and returns the last doc comment among them.
    fn skip_blanks(&mut self) -> Result<&'a str> {
        let mut doc = "";
        loop {
            self.skip_while(|c| c.is_whitespace() || c == '\u{feff}');
            let rest = self.rest();
            if rest.starts_with('#') || rest.starts_with("//") {
                self.skip_while(|c| c != '\n');
            } else if let Some(inside) = rest.strip_prefix("/*") {
                self.at += 2;
                let Some((comment, _)) = inside.split_once("*/") else {
                    return Err(self.since(self.at - 2).fault("this comment has no closing `*/`"));
                };
                self.at += comment.len() + 2;
                if comment.starts_with('*') && comment.contains(|c| c != '*') {
                    doc = comment;
                }
            } else {
                return Ok(doc);
            }
        }
    }

    fn name(&mut self) -> Kind {
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        self.skip_while(in_name);
        while self.rest().strip_prefix('.').is_some_and(|rest| rest.starts_with(in_name)) {
            self.at += 1;
            self.skip_while(in_name);
        }
        Kind::Name
    }

    fn number(&mut self) -> Result<Kind> {
        let start = self.at;
        let mut previous = self.bump();
        self.skip_while(|c| {
            let exponent_sign = matches!((previous, c), (Some('e' | 'E'), '+' | '-'));
            previous = Some(c);
            c.is_ascii_alphanumeric() || c == '.' || c == '_' || exponent_sign
        });
        let text = &self.text[start..self.at];
        let unsigned = text.trim_start_matches(['+', '-']);
        let (radix, digits) = match unsigned.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0b", digits)) => (2, digits),
            _ => (10, unsigned),
        };
        let sign = if text.starts_with('-') { -1 } else { 1 };
        match (i128::from_str_radix(digits, radix), text.parse::<f64>()) {
            (Ok(magnitude), _) => Ok(Kind::Integer(sign * magnitude)),
            (_, Ok(double)) if double.is_finite() => Ok(Kind::Double(double)),
            (_, Ok(_)) => Err(self.since(start).fault("this number is too large for a double")),
            _ => Err(self.since(start).fault(format!("`{text}` is not a number"))),
        }
    }

    fn string(&mut self, quote: char) -> Result<Kind> {
        let start = self.at;
        self.at += 1;
        let mut text = String::new();
        loop {
            let at = self.at;
            text.push(match self.bump() {
                Some(c) if c == quote => return Ok(Kind::Text(text)),
                None | Some('\n') => {
                    let span = Span { file: self.file, start, end: at };
                    return Err(
                        span.fault(format!("this string has no closing {quote} on its line"))
                    );
                }
                Some('\\') => self.escape(at)?,
                Some(char::REPLACEMENT_CHARACTER) if self.malformed => {
                    return Err(self.not_utf8(at));
                }
                Some(c) => c,
            });
        }
    }

    fn escape(&mut self, start: usize) -> Result<char> {
        match self.bump() {
            Some('n') => Ok('\n'),
            Some('r') => Ok('\r'),
            Some('t') => Ok('\t'),
            Some(c @ ('"' | '\'' | '\\')) => Ok(c),
            _ => Err((self.since(start).fault("unknown escape in a string"))
                .help(r#"the escapes are \n, \r, \t, \", \' and \\"#)),
        }
    }

    fn stray_character(&mut self) -> Box<Fault> {
        let start = self.at;
        match self.bump().unwrap_or_default() {
            char::REPLACEMENT_CHARACTER | '\0' => self.not_utf8(start),
            c @ ('“' | '”' | '‘' | '’') => {
                (self.since(start).fault(format!("unexpected character {c:?}")))
                    .help("a string is enclosed in straight quotes, \" or '")
            }
            c => self.since(start).fault(format!("unexpected character {c:?}")),
        }
    }

    fn not_utf8(&self, start: usize) -> Box<Fault> {
        self.since(start).fault("this is not UTF-8 text").help("save the file as UTF-8")
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn bump(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn skip_while(&mut self, mut wanted: impl FnMut(char) -> bool) {
        self.at += self.rest().find(|c| !wanted(c)).unwrap_or(self.rest().len());
    }

    fn since(&self, start: usize) -> Span {
        Span { file: self.file, start, end: self.at }
    }
}
