//! A set of open channels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::sync::Mutex;
use crate::{Channel, ChannelId, Error, EventLoop, ListenerId, Message, Promise, Result};

/// A set of channels, to write to or close together. A member leaves when it closes.
///
/// Members are visited in the order of their ids, and all get the group's broadcasts in the same
/// order, whichever threads made them. Each gets a clone of the message, so a payload in [`Bytes`]
/// or an `Arc` is shared and not copied. Handles can be cloned and sent anywhere; dropping them
/// closes no channel.
///
/// ```
/// # use tickwire::{ChannelGroup, Context, Handler, Result, bytes::Bytes};
/// struct Chat(ChannelGroup);
///
/// impl Handler for Chat {
///     type In = Bytes;
///     type Out = Bytes;
///
///     fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
///         self.0.add(ctx.channel());
///         Ok(())
///     }
///
///     fn read(&mut self, ctx: &mut Context<Self>, words: Bytes) -> Result<()> {
///         self.0.broadcast_where(words, |member| member.id() != ctx.id());
///         Ok(())
///     }
/// }
/// ```
pub struct ChannelGroup<T = Bytes>(Arc<Shared<T>>);

/// How an operation on a [`ChannelGroup`] went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupOutcome {
    /// For how many members it succeeded.
    pub succeeded: usize,
    /// The others, in order, each with its cause.
    pub failed: Vec<(ChannelId, Error)>,
}

struct Shared<T> {
    home: EventLoop,
    roll: Mutex<Roll<T>>,
    /// Held while a broadcast is queued. It is apart from the roll, so that none waits to join.
    turn: Mutex<()>,
}

struct Roll<T> {
    members: BTreeMap<ChannelId, Member<T>>,
    closed: bool,
}

/// Stops listening for the close when dropped, so a channel can pass through any number of groups.
struct Member<T> {
    channel: Channel<T>,
    listener: ListenerId,
}

impl<T: 'static> ChannelGroup<T> {
    /// An empty group, whose promises run their listeners on `event_loop`. Its members can be of
    /// any loop.
    pub fn new(event_loop: &EventLoop) -> Self {
        let roll = Mutex::new(Roll { members: BTreeMap::new(), closed: false });
        Self(Arc::new(Shared { home: event_loop.clone(), roll, turn: Mutex::new(()) }))
    }

    /// Adds a channel. False if it is a member already, or has closed; or if the group has been
    /// [closed](Self::close), which closes this channel too.
    pub fn add(&self, channel: Channel<T>) -> bool {
        let (id, closed, group) = (channel.id(), channel.closed(), Arc::downgrade(&self.0));
        let listener = closed.listen(move |_| _ = group.upgrade().map(|g| Self(g).remove(id)));
        let member = Member { channel, listener };
        let mut roll = self.0.roll.lock();
        if roll.closed {
            drop(roll);
            member.channel.close();
            return false;
        }
        // If it closes after this look, its listener waits for the lock.
        let joins = !closed.is_done() && !roll.members.contains_key(&id);
        if joins {
            roll.members.insert(id, member);
        }
        joins
    }

    /// Takes a member out, and leaves it open.
    pub fn remove(&self, id: ChannelId) -> Option<Channel<T>> {
        let member = self.0.roll.lock().members.remove(&id)?;
        Some(member.channel.clone())
    }

    /// The member with this id.
    pub fn get(&self, id: ChannelId) -> Option<Channel<T>> {
        Some(self.0.roll.lock().members.get(&id)?.channel.clone())
    }

    /// Its members at this moment, in order.
    pub fn channels(&self) -> Vec<Channel<T>> {
        self.0.roll.lock().members.values().map(|member| member.channel.clone()).collect()
    }

    /// How many members it has.
    pub fn len(&self) -> usize {
        self.0.roll.lock().members.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Closes every member as [`Channel::close`] does, and any channel that is added later, so that
    /// none slips through a shutdown. The promise succeeds once the present members have closed.
    pub fn close(&self) -> Promise<GroupOutcome> {
        self.0.roll.lock().closed = true;
        self.close_where(|_| true)
    }

    /// Closes the members that are `chosen`. The group stays open.
    pub fn close_where(&self, chosen: impl FnMut(&Channel<T>) -> bool) -> Promise<GroupOutcome> {
        self.gather(self.for_each(chosen, Channel::close))
    }

    fn for_each<R>(
        &self,
        chosen: impl FnMut(&Channel<T>) -> bool,
        act: impl Fn(&Channel<T>) -> R,
    ) -> Vec<(ChannelId, R)> {
        let mut members = self.channels();
        members.retain(chosen);
        let _turn = self.0.turn.lock();
        members.iter().map(|channel| (channel.id(), act(channel))).collect()
    }

    fn gather(&self, parts: Vec<(ChannelId, Promise<()>)>) -> Promise<GroupOutcome> {
        let parts = parts.into_iter().map(|(id, part)| part.map_result(move |end| Ok((id, end))));
        self.0.home.all(parts).map(GroupOutcome::of)
    }
}

impl<T: Message + Clone> ChannelGroup<T> {
    /// [`Channel::send`] to every member. The outcome lists those that refused at once: they are
    /// closing, or past their [`max_pending`](crate::ChannelLimits::max_pending).
    pub fn broadcast(&self, message: T) -> GroupOutcome {
        self.broadcast_where(message, |_| true)
    }

    /// As [`broadcast`](Self::broadcast), to the members that are `chosen`. With
    /// [`Channel::is_writable`], a slow member misses messages and stays connected.
    pub fn broadcast_where(
        &self,
        message: T,
        chosen: impl FnMut(&Channel<T>) -> bool,
    ) -> GroupOutcome {
        GroupOutcome::of(self.for_each(chosen, |channel| channel.send(message.clone())))
    }

    /// [`Channel::send_watched`] to every member. The promise succeeds once every write has
    /// finished, either way, so the slowest member sets its time.
    #[must_use = "failures show only in the promise; `broadcast` reports them to the handlers"]
    pub fn broadcast_watched(&self, message: T) -> Promise<GroupOutcome> {
        self.gather(self.for_each(|_| true, |channel| channel.send_watched(message.clone())))
    }
}

impl GroupOutcome {
    fn of(results: Vec<(ChannelId, Result<()>)>) -> Self {
        let total = results.len();
        let failure = |(id, result): (_, Result<()>)| Some((id, result.err()?));
        let failed: Vec<_> = results.into_iter().filter_map(failure).collect();
        Self { succeeded: total - failed.len(), failed }
    }
}

impl<T> Drop for Member<T> {
    fn drop(&mut self) {
        self.channel.closed().remove_listener(self.listener);
    }
}

impl<T> Clone for ChannelGroup<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: 'static> fmt::Debug for ChannelGroup<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelGroup").field("len", &self.len()).finish()
    }
}
