//! The balancer, over a fixed list and a host name.

use std::net::IpAddr;

use tickwire::discovery::{Balancer, Fixed, HostName};
use tickwire::sync::Arc;
use tickwire::time::Backoff;
use tickwire::{Error, ErrorKind, EventLoopGroup, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::{apply, ms, on_both, secs};

/// The hosts of the next `count` picks, in order of name. Those of `broken` fail.
fn picks<T: Send + Sync + 'static>(balancer: &Balancer<T>, count: usize, broken: &str) -> String {
    let pick = |_| {
        let pick = balancer.pick().unwrap();
        let host = pick.address().host_name().unwrap().to_owned();
        if broken.contains(&host) {
            pick.failed(&Error::other("broken"))
        } else {
            pick.succeeded()
        }
        host
    };
    let mut hosts: Vec<_> = (0..count).map(pick).collect();
    hosts.sort();
    hosts.concat()
}

#[apply(on_both)]
fn members_take_turns_and_a_retry_goes_elsewhere() -> Result<()> {
    let (group, source) = (EventLoopGroup::new(1)?, Fixed::new(["c:1", "a:1", "b:1", "a:1"]));
    let balancer = Balancer::builder(group.next()).follow(source, |_| ())?;
    balancer.ready(secs(0)).wait()?;
    assert_eq!(picks(&balancer, 6, ""), "aabbcc");
    let mut tried = Vec::new();
    while let Ok(pick) = balancer.pick_except(&tried) {
        tried.push(pick.address().clone());
    }
    assert_eq!(tried.len(), 3);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_member_that_fails_is_set_aside_and_tried_again_with_backoff() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let builder = Balancer::builder(group.next()).backoff(Backoff::exponential(secs(1), secs(60)));
    let balancer = builder.follow(Fixed::new(["a:1", "b:1", "c:1"]), |_| ())?;
    let mut trials = Vec::new();
    for second in 0..15 {
        trials.extend(picks(&balancer, 6, "b").matches('b').map(|_| second));
        thread::sleep(secs(1));
    }
    assert_eq!(trials, [0, 1, 3, 7]);
    assert_eq!(picks(&balancer, 6, ""), "aabbcc");

    assert_eq!(picks(&balancer, 6, "abc"), "aabbcc", "with all set aside, all are picked");
    assert!(balancer.members().iter().all(|member| member.is_set_aside()));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_host_name_is_followed_and_its_last_list_outlasts_failed_look_ups(sim: &Sim) -> Result<()> {
    let (group, state) = (EventLoopGroup::new(1)?, Arc::new(()));
    let records =
        |hosts: &[u8]| sim.set_records("kv", hosts.iter().map(|it| IpAddr::from([192, 0, 2, *it])));
    let theirs = Arc::downgrade(&state);
    let balancer =
        Balancer::builder(group.next()).follow(HostName::new("kv:1"), move |_| theirs.upgrade())?;
    let listed =
        || balancer.members().iter().map(|it| it.address().to_string()).collect::<Vec<_>>();
    let error = balancer.ready(secs(2)).wait().unwrap_err();
    assert!(error.to_string().contains("cannot look up \"kv\""), "{error}");

    records(&[2, 1]);
    balancer.ready(secs(5)).wait()?;
    assert_eq!(listed(), ["192.0.2.1:1", "192.0.2.2:1"]);
    let first = balancer.members()[0].withdrawn();
    sim.fail_lookups("test");
    records(&[2, 3]);
    thread::sleep(secs(100));
    assert_eq!(listed(), ["192.0.2.1:1", "192.0.2.2:1"]);

    sim.restore_lookups("test");
    first.wait_timeout(secs(31))?;
    thread::sleep(ms(1));
    assert_eq!(listed(), ["192.0.2.2:1", "192.0.2.3:1"]);
    assert_eq!(Arc::strong_count(&state), 3, "the withdrawn member's state is dropped");
    drop(balancer);
    assert_eq!(Arc::strong_count(&state), 1);
    Ok(())
}

#[apply(on_both)]
fn a_source_that_can_never_work_is_refused() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let builder = || Balancer::builder(group.next());
    for (outcome, why) in [
        (builder().follow(Fixed::new([""; 0]), |_| ()), "the list of addresses is empty"),
        (builder().follow(Fixed::new(["a:1", "b"]), |_| ()), "\"b\" is not an address"),
        (builder().follow(HostName::new("kv"), |_| ()), "it has no port"),
        (builder().follow(HostName::new("kv:1").refresh(secs(0)), |_| ()), "refresh"),
    ] {
        let error = outcome.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(why),
            "{error}"
        );
    }
    Ok(())
}
