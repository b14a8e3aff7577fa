//! The handler of the `kv_server` example.

use std::collections::HashMap;

use tickwire::sync::RwLock;
use tickwire_thrift::wire::Limits;
use tickwire_thrift::{Error, Request, Result};

use crate::kv::KvService;

/// A [`KvService`] in memory.
#[derive(Debug, Default)]
pub struct Store(RwLock<HashMap<String, String>>);

impl KvService for Store {
    fn get_value(&self, _: &Request, key: String) -> Result<String> {
        Ok(self.0.read().get(&key).cloned().unwrap_or_default())
    }

    fn mget_values(&self, _: &Request, keys: Vec<String>) -> Result<Vec<String>> {
        let values = self.0.read();
        // A short request can name one large value many times.
        let size: usize = keys.iter().filter_map(|key| values.get(key)).map(String::len).sum();
        if size > Limits::DEFAULT.max_message {
            return Err(Error::other(format!(
                "the values come to {size} bytes, more than a reply holds"
            )));
        }
        Ok(keys.iter().map(|key| values.get(key).cloned().unwrap_or_default()).collect())
    }

    fn set_value(&self, _: &Request, key: String, value: String) -> Result<bool> {
        self.0.write().insert(key, value);
        Ok(true)
    }

    fn mset_values(&self, _: &Request, keys: Vec<String>, values: Vec<String>) -> Result<bool> {
        let are_paired = keys.len() == values.len();
        if are_paired {
            self.0.write().extend(keys.into_iter().zip(values));
        }
        Ok(are_paired)
    }
}
