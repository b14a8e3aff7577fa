//! The way down through a TLS stage.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use super::engine::{Content, Engine, RECORD};
use super::invalid;
use crate::channel::{Core, Halt, weight};
use crate::pipeline::{Command, Down, write_encoded};
use crate::{Error, Receipt};

pub(super) enum State {
    /// It passes plain text, until it is asked to start.
    Dormant,
    /// It will start with its channel.
    New,
    /// It will start as soon as the stages above have returned.
    Asked,
    Handshaking(Box<Engine>),
    Secure(Box<Engine>),
    Failed,
}

pub(super) struct Tunnel {
    pub(super) state: State,
    /// Small writes, which will share a record. There is never more than one record of them.
    gathered: BytesMut,
    /// What waits for the handshake. It counts as pending, as a write between threads does, so it
    /// has the channel's limits, and a close waits for it.
    held: VecDeque<Held>,
}

enum Held {
    Write(Bytes, Receipt),
    Flush,
    ShutdownOutput,
}

/// A tunnel, and the way on from it.
pub(super) struct Through<'a>(pub(super) &'a mut Tunnel, pub(super) &'a mut dyn Down<Bytes>);

impl Tunnel {
    pub(super) fn new(state: State) -> Self {
        Self { state, gathered: BytesMut::new(), held: VecDeque::new() }
    }

    /// Drops the session, and fails what was waiting for it.
    pub(super) fn give_up(&mut self, core: &mut Core, cause: &Error) {
        (self.state, self.gathered) = (State::Failed, BytesMut::new());
        for held in std::mem::take(&mut self.held) {
            if let Held::Write(bytes, receipt) = held {
                core.shared().withdraw(weight(&bytes));
                receipt.complete(Err(cause.clone()));
            }
        }
    }

    fn hold(&mut self, core: &mut Core, bytes: Bytes, receipt: Receipt) {
        match core.shared().admit(weight(&bytes)) {
            Ok(()) => self.held.push_back(Held::Write(bytes, receipt)),
            Err(overflow) => core.turn_down(receipt, overflow),
        }
        core.update_writability();
    }
}

impl Through<'_> {
    /// Sends what was waiting for the handshake.
    pub(super) fn release(&mut self, core: &mut Core) {
        if self.0.held.is_empty() {
            return;
        }
        crate::sometimes!("writes waited for a TLS handshake");
        for held in std::mem::take(&mut self.0.held) {
            match held {
                Held::Write(bytes, receipt) => {
                    core.shared().withdraw(weight(&bytes));
                    self.write(core, bytes, receipt);
                }
                Held::Flush => self.command(core, Command::Flush),
                Held::ShutdownOutput => self.command(core, Command::ShutdownOutput),
            }
        }
        core.update_writability();
    }

    /// Makes a record of the gathered writes.
    #[inline]
    pub(super) fn seal(&mut self, core: &mut Core) {
        if !self.0.gathered.is_empty() {
            let gathered = std::mem::take(&mut self.0.gathered);
            self.encrypt(core, Content::Data(&gathered), Receipt::UNWATCHED);
        }
    }

    fn gather(&mut self, core: &mut Core, bytes: Bytes, receipt: Receipt) {
        // The water marks do not count gathered bytes, so there must be few.
        let room = RECORD.min(core.limits.high_water);
        // A watched write goes into the queue at once, where its promise keeps its turn.
        let goes_now = receipt.is_watched() || bytes.len() >= room || core.is_output_shut();
        if goes_now || self.0.gathered.len() + bytes.len() > room {
            self.seal(core);
        }
        if goes_now {
            self.encrypt(core, Content::Data(&bytes), receipt);
        } else if self.0.gathered.is_empty() {
            self.0.gathered = bytes.into();
        } else {
            self.0.gathered.extend_from_slice(&bytes);
        }
    }

    fn encrypt(&mut self, core: &mut Core, content: Content<'_>, receipt: Receipt) {
        let State::Secure(engine) = &mut self.0.state else {
            return core.turn_down(receipt, core.refusal());
        };
        let (mut failure, mut length) = (None, 0);
        write_encoded(core, self.1, receipt, |output| {
            let before = output.len();
            engine.encrypt(content, output).inspect_err(|error| failure = Some(error.clone()))?;
            length = output.len() - before;
            Ok(())
        });
        if let Content::CloseNotify = content {
            core.opening().farewell = length;
        }
        // Later writes must not follow a hole.
        if let Some(failure) = failure {
            self.0.give_up(core, &failure);
            core.close(Some(failure));
        }
    }
}

impl Down<Bytes> for Through<'_> {
    fn write(&mut self, core: &mut Core, bytes: Bytes, receipt: Receipt) {
        match self.0.state {
            State::Secure(_) => self.gather(core, bytes, receipt),
            State::Dormant => self.1.write(core, bytes, receipt),
            State::Failed => core.turn_down(receipt, core.refusal()),
            _ if core.is_output_shut() => core.turn_down(receipt, core.refusal()),
            _ => self.0.hold(core, bytes, receipt),
        }
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        use Command::{Close, Flush, FlushBatch, ShutdownOutput, StartTls};
        let held = &mut self.0.held;
        match (&self.0.state, command) {
            (State::Secure(_), Flush | FlushBatch) => self.seal(core),
            (State::Secure(_), Close | ShutdownOutput) if !core.is_output_shut() => {
                self.seal(core);
                // It would vouch for a stream whose last writes were refused.
                if !core.is_output_shut() && !core.has_overflowed() {
                    self.encrypt(core, Content::CloseNotify, Receipt::UNWATCHED);
                }
            }
            (State::Dormant, StartTls) => {
                self.0.state = State::Asked;
                return core.set_halt(Halt::StartingTls, true);
            }
            (_, StartTls) => return core.abort(Some(invalid("TLS has been started already"))),
            (State::Dormant | State::Secure(_) | State::Failed, _) => {}
            (_, Flush | FlushBatch) if matches!(held.back(), Some(Held::Write(..))) => {
                held.push_back(Held::Flush);
            }
            (_, ShutdownOutput) => {
                if !matches!(held.back(), Some(Held::ShutdownOutput)) {
                    held.push_back(Held::ShutdownOutput);
                }
                return;
            }
            _ => {}
        }
        self.1.command(core, command);
    }
}
