//! A connection that is logged in, and is made again whenever it is lost.

use std::sync::Arc;
use std::time::Duration;

use tickwire::future::timeout;
use tickwire::sync::Mutex;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::time::Backoff;
use tickwire::{
    Channel, ChannelLimits, Client, Completer, ConnectionState, Error, ErrorKind, EventLoop,
    EventLoopGroup, Pipeline, Promise, ReconnectBuilder, ReconnectingClient, Result,
};

use super::{Endpoint, closed};

/// The time before something that the server turned down for now is tried again.
pub(crate) const PAUSE: Duration = Duration::from_millis(100);

/// It connects when it is first needed.
pub(crate) struct Link<Out: 'static> {
    pub(crate) endpoint: Endpoint,
    stage: Mutex<Stage<Out>>,
    is_closed: Arc<AtomicBool>,
}

enum Stage<Out: 'static> {
    Unused(ReconnectBuilder<Out>),
    Started(ReconnectingClient<Out>),
    Closed,
}

/// A connect that is withdrawn, or a connection that is aborted, unless its login succeeds.
struct Attempt<Out: 'static>(Option<Promise<Channel<Out>>>);

impl<Out: 'static> Link<Out> {
    /// A connection counts once `login` has succeeded on it.
    pub(crate) fn new<In, F>(
        group: &EventLoopGroup,
        home: &EventLoop,
        endpoint: &Endpoint,
        stages: impl Fn(Pipeline<'_>) -> Pipeline<'_, In, Out> + Send + Sync + 'static,
        login: impl Fn(Channel<Out>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let patience = endpoint.patience();
        // The intake bounds what is written, and every call has a deadline of its own.
        let limits =
            ChannelLimits { max_pending: 1 << 30, drain_timeout: patience, ..Default::default() };
        let tls = endpoint.tls.clone();
        let client = Client::builder(group).connect_timeout(patience).limits(limits);
        let client = client.pipeline(move |stream| match &tls {
            Some(tls) => stages(tls.add_to(stream)),
            None => stages(stream),
        });
        let (home, address, login) = (home.clone(), endpoint.address.clone(), Arc::new(login));
        let dial = move || {
            let (connect, login) = (client.connect_on(&home, &*address), login.clone());
            let mut attempt = Attempt(Some(connect.clone()));
            let logged_in = home.spawn(async move {
                let channel = connect.await?;
                let login = timeout(patience, login(channel.clone()));
                let outcome = login.await.map_err(|error| error.context("cannot log in"))?;
                // A request that finds its channel gone is dropped, and only the channel knows why.
                outcome.map_err(|error| match error.kind() {
                    ErrorKind::Abandoned => channel.refusal().unwrap_or(error),
                    _ => error,
                })?;
                attempt.keep();
                Ok(channel)
            });
            logged_in.map_result(Result::flatten)
        };
        let backoff =
            Backoff::exponential(PAUSE, (patience / 5).clamp(PAUSE, Duration::from_secs(2)));
        let builder = ReconnectingClient::builder_with(group, dial).backoff(backoff.jitter(0.5));
        let stage = Mutex::new(Stage::Unused(builder));
        Self { endpoint: endpoint.clone(), stage, is_closed: Arc::default() }
    }

    /// Connects for the first time, and fails with the first attempt.
    pub(crate) async fn open(&self, home: &EventLoop) -> Result<()> {
        let (completer, first) = home.promise();
        self.client(Some(completer))?;
        first.await.map_err(|error| error.context(format_args!("cannot open {}", self.endpoint)))
    }

    /// The current connection, or else the next, however long that takes.
    #[cfg(feature = "redis")]
    pub(crate) async fn connected(&self) -> Result<Channel<Out>> {
        self.client(None)?.connected().await
    }

    /// The current connection. It waits for one for at most a [`PAUSE`], so that the caller can look
    /// after its deadlines, and then fails with the last failure to connect.
    pub(crate) async fn channel(&self) -> Result<Channel<Out>> {
        let client = self.client(None)?;
        if client.channel().is_err() {
            let _ = client.connected().timeout(PAUSE).await;
        }
        client.channel()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// The error of a call whose time is up.
    pub(crate) fn gave_up(&self, cause: &dyn std::fmt::Display) -> Error {
        let Self { endpoint, .. } = self;
        let message =
            format!("gave up on {endpoint} after {:?} (timeout): {cause}", endpoint.timeout);
        Error::new(ErrorKind::TimedOut, message)
    }

    /// Stops for good, once `log_out` has had its time with the connection.
    pub(crate) async fn close<F: Future>(&self, log_out: impl FnOnce(Channel<Out>) -> F) {
        self.is_closed.store(true, Ordering::Relaxed);
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Closed);
        if let Stage::Started(client) = stage {
            if let Ok(channel) = client.channel() {
                let _ = timeout(self.endpoint.patience(), log_out(channel)).await;
            }
            let _ = client.close().await;
        }
    }

    fn client(&self, first: Option<Completer<()>>) -> Result<ReconnectingClient<Out>> {
        let mut stage = self.stage.lock();
        let client = match std::mem::replace(&mut *stage, Stage::Closed) {
            Stage::Unused(builder) => builder.on_change(self.observer(first)).start()?,
            Stage::Started(client) => client,
            Stage::Closed => return Err(closed()),
        };
        *stage = Stage::Started(client.clone());
        Ok(client)
    }

    /// Tells `first` of the first outcome, and the log of any trouble after it.
    fn observer(
        &self,
        mut first: Option<Completer<()>>,
    ) -> impl FnMut(&ConnectionState<Out>) + Send + use<Out> {
        let (endpoint, mut was_down) = (self.endpoint.clone(), false);
        let is_closed = self.is_closed.clone();
        move |state| match state {
            _ if is_closed.load(Ordering::Relaxed) => {}
            ConnectionState::Connected(_) => {
                first.take().map(|first| first.succeed(()));
                if std::mem::take(&mut was_down) {
                    tracing::info!("{endpoint} is connected again");
                }
            }
            ConnectionState::Waiting { cause, .. } => match first.take() {
                Some(first) => _ = first.fail(cause.clone()),
                None => {
                    was_down = true;
                    tracing::warn!("{endpoint}: {state}");
                }
            },
            _ => {}
        }
    }
}

impl<Out> Attempt<Out> {
    fn keep(&mut self) {
        self.0 = None;
    }
}

impl<Out> Drop for Attempt<Out> {
    fn drop(&mut self) {
        if let Some(connect) = self.0.take_if(|connect| !connect.cancel()) {
            connect.finally(|channel| drop(channel.map(|channel| channel.abort())));
        }
    }
}
