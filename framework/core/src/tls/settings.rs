//! What the settings of servers and clients have in common.

use std::sync::{Arc, MutexGuard, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{CryptoProvider, SupportedKxGroup, ring};
use rustls::pki_types::{ServerName, UnixTime};
use rustls::time_provider::TimeProvider;

use super::invalid;
use crate::platform::{self, ProcessState};
use crate::{Result, time};

pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// rustls would put P-384 first, whose arithmetic in `ring` is most of a handshake's cost.
pub(super) static CLIENT_GROUPS: &[&dyn SupportedKxGroup] = &[X25519, SECP256R1, SECP384R1];

/// A rustls server that has P-384 demands it of every client that lists it, whatever our order.
/// Nearly all do, but send a key for X25519, so they would need a second round trip.
pub(super) static SERVER_GROUPS: &[&dyn SupportedKxGroup] = &[X25519, SECP256R1];

/// What one handshake starts from.
pub(super) struct Settings<Config> {
    pub(super) config: Arc<Config>,
    pub(super) handshake_timeout: Duration,
    pub(super) server_name: Option<ServerName<'static>>,
}

/// Settings that can be replaced while they are in use.
#[expect(clippy::disallowed_types, reason = "settings can outlive a run, and span its hosts")]
pub(super) struct Current<Config>(std::sync::Mutex<State<Config>>);

struct State<Config> {
    settings: Settings<Config>,
    /// Copies the configuration, with an empty cache of sessions.
    renew: fn(&Config) -> Config,
    /// Production has one process. A simulated one must not resume the sessions of another host,
    /// of its life before a crash, or of an earlier run.
    by_process: Vec<(Weak<ProcessState>, Arc<Config>)>,
}

impl<Config> Current<Config> {
    pub(super) fn new(settings: Settings<Config>, renew: fn(&Config) -> Config) -> Arc<Self> {
        Arc::new(Self(State { settings, renew, by_process: Vec::new() }.into()))
    }

    pub(super) fn get(&self) -> Settings<Config> {
        let process = Arc::downgrade(&platform::current().spawner.process());
        let State { settings, renew, by_process } = &mut *self.lock();
        let config = match by_process.iter().find(|(known, _)| known.ptr_eq(&process)) {
            Some((_, config)) => config.clone(),
            None => {
                let config = Arc::new(renew(&settings.config));
                by_process.retain(|(known, _)| known.strong_count() > 0);
                by_process.push((process, config.clone()));
                config
            }
        };
        settings.with(config)
    }

    pub(super) fn replace(&self, newer: &Self) {
        let newer = newer.lock();
        let (settings, renew) = (newer.settings.with(newer.settings.config.clone()), newer.renew);
        drop(newer);
        *self.lock() = State { settings, renew, by_process: Vec::new() };
    }

    fn lock(&self) -> MutexGuard<'_, State<Config>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Config> Settings<Config> {
    fn with(&self, config: Arc<Config>) -> Self {
        Self { config, server_name: self.server_name.clone(), ..*self }
    }
}

/// `ring` builds in seconds, with only a C compiler. `from_rustls` takes any other provider.
#[allow(deprecated, reason = "rustls prefers a provider with post-quantum key exchange")]
pub(super) fn provider(groups: &[&'static dyn SupportedKxGroup]) -> Arc<CryptoProvider> {
    let kx_groups = groups.to_vec();
    Arc::new(CryptoProvider { kx_groups, ..ring::default_provider() })
}

/// Certificates are checked against the platform's date, which a simulation sets.
#[derive(Debug)]
pub(super) struct WallClock;

impl TimeProvider for WallClock {
    fn current_time(&self) -> Option<UnixTime> {
        let since_epoch = time::wall_clock().duration_since(SystemTime::UNIX_EPOCH);
        since_epoch.ok().map(UnixTime::since_unix_epoch)
    }
}

pub(super) fn check(protocols: &[Vec<u8>], handshake_timeout: Duration) -> Result<()> {
    if let Some(name) = protocols.iter().find(|name| !(1..=255).contains(&name.len())) {
        return Err(invalid(format!("an ALPN name has 1 to 255 bytes, not {}", name.len())));
    }
    if handshake_timeout.is_zero() {
        return Err(invalid("a handshake_timeout of zero would fail every handshake"));
    }
    Ok(())
}
