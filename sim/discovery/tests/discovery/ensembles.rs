//! Scripted faults on a simulated ensemble of three.

use tickwire::net::TcpStream;
use tickwire::{ErrorKind, EventLoopGroup, Result, thread};
use tickwire_discovery_tests::Follower;
use tickwire_sim::Sim;
use tickwire_suite::{PATIENCE, eventually, ms, secs};
use tickwire_zookeeper::stand_in::Ensemble;
use tickwire_zookeeper::{Code, Format, Mode, ZooKeeper};

use crate::world::{self, CONNECT, KEEPERS, PATH};

/// The host `kv`, published, and a subscriber on the test's own host that has seen it.
struct Scene {
    follower: Follower,
    zookeeper: ZooKeeper,
    ensemble: Ensemble,
    kv: String,
}

impl Scene {
    fn set(sim: &Sim) -> Result<Self> {
        let (ensemble, group) = (world::ensemble(sim)?, EventLoopGroup::new(1)?);
        sim.host("kv", || world::serve(Format::Serverset));
        let zookeeper = ZooKeeper::builder(CONNECT).start(&group)?;
        eventually("it is published", || ensemble.children(PATH).len() == 1);
        thread::sleep(secs(1));
        let (follower, kv) =
            (Follower::start(zookeeper.members(PATH), &group)?, world::address_of(sim, "kv"));
        follower.expect(&[&kv]);
        Ok(Self { follower, zookeeper, ensemble, kv })
    }

    #[track_caller]
    fn assert_never_missed(&self) {
        let lists = self.follower.lists();
        assert!(lists.iter().all(|list| *list == [&*self.kv]), "{lists:?}");
    }
}

#[tickwire_sim::test(seeds = 10)]
fn each_leader_in_turn_loses_power_and_no_session_does(sim: &Sim) -> Result<()> {
    let scene = Scene::set(sim)?;
    let node = scene.ensemble.children(PATH);
    let session = scene.zookeeper.connected(PATIENCE).wait()?.id;
    for _ in 0..3 {
        let leader = scene.ensemble.leader().expect("there is a leader");
        sim.power_cut(KEEPERS[leader]);
        thread::sleep(secs(15));
        assert!(scene.ensemble.leader().is_some_and(|new| new != leader));
        sim.restart(KEEPERS[leader]);
        thread::sleep(secs(2));
    }
    assert_eq!(scene.zookeeper.connected(PATIENCE).wait()?.id, session);
    assert_eq!(scene.ensemble.children(PATH), node);
    scene.assert_never_missed();
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn sessions_and_the_last_list_outlast_a_long_loss_of_the_quorum(sim: &Sim) -> Result<()> {
    let scene = Scene::set(sim)?;
    let node = scene.ensemble.children(PATH);
    KEEPERS[..2].iter().for_each(|host| sim.kill(host));
    thread::sleep(secs(5));
    let (start, error) = (sim.elapsed(), scene.zookeeper.sync().wait().unwrap_err());
    assert_eq!(Code::of(&error), Some(Code::Unreachable));
    assert!((secs(10)..secs(12)).contains(&(sim.elapsed() - start)));
    let error = scene.zookeeper.connected(secs(20)).wait().unwrap_err();
    assert!(
        error.to_string().starts_with("timed out after 20s waiting for ZooKeeper: "),
        "{error}"
    );

    sim.restart(KEEPERS[0]);
    thread::sleep(secs(20));
    scene.zookeeper.sync().wait()?;
    assert_eq!(scene.ensemble.children(PATH), node);
    scene.assert_never_missed();
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_server_that_is_paused_past_its_timeout_goes_and_comes_back_once(sim: &Sim) -> Result<()> {
    let scene = Scene::set(sim)?;
    sim.pause("kv");
    thread::sleep(secs(11));
    assert_eq!(scene.follower.latest(), Some(vec![]));
    sim.resume("kv");
    scene.follower.expect(&[&scene.kv]);
    thread::sleep(secs(15));
    assert_eq!(scene.ensemble.children(PATH).len(), 1);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn after_a_wipe_a_server_that_is_slow_to_register_is_never_missed(sim: &Sim) -> Result<()> {
    let scene = Scene::set(sim)?;
    sim.pause("kv");
    scene.ensemble.wipe();
    thread::sleep(secs(6));
    assert_eq!(scene.zookeeper.exists(PATH).wait()?, None);
    sim.resume("kv");
    thread::sleep(secs(20));
    assert_eq!(scene.ensemble.children(PATH).len(), 1);
    scene.assert_never_missed();

    sim.kill("kv");
    scene.ensemble.wipe();
    scene.follower.expect(&[]);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_session_that_is_restored_from_a_backup_is_given_up(sim: &Sim) -> Result<()> {
    let Scene { zookeeper, ensemble, .. } = Scene::set(sim)?;
    let old = zookeeper.connected(PATIENCE).wait()?.id;
    zookeeper.create("/lock", "", Mode::Ephemeral).wait()?;
    let backup = ensemble.backup();
    zookeeper.delete("/lock", None).wait()?;
    for _ in 0..20 {
        zookeeper.set_data("/", "", None).wait()?;
    }
    ensemble.restore(backup);
    thread::sleep(secs(6));
    assert_ne!(zookeeper.connected(PATIENCE).wait()?.id, old);
    assert_eq!(ensemble.data("/lock"), None);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_server_is_withdrawn_and_still_accepts_before_its_shutdown_drains(sim: &Sim) -> Result<()> {
    let scene = Scene::set(sim)?;
    sim.terminate("kv");
    scene.follower.expect(&[]);
    thread::sleep(ms(300));
    drop(TcpStream::connect(&scene.kv)?);
    sim.wait_for_exit("kv");
    let session = scene.zookeeper.connected(PATIENCE).wait()?.id;
    eventually("any session of a lost handshake is over", || {
        scene.ensemble.sessions() == [session]
    });
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_shutdown_does_not_wait_long_for_an_ensemble_that_is_down(sim: &Sim) -> Result<()> {
    let _scene = Scene::set(sim)?;
    KEEPERS.iter().for_each(|host| sim.kill(host));
    thread::sleep(secs(1));
    let start = sim.elapsed();
    sim.terminate("kv");
    sim.wait_for_exit("kv");
    assert_eq!((sim.elapsed() - start).as_secs(), 5);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn one_name_can_stand_for_the_whole_ensemble(sim: &Sim) -> Result<()> {
    let (_ensemble, group) = (world::ensemble(sim)?, EventLoopGroup::new(1)?);
    sim.set_records("zk", KEEPERS.map(|host| sim.address(host)));
    // It takes connections, and has no quorum.
    KEEPERS[1..].iter().for_each(|other| sim.partition("zk1", other));
    let zookeeper = ZooKeeper::builder("zk,no-such-host").start(&group)?;
    assert_ne!(zookeeper.connected(secs(10)).wait()?.server.ip(), sim.address("zk1"));

    sim.fail_lookups("test");
    KEEPERS.iter().for_each(|host| sim.reset("test", host));
    thread::sleep(secs(5));
    zookeeper.sync().wait()
}

#[tickwire_sim::test(seeds = 1)]
fn bad_settings_are_refused() -> Result<()> {
    let (group, builder) = (EventLoopGroup::new(1)?, || ZooKeeper::builder("zk1"));
    for (builder, why) in [
        (ZooKeeper::builder("zk1:port"), "is not a ZooKeeper connection string"),
        (builder().session_timeout(ms(0)), "session_timeout"),
        (builder().digest("a:b", "secret"), "cannot be empty or hold a colon"),
        (builder().access(tickwire_zookeeper::Access::Private), "needs a digest"),
        (builder().max_requests(0), "max_requests"),
        (builder().max_reply(10), "max_reply"),
    ] {
        let error = builder.start(&group).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(why),
            "{error}"
        );
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_server_whose_session_alone_is_lost_in_a_long_outage_is_never_missed(sim: &Sim) -> Result<()> {
    let scene = Scene::set(sim)?;
    let (ours, node) =
        (scene.zookeeper.connected(PATIENCE).wait()?.id, scene.ensemble.children(PATH));
    KEEPERS.iter().for_each(|host| sim.pause(host));
    sim.pause("kv");
    thread::sleep(secs(15));
    let theirs = scene.ensemble.sessions().into_iter().filter(|session| *session != ours);
    theirs.for_each(|session| scene.ensemble.expire(session));
    KEEPERS.iter().for_each(|host| sim.resume(host));
    thread::sleep(secs(5));
    sim.resume("kv");
    thread::sleep(secs(20));
    assert_eq!(scene.zookeeper.connected(PATIENCE).wait()?.id, ours);
    assert_ne!(scene.ensemble.children(PATH), node);
    scene.assert_never_missed();
    Ok(())
}
