//! Spreading calls over the members of a source.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::roster::{Roster, Seat};
use super::{Following, Member, Pick, Source, Update};
use crate::net::Address;
use crate::sync::Mutex;
use crate::time::Backoff;
use crate::{Error, ErrorKind, EventLoop, Promise, Result};

/// Follows a [`Source`], and picks its members in turn. It keeps a `T` for each, such as a pool.
///
/// A member whose call [failed](Pick::failed) is set aside. After a backoff it gets one call, and
/// is back in service if that succeeds. While every member is set aside they are picked anyway,
/// since a call that may fail is better than one that must. While the source is out of reach, its
/// last list stands. Handles can be cloned and sent anywhere; dropping the last stops it.
///
/// ```
/// use tickwire::discovery::{Balancer, Fixed};
///
/// let group = tickwire::EventLoopGroup::new(1)?;
/// let source = Fixed::new(["192.0.2.1:9090", "192.0.2.2:9090"]);
/// let balancer = Balancer::builder(group.next()).follow(source, |_address| ())?;
///
/// let first = balancer.pick()?;
/// let broken = first.address().clone();
/// first.failed(&tickwire::Error::other("connection refused"));
/// assert_ne!(balancer.pick()?.address(), &broken);
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Balancer<T = ()>(Arc<Owner<T>>);

/// The settings of a [`Balancer`]. [`follow`](Self::follow) comes last.
#[derive(Clone, Debug)]
#[must_use]
pub struct BalancerBuilder {
    home: EventLoop,
    backoff: Backoff,
}

struct Owner<T> {
    _following: Following,
    shared: Arc<Shared<T>>,
}

struct Shared<T> {
    settings: BalancerBuilder,
    /// Held through each change of members, so that picks need not wait for the user's closure.
    /// It is `None` once the balancer has been dropped.
    equip: Mutex<Option<Equip<T>>>,
    roster: Mutex<Roster<T>>,
}

type Equip<T> = Box<dyn FnMut(&Address) -> T + Send>;

impl Balancer {
    /// A balancer whose promises, and whose source's timers, belong to `event_loop`.
    pub fn builder(event_loop: &EventLoop) -> BalancerBuilder {
        let backoff = Backoff::exponential(Duration::from_millis(500), Duration::from_secs(30));
        BalancerBuilder { home: event_loop.clone(), backoff: backoff.jitter(0.2) }
    }
}

impl BalancerBuilder {
    /// How long a member is set aside after each failure in a row. By default that is 500 ms,
    /// doubling up to 30 s, less a jitter of up to a fifth. Once a backoff gives up, the member is
    /// only a last resort.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// Starts to follow `source`. `equip` makes the state of each member as it joins, on any
    /// thread, and must not block.
    pub fn follow<T: Send + Sync + 'static>(
        self,
        source: impl Source,
        equip: impl FnMut(&Address) -> T + Send + 'static,
    ) -> Result<Balancer<T>> {
        let equip = Mutex::new(Some(Box::new(equip) as _));
        let shared = Arc::new(Shared { settings: self, equip, roster: Mutex::new(Roster::new()) });
        let hearer = shared.clone();
        let observer = Box::new(move |update| hearer.hear(update));
        let _following = source.follow(&shared.settings.home, observer)?;
        Ok(Balancer(Arc::new(Owner { _following, shared })))
    }
}

impl<T: Send + Sync + 'static> Balancer<T> {
    /// The member whose turn it is. With none, it fails with `NotConnected`, and says why.
    pub fn pick(&self) -> Result<Pick<T>> {
        self.pick_except(&[])
    }

    /// As [`pick`](Self::pick), for a call that has been to `tried` already.
    pub fn pick_except(&self, tried: &[Address]) -> Result<Pick<T>> {
        self.0.shared.roster.lock().pick(tried)
    }

    /// The members, in order of address.
    pub fn members(&self) -> Vec<Arc<Member<T>>> {
        self.0.shared.roster.lock().members()
    }

    /// Whether the source's first list has arrived. It may have been empty.
    pub fn is_ready(&self) -> bool {
        self.0.shared.roster.lock().has_list
    }

    /// Succeeds once [`is_ready`](Self::is_ready). It fails at once if the source has
    /// [failed](Update::Failed), or else after `timeout`, with what is keeping the source.
    pub fn ready(&self, timeout: Duration) -> Promise<()> {
        let shared = self.0.shared.clone();
        let (completer, promise) = shared.settings.home.promise();
        let mut roster = shared.roster.lock();
        if roster.has_list || roster.has_failed {
            let failure = roster.trouble.clone().filter(|_| !roster.has_list);
            completer.complete(failure.map_or(Ok(()), Err));
            return promise;
        }
        completer.wait_among(&mut roster.waiters);
        drop(roster);
        promise.timeout(timeout).map_result(move |result| {
            result.map_err(|error| match error.kind() {
                ErrorKind::TimedOut => {
                    let error = error.context("waiting for the service's members");
                    shared.roster.lock().with_trouble(error)
                }
                _ => error,
            })
        })
    }
}

impl<T> Shared<T> {
    fn hear(&self, update: Update) {
        match update {
            Update::Members(addresses) => self.replace(addresses),
            Update::Unreachable(cause) => self.roster.lock().trouble = Some(cause),
            Update::Failed(cause) => {
                let mut roster = self.roster.lock();
                (roster.trouble, roster.has_failed) = (Some(cause.clone()), true);
                drop(roster);
                self.wake(&Err(cause));
            }
        }
    }

    fn replace(&self, mut addresses: Vec<Address>) {
        addresses.sort();
        addresses.dedup();
        let mut guard = self.equip.lock();
        let Some(equip) = guard.as_mut() else { return };
        let strangers = self.roster.lock().strangers(&addresses);
        let joiners = strangers.into_iter().map(|address| self.seat(equip(&address), address));
        let joiners = joiners.collect();
        let leavers = self.roster.lock().replace(&addresses, joiners);
        drop(guard);
        withdraw(leavers);
        self.wake(&Ok(()));
    }

    fn seat(&self, state: T, address: Address) -> Seat<T> {
        let (completer, withdrawn) = self.settings.home.promise();
        completer.commit();
        let (backoff, health) = (self.settings.backoff, Mutex::default());
        (Arc::new(Member { address, state, backoff, health, withdrawn }), completer)
    }

    fn wake(&self, result: &Result<()>) {
        let waiters = mem::take(&mut self.roster.lock().waiters);
        for waiter in waiters {
            waiter.complete(result.clone());
        }
    }
}

fn withdraw<T>(leavers: Vec<Seat<T>>) {
    for (_member, completer) in leavers {
        completer.succeed(());
    }
}

// The closure and the members are dropped here, and not on the source's thread: they may hold the
// last handle to a group, which must not be left to one of its own loops.
impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let _equip = self.shared.equip.lock().take();
        self.shared.wake(&Err(Error::new(ErrorKind::Closed, "the balancer has been dropped")));
        let leavers = self.shared.roster.lock().replace(&[], Vec::new());
        withdraw(leavers);
    }
}

impl<T> Clone for Balancer<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Balancer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Balancer").field(&self.0.shared.roster.lock().members()).finish()
    }
}
