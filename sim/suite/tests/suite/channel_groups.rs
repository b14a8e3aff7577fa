//! Channel groups.

use tickwire::bytes::Bytes;
use tickwire::{
    Channel, ChannelGroup, Client, Context, ErrorKind, EventLoopGroup, Handler, Receipt, Result,
    thread,
};
use tickwire_suite::*;

/// A group's members, in the order of their ids, and their peers.
struct Room {
    peers: Vec<Peer>,
    members: Vec<Channel>,
    group: ChannelGroup,
    /// The channel and the address of the payload of each write.
    writes: Transcript<(u64, usize)>,
    _loops: EventLoopGroup,
}

struct NoteWrites(Transcript<(u64, usize)>);

impl Handler for NoteWrites {
    type In = Bytes;
    type Out = Bytes;

    fn write(&mut self, ctx: &mut Context<Self>, bytes: Bytes, receipt: Receipt) -> Result<()> {
        self.0.push((ctx.id().into(), bytes.as_ptr().addr()));
        ctx.write_with(bytes, receipt);
        Ok(())
    }
}

fn room(size: usize, loops: usize) -> Result<Room> {
    let (_loops, writes) = (EventLoopGroup::new(loops)?, Transcript::default());
    let (server, theirs) =
        (PeerListener::bind_with(LOOPBACK, &Peer::small_buffers())?, writes.clone());
    let client = Client::builder(&_loops).options(Peer::small_buffers());
    let client = client.pipeline(move |p| p.handler(NoteWrites(theirs.clone())));
    let connect = |_| Ok((client.connect(server.address()).wait()?, server.accept()?));
    let (members, peers): (Vec<_>, _) = (0..size).map(connect).collect::<Result<_>>()?;
    let group = ChannelGroup::new(_loops.next());
    assert!(members.iter().rev().all(|member| group.add(member.clone())));
    Ok(Room { peers, members, group, writes, _loops })
}

#[apply(on_both)]
fn a_member_leaves_when_it_closes_for_any_cause() -> Result<()> {
    let mut room = room(4, 2)?;
    assert!(!room.group.add(room.members[0].clone()));
    room.members[1].close();
    room.peers.remove(3).reset()?;
    room.peers.remove(2).finish()?;
    eventually("three have left", || room.group.len() == 1);
    assert_eq!(room.group.channels(), room.members[..1]);
    assert!(!room.group.add(room.members[1].clone()));
    assert_eq!(room.group.get(room.members[1].id()), None);
    Ok(())
}

#[apply(on_both)]
#[seeds(200)]
fn a_channel_that_closes_as_it_joins_does_not_stay() -> Result<()> {
    let room = room(1, 1)?;
    let channel = room.group.remove(room.members[0].id()).unwrap();
    assert!(channel.is_open() && room.group.is_empty());
    let closed = channel.abort();
    room.group.add(channel);
    closed.map(|()| ()).wait()?;
    assert!(room.group.is_empty());
    Ok(())
}

#[apply(on_both)]
fn a_broadcast_shares_its_payload_and_goes_in_the_order_of_the_ids() -> Result<()> {
    let (room, payload) = (room(5, 1)?, pattern(10_000));
    let outcome = room.group.broadcast(payload.clone());
    assert_eq!((outcome.succeeded, outcome.failed), (5, vec![]));
    room.writes.expect(room.members.iter().map(|m| (m.id().into(), payload.as_ptr().addr())));
    room.peers.iter().for_each(|peer| peer.expect(&payload));
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn all_members_get_the_broadcasts_of_several_threads_in_one_order() -> Result<()> {
    let room = room(3, 2)?;
    let speakers = ["a", "b"].map(|word| {
        let group = room.group.clone();
        thread::spawn(move || (0..20).for_each(|_| drop(group.broadcast(word.into()))))
    });
    speakers.into_iter().for_each(|speaker| speaker.join().unwrap());
    let order = room.peers[0].receive(40)?;
    room.peers[1..].iter().for_each(|peer| peer.expect(&order));
    Ok(())
}

#[apply(on_both)]
fn a_broadcast_reports_each_member_that_refused_and_reaches_the_rest() -> Result<()> {
    let room = room(4, 2)?;
    for shut in [0, 2] {
        room.members[shut].shutdown_output();
        settle(&room.members[shut])?;
    }
    let outcome = room.group.broadcast("news".into());
    let refusals = [0, 2].map(|n| (room.members[n].id(), room.members[n].refusal().unwrap()));
    assert_eq!((outcome.succeeded, outcome.failed), (2, refusals.into()));
    [1, 3].into_iter().for_each(|n| room.peers[n].expect("news"));
    Ok(())
}

#[apply(on_both)]
fn a_watched_broadcast_reports_a_member_that_fails_later() -> Result<()> {
    let (mut room, payload) = (room(2, 2)?, pattern(1 << 20));
    let outcome = room.group.broadcast_watched(payload.clone());
    room.peers[0].expect(payload);
    assert!(!outcome.is_done());
    room.peers.remove(1).reset()?;
    let outcome = outcome.wait()?;
    let [(id, cause)] = &outcome.failed[..] else { panic!("{outcome:?}") };
    assert_eq!((outcome.succeeded, *id), (1, room.members[1].id()));
    assert!(matches!(cause.kind(), ErrorKind::Io(_)), "{cause}");
    Ok(())
}

#[apply(on_both)]
fn chosen_members_can_be_written_to_and_closed() -> Result<()> {
    let room = room(2, 2)?;
    let is_first =
        |channel: &Channel| room.group.get(channel.id()).as_ref() == room.members.first();
    assert_eq!(room.group.broadcast_where("first".into(), is_first).succeeded, 1);
    assert_eq!(room.group.close_where(is_first).wait()?.succeeded, 1);
    room.group.broadcast("rest".into());
    room.peers[0].expect_last("first");
    room.peers[1].expect("rest");
    Ok(())
}

#[apply(on_both)]
fn a_closed_group_closes_its_members_and_any_that_join_late() -> Result<()> {
    let room = room(3, 2)?;
    let late = room.group.remove(room.members[2].id()).unwrap();
    room.group.broadcast("goodbye".into());
    assert_eq!(room.group.close().wait()?.succeeded, 2);
    assert!(room.group.is_empty() && !room.group.add(late));
    room.peers.iter().zip(["goodbye", "goodbye", ""]).for_each(|(peer, all)| peer.expect_last(all));
    Ok(())
}
