//! A handler that does what a test tells it, in its plain and its async form.

use std::fmt::Debug;
use std::sync::Arc;

use tickwire::bytes::Bytes;
use tickwire::net::Address;
use tickwire::sync::Mutex;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::{future, thread};
use tickwire_services::lab::{AsyncLab, Denied, Lab, LabClient, LabProcessor};
use tickwire_suite::{LOOPBACK, eventually, ms, panic_on_purpose};
use tickwire_thrift::wire::{ApplicationError, ApplicationErrorKind};
use tickwire_thrift::{
    Client, ClientBuilder, Error, Model, Request, Result, Server, ServerBuilder,
};

/// The wait of a call that lasts until [`Probe::open`].
pub(crate) const GATED: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Async,
}

/// Who has logged in on a connection.
#[derive(Clone)]
pub(crate) struct User(pub(crate) String);

/// The handler. Clones share what it has seen.
#[derive(Clone, Default)]
pub(crate) struct Probe(Arc<State>);

#[derive(Default)]
struct State {
    started: Mutex<Vec<i64>>,
    finished: Mutex<Vec<i64>>,
    is_open: AtomicBool,
}

/// Each model with each style of handler.
pub(crate) fn arrangements() -> impl Iterator<Item = (Model, Style)> {
    Model::ALL.into_iter().flat_map(|model| [(model, Style::Plain), (model, Style::Async)])
}

/// A server of `model` with two threads wherever it can have several.
pub(crate) fn small(model: Model) -> ServerBuilder {
    let server = Server::builder().model(model);
    match model {
        Model::Simple | Model::Nonblocking => server,
        Model::ThreadPool => server.threads(2),
        Model::HalfSyncHalfAsync => server.workers(2),
        Model::ThreadedSelector => server.threads(2).workers(2),
    }
}

pub(crate) fn serve(server: ServerBuilder, style: Style) -> tickwire::Result<(Server, Probe)> {
    let probe = Probe::default();
    Ok((server.service(probe.processor(style)).bind(LOOPBACK)?, probe))
}

/// A client that has one connection, so that its calls keep their order.
pub(crate) fn single() -> ClientBuilder {
    Client::builder().max_connections(1)
}

pub(crate) fn lab(client: ClientBuilder, to: impl Into<Address>) -> tickwire::Result<LabClient> {
    client.build(to).map(LabClient::new)
}

#[track_caller]
pub(crate) fn application<T: Debug, E: Debug>(result: Result<T, E>) -> ApplicationError {
    match result {
        Err(Error::Application(error)) => error,
        other => panic!("expected an application exception, but got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn not_run<T: Debug, E: Debug>(result: Result<T, E>) -> tickwire::Error {
    match result {
        Err(Error::NotRun(cause)) => cause,
        other => panic!("expected a call that has not run, but got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn failed<T: Debug, E: Debug>(result: Result<T, E>) -> tickwire::Error {
    match result {
        Err(Error::Failed(cause)) => cause,
        other => panic!("expected a call that may have run, but got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}

impl Probe {
    pub(crate) fn processor(&self, style: Style) -> LabProcessor {
        match style {
            Style::Plain => LabProcessor::new(self.clone()),
            Style::Async => LabProcessor::new_async(self.clone()),
        }
    }

    /// The tokens of the calls that have started, in order. A `fill` counts by its length.
    pub(crate) fn started(&self) -> Vec<i64> {
        self.0.started.lock().clone()
    }

    pub(crate) fn finished(&self) -> Vec<i64> {
        self.0.finished.lock().clone()
    }

    #[track_caller]
    pub(crate) fn await_starts(&self, count: usize) {
        eventually("the calls have started", || self.0.started.lock().len() >= count);
    }

    pub(crate) fn open(&self) {
        self.0.is_open.store(true, Ordering::SeqCst);
    }

    fn holds(&self, millis: i32) -> bool {
        millis == GATED && !self.0.is_open.load(Ordering::SeqCst)
    }
}

impl Lab for Probe {
    fn run(&self, _: &Request, token: i64, millis: i32) -> Result<i64> {
        self.0.started.lock().push(token);
        while self.holds(millis) {
            thread::sleep(ms(2));
        }
        if millis > 0 {
            thread::sleep(ms(millis as u64));
        }
        self.0.finished.lock().push(token);
        Ok(token)
    }

    fn post(&self, request: &Request, token: i64, millis: i32) -> Result<()> {
        Lab::run(self, request, token, millis).map(drop)
    }

    fn fill(&self, _: &Request, length: i32, _: Bytes) -> Result<Bytes> {
        self.0.started.lock().push(length.into());
        Ok(vec![b'x'; length as usize].into())
    }

    fn whereabouts(&self, request: &Request) -> Result<Vec<String>> {
        let user = request.attribute::<User>().map_or(String::new(), |user| user.0);
        Ok(vec![request.peer_addr().to_string(), thread::current().name().unwrap().into(), user])
    }

    fn misbehave(&self, _: &Request, how: String) -> Result<(), Denied> {
        match how.as_str() {
            "panic" => panic_on_purpose(),
            "throw" => Err(Denied { why: "no".into() })?,
            "object" => Err(ApplicationError::new(ApplicationErrorKind::Unknown, "I object"))?,
            _ => Err(std::io::Error::other("the secret is 42"))?,
        }
    }

    fn login(&self, request: &Request, user: String) -> Result<(), Denied> {
        if user == "mallory" {
            return Err(Denied { why: "not you".into() }.into());
        }
        request.set_attribute(User(user));
        Ok(())
    }

    fn spell(
        &self,
        _: &Request,
        a: String,
        b: Option<String>,
        c: String,
        d: Option<i32>,
    ) -> Result<String> {
        Ok(format!("{a} {b:?} {c} {d:?}"))
    }
}

impl AsyncLab for Probe {
    async fn run(&self, _: &Request, token: i64, millis: i32) -> Result<i64> {
        self.0.started.lock().push(token);
        while self.holds(millis) {
            future::sleep(ms(2)).await;
        }
        if millis > 0 {
            future::sleep(ms(millis as u64)).await;
        }
        self.0.finished.lock().push(token);
        Ok(token)
    }

    async fn post(&self, request: &Request, token: i64, millis: i32) -> Result<()> {
        AsyncLab::run(self, request, token, millis).await.map(drop)
    }

    async fn fill(&self, request: &Request, length: i32, ballast: Bytes) -> Result<Bytes> {
        Lab::fill(self, request, length, ballast)
    }

    async fn whereabouts(&self, request: &Request) -> Result<Vec<String>> {
        future::yield_now().await;
        Lab::whereabouts(self, request)
    }

    async fn misbehave(&self, request: &Request, how: String) -> Result<(), Denied> {
        future::yield_now().await;
        Lab::misbehave(self, request, how)
    }

    async fn login(&self, request: &Request, user: String) -> Result<(), Denied> {
        Lab::login(self, request, user)
    }

    async fn spell(
        &self,
        r: &Request,
        a: String,
        b: Option<String>,
        c: String,
        d: Option<i32>,
    ) -> Result<String> {
        Lab::spell(self, r, a, b, c, d)
    }
}
