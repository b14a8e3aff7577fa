//! The functions of libc that cannot be simulated, and fail a run that calls them.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;

use libc::{sockaddr, socklen_t};

use super::interpose::{fail_with, forward, is_ours, next};
use crate::world::with;

type ThreadMain = extern "C" fn(*mut c_void) -> *mut c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    main: ThreadMain,
    argument: *mut c_void,
) -> c_int {
    if !is_ours() {
        return forward!(c"pthread_create", thread, attributes, main, argument);
    }
    with(|world| world.refuse("a real thread cannot be simulated", "Use tickwire::thread::spawn."));
    libc::EPERM
}

/// Defines functions that fail a run that calls them.
macro_rules! refused {
    ($what:expr, $advice:expr, $(
        $symbol:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            if !is_ours() {
                return forward!($symbol $(, $argument)*);
            }
            with(|world| world.refuse($what, $advice));
            fail_with(libc::EPERM) as $result
        }
    )*};
}

const REAL_SOCKET: &str = "a real socket cannot be simulated";
const USE_OUR_SOCKETS: &str = "Use tickwire::net, or a channel.";

// A socket may have been opened before the run, so its use is refused too.
refused! {
    REAL_SOCKET, USE_OUR_SOCKETS,
    c"socket" fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    c"socketpair" fn socketpair(domain: c_int, kind: c_int, protocol: c_int, pair: *mut c_int) -> c_int;
    c"accept4" fn accept4(socket: c_int, from: *mut sockaddr, room: *mut socklen_t, flags: c_int) -> c_int;
    c"connect" fn connect(socket: c_int, to: *const sockaddr, length: socklen_t) -> c_int;
    c"sendmsg" fn sendmsg(socket: c_int, message: *const libc::msghdr, flags: c_int) -> isize;
    c"recvmsg" fn recvmsg(socket: c_int, message: *mut libc::msghdr, flags: c_int) -> isize;
    c"send" fn send(socket: c_int, bytes: *const c_void, count: usize, flags: c_int) -> isize;
    c"recv" fn recv(socket: c_int, bytes: *mut c_void, count: usize, flags: c_int) -> isize;
    c"sendto" fn sendto(
        socket: c_int, bytes: *const c_void, count: usize, flags: c_int,
        to: *const sockaddr, length: socklen_t
    ) -> isize;
    c"recvfrom" fn recvfrom(
        socket: c_int, bytes: *mut c_void, count: usize, flags: c_int,
        from: *mut sockaddr, room: *mut socklen_t
    ) -> isize;
}

/// Defines functions that fail a run that calls them on a socket. They serve files too.
macro_rules! refused_on_sockets {
    ($($symbol:literal fn $name:ident($data:ty, $count:ty);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(descriptor: c_int, data: $data, count: $count) -> isize {
            if !(is_ours() && is_socket(descriptor)) {
                return forward!($symbol, descriptor, data, count);
            }
            with(|world| world.refuse(REAL_SOCKET, USE_OUR_SOCKETS));
            fail_with(libc::EPERM) as isize
        }
    )*};
}

refused_on_sockets! {
    c"readv" fn readv(*const libc::iovec, c_int);
    c"writev" fn writev(*const libc::iovec, c_int);
}

/// The standard streams may be sockets, and printing is allowed.
fn is_socket(descriptor: c_int) -> bool {
    // SAFETY: all zeros is a valid `stat`, which is all that the call writes to.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        descriptor > libc::STDERR_FILENO
            && libc::fstat(descriptor, &mut status) == 0
            && status.st_mode & libc::S_IFMT == libc::S_IFSOCK
    }
}

// It would wait in real time for a deadline on a clock that stands still, and so for ever.
refused! {
    "a real poller, such as a tokio runtime's, cannot be simulated", "Use tickwire::EventLoopGroup.",
    c"epoll_create1" fn epoll_create1(flags: c_int) -> c_int;
    c"epoll_wait" fn epoll_wait(
        poller: c_int, events: *mut libc::epoll_event, most: c_int, timeout: c_int
    ) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const libc::addrinfo,
    found: *mut *mut libc::addrinfo,
) -> c_int {
    if !is_ours() {
        return forward!(c"getaddrinfo", name, service, hints, found);
    }
    with(|world| {
        world.refuse("a real name look-up cannot be simulated", "Use tickwire::net::resolve.")
    });
    libc::EAI_FAIL
}
