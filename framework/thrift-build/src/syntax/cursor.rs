//! The parser's view of the tokens: one at a time, with the errors for what is not there.

use super::lexer::{Kind, Lexer, Token};
use super::{Number, Word};
use crate::MAX_DEPTH;
use crate::error::{Fault, Result};
use crate::sources::Span;

pub(super) struct Cursor<'a> {
    lexer: Lexer<'a>,
    pub(super) token: Token<'a>,
    /// Of the token before.
    pub(super) previous: Span,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(mut lexer: Lexer<'a>) -> Result<Self> {
        let token = lexer.next()?;
        Ok(Self { lexer, previous: token.span, token, depth: 0 })
    }

    pub(super) fn advance(&mut self) -> Result<Token<'a>> {
        self.previous = self.token.span;
        Ok(std::mem::replace(&mut self.token, self.lexer.next()?))
    }

    /// Whether the token is this keyword or symbol.
    pub(super) fn at(&self, text: &str) -> bool {
        self.token.text == text
    }

    pub(super) fn eat(&mut self, text: &str) -> Result<bool> {
        if self.at(text) { self.advance().map(|_| true) } else { Ok(false) }
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn eat_separator(&mut self) -> Result<bool> {
        Ok(self.eat(",")? || self.eat(";")?)
    }

    pub(super) fn eat_number(&mut self) -> Result<Option<Number>> {
        let Kind::Integer(value) = self.token.kind else { return Ok(None) };
        Ok(Some(Number { value, span: self.advance()?.span }))
    }

    /// A name that may have dots in it.
    pub(super) fn path(&mut self, what: &str) -> Result<Word> {
        if self.token.kind != Kind::Name {
            return Err(self.expected(what));
        }
        self.advance().map(|token| Word { text: token.text.to_owned(), span: token.span })
    }

    /// The name of something that is being defined.
    pub(super) fn name(&mut self, what: &str) -> Result<Word> {
        let name = self.path(what)?;
        if name.text.contains('.') {
            return Err(name.span.fault(format!("{what} cannot have a dot in it")));
        }
        Ok(name)
    }

    pub(super) fn string(&mut self, what: &str) -> Result<Word> {
        let Kind::Text(text) = self.token.kind.clone() else { return Err(self.expected(what)) };
        Ok(Word { text, span: self.advance()?.span })
    }

    /// Items between `open` and `close`, each with or without a separator after it.
    pub(super) fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let opened = self.previous;
        self.nested(|cursor| {
            let mut items = Vec::new();
            while !cursor.eat(close)? {
                if cursor.token.kind == Kind::End {
                    return Err(cursor.expected(&format!("`{close}`")).see(opened, "opened here"));
                }
                items.push(item(cursor)?);
                cursor.eat_separator()?;
            }
            Ok(items)
        })
    }

    /// Every recursion of the grammar passes through here.
    pub(super) fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.previous.fault(format!("this nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        inner(self).inspect(|_| self.depth -= 1)
    }

    pub(super) fn expected(&self, what: &str) -> Box<Fault> {
        self.token.span.fault(match self.token.kind {
            Kind::End => format!("expected {what}, but the file ends"),
            Kind::Text(_) => format!("expected {what}, found a string"),
            _ => format!("expected {what}, found `{}`", self.token.text),
        })
    }
}
