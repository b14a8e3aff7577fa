//! The exchanges and queues of a store, and the route of a message through them.

use std::sync::Arc;

use amq_protocol::protocol::basic::Publish;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tickwire::Result;
use tickwire::bytes::Bytes;

use super::ladder::{self, Ladder};
use super::message::Message;
use super::plugin::Plugin;
use super::session::Session;
use super::{declare, plugin};
use crate::remote::{Link, Location};

/// With the longest prefix, or the bits of the longest delay, it fits AMQP's 255 bytes.
const MAX_WORD: usize = 160;

pub(super) struct Topology {
    prefix: String,
    mode: Mode,
}

enum Mode {
    Ladder(Ladder),
    Plugin(Plugin),
}

/// What the broker calls one queue's parts.
pub(super) struct Names {
    /// Where its tasks are once they are due.
    pub(super) queue: String,
    pub(super) dead: String,
    /// It stands for this queue alone in a routing key.
    word: String,
    /// What new tasks are published with, in the plugin's mode.
    routing_key: String,
}

/// Why a message is published.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    Put,
    /// It has been in the queue before, and must return to that one alone.
    Again,
    Bury,
}

/// Where to publish a message at this moment.
pub(super) struct Route {
    pub(super) publish: Publish,
    pub(super) x_delay: Option<u64>,
    pub(super) needs: Part,
}

/// What must be declared, beyond the queue itself, before a route is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Nothing,
    Dead,
    Retries,
    /// The ladder up to this level.
    Level(u32),
}

impl Topology {
    pub(super) fn new(location: &mut Location) -> Result<Self> {
        let prefix = location.prefix.clone();
        let mode = match location.choice("mode", &["ladder", plugin::EXCHANGE_TYPE])? {
            "ladder" => Mode::Ladder(Ladder { prefix: prefix.clone() }),
            _ => Mode::Plugin(Plugin::new(location)?),
        };
        Ok(Self { prefix, mode })
    }

    pub(super) fn names(&self, queue: &str) -> Result<Arc<Names>> {
        let (word, queue, routing_key) = match &self.mode {
            Mode::Ladder(_) => {
                let word = word(queue);
                (word.clone(), format!("{}.queue.{word}", self.prefix), String::new())
            }
            Mode::Plugin(plugin) => {
                let (queue, routing_key) = plugin.names(queue)?;
                (word(&queue), queue, routing_key)
            }
        };
        Ok(Arc::new(Names {
            queue,
            dead: format!("{}.dead.{word}", self.prefix),
            word,
            routing_key,
        }))
    }

    /// Fails for a due time that this mode cannot wait for.
    pub(super) fn check(&self, message: &Message) -> Result<()> {
        match self.mode {
            Mode::Ladder(_) => Ok(()),
            Mode::Plugin(_) => plugin::check_delay(message.time_left()),
        }
    }

    /// Declares what all queues share, so that a broker that cannot serve this mode says so.
    pub(super) async fn declare_store(&self, session: &mut Session) -> Result<()> {
        match &self.mode {
            Mode::Ladder(_) => Ok(()),
            Mode::Plugin(plugin) => plugin.declare_exchange(session).await,
        }
    }

    /// Opens a session on which the queue is there and bound.
    pub(super) async fn open(&self, link: &Link<Bytes>, names: &Names) -> Result<Session> {
        match &self.mode {
            Mode::Ladder(ladder) => {
                let mut session = Session::open(link).await?;
                ladder.declare_queue(&mut session, &names.queue, &names.word).await?;
                Ok(session)
            }
            Mode::Plugin(plugin) => plugin.open(link, &names.queue, &names.routing_key).await,
        }
    }

    pub(super) async fn declare(
        &self,
        session: &mut Session,
        names: &Names,
        part: Part,
    ) -> Result<()> {
        match (part, &self.mode) {
            (Part::Dead, _) => declare::task_queue(session, &names.dead).await,
            (Part::Level(level), Mode::Ladder(ladder)) => {
                ladder.declare_level(session, level).await
            }
            (Part::Retries, Mode::Plugin(plugin)) => {
                plugin.declare_retries(session, &names.queue, &names.word).await
            }
            _ => Ok(()),
        }
    }

    pub(super) fn route(&self, names: &Names, message: &Message, errand: Errand) -> Route {
        // Rounded down, or a delay of whole steps would always take one more. A consumer waits out
        // the rest of the millisecond.
        let delay = message.time_left().as_millis() as u64;
        let route = |exchange: &str, key: &str, x_delay: Option<u64>, needs| {
            // The plugin returns every delayed message as unroutable, and delivers it all the same.
            let mandatory = x_delay.is_none();
            let (exchange, routing_key) = (exchange.into(), key.into());
            Route {
                publish: Publish { exchange, routing_key, mandatory, immediate: false },
                x_delay,
                needs,
            }
        };
        let x_delay = Some(delay.min(plugin::MAX_DELAY));
        match (errand, &self.mode) {
            (Errand::Bury, _) => route("", &names.dead, None, Part::Dead),
            (Errand::Put, Mode::Plugin(plugin)) => {
                route(&plugin.exchange, &names.routing_key, x_delay, Part::Nothing)
            }
            _ if delay == 0 => route("", &names.queue, None, Part::Nothing),
            (_, Mode::Plugin(plugin)) => {
                route(&plugin.retries, &names.word, x_delay, Part::Retries)
            }
            (_, Mode::Ladder(ladder)) => {
                let (level, key) = ladder::spell(delay, &names.word);
                route(&ladder.level(level), &key, None, Part::Level(level))
            }
        }
    }
}

impl Part {
    /// What must be there first.
    pub(super) fn below(self) -> Option<Self> {
        match self {
            Self::Level(level) => level.checked_sub(1).map(Self::Level),
            _ => None,
        }
    }
}

/// `name` with no dot or wildcard. A long one ends in its digest, after a `~`, which no other has.
fn word(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let mut word = utf8_percent_encode(name, ESCAPED).to_string();
    if word.len() > MAX_WORD {
        let digest = format!("~{}", sha1_smol::Sha1::from(name).digest());
        word.replace_range(MAX_WORD - digest.len().., &digest);
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_one_word_of_its_own() {
        assert_eq!(word("sms_out-1"), "sms_out-1");
        assert_eq!(word("a.#.*%~\n张"), "a%2E%23%2E%2A%25%7E%0A%E5%BC%A0");
        let [one, other] = ["a", "b"].map(|end| word(&(".".repeat(254) + end)));
        assert_eq!((one.len(), other.len()), (MAX_WORD, MAX_WORD));
        assert_ne!(one, other);
    }
}
