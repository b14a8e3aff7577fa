//! A service's methods, each a function from the bytes of its arguments to those of its reply.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use tickwire::bytes::Bytes;

use super::Request;
use crate::body::{Answer, Arguments, ReadArguments, Returns, Throws};
use crate::transport::Encoding;
use crate::wire::{ApplicationErrorKind, MessageHeader, MessageKind};
use crate::{Error, Method, Result};

/// A service's methods, bound to a handler. Each service's generated processor converts into one.
#[derive(Clone, Default)]
pub struct Processor {
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) method: &'static Method,
    pub(super) body: Body,
}

#[derive(Clone)]
pub(super) enum Body {
    Plain(Arc<PlainBody>),
    Async(Arc<AsyncBody>),
}

type PlainBody = dyn Fn(&Request, Bytes, &Encoding) -> Result<Encoded> + Send + Sync;
type AsyncBody = dyn Fn(&Request, Bytes, Encoding) -> Result<Later<Result<Encoded>>> + Send + Sync;

/// A future stays on the loop that made it, so it need not be `Send`.
pub(super) type Later<T> = Pin<Box<dyn Future<Output = T>>>;

/// A reply with a result or a declared exception.
pub(super) struct Encoded {
    pub(super) bytes: Vec<u8>,
    pub(super) threw: bool,
}

impl Processor {
    /// Its methods, inherited ones first.
    pub fn methods(&self) -> impl Iterator<Item = &'static Method> {
        self.entries.iter().map(|entry| entry.method)
    }

    #[doc(hidden)]
    pub fn add<const ID: i16, H, A, T, E>(
        &mut self,
        method: &'static Method,
        handler: &Arc<H>,
        call: fn(&H, &Request, A) -> Result<T, E>,
    ) where
        H: Send + Sync + ?Sized + 'static,
        A: ReadArguments + 'static,
        T: Returns + 'static,
        E: Throws<ID> + 'static,
    {
        let handler = handler.clone();
        let body = Body::Plain(Arc::new(move |request, arguments, encoding| {
            let result = call(&handler, request, decode(arguments, encoding)?);
            encode(reply_to(request), result, encoding)
        }));
        self.entries.push(Entry { method, body });
    }

    #[doc(hidden)]
    pub fn add_async<const ID: i16, H, A, T, E, F>(
        &mut self,
        method: &'static Method,
        handler: &Arc<H>,
        call: fn(Arc<H>, Request, A) -> F,
    ) where
        H: Send + Sync + 'static,
        A: ReadArguments + 'static,
        T: Returns + 'static,
        E: Throws<ID> + 'static,
        F: Future<Output = Result<T, E>> + 'static,
    {
        let handler = handler.clone();
        let body = Body::Async(Arc::new(move |request, arguments, encoding| {
            let result = call(handler.clone(), request.clone(), decode(arguments, &encoding)?);
            let header = reply_to(request);
            Ok(Box::pin(async move { encode(header, result.await, &encoding) }))
        }));
        self.entries.push(Entry { method, body });
    }
}

fn reply_to(request: &Request) -> MessageHeader<'static> {
    MessageHeader { name: request.method.name, kind: MessageKind::Reply, seqid: request.seqid }
}

fn decode<A: ReadArguments>(arguments: Bytes, encoding: &Encoding) -> Result<A> {
    match encoding.decode(&arguments) {
        Ok(Arguments(arguments)) => Ok(arguments),
        Err(cause) => Err(Error::application(ApplicationErrorKind::ProtocolError, cause)),
    }
}

fn encode<const ID: i16, T: Returns, E: Throws<ID>>(
    header: MessageHeader<'_>,
    result: Result<T, E>,
    encoding: &Encoding,
) -> Result<Encoded> {
    let answer = match result {
        Ok(value) => Answer::<ID, T, E> { returned: Some(value), thrown: None },
        Err(error) => Answer { returned: None, thrown: Some(error.into_declared()?) },
    };
    let bytes = encoding.message(header, &answer).map_err(unsendable)?;
    Ok(Encoded { bytes, threw: answer.thrown.is_some() })
}

#[cold]
fn unsendable(cause: tickwire::Error) -> Error {
    let cause = cause.context("the reply cannot be sent");
    tracing::warn!("{cause}");
    Error::application(ApplicationErrorKind::InternalError, cause)
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.methods().map(|method| method.name)).finish()
    }
}
