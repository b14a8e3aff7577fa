//! UDP's rules, one script each. Nothing is bound at place 3.

use crate::comparison::check;
use crate::sockets::Op::{self, *};

pub(crate) const fn bind(at: usize) -> Op {
    Bind { at, small: false }
}

const THREE: &[(Op, &str)] = &[(bind(0), "ok"), (bind(1), "ok"), (bind(2), "ok")];

#[test]
fn datagrams_keep_their_bounds_and_each_brings_an_edge() {
    let script = [
        (Poll, "0: out, 1: out, 2: out"),
        (Send(0, Some(1), 5), "ok"),
        (Poll, "0: out, 1: in out"),
        (Send(2, Some(1), 0), "ok"),
        (Poll, "1: in out, 2: out"),
        (Receive(1, 99), "5 from 0"),
        (Receive(1, 99), "0 from 2"),
        (Receive(1, 99), "WouldBlock"),
    ];
    check(&[THREE, &script]);
    check(&[&[(UseV6, "ok")], THREE, &script]);
}

#[test]
fn a_short_read_loses_the_rest_of_the_datagram() {
    let script = [
        (Send(0, Some(1), 100), "ok"),
        (Receive(1, 10), "100 from 0"),
        (Receive(1, 99), "WouldBlock"),
    ];
    check(&[THREE, &script]);
}

#[test]
fn a_datagram_needs_an_address_and_a_length_that_fits_a_packet() {
    let script = [
        (Send(0, None, 1), "EDESTADDRREQ"),
        (Send(0, Some(1), 65_508), "EMSGSIZE"),
        (Send(0, Some(1), 65_507), "ok"),
        (Receive(1, 1 << 16), "65507 from 0"),
        (bind(0), "AddrInUse"),
    ];
    check(&[THREE, &script]);
}

#[test]
fn a_full_buffer_drops_the_newest_datagram_in_silence() {
    check(&[&[
        (bind(0), "ok"),
        (Bind { at: 1, small: true }, "ok"),
        (Send(0, Some(1), 3000), "ok"),
        (Send(0, Some(1), 3001), "ok"),
        (Receive(1, 4000), "3000 from 0"),
        (Receive(1, 4000), "WouldBlock"),
        (Send(0, Some(1), 3002), "ok"),
        (Receive(1, 4000), "3002 from 0"),
    ]]);
}

#[test]
fn only_a_connected_socket_is_refused_and_that_in_place_of_its_next_call() {
    let script = [
        (Send(0, Some(3), 1), "ok"),
        (TakeError(0), "none"),
        (Send(1, Some(0), 7), "ok"),
        (Aim(0, 3), "ok"),
        (Forget, "ok"),
        (Send(0, None, 1), "ok"),
        (Poll, "0: in out hup err"),
        (Receive(0, 9), "ConnectionRefused"),
        (Receive(0, 9), "7 from 1"),
        (Send(0, None, 1), "ok"),
        (Send(0, Some(1), 1), "ConnectionRefused"),
        (Receive(1, 9), "WouldBlock"),
    ];
    check(&[THREE, &script]);
}

#[test]
fn a_connected_socket_refuses_strangers() {
    let script = [
        (Peer(0), "NotConnected"),
        (Aim(0, 1), "ok"),
        (Peer(0), "1"),
        (Aim(2, 0), "ok"),
        (Send(2, None, 2), "ok"),
        (Send(1, Some(0), 1), "ok"),
        (Receive(0, 9), "1 from 1"),
        (TakeError(2), "ConnectionRefused"),
    ];
    check(&[THREE, &script]);
}
