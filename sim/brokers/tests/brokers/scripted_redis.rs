//! A host that logs clients in as a durable Redis does, and gives the script's calls set replies.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::{Channel, EventLoopGroup, Server};
use tickwire_delay::resp::{Reply, Resp};
use tickwire_sim::Sim;
use tickwire_suite::ms;

pub(crate) const URL: &str = "redis://:hunter2@redis";

/// The reply to a call with one step, whose verdict is yes.
pub(crate) const YES: &str = "*2\r\n:-1\r\n$1\r\ny\r\n";

#[derive(Clone)]
pub(crate) struct Redis(Arc<Mutex<State>>);

#[derive(Default)]
pub(crate) struct State {
    /// The replies to the next calls. A call that finds none gets none, nor does anything after it.
    pub(crate) replies: VecDeque<Bytes>,
    pub(crate) calls: Vec<Call>,
    /// When each login began.
    pub(crate) logins: Vec<Duration>,
    pub(crate) refuses_password: bool,
    pub(crate) is_volatile: bool,
    pub(crate) subscribers: Vec<Channel>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub(crate) at: Duration,
    pub(crate) verb: String,
    pub(crate) number: String,
    pub(crate) mode: String,
    /// Its steps, with spaces between the fields.
    pub(crate) steps: String,
}

impl Redis {
    pub(crate) fn start(sim: &Sim) -> Self {
        sim.exact(ms(1));
        let (sim, redis) = (*sim, Self(Arc::default()));
        let theirs = redis.clone();
        sim.host("redis", move || {
            let (group, redis) = (EventLoopGroup::new(1)?, theirs.clone());
            let server = Server::builder(&group).pipeline(move |p| {
                let (redis, mut is_stuck) = (redis.clone(), false);
                p.codec(Resp::default()).on_read(move |ctx, command| {
                    let (channel, now) = (ctx.channel(), sim.elapsed());
                    match (!is_stuck).then(|| redis.state().answer(words(command), channel, now)) {
                        Some(Some(reply)) => ctx.send(reply),
                        _ => is_stuck = true,
                    }
                    Ok(())
                })
            });
            server.bind("0.0.0.0:6379").wait()?.closed().wait()
        });
        tickwire::thread::sleep(ms(10));
        redis
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(crate) fn will_reply<T: Into<Bytes>>(&self, replies: impl IntoIterator<Item = T>) {
        self.state().replies.extend(replies.into_iter().map(Into::into));
    }

    pub(crate) fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state().calls)
    }
}

impl State {
    fn answer(&mut self, words: Vec<String>, channel: Channel, at: Duration) -> Option<Bytes> {
        let setting = |value: &str| format!("*2\r\n$1\r\nx\r\n${}\r\n{value}\r\n", value.len());
        let reply = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["AUTH", password] => {
                self.logins.push(at);
                if self.refuses_password {
                    format!("-ERR not {password}\r\n")
                } else {
                    "+OK\r\n".into()
                }
            }
            ["PING"] => "+PONG\r\n".into(),
            ["INFO", "replication"] => "$11\r\nrole:master\r\n".into(),
            ["CONFIG", "GET", "appendonly"] => setting(if self.is_volatile { "no" } else { "yes" }),
            ["CONFIG", "GET", "appendfsync"] => setting("always"),
            ["CONFIG", "GET", _] => setting("no"),
            ["SUBSCRIBE" | "UNSUBSCRIBE", _] => {
                self.subscribers.push(channel);
                "*3\r\n$9\r\nsubscribe\r\n$1\r\nx\r\n:1\r\n".into()
            }
            [verb @ ("EVAL" | "EVALSHA"), _, "8", ref rest @ ..] => {
                let [verb, number, mode] = [verb, rest[9], rest[10]].map(String::from);
                self.calls.push(Call { at, verb, number, mode, steps: rest[13..].join(" ") });
                return self.replies.pop_front();
            }
            ref other => panic!("the client sent {other:?}"),
        };
        Some(reply.into())
    }
}

fn words(command: Reply) -> Vec<String> {
    let Reply::Array(words) = command else { panic!("the client sent {command:?}") };
    let text = |word| match word {
        Reply::Bulk(word) => String::from_utf8_lossy(&word).into(),
        other => panic!("the client sent {other:?}"),
    };
    words.into_iter().map(text).collect()
}
