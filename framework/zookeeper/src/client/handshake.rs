//! What a client knows of its session between connections, and how it greets a server.
//!
//! A server that has not reached the client's last zxid hangs up with no word. So does one that has
//! no quorum, and so, for ever, does an ensemble whose data was wiped. Once there have been as many
//! such refusals as there are servers, the client asks for its session with no zxid. A wiped
//! ensemble then says that it has expired. Any other takes it, and must show by a sync that it has
//! all the history that the client has seen. So no session is given up on a guess.

use std::time::Duration;

use tickwire::bytes::Bytes;

use super::SessionId;
use super::builder::Settings;
use crate::wire::Greeting;

#[derive(Default)]
pub(super) struct Identity {
    pub(super) session: Option<Ticket>,
    pub(super) last_zxid: i64,
    /// How many servers have hung up on a greeting since the last connection.
    pub(super) refusals: usize,
}

pub(super) struct Ticket {
    pub(super) id: SessionId,
    pub(super) password: Bytes,
    pub(super) timeout: Duration,
}

impl Identity {
    pub(super) fn id(&self) -> Option<SessionId> {
        self.session.as_ref().map(|ticket| ticket.id)
    }

    /// The timeout that was granted, or else the one to ask for.
    pub(super) fn timeout(&self, settings: &Settings) -> Duration {
        self.session.as_ref().map_or(settings.session_timeout, |ticket| ticket.timeout)
    }

    /// Whether the ensemble may have lost its history.
    pub(super) fn has_doubts(&self, settings: &Settings) -> bool {
        self.last_zxid > 0 && self.refusals >= settings.servers.len()
    }

    pub(super) fn greeting(&self, settings: &Settings) -> Greeting {
        let password = self.session.as_ref().map(|ticket| ticket.password.clone());
        Greeting {
            version: 0,
            last_zxid: if self.has_doubts(settings) { 0 } else { self.last_zxid },
            timeout_millis: settings.session_timeout.as_millis() as i32,
            session: self.id(),
            password: password.unwrap_or(Bytes::from_static(&[0; 16])),
            read_only: false,
        }
    }
}
