//! A client's state machine. Frames, calls and lost connections go in; frames and [`News`] come out.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::{Bytes, BytesMut};
use tickwire::{Channel, Completer, Error, ErrorKind, Result, sometimes};

use super::builder::Settings;
use super::handshake::{Identity, Ticket};
use super::queue::{Call, Queue};
use super::watches::{Kind, Watcher, Watches};
use super::{Session, SessionId, State};
use crate::wire::{Field, Notification, ReplyHeader, Request, Welcome, corrupt, encode, xid};
use crate::{Code, Event};

pub(super) struct Protocol {
    settings: Arc<Settings>,
    pub(super) state: State,
    pub(super) news: Vec<News>,
    identity: Identity,
    channel: Option<Channel>,
    phase: Phase,
    queue: Queue,
    watches: Watches,
    /// Why no more calls are taken.
    ending: Option<Error>,
}

/// What is to be told once the lock is released.
pub(super) enum News {
    Reply(Completer<Bytes>, Result<Bytes>),
    Watch(Watcher, Result<(String, Event)>),
    State(State),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Down,
    Greeting,
    /// Waiting for the sync that settles [`Identity::has_doubts`].
    Checking,
    Live,
    /// Waiting for the reply to the session's close.
    Leaving {
        xid: i32,
    },
}

/// What a frame means for its connection.
pub(super) enum Outcome {
    Nothing,
    /// The handshake has granted this timeout.
    Granted(Duration),
    /// The session is over, and the connection has no more use.
    Over,
}

impl Protocol {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        let (news, identity, channel, queue, watches, ending) = Default::default();
        let (state, phase) = (State::Connecting, Phase::Down);
        Self { settings, state, news, identity, channel, phase, queue, watches, ending }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.identity.timeout(&self.settings)
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// Takes a call. One that is meant for `session` alone does not wait for a connection.
    pub(super) fn submit(&mut self, call: Call, frame: BytesMut, session: Option<SessionId>) {
        let admitted = match &self.ending {
            Some(ending) => Err(ending.clone()),
            None if session.is_some() && session != self.identity.id() => {
                Err(Code::SessionExpired.error())
            }
            None if session.is_some() && self.phase != Phase::Live => {
                Err(Code::Unreachable.error())
            }
            None => self.queue.check_room(self.settings.max_requests),
        };
        if let Err(error) = admitted {
            return self.fail(call, error);
        }
        self.queue.push(call, frame);
        self.send_calls();
    }

    /// Takes no more calls. True if the end of the session is on its way to a server.
    pub(super) fn close(&mut self) -> bool {
        self.ending.get_or_insert_with(closed);
        if self.phase == Phase::Live {
            self.leave();
        }
        matches!(self.phase, Phase::Leaving { .. })
    }

    /// Greets the server at the other end of `channel`.
    pub(super) fn opened(&mut self, channel: Channel) -> Result<()> {
        self.ending.clone().map_or(Ok(()), Err)?;
        (self.channel, self.phase) = (Some(channel), Phase::Greeting);
        self.send(encode(&self.identity.greeting(&self.settings)));
        Ok(())
    }

    pub(super) fn receive(&mut self, mut frame: Bytes) -> Result<Outcome> {
        match self.phase {
            Phase::Down => return Ok(Outcome::Nothing),
            Phase::Greeting => return self.welcomed(Welcome::take(&mut frame)?),
            _ => {}
        }
        let header = ReplyHeader::take(&mut frame)?;
        let refusal = (header.error != 0).then(|| Code::from_number(header.error));
        match (header.xid, self.phase, refusal) {
            (xid::EVENT, ..) => self.notified(Notification::take(&mut frame)?),
            (xid::AUTH, _, Some(code)) => return Err(self.ending.insert(code.error()).clone()),
            // To go on would be to go on without the watches, or without the check.
            (xid::SET_WATCHES, _, Some(code)) | (1.., Phase::Checking, Some(code)) => {
                return Err(code.error());
            }
            (xid::PING | xid::AUTH | xid::SET_WATCHES, ..) => {}
            (_, Phase::Checking, _) => self.checked(header.zxid),
            (reply, Phase::Leaving { xid }, _) if reply == xid => {
                self.identity = Identity::default();
                self.phase = Phase::Down;
                return Ok(Outcome::Over);
            }
            _ => self.answered(&header, refusal.map_or(Ok(frame), Err))?,
        }
        Ok(Outcome::Nothing)
    }

    /// The next reply is over the limit. That is the fault of its request alone, so later calls
    /// wait for the next connection.
    pub(super) fn oversized(&mut self, error: &Error) {
        self.phase = Phase::Down;
        if let Some(call) = self.queue.take_sent() {
            self.fail(call, error.clone());
        }
    }

    /// A connection, or an attempt at one, has ended.
    pub(super) fn lost(&mut self, cause: Error) {
        self.channel = None;
        if mem::replace(&mut self.phase, Phase::Down) == Phase::Greeting
            && cause.kind() != ErrorKind::TimedOut
        {
            self.identity.refusals += 1;
        }
        let failure = |code: Code| code.error_saying(format!("{code}: {cause}"));
        while let Some(call) = self.queue.take_sent() {
            sometimes!("a ZooKeeper request is lost with its connection");
            self.fail(call, failure(Code::ConnectionLoss));
        }
        while let Some(call) = self.queue.take_unsent(self.timeout()) {
            self.fail(call, failure(Code::Unreachable));
        }
        let has_just_expired =
            matches!(self.state, State::Expired(_)) && cause.kind() == ErrorKind::Closed;
        if !self.is_ending() && !has_just_expired {
            self.enter(State::Disconnected(cause));
        }
    }

    /// Stops for good, and says whether the session was ended.
    pub(super) fn stop(&mut self, cause: Error) -> Result<()> {
        let cause = self.ending.get_or_insert(cause).clone();
        self.channel.take().map(|channel| channel.abort());
        self.lost(cause.clone());
        self.fail_the_rest(&cause);
        self.enter(State::Closed(cause));
        self.identity.id().map_or(Ok(()), |id| {
            let message = format!("session {id} could not be closed, and stays until it expires");
            Err(Code::ConnectionLoss.error_saying(message))
        })
    }

    fn welcomed(&mut self, welcome: Welcome) -> Result<Outcome> {
        let Welcome { version, timeout_millis, session, password } = welcome;
        let known = self.identity.id();
        if version == 0 && timeout_millis <= 0 && known.is_some() {
            self.expire();
            self.phase = Phase::Down;
            return Ok(Outcome::Over);
        }
        let id = session
            .filter(|id| version == 0 && timeout_millis > 0 && known.is_none_or(|it| it == *id))
            .ok_or_else(|| corrupt("the reply to the handshake makes no sense"))?;
        let timeout = Duration::from_millis(timeout_millis.unsigned_abs().into());
        let password = Bytes::copy_from_slice(&password);
        self.identity.session = Some(Ticket { id, password, timeout });
        if let Some(digest) = &self.settings.digest {
            let (scheme, credentials) = ("digest".into(), digest.credentials.clone());
            self.send(Request::Auth { kind: 0, scheme, credentials }.frame(xid::AUTH));
        }
        if self.identity.has_doubts(&self.settings) {
            let sync = Request::Sync { path: "/".into() }.frame(self.queue.next_xid());
            self.send(sync);
            self.phase = Phase::Checking;
        } else {
            self.go_live();
        }
        Ok(Outcome::Granted(timeout))
    }

    fn checked(&mut self, zxid: i64) {
        if zxid >= self.identity.last_zxid {
            sometimes!("a ZooKeeper session outlasts a round of refusals");
            return self.go_live();
        }
        tracing::warn!("ZooKeeper has gone back in time, as after a restore from a backup");
        self.expire();
        self.leave();
    }

    fn go_live(&mut self) {
        let (Some(channel), Some(id)) = (&self.channel, self.identity.id()) else { return };
        let (server, local) = (channel.peer_addr(), channel.local_addr());
        (self.phase, self.identity.refusals) = (Phase::Live, 0);
        for renewal in self.watches.renewals(self.identity.last_zxid) {
            self.send(renewal.frame(xid::SET_WATCHES));
        }
        self.enter(State::Connected(Session { id, timeout: self.timeout(), server, local }));
        self.send_calls();
    }

    fn leave(&mut self) {
        let xid = self.queue.next_xid();
        self.send(Request::Close {}.frame(xid));
        self.phase = Phase::Leaving { xid };
    }

    /// Calls that were made in the old session are not carried into the new: their callers may
    /// think that they still hold a lock.
    fn expire(&mut self) {
        sometimes!("a ZooKeeper session expires");
        let Some(id) = mem::take(&mut self.identity).id() else { return };
        self.enter(State::Expired(id));
        self.fail_the_rest(&Code::SessionExpired.error());
    }

    fn notified(&mut self, Notification { event, path, .. }: Notification) {
        let watchers = self.watches.fire(&path, event).into_iter();
        self.news.extend(watchers.map(|watcher| News::Watch(watcher, Ok((path.clone(), event)))));
    }

    fn answered(&mut self, header: &ReplyHeader, body: Result<Bytes, Code>) -> Result<()> {
        let Call { completer, watch } = self.queue.answered(header.xid)?;
        // Only these replies count. Any other can come before the events that renewed watches owe.
        self.identity.last_zxid = self.identity.last_zxid.max(header.zxid);
        if let Some((kind, path, watcher)) = watch {
            match (kind, &body) {
                (Kind::Exists, Ok(_)) => self.watches.add(Kind::Data, path, watcher),
                (Kind::Exists, Err(Code::NoNode)) | (_, Ok(_)) => {
                    self.watches.add(kind, path, watcher)
                }
                (_, Err(code)) => self.news.push(News::Watch(watcher, Err(code.error()))),
            }
        }
        let result = body.map_err(|code| self.refusal(code));
        self.news.push(News::Reply(completer, result));
        Ok(())
    }

    fn refusal(&self, code: Code) -> Error {
        match (code, &self.settings.digest) {
            (Code::NoAuth, Some(digest)) => code.error_saying(format!(
                "{code}: the password of {:?} is wrong, or that user has no permission",
                digest.user
            )),
            (Code::NoAuth, None) => {
                code.error_saying(format!("{code}: the node needs a user and password (digest)"))
            }
            _ => code.error(),
        }
    }

    fn send_calls(&mut self) {
        while self.phase == Phase::Live
            && let Some(frame) = self.queue.next_frame()
        {
            self.send(frame);
        }
    }

    /// A channel that refuses a frame is closing, and [`lost`](Self::lost) will follow.
    fn send(&self, frame: impl Into<Bytes>) {
        self.channel.as_ref().map(|channel| channel.send(frame.into()));
    }

    fn fail(&mut self, Call { completer, watch }: Call, error: Error) {
        self.news.extend(watch.map(|(.., watcher)| News::Watch(watcher, Err(error.clone()))));
        self.news.push(News::Reply(completer, Err(error)));
    }

    /// Fails the unsent calls and the watches.
    fn fail_the_rest(&mut self, error: &Error) {
        while let Some(call) = self.queue.take_unsent(Duration::ZERO) {
            self.fail(call, error.clone());
        }
        self.news.extend(self.watches.drain().map(|it| News::Watch(it, Err(error.clone()))));
    }

    fn enter(&mut self, state: State) {
        match (&self.state, &state) {
            (State::Disconnected(_), State::Disconnected(_)) | (_, State::Closed(_)) => {
                tracing::debug!("ZooKeeper: {state}");
            }
            (_, State::Connected(_)) => tracing::info!("ZooKeeper: {state}"),
            _ => tracing::warn!("ZooKeeper: {state}"),
        }
        self.state = state.clone();
        self.news.push(News::State(state));
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the ZooKeeper client is closed")
}
