//! The `kv_server` example on volo-thrift. Usage: `kv-volo-server ADDR`.

use std::collections::HashMap;
use std::sync::RwLock;

use kv_volo::kv::kv::{KvService, KvServiceServer};
use pilota::FastStr;
use volo::net::incoming::DefaultIncoming;
use volo_thrift::ServerError;
use volo_thrift::codec::default::DefaultMakeCodec;

type Answer<T> = Result<T, ServerError>;

#[derive(Default)]
struct Store(RwLock<HashMap<FastStr, FastStr>>);

impl Store {
    fn get(&self, key: &FastStr) -> FastStr {
        self.0.read().unwrap().get(key).cloned().unwrap_or_default()
    }
}

impl KvService for Store {
    async fn get_value(&self, key: FastStr) -> Answer<FastStr> {
        Ok(self.get(&key))
    }

    async fn mget_values(&self, keys: Vec<FastStr>) -> Answer<Vec<FastStr>> {
        Ok(keys.iter().map(|key| self.get(key)).collect())
    }

    async fn set_value(&self, key: FastStr, value: FastStr) -> Answer<bool> {
        self.mset_values(vec![key], vec![value]).await
    }

    async fn mset_values(&self, keys: Vec<FastStr>, values: Vec<FastStr>) -> Answer<bool> {
        self.0.write().unwrap().extend(keys.into_iter().zip(values));
        Ok(true)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let address = std::env::args().nth(1).ok_or("give an address")?;
    kv_volo::runtime().block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?;
        println!("listening on {}", listener.local_addr()?);
        let server = KvServiceServer::new(Store::default()).make_codec(DefaultMakeCodec::framed());
        server.run(DefaultIncoming::from(listener)).await
    })
}
