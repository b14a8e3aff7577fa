//! Operations, watches, chroots and credentials on a sound connection.

use tickwire::{ErrorKind, Result};
use tickwire_discovery_tests::op;
use tickwire_suite::{Logs, apply};
use tickwire_zookeeper::{Access, Code, Event, Mode, State};

use super::*;
use crate::on_each;

#[apply(on_each)]
fn a_node_is_created_read_changed_and_deleted() -> Result<()> {
    let site = Site::new()?;
    let client = &site.direct;
    assert_eq!(client.exists("/张三").wait()?, None);
    assert_eq!(client.create("/张三", "one", Mode::Persistent).wait()?, "/张三");
    let first = client.data("/张三").wait()?;
    assert_eq!((&first.data[..], first.stat.version, first.stat.owner), (&b"one"[..], 0, None));
    assert_eq!(first.stat.modified_zxid, first.stat.created_zxid);

    let second = client.set_data("/张三", "three", Some(0)).wait()?;
    assert_eq!((second.version, second.data_length), (1, 5));
    assert!(second.modified_zxid > first.stat.modified_zxid);
    client.sync().wait()?;
    assert_eq!(client.exists("/张三").wait()?, Some(second));

    client.delete("/张三", Some(1)).wait()?;
    let parent = client.data("/").wait()?.stat;
    assert_eq!((parent.children, parent.children_version), (0, 2));
    Ok(())
}

#[apply(on_each)]
fn each_refusal_has_its_code_and_names_the_path() -> Result<()> {
    let site = Site::new()?;
    let client = &site.direct;
    client.create_all("/a/b").wait()?;
    client.create_all("/a/b").wait()?;
    client.create("/e", "", Mode::Ephemeral).wait()?;
    assert_eq!(code(client.create("/a", "", Mode::Persistent)), Some(Code::NodeExists));
    assert_eq!(code(client.create("/x/y", "", Mode::Persistent)), Some(Code::NoNode));
    assert_eq!(
        code(client.create("/e/y", "", Mode::Persistent)),
        Some(Code::NoChildrenForEphemerals)
    );
    assert_eq!(code(client.delete("/a", None)), Some(Code::NotEmpty));
    assert_eq!(code(client.delete("/e", Some(7))), Some(Code::BadVersion));
    assert_eq!(code(client.set_data("/e", "", Some(7))), Some(Code::BadVersion));
    assert_eq!(code(client.children("/x")), Some(Code::NoNode));
    assert_eq!(code(client.watch_data("/x")), Some(Code::NoNode));
    let message = format!("cannot read {}/x: there is no such node", site.chroot);
    assert_eq!(client.data("/x").wait().unwrap_err().to_string(), message);
    Ok(())
}

#[apply(on_each)]
fn sequential_nodes_count_their_parents_creations() -> Result<()> {
    let site = Site::new()?;
    let client = &site.direct;
    let first = client.create("/n-", "", Mode::Sequential).wait()?;
    client.delete(&first, None).wait()?;
    let later = ["/n-", "/"].map(|prefix| client.create(prefix, "", Mode::EphemeralSequential));
    assert_eq!(first, "/n-0000000000");
    assert_eq!(later.map(|it| it.wait().unwrap()), ["/n-0000000001", "/0000000002"]);
    Ok(())
}

#[apply(on_each)]
fn a_chroot_is_the_clients_own_affair() -> Result<()> {
    let site = Site::new()?;
    let rootless = site.connect(builder(site.backend.address(), ""))?;
    let (_, watch) = site.direct.watch_children("/").wait()?;
    rootless.create(&format!("{}/a", site.chroot), "", Mode::Persistent).wait()?;
    assert_eq!(watch.wait()?, Event::ChildrenChanged);
    assert_eq!(site.children("/"), ["a"]);
    Ok(())
}

#[apply(on_each)]
fn each_watch_fires_once_for_its_own_events() -> Result<()> {
    let site = Site::new()?;
    let (client, other) = (site.client()?, &site.direct);
    let (absent, created) = client.watch_exists("/a").wait()?;
    assert_eq!(absent, None);
    other.create("/a", "", Mode::Persistent).wait()?;
    assert_eq!(created.wait()?, Event::Created);

    let changed = [client.watch_data("/a").wait()?.1, client.watch_exists("/a").wait()?.1];
    let (_, grown) = client.watch_children("/a").wait()?;
    other.set_data("/a", "new", None).wait()?;
    assert_eq!(changed.map(|it| it.wait().unwrap()), [Event::DataChanged; 2]);
    client.sync().wait()?;
    assert!(!grown.is_done());
    other.create("/a/b", "", Mode::Persistent).wait()?;
    assert_eq!(grown.wait()?, Event::ChildrenChanged);

    let deleted = [client.watch_data("/a/b").wait()?.1, client.watch_children("/a/b").wait()?.1];
    other.delete("/a/b", None).wait()?;
    assert_eq!(deleted.map(|it| it.wait().unwrap()), [Event::Deleted; 2]);
    Ok(())
}

#[apply(on_each)]
#[seeds(1)]
fn the_largest_request_passes_and_a_longer_one_is_refused_unsent() -> Result<()> {
    let site = Site::new()?;
    let (client, states) = site.watched(site.builder())?;
    client.create("/big", "", Mode::Ephemeral).wait()?;
    // The xid, the operation, two lengths and the version.
    let most = 1_048_575 - 20 - site.chroot.len() - "/big".len();
    client.set_data("/big", vec![7; most], None).wait()?;
    site.proxy.take_operations();

    let error = client.set_data("/big", vec![7; most + 1], None).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FrameTooLong);
    let cause = "/big: a request of 1048576 bytes exceeds ZooKeeper's limit of 1048575";
    assert!(error.to_string().ends_with(cause), "{error}");
    assert_eq!(client.data("/big").wait()?.data.len(), most);
    assert!(site.proxy.take_operations().iter().all(|it| [op::READ, op::PING].contains(it)));
    assert_eq!(states.drain(), []);

    let modest = site.connect(site.builder().max_reply(1 << 20))?;
    let error = modest.data("/big").wait().unwrap_err();
    assert!(error.to_string().ends_with("the limit of 1048576 bytes (max_reply)"), "{error}");
    assert!(modest.exists("/big").wait()?.is_some(), "the client goes on");
    Ok(())
}

#[apply(on_each)]
fn a_wrong_password_is_named_and_never_shown() -> Result<()> {
    let (logs, site) = (Logs::capture(), Site::new()?);
    let owner =
        site.connect(site.builder().digest("ann", "right-secret").access(Access::Private))?;
    owner.create("/private", "x", Mode::Persistent).wait()?;
    assert_eq!(owner.data("/private").wait()?.data, "x");

    let builder = site.builder().digest("ann", "wrong-secret");
    let (shown, intruder) = (format!("{builder:?}"), site.connect(builder)?);
    let error = intruder.data("/private").wait().unwrap_err();
    assert_eq!(Code::of(&error), Some(Code::NoAuth));
    assert!(error.to_string().contains("the password of \"ann\" is wrong"), "{error}");
    assert!(!format!("{shown} {error:?} {intruder:?}").contains("secret"));
    assert_eq!(logs.containing("secret"), [""; 0]);

    let error = site.direct.children("/private").wait().unwrap_err();
    assert!(error.to_string().ends_with("needs a user and password (digest)"), "{error}");
    Ok(())
}

#[apply(on_each)]
fn with_a_digest_others_may_read_and_not_write() -> Result<()> {
    let site = Site::new()?;
    let owner = site.connect(site.builder().digest("ann", "secret"))?;
    owner.create_all("/a/b").wait()?;
    assert_eq!(site.children("/a"), ["b"]);
    site.direct.create_all("/a/b").wait()?;
    assert_eq!(code(site.direct.set_data("/a", "", None)), Some(Code::NoAuth));
    assert_eq!(code(site.direct.delete("/a/b", None)), Some(Code::NoAuth));
    assert_eq!(code(site.direct.create("/a/c", "", Mode::Ephemeral)), Some(Code::NoAuth));
    Ok(())
}

#[apply(on_each)]
fn a_bad_path_fails_before_anything_is_sent() -> Result<()> {
    let site = Site::new()?;
    let client = site.client()?;
    let errors = [
        client.data("kv").wait().map(drop),
        client.create("/kv/", "", Mode::Persistent).wait().map(drop),
        client.watch_children("/a//b").wait().map(drop),
        client.publish("/kv/..", address(1)).start().map(drop),
        tickwire_discovery_tests::Follower::start(client.members(""), &site.group).map(drop),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("is not a ZooKeeper path: it "), "{error}");
    }
    assert_eq!(site.proxy.take_operations(), [0; 0]);
    assert!(matches!(client.state(), State::Connected(_)));
    Ok(())
}
