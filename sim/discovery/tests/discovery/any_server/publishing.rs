//! A publication is there once, comes back by itself, and goes when it is told to.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::{ErrorKind, Result, net};
use tickwire_discovery_tests::{Follower, op};
use tickwire_suite::{Logs, PATIENCE, apply, eventually};
use tickwire_zookeeper::{Code, Format, Publication, ZooKeeper};

use super::*;
use crate::on_each;

const FORMATS: [Format; 2] = [Format::Curator, Format::Serverset];

fn publish(client: &ZooKeeper, format: Format, port: u16) -> Result<Publication> {
    client.publish("/kv", address(port)).format(format).linger(Duration::ZERO).start()
}

#[apply(on_each)]
fn both_formats_are_published_under_a_path_that_is_made_for_them() -> Result<()> {
    let site = Site::new()?;
    let client = site.connect(builder(site.proxy.address(), &format!("{}/new", site.chroot)))?;
    let follower = Follower::start(site.direct.members("/new/kv"), &site.group)?;
    let serverset = publish(&client, Format::Serverset, 1)?;
    assert_eq!(serverset.published(PATIENCE).wait()?, "/kv/member_0000000000");
    let curator =
        client.publish("/kv", address(2)).host("kv2.internal").linger(Duration::ZERO).start()?;
    follower.expect(&["192.0.2.1:1", "kv2.internal:2"]);

    serverset.withdraw().wait()?;
    assert_eq!(site.children("/new/kv").len(), 1);
    assert_eq!(serverset.published(PATIENCE).wait().unwrap_err().kind(), ErrorKind::Closed);
    drop(curator);
    follower.expect(&[]);
    Ok(())
}

#[apply(on_each)]
fn a_lost_create_or_reply_leaves_exactly_one_node() -> Result<()> {
    let site = Site::new()?;
    let client = site.client()?;
    // Its node has the same owner, and must not be taken for the lost one.
    let neighbour = publish(&client, Format::Serverset, 1)?;
    neighbour.published(PATIENCE).wait()?;
    for format in FORMATS {
        for (lose, creates) in [(Proxy::lose_reply as fn(&Proxy, i32), 1), (Proxy::lose_request, 2)]
        {
            site.proxy.take_operations();
            lose(&site.proxy, op::CREATE);
            let publication = publish(&client, format, 2)?;
            publication.published(PATIENCE).wait()?;
            assert_eq!(site.children("/kv").len(), 2);
            let operations = site.proxy.take_operations();
            assert_eq!(operations.iter().filter(|it| **it == op::CREATE).count(), creates);
            site.proxy.lose_request(op::DELETE);
            publication.withdraw().wait()?;
            assert_eq!(site.children("/kv").len(), 1);
        }
    }
    Ok(())
}

#[apply(on_each)]
fn it_comes_back_under_a_new_name_after_an_expiry_or_a_deletion() -> Result<()> {
    let site = Site::new()?;
    for format in FORMATS {
        let publication = publish(&site.client()?, format, 1)?;
        let await_another = |old: &str| {
            let mut new = String::new();
            eventually("it is back", || {
                new = publication.published(PATIENCE).wait().unwrap();
                new != old
            });
            assert_eq!(site.children("/kv"), [&new["/kv/".len()..]]);
            new
        };
        let first = await_another("");
        site.proxy.end_session()?;
        assert_eq!(site.children("/kv"), [""; 0]);
        site.proxy.restore();
        let second = await_another(&first);
        site.direct.delete(&second, None).wait()?;
        await_another(&second);
        publication.withdraw().wait()?;
    }
    Ok(())
}

#[apply(on_each)]
fn a_server_on_every_interface_publishes_one_of_the_hosts_own_addresses() -> Result<()> {
    let site = Site::new()?;
    let follower = Follower::start(site.direct.members("/kv"), &site.group)?;
    let everywhere = SocketAddr::from(([0, 0, 0, 0], 9090));
    let _publication = site.direct.publish("/kv", everywhere).linger(Duration::ZERO).start()?;
    let own = net::own_addresses()?.into_iter().find(|ip| ip.is_ipv4());
    follower.expect(&[&format!("{}:9090", own.unwrap_or([127, 0, 0, 1].into()))]);
    Ok(())
}

#[apply(on_each)]
fn a_wrong_password_fails_a_publication_at_once() -> Result<()> {
    let (logs, site) = (Logs::capture(), Site::new()?);
    site.connect(site.builder().digest("ann", "right-secret"))?.create_all("/kv").wait()?;
    let intruder = site.connect(site.builder().digest("ann", "wrong-secret"))?;
    let publication = publish(&intruder, Format::Curator, 1)?;
    let error = publication.published(PATIENCE).wait().unwrap_err();
    assert_eq!(Code::of(&error), Some(Code::NoAuth));
    assert!(logs.wait_for("cannot publish").contains("the password of \"ann\" is wrong"));
    publication.withdraw().wait()?;
    assert_eq!(logs.containing("secret"), [""; 0]);
    Ok(())
}

#[apply(on_each)]
fn what_nobody_could_connect_to_is_refused() -> Result<()> {
    let site = Site::new()?;
    let publish = |port| site.direct.publish("/kv", address(port));
    for (builder, why) in [
        (publish(0), "port 0 cannot be published"),
        (publish(1).host("0.0.0.0"), "\"0.0.0.0\" is not a host"),
        (publish(1).host("kv:1"), "\"kv:1\" is not a host"),
    ] {
        assert!(builder.start().unwrap_err().to_string().starts_with(why));
    }
    Ok(())
}
