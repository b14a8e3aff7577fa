//! Calling the script: its keys and arguments, its reply, and sending a call again.

use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::future::{sleep_until, timeout};
use tickwire::sync::atomic::{AtomicU64, Ordering};
use tickwire::time::Instant;
use tickwire::{Channel, Error, Result, buggify, random, sometimes};

use super::connection::{Request, printable, request, unexpected};
use super::resp::{Reply, Words};
use crate::Listed;
use crate::remote::{Link, PAUSE, closed};
use crate::task::from_millis;

const SOURCE: &str = include_str!("queue.lua");
const FORMAT: u32 = 1;
const KEYS: [&str; 7] = ["meta", "tasks", "waiting", "leased", "claims", "dead", "graves"];

/// How long the server remembers a call after its client must have given up.
const REMEMBERED: Duration = Duration::from_secs(600);

/// The errors of a server that has not run the script, and soon can.
const NOT_YET: [&str; 5] = ["LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN"];

/// Runs the script for one open store.
pub(super) struct Script {
    pub(super) link: Link<Request>,
    digest: String,
    /// Tells this store's calls from those of every other.
    session: u64,
    calls: AtomicU64,
}

/// Steps for one call.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) steps: Words,
    pub(super) step_count: usize,
    /// It only lists, so a second run does no harm, and its reply is too large to remember.
    pub(super) is_read: bool,
}

/// The reply to a call.
pub(super) struct Answers {
    /// That of the leases that it took.
    pub(super) token: u128,
    /// The time until a task is due, if any is pending.
    pub(super) next_due: Option<Duration>,
    pub(super) steps: Vec<Answer>,
}

/// The reply to a step.
#[derive(Default)]
pub(super) struct Answer {
    pub(super) outcome: Bytes,
    pub(super) tasks: Vec<Listed>,
}

/// Why a call has no reply.
enum Failure {
    Final(Error),
    /// It may have been applied.
    Lost(Error),
    /// It was not applied.
    Deferred(Error),
}

impl Script {
    pub(super) fn new(link: Link<Request>) -> Self {
        let digest = sha1_smol::Sha1::from(SOURCE).digest().to_string();
        Self { link, digest, session: random::u64(), calls: AtomicU64::new(0) }
    }

    /// Applies `batch` once to the queue whose keys begin with `base`, however often it must be
    /// sent. It tries until the deadline, while the call `is_wanted`. A queue's calls must not
    /// overlap.
    pub(super) async fn call(
        &self,
        base: &str,
        batch: &Batch,
        deadline: Instant,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Answers> {
        let number = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        let mut is_in_doubt = false;
        let failure = loop {
            let next_try = deadline.min(Instant::now() + PAUSE);
            let mode = match (batch.is_read, is_in_doubt) {
                (true, _) => "read",
                (false, true) => "again",
                (false, false) => "first",
            };
            let cause = match self.send(base, batch, number, mode).await {
                Ok(_) if !is_in_doubt && buggify!("a Redis reply is lost") => {
                    is_in_doubt = true;
                    continue;
                }
                Ok(answers) => return Ok(answers),
                Err(Failure::Final(error)) => break error.context(&self.link.endpoint),
                Err(Failure::Deferred(cause)) => cause,
                Err(Failure::Lost(cause)) => {
                    sometimes!("a Redis call is sent again");
                    is_in_doubt = true;
                    cause
                }
            };
            if self.link.is_closed() || !is_wanted() {
                break closed();
            }
            sleep_until(next_try).await;
            if Instant::now() >= deadline {
                break self.link.gave_up(&cause);
            }
        };
        match is_in_doubt && !batch.is_read {
            true => Err(failure.context("the outcome is unknown")),
            false => Err(failure),
        }
    }

    async fn send(
        &self,
        base: &str,
        batch: &Batch,
        number: u64,
        mode: &str,
    ) -> Result<Answers, Failure> {
        let channel = self.link.channel().await.map_err(Failure::Deferred)?;
        let (limit, token) =
            (self.link.endpoint.timeout, u128::from(self.session) << 64 | u128::from(number));
        let mut arguments = Words::default();
        arguments.number(KEYS.len() + 1);
        KEYS.iter().for_each(|key| _ = arguments.word(format!("{base}:{key}")));
        arguments.word(format!("{base}:call:{:016x}", self.session));
        arguments.word(base).number(number).word(mode).word(token_text(token));
        arguments.number((2 * limit + REMEMBERED).as_millis());

        let lose = |cause| {
            drop(channel.abort());
            Failure::Lost(cause)
        };
        let run = |verb: &str, script: &str| {
            let mut command = Words::of([verb, script]);
            timeout(limit, request(&channel, command.append(&arguments).append(&batch.steps)))
        };
        let mut reply = run("EVALSHA", &self.digest).await.flatten().map_err(lose)?;
        if matches!(&reply, Reply::Error(text) if text.starts_with(b"NOSCRIPT")) {
            reply = run("EVAL", SOURCE).await.flatten().map_err(lose)?;
        }
        match reply {
            Reply::Error(text) => Err(refusal(&channel, &printable(&text))),
            reply => parse(reply, batch.step_count, token).ok_or_else(|| lose(unexpected())),
        }
    }
}

pub(super) fn token_text(token: u128) -> String {
    format!("{token:032x}")
}

fn refusal(channel: &Channel<Request>, text: &str) -> Failure {
    let (code, rest) = text.split_once(' ').unwrap_or((text, ""));
    match code {
        "FORMAT" => Failure::Final(Error::other(format!(
            "the queue's keys have format {rest}, and this version reads only format {FORMAT}; \
             upgrade tickwire-delay"
        ))),
        "MOVED" | "ASK" => Failure::Final(Error::other(format!(
            "another node of the cluster has this queue ({text}), and redirects are not followed"
        ))),
        _ if NOT_YET.contains(&code) => Failure::Deferred(Error::other(text)),
        // After a failover the name leads to the new primary. Redis 6 puts other words first.
        _ if text.contains("READONLY") => {
            drop(channel.abort());
            Failure::Deferred(Error::other(text))
        }
        _ => Failure::Final(Error::other(text)),
    }
}

fn parse(reply: Reply, step_count: usize, token: u128) -> Option<Answers> {
    let Reply::Array(items) = reply else { return None };
    let (Reply::Integer(next_due), items) = items.split_first()? else { return None };
    let (outcomes, rows) = items.split_at_checked(step_count)?;
    let answer = |outcome: &Reply| match outcome {
        Reply::Bulk(outcome) => Some(Answer { outcome: outcome.clone(), tasks: Vec::new() }),
        _ => None,
    };
    let mut steps: Vec<_> = outcomes.iter().map(answer).collect::<Option<_>>()?;
    for row in rows.chunks(6) {
        use Reply::{Bulk, Integer};
        let [Integer(step), Bulk(id), Integer(due), Integer(attempts), Bulk(body), reason] = row
        else {
            return None;
        };
        steps.get_mut(usize::try_from(*step).ok()?)?.tasks.push(Listed {
            id: str::from_utf8(id).ok()?.into(),
            body: body.clone(),
            due: from_millis(u64::try_from(*due).ok()?),
            attempts: u32::try_from(*attempts).ok()?,
            reason: match reason {
                Bulk(reason) => Some(String::from_utf8_lossy(reason).into()),
                _ => None,
            },
        });
    }
    let next_due = u64::try_from(*next_due).ok().map(Duration::from_micros);
    Some(Answers { token, next_due, steps })
}
