//! The methods that declare exchanges, queues and bindings. All are durable, and can be repeated.

use amq_protocol::protocol::{AMQPClass, exchange, queue};
use amq_protocol::types::{AMQPValue, FieldTable};
use tickwire::Result;

use super::router::{Complaint, Event};
use super::session::{Session, unexpected};
use super::table::{number, table, text};

pub(super) fn exchange(name: &str, kind: &str, arguments: FieldTable, nowait: bool) -> AMQPClass {
    let (exchange, kind) = (name.into(), kind.into());
    let declare = exchange::Declare {
        exchange,
        kind,
        durable: true,
        nowait,
        arguments,
        ..Default::default()
    };
    AMQPClass::Exchange(exchange::AMQPMethod::Declare(declare))
}

pub(super) fn bind_exchange(
    session: &mut Session,
    source: &str,
    key: &str,
    destination: &str,
) -> Result<()> {
    let (source, routing_key, destination) = (source.into(), key.into(), destination.into());
    let bind =
        exchange::Bind { source, routing_key, destination, nowait: true, ..Default::default() };
    session.write(AMQPClass::Exchange(exchange::AMQPMethod::Bind(bind)))
}

pub(super) async fn bind_queue(
    session: &mut Session,
    exchange: &str,
    key: &str,
    queue: &str,
) -> Result<()> {
    let (exchange, routing_key, queue) = (exchange.into(), key.into(), queue.into());
    let bind = queue::Bind { exchange, routing_key, queue, ..Default::default() };
    session.call(AMQPClass::Queue(queue::AMQPMethod::Bind(bind))).await.map(drop)
}

pub(super) async fn queue(session: &mut Session, name: &str, arguments: FieldTable) -> Result<()> {
    let declare =
        queue::Declare { queue: name.into(), durable: true, arguments, ..Default::default() };
    session.call(AMQPClass::Queue(queue::AMQPMethod::Declare(declare))).await.map(drop)
}

/// A quorum queue that refuses a message when it is full, and so never drops one.
pub(super) async fn quorum_queue(
    session: &mut Session,
    name: &str,
    more: impl IntoIterator<Item = (&str, AMQPValue)>,
) -> Result<()> {
    let arguments = [("x-queue-type", text("quorum")), ("x-overflow", text("reject-publish"))];
    let arguments = table(arguments.into_iter().chain(more));
    queue(session, name, arguments).await
}

/// A queue that is consumed from. From 4.0 the broker drops a message after 20 deliveries unless it
/// is given another limit, and before that it refuses the -1 that stands for none.
pub(super) async fn task_queue(session: &mut Session, name: &str) -> Result<()> {
    quorum_queue(session, name, [("x-delivery-limit", number(i32::MAX as u64))]).await
}

/// How many messages wait in a queue. `None` if there is no such queue, which ends the session.
pub(super) async fn count(session: &mut Session, name: &str) -> Result<Option<u64>> {
    let ask = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
    match session.call(AMQPClass::Queue(queue::AMQPMethod::Declare(ask))).await {
        Ok(Event::Method(AMQPClass::Queue(queue::AMQPMethod::DeclareOk(found)))) => {
            Ok(Some(found.message_count.into()))
        }
        Ok(_) => Err(unexpected()),
        // A queue whose node is down has the same code.
        Err(error) => match Complaint::of(&error) {
            Some(Complaint { code: Complaint::NOT_FOUND, text }) if text.contains("no queue") => {
                Ok(None)
            }
            _ => Err(error),
        },
    }
}
