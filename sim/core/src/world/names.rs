//! Addresses, host names and look-ups.
//!
//! Host number `n` has the addresses `10.0.0.0 + n + 1` and `fd00:: + n + 1`, besides its own
//! loopback. Its name resolves to the first, unless the test sets other records.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use super::chaos::Family;
use super::host::HostId;
use super::trace::EventKind;
use super::{Time, World};

const V4_BASE: u32 = Ipv4Addr::new(10, 0, 0, 1).to_bits();
const V6_BASE: u128 = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1).to_bits();

/// What a stale record holds. It is reserved for documentation, so no host has it.
const STALE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// Linux's default `ip_local_port_range`.
pub(super) const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;

pub(crate) fn v4_address(host: HostId) -> IpAddr {
    Ipv4Addr::from_bits(V4_BASE + host.index() as u32).into()
}

pub(crate) fn v6_address(host: HostId) -> IpAddr {
    Ipv6Addr::from_bits(V6_BASE + host.index() as u128).into()
}

/// The address that `host` sends from to reach `to`.
pub(super) fn source_address(host: HostId, to: IpAddr) -> IpAddr {
    match to {
        IpAddr::V4(_) if to.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) if to.is_loopback() => to,
        IpAddr::V4(_) => v4_address(host),
        IpAddr::V6(_) => v6_address(host),
    }
}

/// Where what is sent to `address` goes.
pub(super) fn destination(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    }
}

/// How an IPv6 socket sees `address`.
pub(super) fn mapped(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(v4) => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
        SocketAddr::V6(_) => address,
    }
}

/// Whether a socket bound to `bound` gets what is sent to `address`.
pub(super) fn covers(bound: IpAddr, only_v6: bool, address: IpAddr) -> bool {
    match bound.to_canonical() {
        IpAddr::V4(bound) if bound.is_unspecified() => address.is_ipv4(),
        IpAddr::V6(bound) if bound.is_unspecified() => address.is_ipv6() || !only_v6,
        bound => bound == address,
    }
}

/// Both maps are keyed in lower case, since names are looked up in any.
#[derive(Default)]
pub(crate) struct Names {
    hosts: BTreeMap<String, HostId>,
    records: BTreeMap<String, Vec<IpAddr>>,
}

/// The state of one host's look-ups.
#[derive(Default, PartialEq)]
pub(super) struct Resolver {
    pub(super) delay: Time,
    pub(super) failing: bool,
    pub(super) stale: bool,
}

impl Names {
    pub(super) fn add_host(&mut self, name: &str, host: HostId) -> Result<(), String> {
        let key = name.to_ascii_lowercase();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if name.is_empty()
            || !name.bytes().all(allowed)
            || key == "localhost"
            || name.parse::<Ipv4Addr>().is_ok()
        {
            return Err(format!(
                "{name:?} cannot name a host: use letters, digits, '-', '_' and '.', and neither an address nor \"localhost\""
            ));
        }
        if self.hosts.contains_key(&key) {
            return Err(format!("there is a host named {name:?} already"));
        }
        self.hosts.insert(key, host);
        Ok(())
    }

    pub(crate) fn host(&self, name: &str) -> Result<HostId, String> {
        self.hosts.get(&name.to_ascii_lowercase()).copied().ok_or_else(|| {
            let known: Vec<_> = self.hosts.keys().take(20).map(String::as_str).collect();
            let more = if self.hosts.len() > known.len() { " and more" } else { "" };
            format!("there is no host named {name:?}; there are {}{more}", known.join(", "))
        })
    }

    pub(crate) fn set_records(&mut self, name: &str, addresses: Vec<IpAddr>) {
        self.records.insert(name.to_ascii_lowercase(), addresses);
    }

    fn addresses(&self, name: &str) -> Vec<IpAddr> {
        let key = name.to_ascii_lowercase();
        match (self.records.get(&key), self.hosts.get(&key)) {
            (Some(addresses), _) => addresses.clone(),
            (None, Some(host)) => vec![v4_address(*host)],
            (None, None) if key == "localhost" => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            (None, None) => Vec::new(),
        }
    }
}

impl World {
    /// The host that `from` reaches at `address`, if any has it.
    pub(super) fn route(&self, from: HostId, address: IpAddr) -> Option<HostId> {
        let index = match address {
            _ if address.is_loopback() => return Some(from),
            IpAddr::V4(address) => u128::from(address.to_bits().checked_sub(V4_BASE)?),
            IpAddr::V6(address) => address.to_bits().checked_sub(V6_BASE)?,
        };
        (index < self.hosts.len() as u128).then(|| HostId::at(index as usize))
    }

    /// The answer to a look-up by the running thread. The errors read as glibc's do.
    pub(super) fn look_up(&mut self, name: &str) -> io::Result<Vec<IpAddr>> {
        let host = self.scheduler.running_host;
        let Resolver { failing, stale, delay } = self.hosts[host].resolver;
        if failing || delay > 0 {
            self.tally.feel(Family::Lookup);
        }
        let mut addresses = if failing { Vec::new() } else { self.names.addresses(name) };
        if stale && addresses.first().is_some_and(|address| !address.is_loopback()) {
            self.tally.feel(Family::StaleRecords);
            addresses.insert(0, STALE.into());
        }
        if !self.scheduler.dying {
            self.emit_with(
                host,
                EventKind::Resolved { addresses: addresses.len() as u32 },
                name.as_bytes(),
            );
        }
        if addresses.is_empty() {
            let why = if failing {
                "Temporary failure in name resolution"
            } else {
                "Name or service not known"
            };
            return Err(io::Error::other(format!("failed to lookup address information: {why}")));
        }
        Ok(addresses)
    }
}
