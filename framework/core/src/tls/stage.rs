//! The TLS stage: the handshake, the way up, and the end of input.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::client::parse_name;
use super::engine::{Engine, Yield};
use super::failure::error;
use super::tunnel::{State, Through, Tunnel};
use super::{Session, Side, invalid};
use crate::channel::{Core, Halt, Phase, Trigger};
use crate::pipeline::{AnyLink, Command, Down, Event, Link, Stage, StageId, Visit};
use crate::time::Instant;
use crate::{Completer, Error, ErrorKind, Receipt, Result, TlsFailure, UserEvent, unwind};

pub(super) struct TlsStage {
    id: StageId,
    side: Side,
    tunnel: Tunnel,
    /// The stages above have yet to start.
    gated: bool,
    /// Decrypted input that the channel was not ready for. It reads no more until this has gone.
    plain: BytesMut,
    input: Input,
    next: Link<Bytes, Bytes>,
}

/// What follows `plain`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    More,
    /// The stream has ended with no `close_notify`.
    Truncation,
    End,
    Nothing,
}

/// What the alarm of a handshake carries.
enum Deadline {
    Handshake(Duration),
    Connect(Error),
}

impl TlsStage {
    pub(super) fn at_once(core: &mut Core, id: StageId, side: Side) -> Self {
        let gated = !core.extras().edits.is_busy();
        core.opening().gates += u8::from(gated);
        Self { gated, tunnel: Tunnel::new(State::New), ..Self::on_request(id, side) }
    }

    pub(super) fn on_request(id: StageId, side: Side) -> Self {
        let (tunnel, plain, next) = (Tunnel::new(State::Dormant), BytesMut::new(), Link::default());
        Self { id, side, tunnel, gated: false, plain, input: Input::More, next }
    }

    fn begin(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) {
        core.set_halt(Halt::StartingTls, false);
        match self.prepare(core, down) {
            Ok(engine) => {
                self.tunnel.state = State::Handshaking(Box::new(engine));
                core.opening().handshaking = true;
                self.receive(core, down, Bytes::new());
            }
            Err(error) => self.fail(core, error),
        }
    }

    fn prepare(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) -> Result<Engine> {
        if core.principal().is_some() {
            return Err(invalid("a TLS stage cannot be offloaded"));
        }
        if core.phase >= Phase::Draining || core.is_output_shut() {
            return Err(core.refusal());
        }
        // Anyone on the path could have put these behind the command, to pass for protected text.
        if let count @ 1.. = self.discard_undecoded(core, down) {
            let message =
                format!("{count} bytes of plain text followed the agreement to start TLS");
            return Err(error(TlsFailure::PlainText, message));
        }
        if self.input != Input::More {
            return Err(cut_short());
        }
        let dialed = || match (core.opening().host.clone(), &core.endpoints.unix) {
            (Some(host), _) => parse_name(&host),
            (None, None) => Ok(core.endpoints.peer.ip().into()),
            (None, Some(_)) => Err(invalid("a Unix socket has no name to verify; set server_name")),
        };
        let (engine, timeout) = Engine::new(&self.side, dialed)?;
        let own = Instant::now() + timeout;
        let (deadline, which) = match core.opening().connect_deadline().filter(|(at, _)| *at < own)
        {
            Some((deadline, error)) => (deadline, Deadline::Connect(error)),
            None => (own, Deadline::Handshake(timeout)),
        };
        core.add_job((self.id, Box::new(which)), Completer::NONE, false, |local, channel, tag| {
            let key = local.add_alarm(deadline, channel, tag);
            Ok(Trigger::Timer { key, deadline, period: None })
        })?;
        Ok(engine)
    }

    fn receive(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, bytes: Bytes) {
        let (State::Handshaking(engine) | State::Secure(engine)) = &mut self.tunnel.state else {
            return;
        };
        let mut made = Yield { plain: std::mem::take(&mut self.plain), ..Yield::default() };
        // A verifier or a resolver may be the user's.
        let outcome = unwind::contain("the TLS stage", || engine.receive(bytes, &mut made));
        self.plain = made.plain;
        if engine.peer_has_closed() && self.input == Input::More {
            self.input = Input::End;
        }
        let session = engine.take_session().filter(|_| outcome.is_ok());
        if !made.reply.is_empty() && !core.is_output_shut() {
            down.write(core, made.reply.into_bytes(), Receipt::UNWATCHED);
            // A client's first request can then leave with its last words of the handshake.
            down.command(core, Command::FlushBatch);
        }
        match (outcome, session) {
            (Err(error), _) => self.fail(core, error),
            (Ok(()), Some(session)) => self.establish(core, down, session),
            (Ok(()), None) => {}
        }
    }

    fn establish(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, session: Session) {
        if let State::Handshaking(engine) = std::mem::replace(&mut self.tunnel.state, State::Failed)
        {
            self.tunnel.state = State::Secure(engine);
        }
        core.opening().handshaking = false;
        core.cancel_jobs(Some(self.id));
        core.shared().replace_attribute(Some(session.clone()));
        tracing::debug!(channel = %core.endpoints.id, "{} is secure: {session:?}", core.endpoints);
        if self.gated && !core.open_gate() {
            return core.abort(None);
        }
        let mut through = Through(&mut self.tunnel, down);
        through.release(core);
        if std::mem::take(&mut self.gated) {
            self.next.event(core, &mut through, Event::Start);
        }
        self.next.event(core, &mut through, Event::User(UserEvent::new(session)));
    }

    /// Ends the channel, whether or not a handler takes the error. The alert is sent first.
    #[cold]
    fn fail(&mut self, core: &mut Core, error: Error) {
        let error = match self.tunnel.state {
            State::Secure(_) => error,
            _ => error.context("the TLS handshake failed"),
        };
        self.give_up(core, &error);
        core.report(error.clone());
        core.close(Some(error));
    }

    fn give_up(&mut self, core: &mut Core, cause: &Error) {
        self.tunnel.give_up(core, cause);
        (self.plain, self.input) = (BytesMut::new(), Input::Nothing);
        core.opening().handshaking = false;
        core.cancel_jobs(Some(self.id));
    }

    /// Delivers the plain text, and then its end, as far as the channel is ready for them.
    fn hand_on(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) {
        if !self.plain.is_empty() && core.may_read() {
            let plain = std::mem::take(&mut self.plain).freeze();
            self.next.read(core, &mut Through(&mut self.tunnel, down), plain);
        }
        // Frames that a decoder holds back come first.
        if self.input == Input::Truncation && core.may_read() && !core.undecoded {
            self.input = Input::End;
            // If a handler takes the error, half of a last line must still not pass for a line.
            core.note_truncation();
            let error = Event::Error(self.truncation());
            self.next.event(core, &mut Through(&mut self.tunnel, down), error);
        }
        if self.input == Input::End && core.may_read() {
            self.input = Input::Nothing;
            down.command(core, Command::EndInput);
            self.next.event(core, &mut Through(&mut self.tunnel, down), Event::InputClosed);
        }
        core.undecoded |=
            !self.plain.is_empty() || matches!(self.input, Input::Truncation | Input::End);
    }

    fn truncation(&self) -> Error {
        let place = match &self.tunnel.state {
            State::Secure(engine) if engine.unfinished_bytes() > 0 => {
                format!("{} bytes into a record", engine.unfinished_bytes())
            }
            _ => "with no close_notify".into(),
        };
        error(TlsFailure::Truncated, format!("the TLS stream is truncated: it ended {place}"))
    }

    fn end_input(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) {
        match self.tunnel.state {
            State::Dormant => {
                self.input = Input::Nothing;
                self.pass_on(core, down, Event::InputClosed);
            }
            State::Secure(_) if self.input == Input::More => {
                self.input = Input::Truncation;
                self.hand_on(core, down);
            }
            State::Secure(_) | State::Failed => {}
            State::New | State::Asked | State::Handshaking(_) => self.fail(core, cut_short()),
        }
    }

    /// Empties the decoders above, and says how many bytes they held.
    fn discard_undecoded(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) -> usize {
        let mut count = 0;
        if !self.gated {
            let through = &mut Through(&mut self.tunnel, down);
            self.next.visit(core, through, &mut Visit::Discard(&mut count));
        }
        count
    }

    fn pass_on(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, event: Event) {
        if !self.gated {
            return self.next.event(core, &mut Through(&mut self.tunnel, down), event);
        }
        match event {
            // Whoever waits for the connect hears of it, so it needs no line in the log.
            Event::Error(error) if core.fail_connect(&error) => core.close(Some(error)),
            event => Link::<Bytes, Bytes>::default().event(core, down, event),
        }
    }

    /// Does what had to wait until the stages above had returned.
    #[inline]
    fn catch_up(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) {
        if let State::Asked = self.tunnel.state {
            self.begin(core, down);
        } else if !down.is_socket() {
            // A handler below can close the channel, and this stage would not hear of it.
            Through(&mut self.tunnel, down).seal(core);
        }
    }
}

fn cut_short() -> Error {
    error(TlsFailure::Truncated, "the peer closed the connection")
}

impl Stage<Bytes, Bytes> for TlsStage {
    fn read(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, bytes: Bytes) {
        if let State::Dormant = self.tunnel.state {
            self.next.read(core, &mut Through(&mut self.tunnel, down), bytes);
        } else {
            self.receive(core, down, bytes);
            self.hand_on(core, down);
        }
        self.catch_up(core, down);
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, event: Event) {
        match event {
            Event::InputClosed => self.end_input(core, down),
            Event::Start => {
                if let State::New = self.tunnel.state {
                    self.tunnel.state = State::Asked;
                }
                self.pass_on(core, down, event);
            }
            Event::Shutdown => {
                core.fail_connect(&crate::bootstrap::shutting_down());
                self.pass_on(core, down, event);
            }
            Event::Stop => {
                let cause = core.refusal();
                core.fail_connect(&cause);
                self.give_up(core, &cause);
                self.pass_on(core, down, event);
            }
            event => self.pass_on(core, down, event),
        }
        self.catch_up(core, down);
    }

    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, visit: &mut Visit<'_>) {
        match visit {
            Visit::Errand { stage, errand, .. } if *stage == self.id => {
                let error = errand.downcast_ref::<Deadline>().expect("it is this stage's").missed();
                self.give_up(core, &error);
                core.abort(Some(error));
            }
            Visit::Remove { last, .. } => {
                let is_last = *last == self.id;
                if !matches!(self.tunnel.state, State::Dormant) {
                    let error = invalid("a TLS stage cannot be removed once it has started");
                    self.give_up(core, &error);
                    core.abort(Some(error));
                }
                if !is_last {
                    self.next.visit(core, &mut Through(&mut self.tunnel, down), visit);
                }
            }
            _ => self.next.visit(core, &mut Through(&mut self.tunnel, down), visit),
        }
        if let Visit::Resume = visit {
            self.hand_on(core, down);
        }
        self.catch_up(core, down);
    }

    fn id(&self) -> StageId {
        self.id
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}

impl Deadline {
    fn missed(&self) -> Error {
        let error = match self {
            Self::Connect(error) => error.clone(),
            Self::Handshake(timeout) => {
                let message = format!("timed out after {timeout:?} (handshake_timeout)");
                Error::new(ErrorKind::TimedOut, message)
            }
        };
        error.context("the TLS handshake failed")
    }
}
