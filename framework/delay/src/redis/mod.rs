//! The store on Redis. `queue.lua` makes every change, by the server's clock.

mod backlog;
mod connection;
mod hints;
mod lane;
pub mod resp;
mod script;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use connection::{Login, Request};
use lane::Post;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use resp::Reply;
use script::Script;
use steps::{Step, Sweep};
use tickwire::{EventLoop, EventLoopGroup, Promise, Result};

use crate::backend::{Backend, Claimed, QueueName, Settlement};
use crate::limits::invalid;
use crate::remote::{Claim, Intake, Lanes, Link, Location, weight};
use crate::{Abilities, Cursor, Due, Page, Put, Requeued, State, Stats, Task};

struct Redis {
    intake: Intake,
    shared: Arc<Shared>,
}

/// What the lanes need.
struct Shared {
    keys: Keys,
    script: Script,
    hints: Link<Request>,
    lanes: Arc<Lanes<Post>>,
    /// The longest time between two looks for due tasks.
    poll: Duration,
}

/// Names keys `PREFIX:{QUEUE}:KEY`. The braces keep a queue in one hash slot.
#[derive(Clone)]
struct Keys {
    prefix: String,
}

pub(crate) fn open(group: &EventLoopGroup, url: &str) -> Promise<Box<dyn Backend>> {
    let home = group.next();
    let redis = Redis::new(group, home, url);
    let opened = home.spawn(async {
        let redis = redis?;
        redis.shared.script.link.open(&redis.intake.home).await?;
        Ok(Box::new(redis) as Box<dyn Backend>)
    });
    opened.map_result(Result::flatten)
}

impl Redis {
    fn new(group: &EventLoopGroup, home: &EventLoop, url: &str) -> Result<Self> {
        let mut location = Location::parse(url, "Redis", 6379)?;
        let checks_durability =
            location.choice("durability", &["checked", "unchecked"])? == "checked";
        let poll = location.duration("poll", Duration::from_secs(5))?;
        location.finish()?;
        let Location { endpoint, user, password, path, prefix, .. } = location;
        let database = if path.is_empty() { Ok(0) } else { path.parse() };
        let database =
            database.map_err(|_| invalid("the path of a Redis URL is a database number"))?;
        let login = Arc::new(Login { user, password, database, checks_durability });
        let (keys, lanes, patience) = (Keys { prefix }, Lanes::new(home), endpoint.patience());

        let link = || {
            let (login, keys, lanes) = (login.clone(), keys.clone(), lanes.clone());
            Link::new(
                group,
                home,
                &endpoint,
                move |pipeline| {
                    let (keys, lanes) = (keys.clone(), lanes.clone());
                    connection::stages(pipeline, patience).on_read(move |_, message| {
                        if let Reply::Array(parts) = message
                            && let Some(Reply::Bulk(base)) = parts.get(1)
                        {
                            hints::pass_on(&lanes, &keys, base);
                        }
                        Ok(())
                    })
                },
                move |channel| {
                    let login = login.clone();
                    async move { login.run(&channel).await }
                },
            )
        };
        let (script, hints) = (Script::new(link()), link());
        let shared = Arc::new(Shared { keys, script, hints, lanes, poll });
        Ok(Self { intake: Intake::new(home), shared })
    }

    fn post(&self, queue: &QueueName, post: Post) {
        self.shared.lanes.post(queue, post, |lane| lane::serve(self.shared.clone(), lane));
    }

    fn step(&self, queue: &QueueName, step: Step) {
        self.post(queue, Post::Step(step));
    }
}

impl Backend for Redis {
    fn event_loop(&self) -> &EventLoop {
        &self.intake.home
    }

    fn abilities(&self) -> Abilities {
        Abilities::ALL
    }

    fn put_all(&self, queue: &QueueName, tasks: Vec<Task>) -> Promise<Vec<Put>> {
        let size = tasks.iter().map(weight).sum();
        let puts = Vec::with_capacity(tasks.len());
        self.intake
            .accept(size, |call| self.step(queue, Step::put_all(tasks.into_iter(), puts, call)))
    }

    fn put(&self, queue: &QueueName, task: Task) -> Promise<Put> {
        self.intake.accept(weight(&task), |call| self.step(queue, Step::put(task, call)))
    }

    fn claim(&self, queue: &QueueName, max: usize, lease: Duration) -> Promise<Vec<Claimed>> {
        self.intake.accept_claim(|call| self.post(queue, Post::Claim(Claim { max, lease, call })))
    }

    fn renew(&self, queue: &QueueName, task: &Claimed, lease: Duration) -> Promise<()> {
        self.intake.accept_urgent(|call| self.step(queue, Step::renew(task, lease, call)))
    }

    fn settle(&self, queue: &QueueName, task: &Claimed, how: Settlement) -> Promise<()> {
        self.intake.accept_urgent(|call| self.step(queue, Step::settle(task, &how, call)))
    }

    fn cancel(&self, queue: &QueueName, id: &str) -> Promise<bool> {
        self.intake.accept(0, |call| self.step(queue, Step::cancel(id, call)))
    }

    fn reschedule(&self, queue: &QueueName, id: &str, due: Due) -> Promise<bool> {
        self.intake.accept(0, |call| self.step(queue, Step::reschedule(id, due, call)))
    }

    fn list(
        &self,
        queue: &QueueName,
        state: State,
        after: Option<Cursor>,
        max: usize,
    ) -> Promise<Page> {
        self.intake.accept(0, |call| self.step(queue, Step::list(state, after, max, call)))
    }

    fn stats(&self, queue: &QueueName) -> Promise<Stats> {
        self.intake.accept(0, |call| self.step(queue, Step::stats(call)))
    }

    fn requeue(&self, queue: &QueueName, id: Option<&str>) -> Promise<Requeued> {
        self.intake.accept(0, |call| self.step(queue, Sweep::new("requeue", id).step(call)))
    }

    fn discard(&self, queue: &QueueName, id: Option<&str>) -> Promise<u64> {
        let swept =
            self.intake.accept(0, |call| self.step(queue, Sweep::new("discard", id).step(call)));
        swept.map(|counts: Requeued| counts.requeued)
    }

    fn close(&self) -> Promise<()> {
        let shared = self.shared.clone();
        self.intake.close(async move {
            shared.lanes.drain().await;
            shared.hints.close(|_| async {}).await;
            shared.script.link.close(|_| async {}).await;
        })
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        drop(self.close());
    }
}

impl Keys {
    fn base(&self, queue: &str) -> String {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}').add(b' ');
        format!("{}:{{{}}}", self.prefix, utf8_percent_encode(queue, ESCAPED))
    }

    /// The queue whose [`base`](Self::base) this is.
    fn queue(&self, base: &[u8]) -> Option<String> {
        let tag =
            base.strip_prefix(self.prefix.as_bytes())?.strip_prefix(b":{")?.strip_suffix(b"}")?;
        Some(percent_decode(tag).decode_utf8().ok()?.into())
    }
}
