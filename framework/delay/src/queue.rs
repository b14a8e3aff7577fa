//! A named queue in a store.

use std::fmt;
use std::time::Duration;

use tickwire::{ErrorKind, Promise, Result};

use crate::backend::{Backend, QueueName};
use crate::limits::{check_batch, check_lease, check_name};
use crate::{Cursor, Delivery, Due, Page, Put, Requeued, State, Stats, Store, Task, WorkerBuilder};

/// A named queue of delayed tasks. It can be cloned and sent anywhere, and keeps its store open.
///
/// No call blocks. Each gives a [`Promise`], to wait for, listen to or await. A promise of a change
/// succeeds only once the change is durable. If it fails with anything but a refusal or invalid
/// input, the change may have been made all the same.
///
/// A task is *pending* while it waits or is leased.
#[derive(Clone)]
pub struct Queue {
    pub(crate) store: Store,
    pub(crate) name: QueueName,
}

impl Queue {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its store.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Adds a task. Once the promise succeeds, the task is delivered at least once, and not before
    /// it is due. If its id is pending, nothing changes and the [`Put`] says so.
    pub fn put(&self, mut task: Task) -> Promise<Put> {
        self.checked(self.prepare(&mut task), |store, queue| store.put(queue, task))
    }

    /// Adds up to [`MAX_BATCH`](crate::MAX_BATCH) tasks in order, with one promise for all. If one
    /// is not valid, none is put. It is not a transaction: a crash can keep only some.
    pub fn put_all(&self, tasks: impl IntoIterator<Item = Task>) -> Promise<Vec<Put>> {
        let mut tasks: Vec<_> = tasks.into_iter().collect();
        if tasks.is_empty() {
            return self.store.backend().event_loop().completed(Ok(Vec::new()));
        }
        let check = check_batch(tasks.len()).and_then(|()| {
            tasks.iter_mut().enumerate().try_for_each(|(index, task)| {
                self.prepare(task).map_err(|error| error.context(format_args!("task {index}")))
            })
        });
        self.checked(check, |store, queue| store.put_all(queue, tasks))
    }

    /// Waits until a task is due, and leases from 1 to `max` for `lease`, earliest first.
    ///
    /// To stop waiting, cancel the promise: if that succeeds, no task was taken. A claim that is
    /// only dropped still takes its tasks, which come back when the lease runs out.
    pub fn claim(&self, max: usize, lease: Duration) -> Promise<Vec<Delivery>> {
        let check = check_batch(max).and(check_lease(lease));
        let queue = self.clone();
        self.checked(check, |store, name| store.claim(name, max, lease)).map(move |tasks| {
            tasks.into_iter().map(|task| Delivery { queue: queue.clone(), task }).collect()
        })
    }

    /// As [`claim`](Self::claim), but it gives no tasks once `patience` has passed. Unlike a
    /// `timeout` on the promise, it never drops tasks that come at the last moment.
    pub fn claim_within(
        &self,
        max: usize,
        lease: Duration,
        patience: Duration,
    ) -> Promise<Vec<Delivery>> {
        let claim = self.claim(max, lease);
        let waiting = claim.clone();
        let timer = self.store.backend().event_loop().schedule(patience, move || waiting.cancel());
        claim.map_result(move |claimed| {
            timer.cancel();
            claimed.or_else(|error| match error.kind() {
                ErrorKind::Cancelled if timer.result() == Some(Ok(true)) => Ok(Vec::new()),
                _ => Err(error),
            })
        })
    }

    /// The settings of a [`Worker`](crate::Worker) for this queue.
    pub fn worker(&self) -> WorkerBuilder {
        WorkerBuilder::new(self.clone())
    }

    /// Removes a pending task. False if there is none. A handler that is running goes on, but its
    /// lease is stale.
    pub fn cancel(&self, id: &str) -> Promise<bool> {
        self.checked(check_name("id", id), |store, queue| store.cancel(queue, id))
    }

    /// Gives a pending task a new due time. False if there is none. A lease on it goes stale.
    pub fn reschedule(&self, id: &str, due: impl Into<Due>) -> Promise<bool> {
        let due = due.into();
        let check = check_name("id", id).and(due.check());
        self.checked(check, |store, queue| store.reschedule(queue, id, due))
    }

    /// Up to `max` of the tasks in one state, from the start or after a page's
    /// [`next`](Page::next). Waiting tasks come earliest first.
    pub fn list(&self, state: State, after: Option<Cursor>, max: usize) -> Promise<Page> {
        self.checked(check_batch(max), |store, queue| store.list(queue, state, after, max))
    }

    /// Counts its tasks.
    pub fn stats(&self) -> Promise<Stats> {
        self.store.backend().stats(&self.name)
    }

    /// Makes the dead task with this id due now, with its attempts counted afresh. It stays dead
    /// while another task with its id is pending.
    pub fn requeue(&self, id: &str) -> Promise<Requeued> {
        self.checked(check_name("id", id), |store, queue| store.requeue(queue, Some(id)))
    }

    /// As [`requeue`](Self::requeue), for every dead task.
    pub fn requeue_all(&self) -> Promise<Requeued> {
        self.store.backend().requeue(&self.name, None)
    }

    /// Deletes the dead tasks with this id, and counts them.
    pub fn discard(&self, id: &str) -> Promise<u64> {
        self.checked(check_name("id", id), |store, queue| store.discard(queue, Some(id)))
    }

    /// Deletes every dead task, and counts them.
    pub fn discard_all(&self) -> Promise<u64> {
        self.store.backend().discard(&self.name, None)
    }

    fn prepare(&self, task: &mut Task) -> Result<()> {
        task.check()?;
        if !task.is_named {
            task.id = self.store.fresh_id();
        }
        Ok(())
    }

    /// Starts `operation`, unless the check of its arguments has failed.
    pub(crate) fn checked<T: Send + 'static>(
        &self,
        check: Result<()>,
        operation: impl FnOnce(&dyn Backend, &QueueName) -> Promise<T>,
    ) -> Promise<T> {
        let store = self.store.backend();
        match check {
            Ok(()) => operation(store, &self.name),
            Err(error) => store.event_loop().completed(Err(error)),
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.name).finish()
    }
}
