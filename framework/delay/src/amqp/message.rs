//! A task as an AMQP message.

use std::sync::Arc;
use std::time::Duration;

use amq_protocol::protocol::BasicProperties;
use amq_protocol::types::{FieldTable, is_sendable_short_string};
use tickwire::bytes::Bytes;
use tickwire::random;
use tickwire::time::wall_clock;

use super::table::{number, number_in, text, text_in};
use crate::task::{LAST_MILLIS, from_millis, whole_millis};
use crate::{Due, Task};

const ID: &str = "tickwire-id";
const DUE: &str = "tickwire-due";
const ATTEMPTS: &str = "tickwire-attempts";
const REASON: &str = "tickwire-reason";
const PERSISTENT: u8 = 2;

#[derive(Clone)]
pub(super) struct Message {
    pub(super) id: String,
    pub(super) body: Bytes,
    /// In milliseconds since 1970.
    pub(super) due: u64,
    /// The deliveries that have been counted.
    pub(super) attempts: u32,
    /// Why it is dead.
    pub(super) reason: Option<String>,
    /// Another producer's properties, which every copy keeps.
    inherited: Option<Arc<BasicProperties>>,
}

impl Message {
    pub(super) fn new(task: Task) -> Self {
        let due = task.due.millis(wall_clock());
        Self { id: task.id, body: task.body, due, attempts: 0, reason: None, inherited: None }
    }

    /// Any message will do. One with no id is given one, and one with no due time is due now.
    pub(super) fn received(properties: &BasicProperties, body: Vec<u8>) -> Self {
        let none = FieldTable::default();
        let headers = properties.headers().as_ref().unwrap_or(&none);
        let id =
            text_in(headers, ID).or_else(|| Some(properties.message_id().as_ref()?.to_string()));
        let fresh_id = || format!("{:016x}{:016x}", random::u64(), random::u64());
        Self {
            id: id.filter(|id| !id.is_empty()).unwrap_or_else(fresh_id),
            body: body.into(),
            due: number_in(headers, DUE)
                .map_or_else(|| whole_millis(wall_clock()), |due| due.min(LAST_MILLIS)),
            attempts: number_in(headers, ATTEMPTS)
                .map_or(0, |count| count.try_into().unwrap_or(u32::MAX)),
            reason: text_in(headers, REASON),
            inherited: Some(inheritance(properties, headers))
                .filter(|kept| *kept != Default::default())
                .map(Arc::new),
        }
    }

    pub(super) fn set_due(&mut self, due: Due) {
        self.due = due.millis(wall_clock());
    }

    /// The time until it is due, by this host's clock.
    pub(super) fn time_left(&self) -> Duration {
        from_millis(self.due).duration_since(wall_clock()).unwrap_or_default()
    }

    pub(super) fn properties(&self, x_delay: Option<u64>) -> BasicProperties {
        let mut properties = self.inherited.as_deref().cloned().unwrap_or_default();
        let mut headers = properties.headers().clone().unwrap_or_default();
        match is_sendable_short_string(&self.id) {
            true => properties = properties.with_message_id(self.id.as_str().into()),
            false => _ = headers.insert(ID.into(), text(&self.id)),
        }
        let optional = [
            (DUE, Some(number(self.due))),
            (ATTEMPTS, (self.attempts > 0).then(|| number(self.attempts.into()))),
            (REASON, self.reason.as_deref().map(text)),
            ("x-delay", x_delay.map(number)),
        ];
        for (name, value) in optional {
            value.map(|value| headers.insert(name.into(), value));
        }
        properties.with_headers(headers).with_delivery_mode(PERSISTENT)
    }
}

/// What a copy keeps of a message's properties. An expiry would cut its delay short, and a user id
/// must be the publisher's own.
fn inheritance(from: &BasicProperties, headers: &FieldTable) -> BasicProperties {
    let mut kept = BasicProperties::default();
    macro_rules! keep {
        ($($get:ident $set:ident),*) => {$(
            if let Some(value) = from.$get().clone() {
                kept = kept.$set(value);
            }
        )*};
    }
    keep!(
        content_type with_content_type, content_encoding with_content_encoding,
        priority with_priority, correlation_id with_correlation_id, reply_to with_reply_to,
        timestamp with_timestamp, kind with_type, app_id with_app_id
    );
    let mut others = FieldTable::default();
    for (name, value) in headers.into_iter().filter(|(name, _)| !is_for_one_trip(name.as_str())) {
        others.insert(name.clone(), value.clone());
    }
    if others.inner().is_empty() { kept } else { kept.with_headers(others) }
}

/// With `x-death`, the broker takes a second trip down the ladder for a cycle, and drops it.
fn is_for_one_trip(header: &str) -> bool {
    let names = ["x-death", "x-delay", "x-delivery-count", "x-acquired-count", "CC", "BCC"];
    let prefixes = ["tickwire-", "x-first-death-", "x-last-death-"];
    names.contains(&header) || prefixes.iter().any(|prefix| header.starts_with(prefix))
}
