//! Nodes and sessions. Trees that are given the same changes in the same order stay the same.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tickwire::bytes::Bytes;

use crate::wire::{Acl, encode};
use crate::{Code, Event, Mode, SessionId, Stat, path};

const WRITE: i32 = 2;
const CREATE: i32 = 4;
const DELETE: i32 = 8;

#[derive(Clone)]
pub(super) struct Tree {
    pub(super) zxid: i64,
    pub(super) sessions: BTreeMap<SessionId, Lease>,
    nodes: BTreeMap<String, Stored>,
}

#[derive(Clone)]
pub(super) struct Lease {
    pub(super) password: Bytes,
    pub(super) timeout: Duration,
    ephemerals: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub(super) data: Bytes,
    pub(super) stat: Stat,
    /// The permissions of each `USER:PASSWORD`, or with none, of anyone.
    grants: Vec<(Option<Bytes>, i32)>,
    children: BTreeSet<String>,
    /// How many children it has ever had, which numbers the next sequential one.
    births: i32,
}

#[derive(Clone)]
pub(super) enum Change {
    Open { session: SessionId, password: Bytes, timeout: Duration },
    Close(SessionId),
    Create { by: Author, path: String, data: Bytes, acl: Vec<Acl>, mode: Mode },
    Delete { by: Author, path: String, version: i32 },
    SetData { by: Author, path: String, data: Bytes, version: i32 },
}

#[derive(Clone)]
pub(super) struct Author {
    pub(super) session: SessionId,
    pub(super) credentials: Vec<Bytes>,
    pub(super) millis: i64,
}

pub(super) type Events = Vec<(String, Event)>;

impl Stored {
    fn new(data: Bytes, stat: Stat, grants: Vec<(Option<Bytes>, i32)>) -> Self {
        Self { data, stat, grants, children: BTreeSet::new(), births: 0 }
    }

    pub(super) fn children(&self) -> Vec<String> {
        self.children.iter().cloned().collect()
    }

    pub(super) fn permit(&self, credentials: &[Bytes], permission: i32) -> Result<&Self, Code> {
        let allows = |(holder, granted): &(Option<Bytes>, i32)| {
            granted & permission != 0 && holder.as_ref().is_none_or(|it| credentials.contains(it))
        };
        self.grants.iter().any(allows).then_some(self).ok_or(Code::NoAuth)
    }

    fn check_version(&self, version: i32) -> Result<&Self, Code> {
        (version == -1 || version == self.stat.version).then_some(self).ok_or(Code::BadVersion)
    }
}

impl Tree {
    pub(super) fn new() -> Self {
        let open = || Stored::new(Bytes::new(), Stat::default(), vec![(None, Acl::ALL)]);
        let nodes = BTreeMap::from([("/".into(), open()), ("/zookeeper".into(), open())]);
        let mut tree = Self { zxid: 0, sessions: BTreeMap::new(), nodes };
        tree.relink("/zookeeper", Event::Created, &mut Events::new());
        tree
    }

    pub(super) fn node(&self, path: &str) -> Result<&Stored, Code> {
        self.nodes.get(path).ok_or(Code::NoNode)
    }

    /// Gives the body of the reply, and adds to `events`. A change that fails has a zxid too.
    pub(super) fn apply(&mut self, change: Change, events: &mut Events) -> Result<Bytes, Code> {
        self.zxid += 1;
        match change {
            Change::Open { session, password, timeout } => {
                self.sessions
                    .insert(session, Lease { password, timeout, ephemerals: BTreeSet::new() });
            }
            Change::Close(session) => {
                let lease = self.sessions.remove(&session).ok_or(Code::SessionExpired)?;
                lease.ephemerals.iter().for_each(|path| self.remove(path, events));
            }
            Change::Create { by, path, data, acl, mode } => {
                let path = self.create(&by, path, data, &acl, mode)?;
                self.relink(&path, Event::Created, events);
                return Ok(encode(&path));
            }
            Change::Delete { by, path, version } => {
                if path == "/" || path == "/zookeeper" {
                    return Err(Code::BAD_ARGUMENTS);
                }
                let node = self.node(&path)?;
                self.node(path::split(&path).0)?.permit(&by.credentials, DELETE)?;
                if !node.check_version(version)?.children.is_empty() {
                    return Err(Code::NotEmpty);
                }
                self.remove(&path, events);
            }
            Change::SetData { by, path, data, version } => {
                let node = self.nodes.get_mut(&path).ok_or(Code::NoNode)?;
                node.permit(&by.credentials, WRITE)?.check_version(version)?;
                node.stat = Stat {
                    modified_zxid: self.zxid,
                    modified_millis: by.millis,
                    version: node.stat.version.wrapping_add(1),
                    data_length: data.len() as i32,
                    ..node.stat
                };
                node.data = data;
                events.push((path, Event::DataChanged));
                return Ok(encode(&node.stat));
            }
        }
        Ok(Bytes::new())
    }

    fn create(
        &mut self,
        by: &Author,
        mut path: String,
        data: Bytes,
        acl: &[Acl],
        mode: Mode,
    ) -> Result<String, Code> {
        let grants = grants(acl, &by.credentials)?;
        let parent = self.node(path::split(&path).0)?.permit(&by.credentials, CREATE)?;
        if mode.is_sequential() {
            path = format!("{path}{:010}", parent.births);
        }
        path::check(&path).map_err(|_| Code::BAD_ARGUMENTS)?;
        if self.nodes.contains_key(&path) {
            return Err(Code::NodeExists);
        }
        if parent.stat.owner.is_some() {
            return Err(Code::NoChildrenForEphemerals);
        }
        let lease = self.sessions.get_mut(&by.session).ok_or(Code::SessionExpired)?;
        let is_ephemeral = matches!(mode, Mode::Ephemeral | Mode::EphemeralSequential);
        if is_ephemeral {
            lease.ephemerals.insert(path.clone());
        }
        let stat = Stat {
            created_zxid: self.zxid,
            modified_zxid: self.zxid,
            children_zxid: self.zxid,
            created_millis: by.millis,
            modified_millis: by.millis,
            owner: is_ephemeral.then_some(by.session),
            data_length: data.len() as i32,
            ..Stat::default()
        };
        self.nodes.insert(path.clone(), Stored::new(data, stat, grants));
        Ok(path)
    }

    fn remove(&mut self, path: &str, events: &mut Events) {
        let owner = self.nodes.remove(path).and_then(|node| node.stat.owner);
        if let Some(lease) = owner.and_then(|owner| self.sessions.get_mut(&owner)) {
            lease.ephemerals.remove(path);
        }
        self.relink(path, Event::Deleted, events);
    }

    /// Tells the parent of a node that has been created or deleted.
    fn relink(&mut self, path: &str, event: Event, events: &mut Events) {
        let (parent_path, name) = path::split(path);
        let parent = self.nodes.get_mut(parent_path).expect("a node has a parent");
        if event == Event::Created {
            parent.children.insert(name.into());
            parent.births = parent.births.wrapping_add(1);
        } else {
            parent.children.remove(name);
        }
        parent.stat.children = parent.children.len() as i32;
        parent.stat.children_version = parent.stat.children_version.wrapping_add(1);
        parent.stat.children_zxid = self.zxid;
        events.extend([(path.into(), event), (parent_path.into(), Event::ChildrenChanged)]);
    }
}

fn grants(acl: &[Acl], credentials: &[Bytes]) -> Result<Vec<(Option<Bytes>, i32)>, Code> {
    let mut grants = Vec::new();
    for Acl { permissions, scheme, id } in acl {
        match (scheme.as_str(), id.as_str()) {
            ("world", "anyone") => grants.push((None, *permissions)),
            ("auth", _) if !credentials.is_empty() => {
                grants.extend(credentials.iter().map(|it| (Some(it.clone()), *permissions)));
            }
            _ => return Err(Code::INVALID_ACL),
        }
    }
    if grants.is_empty() { Err(Code::INVALID_ACL) } else { Ok(grants) }
}
