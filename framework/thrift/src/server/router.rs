//! From a message to its reply, through the hooks and the handler. It knows nothing of threads.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tickwire::thread::catch_panic;
use tickwire::time::Instant;
use tickwire::{Channel, ErrorKind};

use super::processor::{Body, Encoded, Entry, Later};
use super::{Processor, Request, ServerHook};
use crate::transport::{Encoding, Envelope};
use crate::wire::{ApplicationError, ApplicationErrorKind, Limits, MessageHeader, MessageKind};
use crate::{Error, Outcome, Result};

/// How much of a name that the peer made up is repeated in an error's text.
const NAME_SHOWN: usize = 100;

pub(super) struct Router {
    pub(super) encoding: Encoding,
    /// By the name on the wire.
    entries: BTreeMap<Box<[u8]>, Entry>,
    hooks: Vec<Box<dyn ServerHook>>,
}

/// The bytes to send back. A oneway call has none.
pub(super) type Response = Option<Vec<u8>>;

pub(super) enum Progress {
    Done(Response),
    /// The future does not panic.
    Pending(Later<Response>),
}

/// What the end of a call needs to know of its start.
#[derive(Clone, Copy)]
struct Exchange {
    is_answered: bool,
    /// Only hooks need the clock.
    started: Option<Instant>,
}

impl Router {
    pub(super) fn new(
        services: Vec<(Option<String>, Processor)>,
        hooks: Vec<Box<dyn ServerHook>>,
        encoding: Encoding,
    ) -> tickwire::Result<Self> {
        let invalid = |message| Err(tickwire::Error::new(ErrorKind::InvalidInput, message));
        if services.is_empty() {
            return invalid("a server needs a service".into());
        }
        let mut entries = BTreeMap::new();
        for (service, processor) in services {
            let prefix = service.map_or(String::new(), |service| service + ":");
            for entry in processor.entries {
                let name = format!("{prefix}{}", entry.method.name);
                if entries.insert(name.as_bytes().into(), entry).is_some() {
                    return invalid(format!("two services have the method {name}; multiplex them"));
                }
            }
        }
        Ok(Self { encoding, entries, hooks })
    }

    pub(super) fn has_plain_handlers(&self) -> bool {
        self.entries.values().any(|entry| matches!(entry.body, Body::Plain(_)))
    }

    /// Runs a call as far as it goes without waiting, or answers it with `refusal`. `request` is
    /// the connection's, and is filled in for this call.
    #[inline]
    pub(super) fn begin(
        self: &Arc<Self>,
        call: Envelope,
        request: &mut Request,
        refusal: Option<ApplicationError>,
    ) -> Progress {
        let is_call = matches!(call.kind, MessageKind::Call | MessageKind::Oneway);
        let Some(entry) = self.entries.get(call.name()).filter(|_| is_call) else {
            return Progress::Done(self.turn_down(&call, is_call, &request.channel));
        };
        (request.method, request.seqid) = (entry.method, call.seqid);
        let exchange = Exchange {
            // Old clients send a oneway as a plain call.
            is_answered: call.kind == MessageKind::Call && !entry.method.oneway,
            started: (!self.hooks.is_empty()).then(Instant::now),
        };
        let admit = || {
            refusal.map_or(Ok(()), Err)?;
            self.hooks.iter().try_for_each(|hook| hook.before(request))
        };
        let result = match &entry.body {
            Body::Plain(body) => contain(request, || {
                admit()?;
                body(request, call.into_body(), &self.encoding)
            }),
            Body::Async(body) => {
                let started = contain(request, || {
                    admit()?;
                    body(request, call.into_body(), self.encoding)
                });
                match started {
                    Ok(future) => {
                        return Progress::Pending(self.follow(request.clone(), exchange, future));
                    }
                    Err(error) => Err(error),
                }
            }
        };
        Progress::Done(self.finish(request, exchange, result))
    }

    fn follow(
        self: &Arc<Self>,
        request: Request,
        exchange: Exchange,
        mut future: Later<Result<Encoded>>,
    ) -> Later<Response> {
        let router = self.clone();
        Box::pin(poll_fn(move |context| {
            let polled = contain(&request, || Ok(future.as_mut().poll(context)));
            let polled = polled.unwrap_or_else(|panic| Poll::Ready(Err(panic)));
            polled.map(|result| router.finish(&request, exchange, result))
        }))
    }

    #[inline]
    fn finish(&self, request: &Request, exchange: Exchange, result: Result<Encoded>) -> Response {
        let Exchange { is_answered, started } = exchange;
        if let Some(elapsed) = started.map(Instant::elapsed) {
            let outcome = match &result {
                Ok(Encoded { threw: false, .. }) => Outcome::Returned,
                Ok(Encoded { threw: true, .. }) => Outcome::Threw,
                Err(error) => Outcome::Failed(error),
            };
            for hook in self.hooks.iter().rev() {
                let _ = catch_panic("a hook", || hook.after(request, outcome, elapsed));
            }
        }
        match result {
            Ok(encoded) => is_answered.then_some(encoded.bytes),
            Err(error) => self.fail(request, is_answered, error),
        }
    }

    #[cold]
    fn fail(&self, request: &Request, is_answered: bool, error: Error) -> Response {
        let (method, peer) = (request.method, request.peer_addr());
        // The log is the only place for what the caller is not told.
        if is_answered && matches!(error, Error::Application(_)) {
            tracing::debug!("{method} failed for {peer}: {error}");
        } else {
            tracing::warn!("{method} failed for {peer}: {error}");
        }
        let exception = match error {
            Error::Application(exception) => exception,
            Error::NotRun(_) | Error::Failed(_) => {
                let message = format!("{method} failed; the server's log has the cause");
                ApplicationError::new(ApplicationErrorKind::InternalError, message)
            }
        };
        is_answered.then(|| self.exception(method.name, request.seqid, &exception))
    }

    #[cold]
    fn turn_down(&self, call: &Envelope, is_call: bool, channel: &Channel<Vec<u8>>) -> Response {
        let name = String::from_utf8_lossy(call.name());
        let exception = if is_call {
            ApplicationError::new(ApplicationErrorKind::UnknownMethod, self.why_unknown(&name))
        } else {
            let message = format!("expected a call, but got a message of the kind {:?}", call.kind);
            ApplicationError::new(ApplicationErrorKind::InvalidMessageType, message)
        };
        tracing::debug!("{channel}: {exception}");
        let method = name.split_once(':').map_or(&*name, |(_, method)| method);
        (call.kind != MessageKind::Oneway).then(|| self.exception(method, call.seqid, &exception))
    }

    fn why_unknown(&self, name: &str) -> String {
        let has = |prefix: &str| self.entries.keys().any(|key| key.starts_with(prefix.as_bytes()));
        let is_multiplexed = self.entries.keys().any(|key| key.contains(&b':'));
        let hint = match name.split_once(':') {
            Some(_) if !is_multiplexed => ", and does not multiplex",
            Some((service, _)) if !has(&format!("{service}:")) => ", nor a service of that name",
            None if is_multiplexed => "; it multiplexes, so the client must name a service",
            _ => "",
        };
        let shown = &name[..name.floor_char_boundary(NAME_SHOWN)];
        format!("the server has no method {shown:?}{hint}")
    }

    /// It must not fail, or the replies after it would be taken for this call's.
    fn exception(&self, name: &str, seqid: i32, exception: &ApplicationError) -> Vec<u8> {
        let header = MessageHeader { name, kind: MessageKind::Exception, seqid };
        self.encoding.message(header, exception).unwrap_or_else(|cause| {
            let short = ApplicationError::new(exception.kind, cause.to_string());
            let roomy = Encoding { limits: Limits::DEFAULT, ..self.encoding };
            roomy.message(header, &short).expect("a name and a sentence fit the default limits")
        })
    }
}

#[inline]
fn contain<T>(request: &Request, body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(request.method.name, body)?
}
