//! One connection of a client: it logs in, and tells its pool what was written and what came back.

use std::io;
use std::sync::Arc;

use tickwire::bytes::Bytes;
use tickwire::{Context, Error, ErrorKind, Handler, Hold, Promise, Receipt, Result};

use super::call::Login;
use super::ledger::Parting;
use super::pool::Pool;
use crate::farewell::Farewell;
use crate::transport::{Envelope, Flaw};

pub(super) struct Link {
    pool: Arc<Pool>,
    state: State,
    /// How many of the pool's calls it has passed towards the socket.
    written: u64,
    has_heard: bool,
    /// With this, a shutdown of the loop leaves it to the pool to close.
    _hold: Option<Hold>,
}

enum State {
    New(Option<Login>),
    LoggingIn { check: Box<dyn FnOnce(Envelope) -> Result<()> + Send>, timer: Promise<()> },
    Serving,
    Parted,
}

impl Link {
    pub(super) fn new(pool: Arc<Pool>, login: Option<Login>) -> Self {
        Self { pool, state: State::New(login), written: 0, has_heard: false, _hold: None }
    }

    fn serve(&mut self, ctx: &mut Context<Self>) {
        self.state = State::Serving;
        self.pool.update(|ledger| ledger.connected(ctx.channel()));
    }

    /// From here on it writes nothing, so that its count is final.
    fn part(&mut self, ctx: &mut Context<Self>, parting: Parting) -> Result<()> {
        match (std::mem::replace(&mut self.state, State::Parted), &parting) {
            (State::Parted, _) => return Ok(()),
            (State::Serving, _) => {
                self.pool.update(|ledger| ledger.parted(ctx.id(), self.written, &parting));
            }
            (_, Parting::Farewell(cause) | Parting::Broken(cause)) => {
                let cause = cause.clone().context("cannot log in");
                self.pool.update(|ledger| ledger.connect_failed(&cause));
            }
        }
        // A close would wait for a peer that may not be reading.
        match parting {
            _ if !ctx.is_open() => {}
            Parting::Farewell(_) if ctx.pending_bytes() == 0 => ctx.close(),
            _ => ctx.abort(),
        }
        Ok(())
    }

    /// Apache's servers hang up without a word on what they cannot read.
    fn lose(&mut self, ctx: &mut Context<Self>, mut cause: Error) -> Result<()> {
        if !self.has_heard && matches!(cause.kind(), ErrorKind::Io(_)) {
            let dialect = self.pool.settings.encoding.dialect();
            let message = format!("{cause}, before any reply; does the server use {dialect}?");
            cause = Error::new(cause.kind(), message);
        }
        self.part(ctx, Parting::Broken(cause))
    }

    fn hear(&mut self, ctx: &mut Context<Self>, reply: Envelope) -> Result<()> {
        let Pool { address, settings, .. } = &*self.pool;
        if Farewell::is(&reply) {
            let reason = Farewell::decode(reply, &settings.encoding)?.context(address);
            return self.part(ctx, Parting::Farewell(reason));
        }
        if let State::Serving = self.state {
            return self.pool.update(|ledger| ledger.answered(ctx.id(), reply)).map_err(|stray| {
                let message = format!("a reply has the seqid {}, and no call has", stray.seqid);
                Error::new(ErrorKind::CorruptFrame, message)
            });
        }
        if let State::LoggingIn { check, timer } =
            std::mem::replace(&mut self.state, State::New(None))
        {
            timer.cancel();
            check(reply)?;
            self.serve(ctx);
        }
        Ok(())
    }
}

impl Handler for Link {
    type In = Result<Envelope, Box<Flaw>>;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self._hold = Some(ctx.hold());
        let State::New(login) = &mut self.state else { return Ok(()) };
        let check = login.take().and_then(|Login { message, check }| {
            ctx.send(message);
            check
        });
        let Some(check) = check else {
            self.serve(ctx);
            return Ok(());
        };
        let timeout = self.pool.settings.connect_timeout;
        let timer = ctx.schedule_timeout(timeout, move |_, _| {
            Err(Error::new(
                ErrorKind::TimedOut,
                format!("no reply in {timeout:?} (connect_timeout)"),
            ))
        });
        self.state = State::LoggingIn { check, timer };
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context<Self>, message: Self::In) -> Result<()> {
        if let State::Parted = self.state {
            return Ok(());
        }
        self.has_heard = true;
        self.hear(ctx, message.map_err(|flaw| flaw.cause)?)
    }

    fn write(&mut self, ctx: &mut Context<Self>, call: Bytes, receipt: Receipt) -> Result<()> {
        if matches!(self.state, State::Serving) {
            self.written += 1;
            ctx.write_with(call, receipt);
        }
        Ok(())
    }

    fn input_closed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let message = format!("{} has closed the connection", self.pool.address);
        self.lose(ctx, Error::new(ErrorKind::Io(io::ErrorKind::UnexpectedEof), message))
    }

    fn shutting_down(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.pool.wind_down();
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        match error.kind() {
            // Replies that had arrived before a write failed are still to be read, and a farewell
            // may be among them. The channel closes after those.
            ErrorKind::Io(_) => Ok(()),
            _ => self.lose(ctx, error.context(self.pool.address.clone())),
        }
    }

    fn inactive(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let closed = || Error::new(ErrorKind::Closed, "the connection has closed");
        let cause = ctx.channel().refusal().unwrap_or_else(closed);
        self.lose(ctx, cause)
    }
}
