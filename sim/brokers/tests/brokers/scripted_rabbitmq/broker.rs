//! The scripted broker's state. It panics at whatever a real one would take as a client's fault.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::AMQPClass::{
    self, Basic, Channel, Confirm, Connection, Exchange, Queue,
};
use amq_protocol::protocol::{
    BasicProperties, basic, channel, confirm, connection, exchange, queue,
};
use amq_protocol::types::AMQPValue;

const FRAME_MAX: usize = 16 << 10;

/// A connection, and a channel of it.
type Place = (u64, u16);

#[derive(Default)]
pub(crate) struct Broker {
    /// Each declaration and publish, in words.
    pub(crate) log: Vec<String>,
    pub(crate) queues: BTreeMap<String, VecDeque<Message>>,
    /// An exchange, a key and a queue.
    pub(crate) bindings: BTreeSet<[String; 3]>,
    delayed: Vec<(Duration, basic::Publish, Message)>,
    channels: BTreeMap<Place, Session>,
    connections: u64,
    pub(super) now: Duration,
    pub(super) outbox: Vec<(u64, AMQPFrame)>,
    /// The times at which `wake` must be called.
    pub(super) alarms: Vec<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub(crate) properties: BasicProperties,
    pub(crate) body: Vec<u8>,
    pub(crate) redelivered: bool,
}

#[derive(Default)]
struct Session {
    /// How many messages it has published, once it has asked for confirms.
    published: Option<u64>,
    unfinished: Option<(basic::Publish, Message, usize)>,
    prefetch: u16,
    /// By tag: the queue and the prefetch.
    consumers: BTreeMap<String, (String, u16)>,
    delivered: u64,
    /// By delivery tag: the consumer, the queue and the message.
    unacked: BTreeMap<u64, (String, String, Message)>,
}

impl Broker {
    pub(super) fn connect(&mut self) -> u64 {
        self.connections += 1;
        self.connections
    }

    pub(super) fn disconnect(&mut self, connection: u64) {
        self.close(|place| place.0 == connection);
    }

    pub(super) fn restart(&mut self) {
        self.close(|_| true);
        self.alarms = self.delayed.iter().map(|(due, ..)| *due).collect();
    }

    pub(super) fn wake(&mut self, time: Duration) {
        let due: Vec<_> = self.delayed.extract_if(.., |(due, ..)| *due <= time).collect();
        due.into_iter().for_each(|(_, publish, message)| _ = self.route(&publish, message));
    }

    /// Sends a method of the connection's own to every client that has published.
    pub(crate) fn tell_publishers(&mut self, method: connection::AMQPMethod) {
        let publishers = self.channels.iter().filter(|(_, session)| session.published.is_some());
        for connection in BTreeSet::from_iter(publishers.map(|(place, _)| place.0)) {
            self.send((connection, 0), Connection(method.clone()));
        }
    }

    /// How many messages it has, anywhere.
    pub(crate) fn held(&self) -> usize {
        let unacked = self.channels.values().map(|session| session.unacked.len());
        self.delayed.len() + unacked.chain(self.queues.values().map(VecDeque::len)).sum::<usize>()
    }

    pub(super) fn receive(&mut self, connection: u64, frame: AMQPFrame) {
        let place = (connection, frame.channel_id());
        let unfinished =
            self.channels.get_mut(&place).and_then(|session| session.unfinished.as_mut());
        match (frame, unfinished) {
            (AMQPFrame::ProtocolHeader(_), _) => {
                let start =
                    connection::Start { mechanisms: "AMQPLAIN PLAIN".into(), ..Default::default() };
                self.send(place, Connection(connection::AMQPMethod::Start(start)));
            }
            (AMQPFrame::Heartbeat, _) => self.outbox.push((connection, AMQPFrame::Heartbeat)),
            (AMQPFrame::Method(_, method), _) => {
                self.answer(place, method).into_iter().for_each(|reply| self.send(place, reply));
            }
            (AMQPFrame::Header(_, header), Some((_, message, size))) => {
                (message.properties, *size) = (header.properties, header.body_size as usize);
            }
            (AMQPFrame::Body(_, part), Some((_, message, _))) => {
                assert!(part.len() + 8 <= FRAME_MAX, "a frame is larger than was agreed");
                message.body.extend(part);
            }
            // What follows a frame that the test took for itself.
            _ => {}
        }
        let Some(session) = self.channels.get_mut(&place) else { return };
        if let Some((publish, message, _)) =
            session.unfinished.take_if(|(_, message, size)| message.body.len() == *size)
        {
            let count = session.published.as_mut().expect("a publisher asks for confirms");
            *count += 1;
            let ack = basic::Ack { delivery_tag: *count, multiple: false };
            self.publish(place, publish, message);
            self.send(place, Basic(basic::AMQPMethod::Ack(ack)));
        }
    }

    fn answer(&mut self, place: Place, method: AMQPClass) -> Option<AMQPClass> {
        use connection::AMQPMethod::{Close, CloseOk, Open, OpenOk, StartOk, Tune};
        Some(match method {
            Connection(StartOk(start)) => {
                assert_eq!(start.response.as_bytes(), b"\0me\0hunter2");
                Connection(Tune(connection::Tune {
                    channel_max: 64,
                    frame_max: FRAME_MAX as u32,
                    heartbeat: 60,
                }))
            }
            Connection(Open(_)) => Connection(OpenOk(connection::OpenOk {})),
            Connection(Close(_)) => Connection(CloseOk(connection::CloseOk {})),
            Channel(channel::AMQPMethod::Open(_)) => {
                assert!(
                    self.channels.insert(place, Session::default()).is_none(),
                    "it is open already"
                );
                Channel(channel::AMQPMethod::OpenOk(channel::OpenOk {}))
            }
            Channel(channel::AMQPMethod::Close(_)) => {
                self.close(|other| *other == place);
                Channel(channel::AMQPMethod::CloseOk(channel::CloseOk {}))
            }
            Channel(channel::AMQPMethod::CloseOk(_)) => {
                self.close(|other| *other == place);
                return None;
            }
            Confirm(_) => {
                self.channels.get_mut(&place).unwrap().published = Some(0);
                Confirm(confirm::AMQPMethod::SelectOk(confirm::SelectOk {}))
            }
            Exchange(exchange::AMQPMethod::Declare(it)) => {
                assert!(it.durable && it.kind.as_str() == "x-delayed-message");
                let routing = it.arguments.inner()["x-delayed-type"].as_long_string().unwrap();
                self.log.push(format!("exchange {}, {routing}", it.exchange));
                Exchange(exchange::AMQPMethod::DeclareOk(exchange::DeclareOk {}))
            }
            Queue(method) => self.declare(method),
            Basic(method) => Basic(self.basic(place, method)?),
            _ => return None,
        })
    }

    fn declare(&mut self, method: queue::AMQPMethod) -> AMQPClass {
        match method {
            queue::AMQPMethod::Declare(it)
                if it.passive && !self.queues.contains_key(it.queue.as_str()) =>
            {
                let reply_text = "NOT_FOUND - no queue of that name".into();
                Channel(channel::AMQPMethod::Close(channel::Close {
                    reply_code: 404,
                    reply_text,
                    ..Default::default()
                }))
            }
            queue::AMQPMethod::Declare(it) => {
                if !it.passive {
                    assert!(it.durable);
                    self.log.push(format!(
                        "queue {}, {} arguments",
                        it.queue,
                        it.arguments.inner().len()
                    ));
                }
                let message_count = self.queues.entry(it.queue.into()).or_default().len() as u32;
                Queue(queue::AMQPMethod::DeclareOk(queue::DeclareOk {
                    message_count,
                    ..Default::default()
                }))
            }
            queue::AMQPMethod::Bind(it) => {
                self.log
                    .push(format!("bind {} to {} by {}", it.queue, it.exchange, it.routing_key));
                self.bindings.insert([it.exchange, it.routing_key, it.queue].map(String::from));
                Queue(queue::AMQPMethod::BindOk(queue::BindOk {}))
            }
            other => panic!("the client sent {other:?}"),
        }
    }

    fn basic(&mut self, place: Place, method: basic::AMQPMethod) -> Option<basic::AMQPMethod> {
        use basic::AMQPMethod::*;
        let session = self.channels.get_mut(&place).expect("the channel is open");
        match method {
            Publish(publish) => {
                session.unfinished = Some((publish, Message::default(), usize::MAX))
            }
            Qos(qos) => {
                session.prefetch = qos.prefetch_count;
                return Some(QosOk(basic::QosOk {}));
            }
            Consume(it) => {
                assert!(!it.no_ack && session.prefetch > 0);
                session
                    .consumers
                    .insert(it.consumer_tag.to_string(), (it.queue.into(), session.prefetch));
                return Some(ConsumeOk(basic::ConsumeOk { consumer_tag: it.consumer_tag }));
            }
            Cancel(it) => {
                session.consumers.remove(it.consumer_tag.as_str());
                return Some(CancelOk(basic::CancelOk { consumer_tag: it.consumer_tag }));
            }
            Get(it) if self.queues[it.queue.as_str()].is_empty() => {
                return Some(GetEmpty(basic::GetEmpty {}));
            }
            Get(it) => self.hand_over(place, None, it.queue.as_str()),
            Ack(it) => self.settle(place, it.delivery_tag, it.multiple, false),
            Reject(it) => self.settle(place, it.delivery_tag, false, it.requeue),
            Nack(it) => self.settle(place, it.delivery_tag, it.multiple, it.requeue),
            other => panic!("the client sent {other:?}"),
        }
        None
    }

    fn publish(&mut self, place: Place, publish: basic::Publish, mut message: Message) {
        assert_eq!(*message.properties.delivery_mode(), Some(2), "a message is not persistent");
        let mut headers = message.properties.headers().clone().unwrap_or_default();
        let delay = headers.inner().get("x-delay").map(|delay| delay.as_long_long_int().unwrap());
        self.log.push(format!(
            "publish to {:?} by {}, x-delay {delay:?}",
            publish.exchange.as_str(),
            publish.routing_key
        ));
        let is_routed = match delay.filter(|delay| (1..=u32::MAX.into()).contains(delay)) {
            Some(delay) => {
                headers.insert("x-delay".into(), AMQPValue::LongLongInt(-delay));
                let due = self.now + Duration::from_millis(delay as u64);
                message.properties = message.properties.with_headers(headers);
                self.delayed.push((due, publish.clone(), message.clone()));
                self.alarms.push(due);
                false
            }
            None => self.route(&publish, message.clone()),
        };
        if publish.mandatory && !is_routed {
            self.send_message(place, basic::AMQPMethod::Return(Default::default()), message);
        }
    }

    fn route(&mut self, publish: &basic::Publish, message: Message) -> bool {
        let (exchange, key) = (publish.exchange.as_str(), publish.routing_key.as_str());
        let is_target = |queue: &String| match exchange {
            "" => queue == key,
            _ => self.bindings.contains(&[exchange, key, queue].map(String::from)),
        };
        let targets = self.queues.iter_mut().filter(|(queue, _)| is_target(queue));
        targets.map(|(_, messages)| messages.push_back(message.clone())).count() > 0
    }

    fn settle(&mut self, place: Place, tag: u64, multiple: bool, requeues: bool) {
        let unacked = &mut self.channels.get_mut(&place).unwrap().unacked;
        assert!(unacked.contains_key(&tag) || (multiple && tag == 0), "unknown delivery tag {tag}");
        let is_meant = |other: &u64| *other == tag || (multiple && (tag == 0 || *other < tag));
        let settled: Vec<_> = unacked.extract_if(.., |other, _| is_meant(other)).collect();
        for (_, (_, queue, message)) in settled.into_iter().rev().filter(|_| requeues) {
            self.queues
                .entry(queue)
                .or_default()
                .push_front(Message { redelivered: true, ..message });
        }
    }

    fn close(&mut self, is_closed: impl Fn(&Place) -> bool) {
        for place in Vec::from_iter(self.channels.keys().copied().filter(is_closed)) {
            self.settle(place, 0, true, true);
            self.channels.remove(&place);
        }
    }

    /// Gives consumers what their prefetch allows.
    pub(super) fn deliver(&mut self) {
        while let Some((place, tag, queue)) = self.channels.iter().find_map(|(&place, session)| {
            let (tag, (queue, _)) = session.consumers.iter().find(|(tag, (queue, prefetch))| {
                let unacked = || session.unacked.values().filter(|it| it.0 == **tag).count();
                self.queues.get(queue).is_some_and(|it| !it.is_empty())
                    && unacked() < usize::from(*prefetch)
            })?;
            Some((place, tag.clone(), queue.clone()))
        }) {
            self.hand_over(place, Some(tag), &queue);
        }
    }

    fn hand_over(&mut self, place: Place, consumer: Option<String>, queue: &str) {
        let message = self.queues.get_mut(queue).unwrap().pop_front().unwrap();
        let session = self.channels.get_mut(&place).unwrap();
        session.delivered += 1;
        let (delivery_tag, redelivered) = (session.delivered, message.redelivered);
        session.unacked.insert(
            delivery_tag,
            (consumer.clone().unwrap_or_default(), queue.into(), message.clone()),
        );
        let method = match consumer.map(Into::into) {
            Some(consumer_tag) => basic::AMQPMethod::Deliver(basic::Deliver {
                consumer_tag,
                delivery_tag,
                redelivered,
                ..Default::default()
            }),
            None => basic::AMQPMethod::GetOk(basic::GetOk {
                delivery_tag,
                redelivered,
                ..Default::default()
            }),
        };
        self.send_message(place, method, message);
    }

    fn send(&mut self, (connection, channel): Place, method: AMQPClass) {
        self.outbox.push((connection, AMQPFrame::Method(channel, method)));
    }

    fn send_message(
        &mut self,
        place: Place,
        method: basic::AMQPMethod,
        Message { properties, body, .. }: Message,
    ) {
        self.send(place, Basic(method));
        let header = AMQPContentHeader { class_id: 60, body_size: body.len() as u64, properties };
        let parts = body.chunks(FRAME_MAX - 8).map(|part| AMQPFrame::Body(place.1, part.into()));
        let frames = [AMQPFrame::Header(place.1, header)].into_iter().chain(parts);
        self.outbox.extend(frames.map(|frame| (place.0, frame)));
    }
}
