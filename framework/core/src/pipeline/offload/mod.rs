//! Stages that run on another group.
//!
//! On the channel's own loop a `Bridge` stands in their place. On the other loop they are the
//! pipeline of a second connection, whose bottom and top both lead back to the bridge. Each
//! crossing is a task, so each direction keeps its order.
//!
//! An error that no handler takes stops the reading at once. So when one leaves the offloaded
//! stages, their input waits until the bridge says that a later handler has taken it.

mod bridge;
mod landing;

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use bridge::Bridge;
use landing::{Landing, WayBack};

use super::{Command, Link, Pipeline, StageId};
use crate::channel::{Connection, Control, Core, Shared};
use crate::event_loop::{Key, Local};
use crate::sync::atomic::AtomicUsize;
use crate::{EventLoop, EventLoopGroup, Message, Receipt, buggify, sometimes};

const FULL_BACKLOG: usize = 256 << 10;

/// What the two loops share.
struct Lane {
    channel: Arc<Shared>,
    bridge: StageId,
    away: EventLoop,
    /// Set, and read, on the other loop.
    key: OnceLock<Key>,
    backlog: AtomicUsize,
    /// Reading pauses while more than this many bytes wait for the other loop, and resumes at half.
    full_at: usize,
    /// Whether the channel stops reading while its peer does not.
    throttles: bool,
}

/// What comes back to the bridge.
struct Returning<T> {
    bridge: StageId,
    cargo: T,
}

enum Falling<Out> {
    Write(Out, Receipt),
    Command(Command),
    Room,
}

impl<'a, In: Message, Out: Message> Pipeline<'a, In, Out> {
    /// Adds stages that run on a loop of `group`, so that slow or blocking handlers delay no I/O.
    /// Use a [`tasks_only`](crate::GroupBuilder::tasks_only) group.
    ///
    /// A channel keeps one loop of the group, and its events keep their order. Reading pauses while
    /// more than 256 KiB of messages wait there. Those stay there while an accepted channel's peer
    /// does not read, but are delivered even after a [`pause_reading`](super::Context::pause_reading).
    /// The stages can edit one another, but no edit reaches across, or removes them as a whole. One
    /// `offload` can follow another, but one inside another fails the channel.
    ///
    /// ```
    /// # use tickwire::{EventLoopGroup, Server, codec::Lines};
    /// # fn look_up(key: String) -> String { key }
    /// let workers = EventLoopGroup::new(2)?;
    /// let slow = EventLoopGroup::builder().name("slow").threads(8).tasks_only().build()?;
    /// let server = Server::builder(&workers).pipeline(move |p| {
    ///     p.codec(Lines::new(8192)).offload(&slow, |p| {
    ///         p.on_read(|ctx, key| {
    ///             ctx.send(look_up(key));
    ///             Ok(())
    ///         })
    ///     })
    /// });
    /// # Ok::<(), tickwire::Error>(())
    /// ```
    pub fn offload<NextIn: Send + 'static, NextOut: Message>(
        self,
        group: &EventLoopGroup,
        stages: impl FnOnce(Pipeline<'_, In, Out>) -> Pipeline<'_, NextIn, NextOut> + Send + 'static,
    ) -> Pipeline<'a, NextIn, NextOut> {
        assert!(
            self.core.principal().is_none(),
            "offloaded stages cannot offload again; put one `offload` after the other"
        );
        let (guard, bridge) = (self.core.closed_guard().clone(), self.core.new_stage_id());
        self.core.pin_stage(bridge);
        let (channel, away) = (guard.shared.clone(), group.next().clone());
        let (key, backlog) = Default::default();
        let throttles = self.core.is_accepted();
        let full_at =
            if buggify!("offloaded stages have a short backlog") { 100 } else { FULL_BACKLOG };
        let lane = Arc::new(Lane { channel, bridge, away, key, backlog, full_at, throttles });
        let far = lane.clone();
        let settle_in = move || {
            let local = Local::of_task();
            let started = local.add_driver(|key| {
                far.key.get_or_init(|| key);
                let mut core = Core::offloaded(local.clone(), key, guard);
                let chain = Link::build(&mut core, |pipeline| {
                    stages(pipeline).end.0 = Box::new(WayBack(far.clone(), PhantomData));
                })?;
                let bottom = Landing::<In, Out>::new(far.clone());
                Ok((Box::new(Connection::new(core, bottom, chain)) as _, ()))
            });
            if let Err(error) = started {
                far.channel.control(Control::Abort(Some(error)));
            }
        };
        let (settle_in, _group) = (Some(Box::new(settle_in) as _), group.clone());
        let next = Link::<NextIn, NextOut>::default();
        self.attach(Bridge { lane, settle_in, _group, full: false, closed_above: false, next })
    }
}

impl Lane {
    /// Has `task` run on the other loop. If that has gone, the channel cannot go on.
    fn cross(self: &Arc<Self>, core: &mut Core, task: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let lane = self.clone();
        if !self.away.inbox().push(move || task(&lane)) {
            sometimes!("the loop of offloaded stages ends before their channel");
            core.abort(Some(self.away.inbox().gone()));
        }
    }

    fn send<R: Send + 'static>(self: &Arc<Self>, core: &mut Core, request: R) {
        self.cross(core, |lane| drop(lane.deliver(request)));
    }

    /// On the other loop, offers `request` to the stages. Hands it back if they have gone.
    fn deliver<R: 'static>(&self, request: R) -> Option<R> {
        match self.key.get() {
            Some(&key) => Local::of_task().offer(key, request),
            None => Some(request),
        }
    }

    /// Sends `cargo` to the bridge. It counts as `weight` pending bytes until it gets there.
    fn give_back<T: Send + 'static>(&self, cargo: T, weight: usize, unclaimed: fn(T, &Shared)) {
        let (channel, returning) = (self.channel.clone(), Returning { bridge: self.bridge, cargo });
        self.channel.event_loop.inbox().push(move || {
            channel.arrived(weight);
            if let Some(returning) = channel.deliver(returning) {
                unclaimed(returning.cargo, &channel);
            }
        });
    }
}
