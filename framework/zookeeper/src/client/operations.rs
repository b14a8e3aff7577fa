//! The operations, on the server's paths.

use std::sync::Arc;

use tickwire::bytes::Bytes;
use tickwire::{Error, ErrorKind, Promise};

use super::queue::Call;
use super::watches::{Kind, Watcher};
use super::{SessionId, Shared};
use crate::code::unless;
use crate::wire::{Acl, Field, MAX_REQUEST, Request};
use crate::{Code, Mode, Node, Stat, path};

const ANY_VERSION: i32 = -1;

#[derive(Clone)]
pub(crate) struct Caller {
    shared: Arc<Shared>,
    session: Option<SessionId>,
}

impl Caller {
    pub(super) fn in_any_session(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), session: None }
    }

    /// A caller whose calls fail unless `session` is connected.
    pub(crate) fn in_session(shared: &Arc<Shared>, session: SessionId) -> Self {
        Self { shared: shared.clone(), session: Some(session) }
    }

    pub(crate) fn create(&self, path: String, data: Bytes, mode: Mode) -> Promise<String> {
        let acl = Acl::granting(self.shared.settings.access);
        let request = Request::Create { path: path.clone(), data, acl, mode };
        self.call("create", path, &request, None)
    }

    /// It looks first, since a create of a node that exists can still be refused by its parent.
    pub(crate) fn create_all(&self, path: &str) -> Promise<()> {
        let (this, path) = (self.clone(), path.to_owned());
        let work = async move {
            for ancestor in path::lineage(&path) {
                let is_missing =
                    match unless(Code::NoAuth, this.exists(ancestor.into(), None).await)? {
                        Some(stat) => stat.is_none(),
                        None => false,
                    };
                if is_missing {
                    let created = this.create(ancestor.into(), Bytes::new(), Mode::Persistent);
                    unless(Code::NodeExists, created.await)?;
                }
            }
            Ok(())
        };
        self.shared.home.spawn(work).map_result(Result::flatten)
    }

    pub(crate) fn delete(&self, path: String, version: Option<i32>) -> Promise<()> {
        let request =
            Request::Delete { path: path.clone(), version: version.unwrap_or(ANY_VERSION) };
        self.call("delete", path, &request, None)
    }

    pub(super) fn set_data(
        &self,
        path: String,
        data: Bytes,
        version: Option<i32>,
    ) -> Promise<Stat> {
        let version = version.unwrap_or(ANY_VERSION);
        let request = Request::SetData { path: path.clone(), data, version };
        self.call("write", path, &request, None)
    }

    pub(crate) fn exists(&self, path: String, watcher: Option<Watcher>) -> Promise<Option<Stat>> {
        let request = Request::Exists { path: path.clone(), watch: watcher.is_some() };
        let found = self.call("look for", path, &request, watcher.map(|it| (Kind::Exists, it)));
        found.map_result(|result| unless(Code::NoNode, result))
    }

    pub(crate) fn data(&self, path: String, watcher: Option<Watcher>) -> Promise<Node> {
        let request = Request::GetData { path: path.clone(), watch: watcher.is_some() };
        self.call("read", path, &request, watcher.map(|it| (Kind::Data, it)))
    }

    pub(crate) fn children(&self, path: String, watcher: Option<Watcher>) -> Promise<Vec<String>> {
        let request = Request::GetChildren { path: path.clone(), watch: watcher.is_some() };
        self.call("list", path, &request, watcher.map(|it| (Kind::Children, it)))
    }

    /// The server syncs everything, whatever path it is given.
    pub(crate) fn sync(&self) -> Promise<()> {
        self.call("sync", "/".into(), &Request::Sync { path: "/".into() }, None)
    }

    fn call<T: Field + Send + 'static>(
        &self,
        verb: &'static str,
        path: String,
        request: &Request,
        watch: Option<(Kind, Watcher)>,
    ) -> Promise<T> {
        let (frame, (completer, reply)) = (request.frame(0), self.shared.home.promise());
        if frame.len() > MAX_REQUEST {
            let size = frame.len();
            let message =
                format!("a request of {size} bytes exceeds ZooKeeper's limit of {MAX_REQUEST}");
            completer.fail(Error::new(ErrorKind::FrameTooLong, message));
        } else {
            let watch = watch.map(|(kind, watcher)| (kind, path.clone(), watcher));
            let call = Call { completer, watch };
            self.shared.update(|protocol| protocol.submit(call, frame, self.session));
        }
        reply.map_result(move |body| {
            let result = body.and_then(|mut body| T::take(&mut body));
            result.map_err(|error| error.context(format_args!("cannot {verb} {path:.256}")))
        })
    }
}
