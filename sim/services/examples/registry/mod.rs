//! The ZooKeeper flags of `kv_server` and `kv_client`.

use std::env;
use std::time::Duration;

use tickwire::{Error, EventLoopGroup, Result};
use tickwire_zookeeper::ZooKeeper;

/// Not a flag, since other users of the machine can read those.
const DIGEST: &str = "ZOOKEEPER_DIGEST";

#[derive(clap::Args)]
#[command(next_help_heading = "ZooKeeper")]
pub(crate) struct Flags {
    /// The ensemble, as HOST:PORT,HOST:PORT/CHROOT. To log in, set ZOOKEEPER_DIGEST to USER:PASSWORD
    #[arg(long, value_name = "HOSTS", requires = "path")]
    zookeeper: Option<String>,
    /// The node whose children are the servers, such as /services/kv
    #[arg(long, requires = "zookeeper")]
    path: Option<String>,
    /// The session timeout to ask for, which is how long a dead server stays published
    #[arg(long, value_name = "MS", default_value_t = 10_000, requires = "zookeeper")]
    session_timeout: u64,
}

impl Flags {
    /// A client and the path, if the flags were given.
    pub(crate) fn start(self) -> Result<Option<(ZooKeeper, String)>> {
        let Some((hosts, path)) = self.zookeeper.zip(self.path) else { return Ok(None) };
        let timeout = Duration::from_millis(self.session_timeout);
        let mut builder = ZooKeeper::builder(&hosts).session_timeout(timeout);
        if let Some(digest) = env::var_os(DIGEST) {
            let (user, password) = (digest.to_str().and_then(|it| it.split_once(':')))
                .ok_or_else(|| Error::other(format!("{DIGEST} is not USER:PASSWORD")))?;
            builder = builder.digest(user, password);
        }
        let group = EventLoopGroup::builder().name("zookeeper").threads(1).build()?;
        Ok(Some((builder.start(&group)?, path)))
    }
}
