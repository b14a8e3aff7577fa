//! Delays by the `x-delayed-message` exchange, under the names that its other users know.

use std::time::Duration;

use amq_protocol::types::FieldTable;
use tickwire::bytes::Bytes;
use tickwire::sync::Mutex;
use tickwire::{Error, Result};

use super::declare;
use super::router::Complaint;
use super::session::Session;
use super::table::{table, text};
use crate::limits::invalid;
use crate::remote::{Link, Location};

pub(super) const EXCHANGE_TYPE: &str = "x-delayed-message";

/// In milliseconds. The plugin delivers a message with a longer delay at once.
pub(super) const MAX_DELAY: u64 = u32::MAX as u64;

/// In the URL's names, it stands for the name that the program gives its queue.
const PLACEHOLDER: &str = "{queue}";

pub(super) struct Plugin {
    pub(super) exchange: String,
    /// An exchange of our own, since the other would send a retry to every queue with its key.
    pub(super) retries: String,
    routing: &'static str,
    queue: String,
    routing_key: Option<String>,
    /// The one queue that is served, if the names would not keep two apart.
    only_queue: Mutex<Option<String>>,
}

impl Plugin {
    pub(super) fn new(location: &mut Location) -> Result<Self> {
        let missing = || invalid(format!("mode={EXCHANGE_TYPE} needs &exchange=NAME in the URL"));
        let plugin = Self {
            exchange: location.option("exchange").ok_or_else(missing)?,
            retries: format!("{}.retries", location.prefix),
            routing: location.choice("exchange_type", &["direct", "topic", "fanout"])?,
            queue: location.option("queue").unwrap_or_else(|| PLACEHOLDER.into()),
            routing_key: location.option("routing_key"),
            only_queue: Mutex::new(None),
        };
        check_name("exchange", &plugin.exchange, 1)?;
        Ok(plugin)
    }

    /// The broker's name for `queue`, and its routing key.
    pub(super) fn names(&self, queue: &str) -> Result<(String, String)> {
        let key = self.routing_key.as_ref().unwrap_or(&self.queue);
        let keeps_apart = self.routing != "fanout"
            && [&self.queue, key].iter().all(|name| name.contains(PLACEHOLDER));
        let [name, key] = [&self.queue, key].map(|name| name.replace(PLACEHOLDER, queue));
        check_name("queue", &name, 1)?;
        check_name("routing key", &key, 0)?;
        if self.routing == "topic" && key.split('.').any(|word| word == "*" || word == "#") {
            return Err(invalid(format!(
                "the routing key {key:?} would be a pattern on a topic exchange"
            )));
        }
        if !keeps_apart {
            let mut only = self.only_queue.lock();
            let only = only.get_or_insert_with(|| queue.into());
            if only != queue {
                return Err(invalid(format!(
                    "the URL's names would mix {queue:?} with {only:?}; put {PLACEHOLDER} in them, or \
                     open a store for each queue"
                )));
            }
        }
        Ok((name, key))
    }

    pub(super) async fn declare_exchange(&self, session: &mut Session) -> Result<()> {
        delayed_exchange(session, &self.exchange, self.routing).await
    }

    /// A queue that is there is used as it is. A new one has no arguments, so that other programs
    /// can declare it too.
    pub(super) async fn open(&self, link: &Link<Bytes>, queue: &str, key: &str) -> Result<Session> {
        let mut session = Session::open(link).await?;
        if declare::count(&mut session, queue).await?.is_none() {
            drop(session);
            session = Session::open(link).await?;
            declare::queue(&mut session, queue, FieldTable::default()).await?;
        }
        self.declare_exchange(&mut session).await?;
        declare::bind_queue(&mut session, &self.exchange, key, queue).await?;
        Ok(session)
    }

    pub(super) async fn declare_retries(
        &self,
        session: &mut Session,
        queue: &str,
        key: &str,
    ) -> Result<()> {
        delayed_exchange(session, &self.retries, "direct").await?;
        declare::bind_queue(session, &self.retries, key, queue).await
    }
}

pub(super) fn check_delay(delay: Duration) -> Result<()> {
    match delay.as_millis() > MAX_DELAY.into() {
        true => Err(invalid(format!(
            "{EXCHANGE_TYPE} cannot delay for more than {MAX_DELAY} ms (49 days)"
        ))),
        false => Ok(()),
    }
}

async fn delayed_exchange(session: &mut Session, name: &str, routing: &str) -> Result<()> {
    let arguments = table([("x-delayed-type", text(routing))]);
    let declared = session.call(declare::exchange(name, EXCHANGE_TYPE, arguments, false)).await;
    declared.map(drop).map_err(|error: Error| match Complaint::of(&error) {
        Some(complaint) if complaint.text.contains(&format!("exchange type '{EXCHANGE_TYPE}'")) => error.context(
            "the rabbitmq_delayed_message_exchange plugin is missing; enable it, or take mode out of the URL",
        ),
        _ => error,
    })
}

/// The broker strips line breaks from names, which could make two the same.
fn check_name(what: &str, name: &str, shortest: usize) -> Result<()> {
    match (shortest..=255).contains(&name.len()) && !name.contains(['\0', '\r', '\n']) {
        true => Ok(()),
        false => Err(invalid(format!(
            "a RabbitMQ {what} has {shortest} to 255 bytes and no NUL or line break, unlike {name:?}"
        ))),
    }
}
