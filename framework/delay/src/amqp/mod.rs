//! The store on RabbitMQ.
//!
//! It publishes on one connection and consumes on another. A broker that is short of memory or disk
//! stops reading from publishers, and acks must still reach it, or it could never drain.

mod consumer;
mod declare;
mod feed;
mod frames;
mod holdings;
mod inspector;
mod ladder;
mod login;
mod message;
mod plugin;
mod publisher;
mod router;
mod session;
mod table;
mod topology;

use std::sync::Arc;
use std::time::Duration;

use amq_protocol::types::is_sendable_short_string;
use consumer::Post;
use inspector::Request;
use login::Login;
use message::Message;
use publisher::Parcel;
use session::Session;
use tickwire::bytes::Bytes;
use tickwire::{EventLoop, EventLoopGroup, Promise, Result};
use topology::{Errand, Names, Topology};

use crate::backend::{Backend, Claimed, QueueName, Settlement};
use crate::limits::invalid;
use crate::remote::{Call, Claim, Intake, Lanes, Link, Location, Secret, weight};
use crate::{Abilities, Cursor, Due, Page, Put, Refusal, Requeued, State, Stats, Task};

struct Rabbit {
    intake: Intake,
    shared: Arc<Shared>,
}

/// What the lanes need.
struct Shared {
    home: EventLoop,
    topology: Topology,
    publishing: Link<Bytes>,
    consuming: Link<Bytes>,
    publishers: Arc<Lanes<Parcel>>,
    consumers: Arc<Lanes<Post>>,
    inspectors: Arc<Lanes<Request>>,
}

pub(crate) fn open(group: &EventLoopGroup, url: &str) -> Promise<Box<dyn Backend>> {
    let home = group.next();
    let rabbit = Rabbit::new(group, home, url);
    let opened = home.spawn(async {
        let rabbit = rabbit?;
        let Shared { home, topology, publishing: link, .. } = &*rabbit.shared;
        link.open(home).await?;
        let declared = async { topology.declare_store(&mut Session::open(link).await?).await };
        declared
            .await
            .map_err(|error| error.context(format_args!("cannot open {}", link.endpoint)))?;
        Ok(Box::new(rabbit) as Box<dyn Backend>)
    });
    opened.map_result(Result::flatten)
}

impl Rabbit {
    fn new(group: &EventLoopGroup, home: &EventLoop, url: &str) -> Result<Self> {
        let mut location = Location::parse(url, "RabbitMQ", 5672)?;
        let topology = Topology::new(&mut location)?;
        location.finish()?;
        let Location { endpoint, user, password, path, .. } = location;
        if !is_sendable_short_string(&path) {
            return Err(invalid("a virtual host's name has at most 255 bytes, and no NUL"));
        }
        let default_password = if user.is_none() { "guest" } else { "" };
        let login = Arc::new(Login {
            user: user.unwrap_or_else(|| "guest".into()),
            password: password.unwrap_or_else(|| Secret(default_password.into())),
            virtual_host: if path.is_empty() { "/".into() } else { path.into() },
            patience: endpoint.patience(),
        });
        let link = || {
            let (settings, login) = (login.clone(), login.clone());
            Link::new(
                group,
                home,
                &endpoint,
                move |pipeline| settings.stages(pipeline),
                move |wire| {
                    let login = login.clone();
                    async move { login.run(wire).await }
                },
            )
        };
        let shared = Shared {
            home: home.clone(),
            topology,
            publishing: link(),
            consuming: link(),
            publishers: Lanes::new(home),
            consumers: Lanes::new(home),
            inspectors: Lanes::new(home),
        };
        Ok(Self { intake: Intake::new(home), shared: Arc::new(shared) })
    }

    /// Calls `start` with the broker's names for the queue, or fails the call if it can have none.
    fn named<T: Send + 'static>(
        &self,
        queue: &str,
        start: impl FnOnce(&Arc<Names>, Call<T>),
    ) -> impl FnOnce(Call<T>) {
        let names = self.shared.topology.names(queue);
        |call| match names {
            Ok(names) => start(&names, call),
            Err(error) => call.answer(Err(error)),
        }
    }

    fn consume<T: Send + 'static>(
        &self,
        queue: &QueueName,
        post: impl FnOnce(Call<T>) -> Post,
    ) -> impl FnOnce(Call<T>) {
        self.named(queue, |names, call| self.shared.consume(queue, names, post(call)))
    }

    fn inspect<T: Send + 'static>(
        &self,
        queue: &QueueName,
        request: impl FnOnce(Call<T>) -> Request,
    ) -> Promise<T> {
        let start = self.named(queue, |names, call| {
            let serve = |lane| inspector::serve(self.shared.clone(), names.clone(), lane);
            self.shared.inspectors.post(queue, request(call), serve);
        });
        self.intake.accept(0, start)
    }

    fn unsupported<T: Send + 'static>(&self, operation: &'static str) -> Promise<T> {
        self.intake
            .home
            .completed(Err(Refusal::Unsupported { store: "RabbitMQ", operation }.into()))
    }
}

impl Shared {
    fn publish(
        self: &Arc<Self>,
        queue: &QueueName,
        names: &Arc<Names>,
        messages: Vec<Message>,
        errand: Errand,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        let parcel = Parcel { messages, errand, done: Box::new(done) };
        self.publishers
            .post(queue, parcel, |lane| publisher::serve(self.clone(), names.clone(), lane));
    }

    fn consume(self: &Arc<Self>, queue: &QueueName, names: &Arc<Names>, post: Post) {
        self.consumers.post(queue, post, |lane| consumer::serve(self.clone(), names.clone(), lane));
    }
}

impl Backend for Rabbit {
    fn event_loop(&self) -> &EventLoop {
        &self.intake.home
    }

    fn abilities(&self) -> Abilities {
        Abilities { deduplicate: false, edit_pending: false, list_pending: false }
    }

    fn put_all(&self, queue: &QueueName, tasks: Vec<Task>) -> Promise<Vec<Put>> {
        let size = tasks.iter().map(weight).sum();
        let puts =
            tasks.iter().map(|task| Put { id: task.id.clone(), is_duplicate: false }).collect();
        let messages: Vec<_> = tasks.into_iter().map(Message::new).collect();
        let start = self.named(queue, |names, call| {
            if let Err(error) =
                messages.iter().try_for_each(|message| self.shared.topology.check(message))
            {
                return call.answer(Err(error));
            }
            let done = |result: Result<()>| call.answer(result.map(|()| puts));
            self.shared.publish(queue, names, messages, Errand::Put, done);
        });
        self.intake.accept(size, start)
    }

    fn claim(&self, queue: &QueueName, max: usize, lease: Duration) -> Promise<Vec<Claimed>> {
        self.intake
            .accept_claim(self.consume(queue, |call| Post::Claim(Claim { max, lease, call })))
    }

    fn renew(&self, queue: &QueueName, task: &Claimed, lease: Duration) -> Promise<()> {
        self.intake.accept_urgent(self.consume(queue, |call| Post::Renew {
            token: task.token,
            lease,
            call,
        }))
    }

    fn settle(&self, queue: &QueueName, task: &Claimed, how: Settlement) -> Promise<()> {
        self.intake.accept_urgent(self.consume(queue, |call| Post::Settle {
            token: task.token,
            how,
            call,
        }))
    }

    fn cancel(&self, _: &QueueName, _: &str) -> Promise<bool> {
        self.unsupported("cancel a task")
    }

    fn reschedule(&self, _: &QueueName, _: &str, _: Due) -> Promise<bool> {
        self.unsupported("reschedule a task")
    }

    fn list(
        &self,
        queue: &QueueName,
        state: State,
        after: Option<Cursor>,
        max: usize,
    ) -> Promise<Page> {
        let skip = after.map_or(Some(0), |cursor| str::from_utf8(&cursor.0).ok()?.parse().ok());
        match (state, skip) {
            (State::Waiting, _) => self.unsupported("list waiting tasks"),
            (State::Leased, _) => self.unsupported("list leased tasks"),
            (State::Dead, Some(skip)) => {
                self.inspect(queue, |call| Request::ListDead { skip, max, call })
            }
            (State::Dead, None) => {
                self.intake.home.completed(Err(invalid("the cursor is of another store")))
            }
        }
    }

    fn stats(&self, queue: &QueueName) -> Promise<Stats> {
        self.inspect(queue, Request::Stats)
    }

    fn requeue(&self, queue: &QueueName, id: Option<&str>) -> Promise<Requeued> {
        let swept = self.inspect(queue, |call| Request::Sweep {
            id: id.map(Into::into),
            requeues: true,
            call,
        });
        swept.map(|requeued| Requeued { requeued, blocked: 0 })
    }

    fn discard(&self, queue: &QueueName, id: Option<&str>) -> Promise<u64> {
        self.inspect(queue, |call| Request::Sweep { id: id.map(Into::into), requeues: false, call })
    }

    fn close(&self) -> Promise<()> {
        let shared = self.shared.clone();
        self.intake.close(async move {
            // The first two publish as they finish.
            shared.consumers.drain().await;
            shared.inspectors.drain().await;
            shared.publishers.drain().await;
            shared.consuming.close(login::log_out).await;
            shared.publishing.close(login::log_out).await;
        })
    }
}

impl Drop for Rabbit {
    fn drop(&mut self) {
        drop(self.close());
    }
}
