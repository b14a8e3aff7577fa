//! The key-value service on each of the five models.

use tickwire::Result;
use tickwire_services::Store;
use tickwire_services::kv::{KvServiceClient, KvServiceProcessor};
use tickwire_suite::{LOOPBACK, Timeline, apply, scenario};
use tickwire_thrift::{Client, Model};

use crate::lab::small;

#[apply(scenario)]
fn a_key_value_service_on_five_server_models(timeline: &Timeline) -> Result<()> {
    for model in Model::ALL {
        let server =
            small(model).service(KvServiceProcessor::new(Store::default())).bind(LOOPBACK)?;
        let kv = KvServiceClient::new(Client::new(server.local_addr())?);
        let note = |call: &str, result: &dyn std::fmt::Debug| {
            timeline.note(format_args!("{model:17} {call} = {result:?}"));
        };
        let (keys, values) = (["a", "b"].map(String::from), ["1", "二"].map(String::from));
        note("setValue(张三, 北京)", &kv.set_value("张三", "北京").wait()?);
        note("getValue(张三)", &kv.get_value("张三").wait()?);
        note("msetValues([a, b], [1, 二])", &kv.mset_values(&keys, &values).wait()?);
        let keys = ["b", "张三", "nobody"].map(String::from);
        note("mgetValues([b, 张三, nobody])", &kv.mget_values(&keys).wait()?);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn the_store_refuses_to_copy_one_value_without_bound() -> Result<()> {
    let server = small(Model::Nonblocking)
        .service(KvServiceProcessor::new(Store::default()))
        .bind(LOOPBACK)?;
    let kv = KvServiceClient::new(Client::new(server.local_addr())?);
    kv.set_value("k", &"x".repeat(1 << 20)).wait()?;
    let refusal = kv.mget_values(&vec!["k".to_owned(); 100_000]).wait().unwrap_err();
    assert!(matches!(refusal, tickwire_thrift::Error::Application(_)), "{refusal}");
    assert_eq!(kv.mget_values(&["k".to_owned()]).wait()?[0].len(), 1 << 20);
    Ok(())
}
