//! TCP's rules, one script each. Place 0 is the client, 1 the server's end and 9 the listener.

use std::net::Shutdown;

use crate::comparison::check;
use crate::sockets::LISTENER;
use crate::sockets::Op::{self, *};

pub(crate) const LISTEN: Op = Listen { reuse: true, backlog: 128 };
const LISTEN_WITHOUT_REUSE: Op = Listen { reuse: false, backlog: 128 };

const PAIR: &[(Op, &str)] =
    &[(LISTEN, "ok"), (Connect(0), "ok"), (Accept(1), "ok"), (Forget, "ok")];
const FULL: &str = "fills both buffers, with a short write";

#[test]
fn a_stream_keeps_its_order_and_not_the_bounds_of_writes() {
    let script = [
        (Read(1, 10), "WouldBlock"),
        (Write(0, 3), "3"),
        (Write(0, 4), "4"),
        (Read(1, 5), "5"),
        (Read(1, 5), "2"),
        (Write(0, 0), "0"),
        (Read(1, 5), "WouldBlock"),
    ];
    check(&[PAIR, &script]);
    check(&[&[(UseV6, "ok")], PAIR, &script]);
}

#[test]
fn a_peer_that_never_reads_blocks_writes_until_it_drains_them() {
    let script = [
        (Buffers(0), "Some((131072, 131072))"),
        (Buffers(1), "Some((131072, 131072))"),
        (Fill(0), FULL),
        (Write(0, 1), "WouldBlock"),
        (Forget, "ok"),
        (Read(1, 100), "100"),
        (Poll, ""),
        (Drain(1, 0), "all"),
        (Await(0, "out"), "out"),
        (Write(0, 1), "1"),
        (Poll, "1: in out"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn more_data_brings_a_new_edge_and_unread_data_does_not() {
    let script = [
        (Write(0, 1), "1"),
        (Poll, "1: in out"),
        (Poll, ""),
        (Write(0, 1), "1"),
        (Poll, "1: in out"),
        (Read(1, 1), "1"),
        (Poll, ""),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn a_connect_turns_writable_before_any_accept() {
    check(&[&[
        (LISTEN, "ok"),
        (Accept(1), "WouldBlock"),
        (Connect(0), "ok"),
        (Poll, "0: out, 9: in"),
        (TakeError(0), "none"),
        (Peer(0), "ok"),
        (Write(0, 2), "2"),
        (Accept(1), "ok"),
        (Read(1, 9), "2"),
    ]]);
}

#[test]
fn a_closed_port_refuses_once() {
    check(&[&[
        (Connect(0), "ok"),
        (Poll, "0: in out rdhup hup err"),
        (TakeError(0), "ConnectionRefused"),
        (TakeError(0), "none"),
        (Peer(0), "NotConnected"),
        (Read(0, 1), "0"),
        (Write(0, 1), "BrokenPipe"),
    ]]);
}

#[test]
fn a_connect_to_a_full_backlog_waits_and_tries_again() {
    check(&[&[
        (Listen { reuse: true, backlog: 1 }, "ok"),
        (Connect(0), "ok"),
        (Connect(1), "ok"),
        (Connect(2), "ok"),
        (Poll, "0: out, 1: out, 9: in"),
        (Peer(2), "NotConnected"),
        (Write(2, 1), "WouldBlock"),
        (Read(2, 1), "WouldBlock"),
        (Accept(3), "ok"),
        (Await(2, "out"), "out"),
        (Peer(2), "ok"),
    ]]);
}

#[test]
fn a_shutdown_calls_a_connect_off() {
    check(&[&[
        (Listen { reuse: true, backlog: 0 }, "ok"),
        (Connect(0), "ok"),
        (Connect(1), "ok"),
        (Forget, "ok"),
        (Shut(1, Shutdown::Write), "ok"),
        (Poll, "1: out rdhup hup err"),
        (Read(1, 1), "ConnectionReset"),
        (Read(1, 1), "NotConnected"),
        (Write(1, 1), "BrokenPipe"),
    ]]);
}

#[test]
fn a_shutdown_after_a_reset_fails_and_still_brings_an_edge() {
    let script = [
        (Abort(1), "ok"),
        (Forget, "ok"),
        (Shut(0, Shutdown::Write), "NotConnected"),
        (Poll, "0: in out rdhup hup err"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn data_for_a_closed_socket_destroys_what_it_had_yet_to_send() {
    let script = [
        (Fill(0), FULL),
        (Close(0), "ok"),
        (Write(1, 1), "1"),
        (Drain(1, 0), "some, then ConnectionReset"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn old_connections_block_a_bind_only_without_reuse() {
    let script = [
        (LISTEN, "AddrInUse"),
        (Close(LISTENER), "ok"),
        (LISTEN_WITHOUT_REUSE, "AddrInUse"),
        (Close(1), "ok"),
        (Close(0), "ok"),
        (LISTEN_WITHOUT_REUSE, "AddrInUse"),
        (LISTEN, "ok"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn a_peer_reads_the_end_after_a_shutdown_and_can_still_reply() {
    let script = [
        (Write(0, 2), "2"),
        (Shut(0, Shutdown::Write), "ok"),
        (Poll, "0: out, 1: in out rdhup"),
        (Read(1, 9), "2"),
        (Read(1, 9), "0"),
        (Write(1, 3), "3"),
        (Read(0, 9), "3"),
        (Write(0, 1), "BrokenPipe"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn a_close_delivers_all_that_was_written() {
    let script = [(Fill(0), FULL), (Shut(0, Shutdown::Write), "ok"), (Drain(1, 0), "all")];
    check(&[PAIR, &script]);
    check(&[PAIR, &[(Fill(0), FULL), (Close(0), "ok"), (Drain(1, 0), "some, then the end")]]);
}

#[test]
fn a_close_with_unread_data_is_a_reset_behind_what_had_arrived() {
    let script = [
        (Write(1, 1), "1"),
        (Fill(0), FULL),
        (Close(0), "ok"),
        (Poll, "1: in out rdhup hup err"),
        (Drain(1, 0), "some, then ConnectionReset"),
        (Read(1, 1), "0"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn linger_zero_makes_a_close_a_reset() {
    let script = [(Abort(0), "ok"), (Write(1, 1), "ConnectionReset"), (Write(1, 1), "BrokenPipe")];
    check(&[PAIR, &script]);
}

#[test]
fn the_first_write_after_the_peer_closed_succeeds() {
    let script = [
        (Close(1), "ok"),
        (Poll, "0: in out rdhup"),
        (Write(0, 1), "1"),
        (Poll, "0: in out rdhup hup err"),
        (Read(0, 1), "0"),
        (Write(0, 1), "BrokenPipe"),
    ];
    check(&[PAIR, &script]);
}

#[test]
fn closing_a_listener_resets_its_backlog() {
    check(&[&[
        (LISTEN, "ok"),
        (Connect(0), "ok"),
        (Close(LISTENER), "ok"),
        (Read(0, 1), "ConnectionReset"),
    ]]);
}

#[test]
fn a_killed_process_ends_its_stream_or_resets_it_if_input_was_unread() {
    let child: &[_] = &[(LISTEN, "ok"), (Spawn, "ok"), (Accept(1), "ok")];
    check(&[child, &[(Kill, "ok"), (Drain(1, 0), "nothing, then the end")]]);
    let unread = [(Write(1, 1), "1"), (Kill, "ok"), (Drain(1, 0), "nothing, then ConnectionReset")];
    check(&[child, &unread]);
}

#[test]
fn at_the_descriptor_limit_a_connection_stays_queued_with_no_new_edge() {
    check(&[&[
        (LISTEN, "ok"),
        (Connect(0), "ok"),
        (Poll, "0: out, 9: in"),
        (Descriptors(false), "ok"),
        (Accept(1), "EMFILE"),
        (Connect(2), "EMFILE"),
        (Descriptors(true), "ok"),
        (Poll, ""),
        (Accept(1), "ok"),
    ]]);
}
