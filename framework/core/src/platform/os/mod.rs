//! The operating system as a platform: std's clocks, threads and files, and mio's sockets.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod disk;
mod options;
mod poller;
mod signals;
mod tcp;
mod threads;
mod udp;
#[cfg(unix)]
mod unix;

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::SystemTime;

use super::{
    Clock, DatagramSocket, Entropy, Listener, Network, Platform, Poller, SocketOptions, Stream,
    UdpOptions,
};
use crate::time::Instant;

pub(super) static PLATFORM: Platform = Platform {
    clock: &Os,
    spawner: &Os,
    network: &Os,
    disk: &Os,
    entropy: &Os,
    signals: &Os,
    explorer: &Os,
};

struct Os;

impl super::Explorer for Os {}

impl Clock for Os {
    fn now(&self) -> Instant {
        static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        Instant::ORIGIN + ORIGIN.elapsed()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }
}

impl Entropy for Os {
    fn fill(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the operating system has a source of randomness");
    }
}

impl Network for Os {
    fn poller(&self) -> io::Result<Box<dyn Poller>> {
        Ok(Box::new(poller::MioPoller::new()?))
    }

    fn listen(
        &self,
        address: SocketAddr,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(tcp::listen(address, options)?))
    }

    fn connect(&self, address: SocketAddr, options: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(tcp::connect(address, options)?))
    }

    #[cfg(unix)]
    fn listen_unix(
        &self,
        path: &std::path::Path,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(unix::listen(path, options)?))
    }

    #[cfg(unix)]
    fn connect_unix(
        &self,
        path: &std::path::Path,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(unix::connect(path, options)?))
    }

    fn bind_udp(
        &self,
        address: SocketAddr,
        options: &UdpOptions,
    ) -> io::Result<Box<dyn DatagramSocket>> {
        Ok(Box::new(udp::bind(address, options)?))
    }

    fn interface_addresses(&self) -> io::Result<Vec<IpAddr>> {
        let interfaces = if_addrs::get_if_addrs()?;
        Ok(interfaces.iter().filter(|it| it.is_oper_up()).map(|it| it.ip()).collect())
    }

    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok((host, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }
}
