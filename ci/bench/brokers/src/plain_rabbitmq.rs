//! One quorum queue with no delay, through `amq-protocol` on a blocking socket.

use std::collections::BTreeSet;
use std::io::{BufReader, BufWriter, Read, Write};
use std::net::TcpStream;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, ProtocolVersion, gen_frame, parse_frame};
use amq_protocol::protocol::AMQPClass::{self, Basic, Channel, Confirm, Connection, Queue};
use amq_protocol::protocol::{BasicProperties, basic, channel, confirm, connection, queue};
use amq_protocol::types::{AMQPValue, FieldTable};

use crate::{BODY_BYTES, Contestant, IN_FLIGHT, Result};

pub struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    queue: String,
    published: u64,
    taken: u64,
}

impl Client {
    pub fn connect(address: &str, queue: String) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let input = BufReader::with_capacity(64 << 10, socket.try_clone()?);
        let output = BufWriter::with_capacity(64 << 10, socket);
        let mut client = Self { input, output, queue, published: 0, taken: 0 };
        client.send(AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()))?;
        client.receive()?;
        let (mechanism, response) = ("PLAIN".into(), "\0guest\0guest".into());
        client.call(
            0,
            Connection(connection::AMQPMethod::StartOk(connection::StartOk {
                mechanism,
                response,
                ..Default::default()
            })),
        )?;
        let tune = connection::TuneOk { channel_max: 1, frame_max: 128 << 10, heartbeat: 0 };
        client.send(AMQPFrame::Method(0, Connection(connection::AMQPMethod::TuneOk(tune))))?;
        client.call(
            0,
            Connection(connection::AMQPMethod::Open(connection::Open { virtual_host: "/".into() })),
        )?;
        client.call(1, Channel(channel::AMQPMethod::Open(channel::Open {})))?;
        client.call(1, Confirm(confirm::AMQPMethod::Select(Default::default())))?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        let declare = queue::Declare {
            queue: client.queue.as_str().into(),
            durable: true,
            arguments,
            ..Default::default()
        };
        client.call(1, Queue(queue::AMQPMethod::Declare(declare)))?;
        Ok(client)
    }

    fn call(&mut self, channel: u16, method: AMQPClass) -> Result {
        self.send(AMQPFrame::Method(channel, method))?;
        self.receive().map(drop)
    }

    fn send(&mut self, frame: AMQPFrame) -> Result {
        let bytes = gen_frame(&frame)(Vec::with_capacity(256).into())?.write;
        Ok(self.output.write_all(&bytes)?)
    }

    /// It flushes only when it would otherwise wait.
    fn receive(&mut self) -> Result<AMQPFrame> {
        if self.input.buffer().is_empty() {
            self.output.flush()?;
        }
        let mut bytes = vec![0; 7];
        self.input.read_exact(&mut bytes)?;
        bytes.resize(8 + u32::from_be_bytes(bytes[3..].try_into()?) as usize, 0);
        self.input.read_exact(&mut bytes[7..])?;
        Ok(parse_frame(&bytes[..]).map_err(|error| error.to_string())?.1)
    }
}

impl Contestant for Client {
    fn put(&mut self, count: u64, _: bool) -> Result {
        let (last, mut unconfirmed) = (self.published + count, BTreeSet::new());
        while self.published < last || !unconfirmed.is_empty() {
            while self.published < last && unconfirmed.len() < IN_FLIGHT as usize {
                self.published += 1;
                unconfirmed.insert(self.published);
                let publish = basic::Publish {
                    routing_key: self.queue.as_str().into(),
                    ..Default::default()
                };
                let (body_size, properties) =
                    (BODY_BYTES as u64, BasicProperties::default().with_delivery_mode(2));
                self.send(AMQPFrame::Method(1, Basic(basic::AMQPMethod::Publish(publish))))?;
                self.send(AMQPFrame::Header(
                    1,
                    AMQPContentHeader { class_id: 60, body_size, properties },
                ))?;
                self.send(AMQPFrame::Body(1, vec![b'a'; BODY_BYTES]))?;
            }
            let AMQPFrame::Method(_, Basic(basic::AMQPMethod::Ack(ack))) = self.receive()? else {
                return Err("a message was not confirmed".into());
            };
            unconfirmed
                .retain(|&tag| tag > ack.delivery_tag || (tag < ack.delivery_tag && !ack.multiple));
        }
        Ok(())
    }

    fn take(&mut self, count: u64) -> Result {
        if self.taken == 0 {
            let qos = basic::Qos { prefetch_count: IN_FLIGHT as u16, global: false };
            self.call(1, Basic(basic::AMQPMethod::Qos(qos)))?;
            let consume =
                basic::Consume { queue: self.queue.as_str().into(), ..Default::default() };
            self.call(1, Basic(basic::AMQPMethod::Consume(consume)))?;
        }
        let last = self.taken + count;
        while self.taken < last {
            let AMQPFrame::Body(_, body) = self.receive()? else { continue };
            assert_eq!(body.len(), BODY_BYTES);
            self.taken += 1;
            if self.input.buffer().is_empty() || self.taken == last {
                let ack = basic::Ack { delivery_tag: self.taken, multiple: true };
                self.send(AMQPFrame::Method(1, Basic(basic::AMQPMethod::Ack(ack))))?;
            }
        }
        Ok(self.output.flush()?)
    }
}
