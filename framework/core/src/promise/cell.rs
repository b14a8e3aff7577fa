//! The state that a promise's handles share.
//!
//! Nothing is called or dropped under the lock but the value's `clone`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::task::Waker;

use super::cancel::{Hook, Standing};
use super::notify::Notification;
use crate::inbox::Inbox;
use crate::sync::{Mutex, MutexGuard};
use crate::{Error, ErrorKind, Result};

pub(super) type Listener<T> = Box<dyn FnOnce(Result<T>) + Send>;

/// Orders listeners, and names them and wakers.
pub(super) type Ticket = NonZeroU64;

pub(super) struct Cell<T> {
    pub(super) home: Arc<Inbox>,
    state: Mutex<State<T>>,
}

struct State<T> {
    phase: Phase<T>,
    /// Set once the value has several readers. Until then its one reader takes it.
    copy: Option<fn(&T) -> T>,
    /// The listener with the first ticket. Most promises have no other, and need no crowd.
    first: Option<Listener<T>>,
    crowd: Option<Box<Crowd<T>>>,
    first_ticket_issued: bool,
    /// Whether a [`Notification`] is out. There is never a second, which keeps listeners in order.
    notifying: bool,
}

enum Phase<T> {
    Cancellable(Option<Hook>),
    Committed,
    Done(Result<T>),
    Taken,
}

struct Crowd<T> {
    listeners: BTreeMap<Ticket, Listener<T>>,
    wakers: BTreeMap<Ticket, Waker>,
    last_ticket: Ticket,
}

impl<T> Cell<T> {
    #[inline]
    pub(super) fn new(home: Arc<Inbox>) -> Self {
        let state = State {
            phase: Phase::Cancellable(None),
            copy: None,
            first: None,
            crowd: None,
            first_ticket_issued: false,
            notifying: false,
        };
        Self { home, state: Mutex::new(state) }
    }

    pub(super) fn share(&self, copy: fn(&T) -> T) {
        self.state.lock().copy = Some(copy);
    }

    /// The result without its value.
    pub(super) fn status(&self) -> Option<Result<()>> {
        match &self.state.lock().phase {
            Phase::Cancellable(_) | Phase::Committed => None,
            Phase::Done(Ok(_)) | Phase::Taken => Some(Ok(())),
            Phase::Done(Err(error)) => Some(Err(error.clone())),
        }
    }

    pub(super) fn peek(&self) -> Option<Result<T>>
    where
        T: Clone,
    {
        let mut state = self.state.lock();
        state.copy = Some(T::clone);
        state.read()
    }

    /// The result; or else files `waker` under `ticket`, in place of the one before.
    pub(super) fn poll(&self, ticket: &mut Option<Ticket>, waker: &Waker) -> Option<Result<T>> {
        let mut state = self.state.lock();
        if let Some(result) = state.read() {
            *ticket = None;
            return Some(result);
        }
        let crowd = state.crowd();
        let ticket = *ticket.get_or_insert_with(|| crowd.issue());
        let _replaced = crowd.wakers.insert(ticket, waker.clone());
        drop(state);
        None
    }

    #[inline]
    pub(super) fn remove_waker(&self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            let _waker = self.state.lock().crowd().wakers.remove(&ticket);
        }
    }

    pub(super) fn remove_listener(&self, ticket: Ticket) -> bool {
        let mut state = self.state.lock();
        let listener = match ticket {
            Ticket::MIN => state.first.take(),
            _ => state.crowd().listeners.remove(&ticket),
        };
        drop(state);
        listener.is_some()
    }

    /// The oldest listener with its result, and whether others are left. With none left to run,
    /// or none left after this one and `release` set, the notification is over.
    #[inline]
    pub(super) fn next_listener(&self, release: bool) -> Option<(Listener<T>, Result<T>, bool)> {
        let mut state = self.state.lock();
        let first = state.first.take();
        let listener = first.or_else(|| Some(state.crowd.as_mut()?.listeners.pop_first()?.1));
        let more = listener.is_some() && (!release || state.has_listeners());
        state.notifying = more;
        Some((listener?, state.read()?, more))
    }

    /// Ends the time in which the promise can be cancelled. False if it is done already.
    pub(super) fn commit(&self) -> bool {
        self.replace_pending(Phase::Committed).is_ok()
    }

    /// Sets what a cancellation calls. Hands the hook back if the promise is done already.
    pub(super) fn set_hook(&self, hook: Hook) -> Result<(), Option<Hook>> {
        self.replace_pending(Phase::Cancellable(Some(hook))).map_err(Phase::into_hook)
    }

    fn replace_pending(&self, phase: Phase<T>) -> Result<(), Phase<T>> {
        let mut state = self.state.lock();
        let _previous = match state.phase {
            Phase::Cancellable(_) => std::mem::replace(&mut state.phase, phase),
            Phase::Committed => phase,
            Phase::Done(_) | Phase::Taken => return Err(phase),
        };
        drop(state);
        Ok(())
    }
}

impl<T: Send + 'static> Cell<T> {
    #[inline]
    pub(super) fn add_listener(
        self: &Arc<Self>,
        listener: Listener<T>,
        copy: Option<fn(&T) -> T>,
    ) -> Ticket {
        let mut state = self.state.lock();
        state.copy = state.copy.or(copy);
        let mut ticket = Ticket::MIN;
        if std::mem::replace(&mut state.first_ticket_issued, true) {
            let crowd = state.crowd();
            ticket = crowd.issue();
            crowd.listeners.insert(ticket, listener);
        } else {
            state.first = Some(listener);
        }
        if !state.is_pending() && !std::mem::replace(&mut state.notifying, true) {
            drop(state);
            Notification::send(self);
        }
        ticket
    }

    /// Sets the result, unless there is one.
    #[inline]
    pub(super) fn complete(self: &Arc<Self>, result: Result<T>) -> bool {
        let state = self.state.lock();
        let pending = state.is_pending();
        if pending {
            self.finish(state, result);
        }
        pending
    }

    /// Says how a cancellation would fare, and with `act` carries it out.
    pub(super) fn try_cancel(self: &Arc<Self>, act: bool) -> Standing {
        let state = self.state.lock();
        match &state.phase {
            Phase::Cancellable(Some(Hook::Upstream(source))) => Standing::Ask(source.clone()),
            Phase::Cancellable(_) => {
                if act && let Some(hook) = self.finish(state, Err(super::cancel::error())) {
                    hook.call(&self.home);
                }
                Standing::Withdrawable
            }
            _ => Standing::TooLate,
        }
    }

    #[inline]
    fn finish(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State<T>>,
        result: Result<T>,
    ) -> Option<Hook> {
        let previous = std::mem::replace(&mut state.phase, Phase::Done(result));
        let wakers = state.crowd.as_mut().map(|crowd| std::mem::take(&mut crowd.wakers));
        let notify = state.has_listeners();
        state.notifying = notify;
        drop(state);
        // A waiter on another thread can see the result by now, and get a task in ahead of these.
        if notify {
            Notification::send(self);
        }
        if let Some(wakers) = wakers {
            wakers.into_values().for_each(Waker::wake);
        }
        previous.into_hook()
    }
}

impl<T> State<T> {
    fn is_pending(&self) -> bool {
        matches!(self.phase, Phase::Cancellable(_) | Phase::Committed)
    }

    fn has_listeners(&self) -> bool {
        self.first.is_some() || self.crowd.as_ref().is_some_and(|crowd| !crowd.listeners.is_empty())
    }

    fn crowd(&mut self) -> &mut Crowd<T> {
        self.crowd.get_or_insert_with(|| {
            let (listeners, wakers) = Default::default();
            Box::new(Crowd { listeners, wakers, last_ticket: Ticket::MIN })
        })
    }

    #[inline]
    fn read(&mut self) -> Option<Result<T>> {
        match (&self.phase, self.copy) {
            (Phase::Cancellable(_) | Phase::Committed, _) => None,
            (Phase::Done(Err(error)), _) => Some(Err(error.clone())),
            (Phase::Done(Ok(value)), Some(copy)) => Some(Ok(copy(value))),
            _ => Some(match std::mem::replace(&mut self.phase, Phase::Taken) {
                Phase::Done(result) => result,
                _ => Err(Error::new(ErrorKind::InvalidInput, "the promise's value has been taken")),
            }),
        }
    }
}

impl<T> Phase<T> {
    fn into_hook(self) -> Option<Hook> {
        match self {
            Self::Cancellable(hook) => hook,
            _ => None,
        }
    }
}

impl<T> Crowd<T> {
    fn issue(&mut self) -> Ticket {
        self.last_ticket = self.last_ticket.saturating_add(1);
        self.last_ticket
    }
}
