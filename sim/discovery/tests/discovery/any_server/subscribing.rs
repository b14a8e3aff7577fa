//! A subscriber's list follows the children of a node.

use std::time::Duration;

use tickwire::Result;
use tickwire::discovery::Balancer;
use tickwire_discovery_tests::{Follower, op};
use tickwire_suite::{Logs, PATIENCE, apply, eventually, secs};
use tickwire_zookeeper::{Access, Code, Mode};

use super::*;
use crate::on_each;

fn member(host: &str) -> String {
    format!(r#"{{"address":"{host}","port":1}}"#)
}

impl Site {
    /// Adds a member that is named after its host.
    fn add(&self, host: &str) -> Promise<String> {
        self.direct.create(&format!("/kv/{host}"), member(host), Mode::Ephemeral)
    }

    fn follow(&self, hosts: &[&str]) -> Result<Follower> {
        self.direct.create_all("/kv").wait()?;
        self.group.next().all(hosts.iter().map(|host| self.add(host))).wait()?;
        let follower = Follower::start(self.client()?.members("/kv"), &self.group)?;
        eventually("there is a list", || follower.latest().is_some());
        Ok(follower)
    }
}

#[apply(on_each)]
fn the_parent_may_come_late_be_deleted_and_come_again() -> Result<()> {
    let site = Site::new()?;
    let follower = Follower::start(site.client()?.members("/kv"), &site.group)?;
    for _ in 0..2 {
        follower.expect(&[]);
        site.direct.create_all("/kv").wait()?;
        site.add("a").wait()?;
        follower.expect(&["a:1"]);
        site.direct.delete("/kv/a", None);
        site.direct.delete("/kv", None).wait()?;
    }
    follower.expect(&[]);
    Ok(())
}

#[apply(on_each)]
fn a_member_that_does_not_parse_is_skipped_and_logged_once() -> Result<()> {
    let (logs, site) = (Logs::capture(), Site::new()?);
    let follower = site.follow(&["a"])?;
    site.direct.create("/kv/bad", "{\"address\":", Mode::Ephemeral).wait()?;
    site.add("b").wait()?;
    follower.expect(&["a:1", "b:1"]);
    site.add("c").wait()?;
    follower.expect(&["a:1", "b:1", "c:1"]);
    let [line] = &logs.containing("skipping")[..] else { panic!("it is not logged once") };
    assert!(line.contains("member \"bad\"") && line.contains("it is not JSON"), "{line}");

    site.direct.set_data("/kv/bad", member("mended"), None).wait()?;
    follower.expect(&["a:1", "b:1", "c:1", "mended:1"]);
    Ok(())
}

#[apply(on_each)]
#[seeds(20)]
fn a_members_data_is_followed_and_so_is_a_new_node_of_the_same_name() -> Result<()> {
    let site = Site::new()?;
    let follower = site.follow(&["a"])?;
    site.direct.set_data("/kv/a", r#"{"address":"a","port":1,"enabled":false}"#, None);
    follower.expect(&[]);
    site.direct.set_data("/kv/a", member("moved"), None);
    follower.expect(&["moved:1"]);
    for host in ["x", "y", "z"] {
        site.direct.delete("/kv/a", None);
        site.direct.create("/kv/a", member(host), Mode::Ephemeral);
    }
    follower.expect(&["z:1"]);
    site.direct.delete("/kv/a", None);
    follower.expect(&[]);
    Ok(())
}

#[apply(on_each)]
fn two_nodes_with_one_address_are_one_member() -> Result<()> {
    let site = Site::new()?;
    let follower = site.follow(&["a"])?;
    site.direct.create("/kv/restarted", member("a"), Mode::Ephemeral).wait()?;
    site.add("b").wait()?;
    follower.expect(&["a:1", "b:1"]);
    site.direct.delete("/kv/a", None);
    site.direct.delete("/kv/b", None);
    follower.expect(&["a:1"]);
    assert_eq!(follower.lists(), [&["a:1"][..], &["a:1", "b:1"], &["a:1"]]);
    Ok(())
}

#[apply(on_each)]
#[seeds(1)]
fn one_change_among_a_thousand_costs_at_most_a_listing_and_a_read() -> Result<()> {
    let site = Site::new()?;
    let hosts: Vec<_> = (0..1000).map(|number| format!("host-{number}")).collect();
    site.direct.create_all("/kv").wait()?;
    site.group.next().all(hosts.iter().map(|host| site.add(host))).wait()?;
    let client = site.client()?;
    let follower = Follower::start(client.members("/kv"), &site.group)?;
    // Gives the reads since the last call, once the list and the count of listings are as said.
    let reads_until = |members: usize, has: &str, more_listings: usize| {
        let mut operations = Vec::new();
        let count = |operations: &[i32], op| operations.iter().filter(|it| **it == op).count();
        eventually("the change is seen", || {
            let list = follower.latest().unwrap_or_default();
            operations.extend(site.proxy.take_operations());
            list.len() == members
                && list.iter().any(|it| it == has)
                && count(&operations, op::LIST) >= more_listings
        });
        client.sync().wait().unwrap();
        operations.extend(site.proxy.take_operations());
        assert_eq!(count(&operations, op::LIST), more_listings);
        count(&operations, op::READ)
    };
    assert_eq!(reads_until(1000, "host-0:1", 1), 1000);
    site.add("new");
    assert_eq!(reads_until(1001, "new:1", 1), 1);
    site.direct.delete("/kv/host-500", None);
    assert_eq!(reads_until(1000, "new:1", 1), 0);
    site.direct.set_data("/kv/host-7", member("moved"), None);
    assert_eq!(reads_until(1000, "moved:1", 0), 1);

    site.proxy.block();
    site.add("meanwhile").wait()?;
    site.proxy.restore();
    assert_eq!(reads_until(1001, "meanwhile:1", 1), 1, "a new connection reads nothing again");
    Ok(())
}

#[apply(on_each)]
fn the_last_list_stands_through_an_outage_and_is_mended_after_it() -> Result<()> {
    let site = Site::new()?;
    let follower = site.follow(&["a", "b"])?;
    site.proxy.block();
    site.direct.delete("/kv/a", None);
    site.add("c").wait()?;
    follower.complaint();
    assert_eq!(follower.lists(), [["a:1", "b:1"]]);
    site.proxy.restore();
    follower.expect(&["b:1", "c:1"]);
    Ok(())
}

#[apply(on_each)]
fn a_new_session_reads_everything_again_and_waits_for_the_missing() -> Result<()> {
    let site = Site::new()?;
    site.direct.create_all("/kv").wait()?;
    let (client, _) = (site.client()?, site.add("a").wait()?);
    let patient = Follower::start(client.members("/kv").grace(secs(3600)), &site.group)?;
    let hasty = Follower::start(client.members("/kv").grace(Duration::ZERO), &site.group)?;
    [&patient, &hasty].iter().for_each(|follower| follower.expect(&["a:1"]));
    site.proxy.end_session()?;
    site.direct.delete("/kv/a", None);
    site.add("b").wait()?;
    site.proxy.restore();
    hasty.expect(&["b:1"]);
    patient.expect(&["a:1", "b:1"]);

    // A member that has come back is waited for no longer.
    site.add("a");
    site.add("c");
    patient.expect(&["a:1", "b:1", "c:1"]);
    site.direct.delete("/kv/a", None);
    patient.expect(&["b:1", "c:1"]);
    Ok(())
}

#[apply(on_each)]
fn a_wrong_password_fails_the_wait_for_members_at_once() -> Result<()> {
    let site = Site::new()?;
    let owner = site.connect(site.builder().digest("ann", "right").access(Access::Private))?;
    site.direct.create_all("/open").wait()?;
    owner.create_all("/shut").wait()?;
    owner.create("/open/a", member("a"), Mode::Ephemeral).wait()?;
    let intruder = site.connect(site.builder().digest("ann", "wrong"))?;
    for path in ["/shut", "/open"] {
        let balancer =
            Balancer::builder(site.group.next()).follow(intruder.members(path), |_| ())?;
        assert_eq!(code(balancer.ready(PATIENCE)), Some(Code::NoAuth));
        assert!(balancer.pick().unwrap_err().to_string().contains("password of \"ann\" is wrong"));
    }
    Ok(())
}
