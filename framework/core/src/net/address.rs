//! Where to connect or bind.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::path::{Path, PathBuf};

use super::Target;
use crate::{Error, ErrorKind, Result, inbox, platform};

/// A host and a port, a list of socket addresses, or the path of a Unix socket. A host name is
/// looked up afresh at each use.
///
/// Anything that takes an address takes what std's `ToSocketAddrs` does: `"example.org:80"`,
/// `"[::1]:80"`, `("example.org", 80)` or a `SocketAddr`. Text that is no address is reported by
/// the operation that uses it.
///
/// A Unix socket is `"unix:/run/app.sock"` or a [`Path`]. On Linux, `"unix:@app"` is an abstract name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(Form);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    Numeric(Vec<SocketAddr>),
    Name(String, u16),
    /// One of the addresses that a name was found to have.
    Found(SocketAddr, String),
    Unix(PathBuf),
    Invalid {
        text: String,
        problem: &'static str,
    },
}

/// The socket addresses of `address`, best first; never none. It blocks for a host name, so it
/// fails on an event loop.
pub fn resolve(address: impl Into<Address>) -> Result<Vec<SocketAddr>> {
    let address = address.into();
    inbox::check_may_block("looking up a name")?;
    address.resolve()
}

/// This host's addresses that other hosts may be able to reach, in the system's order: those of
/// the interfaces that are up, less loopback and link-local ones. There may be none.
pub fn own_addresses() -> Result<Vec<IpAddr>> {
    let mut addresses = platform::current().network.interface_addresses()?;
    addresses.retain(|address| match address {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
    });
    Ok(addresses)
}

impl Address {
    /// The host name, unless it is numeric.
    pub fn host_name(&self) -> Option<&str> {
        match &self.0 {
            Form::Name(host, _) => Some(host),
            Form::Numeric(_) | Form::Found(..) | Form::Unix(_) | Form::Invalid { .. } => None,
        }
    }

    /// The name that its peer must prove. A look-up can be forged, so its answer does not count.
    pub(crate) fn peer_name(&self) -> Option<&str> {
        if let Form::Found(_, host) = &self.0 { Some(host) } else { self.host_name() }
    }

    /// Each of its socket addresses, with its [`peer_name`](Self::peer_name). It blocks as
    /// [`resolve`](Self::resolve) does.
    pub(crate) fn members(&self) -> Result<Vec<Self>> {
        let member = |found| match self.peer_name() {
            Some(host) => Self(Form::Found(found, host.into())),
            None => Self::from(found),
        };
        Ok(self.resolve()?.into_iter().map(member).collect())
    }

    /// The path, if it is a Unix socket's.
    pub fn path(&self) -> Option<&Path> {
        if let Form::Unix(path) = &self.0 { Some(path) } else { None }
    }

    /// What to try, in order; never nothing. It blocks if there is a [`host_name`](Self::host_name).
    pub(crate) fn targets(&self) -> Result<Vec<Target>> {
        match self.path() {
            Some(path) => Ok(vec![Target::Unix(path.into())]),
            None => Ok(self.resolve()?.into_iter().map(Target::Ip).collect()),
        }
    }

    /// Fails, naming the cause, if it is text that is no address. It looks nothing up.
    pub fn check(&self) -> Result<()> {
        if self.host_name().is_some() { Ok(()) } else { self.targets().map(drop) }
    }

    /// It blocks if there is a [`host_name`](Self::host_name).
    pub(crate) fn resolve(&self) -> Result<Vec<SocketAddr>> {
        let found = match &self.0 {
            Form::Numeric(addresses) => addresses.clone(),
            Form::Found(address, _) => vec![*address],
            Form::Name(host, port) => {
                let ips = platform::current().network.resolve(host);
                let ips = ips
                    .map_err(|e| Error::from(e).context(format_args!("cannot look up {host:?}")))?;
                ips.into_iter().map(|ip| SocketAddr::new(ip, *port)).collect()
            }
            Form::Unix(_) => {
                let message = format!("{self} is a Unix socket, where an IP address is needed");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            Form::Invalid { text, problem } => {
                let message = format!("{text:?} is not an address: {problem}");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        };
        if found.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "there is no address to use"));
        }
        Ok(found)
    }
}

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        let invalid = |problem| Self(Form::Invalid { text: text.into(), problem });
        if let Ok(address) = text.trim().parse::<SocketAddr>() {
            return address.into();
        }
        if let Some((scheme, path)) = text.trim().split_once(':')
            && scheme.eq_ignore_ascii_case("unix")
            && path.parse::<u16>().is_err()
        {
            // `unix:///run/app.sock` is the same, as a URL.
            return Path::new(path.strip_prefix("//").unwrap_or(path)).into();
        }
        match text.trim().rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
            None if text.contains('/') => invalid("write a Unix socket as unix:PATH"),
            None => invalid("it has no port; write HOST:PORT"),
            Some((host, _)) if host.contains('/') => invalid("it is a URL; write HOST:PORT"),
            Some((host, _)) if host.contains(':') => invalid("write an IPv6 address as [IP]:PORT"),
            Some((_, Err(_))) => invalid("the port is not a number from 0 to 65535"),
            Some(("", Ok(_))) => invalid("it has no host; 0.0.0.0 binds every interface"),
            Some((host, Ok(port))) => (host, port).into(),
        }
    }
}

impl From<(&str, u16)> for Address {
    fn from((host, port): (&str, u16)) -> Self {
        match host.parse::<IpAddr>() {
            Ok(ip) => (ip, port).into(),
            Err(_) => Self(Form::Name(host.into(), port)),
        }
    }
}

impl From<&Path> for Address {
    fn from(path: &Path) -> Self {
        let bytes = path.as_os_str().as_encoded_bytes();
        // The kernel would make up a name for the one, and cut the other short.
        if bytes.is_empty() || bytes.contains(&0) {
            let text = format!("unix:{}", path.display());
            return Self(Form::Invalid { text, problem: "its path is empty, or has a NUL" });
        }
        Self(Form::Unix(path.into()))
    }
}

impl From<Vec<SocketAddr>> for Address {
    fn from(addresses: Vec<SocketAddr>) -> Self {
        Self(Form::Numeric(addresses))
    }
}

macro_rules! address_from {
    ($($type:ty),* => |$value:ident| $convert:expr) => {$(
        impl From<$type> for Address {
            fn from($value: $type) -> Self {
                $convert.into()
            }
        }
    )*};
}

address_from!(String, &String => |text| text.as_str());
address_from!(PathBuf, &PathBuf => |path| path.as_path());
address_from!((String, u16) => |pair| (pair.0.as_str(), pair.1));
address_from!(&[SocketAddr] => |addresses| addresses.to_vec());
address_from!(SocketAddr => |address| vec![address]);
address_from!(SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16)
    => |address| SocketAddr::from(address));

impl From<&Address> for Address {
    fn from(address: &Address) -> Self {
        address.clone()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Numeric(addresses) => {
                let texts: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
                f.write_str(&texts.join(" or "))
            }
            Form::Name(host, port) => write!(f, "{}:{port}", host.escape_debug()),
            Form::Found(address, _) => write!(f, "{address}"),
            Form::Unix(path) => write!(f, "unix:{}", path.to_string_lossy().escape_debug()),
            Form::Invalid { text, .. } => write!(f, "{text:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numeric_addresses_need_no_look_up() {
        for text in ["127.0.0.1:80", " 127.0.0.1:80\r\n", "[::1]:80"] {
            let address = Address::from(text);
            assert_eq!(address.host_name(), None);
            assert_eq!(address.resolve().unwrap(), [text.trim().parse().unwrap()]);
        }
        assert_eq!(Address::from("db.internal:5432").host_name(), Some("db.internal"));
    }

    #[test]
    fn a_unix_socket_is_written_in_any_of_the_usual_ways() {
        for text in ["unix:/run/a:1", "unix:///run/a:1", " UNIX:/run/a:1\r\n"] {
            assert_eq!(Address::from(text).path(), Some(Path::new("/run/a:1")));
        }
        assert_eq!(Address::from("unix:7000").host_name(), Some("unix"));
    }

    #[test]
    fn text_that_is_no_address_says_why() {
        let cases = [
            ("server", "it has no port"),
            ("server:http", "the port is not a number"),
            ("server:65536", "the port is not a number"),
            (":80", "it has no host"),
            ("::1:80", "write an IPv6 address as [IP]:PORT"),
            ("tcp://server:80", "it is a URL"),
            ("/run/app.sock", "write a Unix socket as unix:PATH"),
            ("unix:", "its path is empty"),
            ("unix:/run/app.sock", "is a Unix socket, where an IP address is needed"),
        ];
        for (text, problem) in cases {
            let error = Address::from(text).resolve().unwrap_err();
            assert!(error.to_string().contains(problem), "{error}");
        }
    }
}
