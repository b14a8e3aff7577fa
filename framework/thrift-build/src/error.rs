//! What is wrong with an IDL, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::sources::{Sources, Span};

/// Why an IDL did not compile. It displays as a compiler's message does, with the source line.
pub struct Error(Box<Details>);

struct Details {
    cause: String,
    location: Option<Location>,
    report: String,
}

/// A place in an IDL file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file, by the path that led to it.
    pub file: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
}

impl Error {
    /// The cause alone, in one line.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// Where the fault is, unless it lies outside any file.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    pub(crate) fn plain(cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self(Box::new(Details { report: format!("error: {cause}"), cause, location: None }))
    }

    pub(crate) fn io(verb: &str, path: &Path, error: &io::Error) -> Self {
        Self::plain(format!("cannot {verb} {}: {error}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.report)
    }
}

// `main` and `unwrap` print this form after words of their own.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Thrift IDL did not compile\n{self}")
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T, E = Box<Fault>> = std::result::Result<T, E>;

/// An [`Error`] whose places are still offsets.
#[derive(Debug)]
pub(crate) struct Fault {
    span: Span,
    cause: String,
    related: Option<(Span, &'static str)>,
    help: Option<String>,
}

impl Span {
    pub(crate) fn fault(self, cause: impl Into<String>) -> Box<Fault> {
        Box::new(Fault { span: self, cause: cause.into(), related: None, help: None })
    }
}

impl Fault {
    /// Shows a second place too, with a label.
    pub(crate) fn see(mut self: Box<Self>, span: Span, label: &'static str) -> Box<Self> {
        self.related = Some((span, label));
        self
    }

    pub(crate) fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    /// Offers whichever of `known` is closest to `name`, if any is close.
    pub(crate) fn suggest(
        self: Box<Self>,
        name: &str,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Box<Self> {
        let name = name.to_lowercase();
        let distance = |other: &str| strsim::osa_distance(&name, &other.to_lowercase());
        let candidates = known.into_iter().map(|other| (distance(other.as_ref()), other));
        match candidates.min_by_key(|(distance, _)| *distance) {
            Some((distance, other)) if distance <= name.len() / 3 => {
                self.help(format!("did you mean `{}`?", other.as_ref()))
            }
            _ => self,
        }
    }

    pub(crate) fn explain(self, sources: &Sources<'_>) -> Error {
        let snippet = |span: Span| {
            let source = &sources.files[span.file];
            Snippet::source(&source.text).path(source.path.to_string_lossy())
        };
        let mark = |kind: AnnotationKind, span: Span| kind.span(span.start..span.end);
        let mut snippets =
            vec![snippet(self.span).annotation(mark(AnnotationKind::Primary, self.span))];
        if let Some((span, label)) = self.related {
            let host = if span.file == self.span.file { snippets.remove(0) } else { snippet(span) };
            snippets.push(host.annotation(mark(AnnotationKind::Context, span).label(label)));
        }
        let group = (Level::ERROR.primary_title(&self.cause).elements(snippets))
            .elements(self.help.as_ref().map(|help| Level::HELP.message(help)));
        let report = Renderer::plain().render(&[group]);

        let source = &sources.files[self.span.file];
        let lines = source.text[..self.span.start].split('\n');
        let (line, column) =
            lines.fold((0, 0), |(line, _), text| (line + 1, text.chars().count() + 1));
        let location = Some(Location { file: source.path.clone(), line, column });
        Error(Box::new(Details { cause: self.cause, location, report }))
    }
}
