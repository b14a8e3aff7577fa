//! The `x-delayed-message` mode.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, BasicProperties, channel, connection};
use amq_protocol::types::{AMQPValue, FieldTable};
use tickwire::{EventLoopGroup, Result};
use tickwire_delay::Task;
use tickwire_delay_sim::conformance::{self, Subject};
use tickwire_sim::Sim;
use tickwire_suite::{ms, secs};

use crate::scripted_rabbitmq::{Message, OPTIONS, RabbitMQ, encode};
use crate::{LONG, expect_error, open};

/// The broker shares the test's host, since the suite bounds how late a task may be.
fn conforms(sim: &Sim, check: fn(&Subject) -> Result<()>) -> Result<()> {
    sim.expect_panic(tickwire_suite::ON_PURPOSE);
    let group = EventLoopGroup::new(1)?;
    let _server = RabbitMQ::new(sim).listen(&group)?;
    check(&Subject::open(&format!("amqp://me:hunter2@127.0.0.1?{OPTIONS}"), "queue", secs(1))?)
}

macro_rules! mount {
    // In this mode a queue has the broker's own name, which cannot have a line break.
    (names_ids_and_bodies_stay_data) => {
        #[tickwire_sim::test(seeds = 1)]
        fn a_name_that_the_broker_would_alter_is_refused(sim: &Sim) -> Result<()> {
            expect_error(
                conforms(sim, conformance::names_ids_and_bodies_stay_data),
                &["no NUL or line break"],
            );
            Ok(())
        }
    };
    ($check:ident) => {
        #[tickwire_sim::test(seeds = 2)]
        fn $check(sim: &Sim) -> Result<()> {
            conforms(sim, conformance::$check)
        }
    };
}

tickwire_delay_sim::conformance_tests!(mount);

#[tickwire_sim::test(seeds = 3)]
fn a_task_is_delayed_under_the_urls_names(sim: &Sim) -> Result<()> {
    sim.exact(ms(0));
    let (rabbit, url) = RabbitMQ::start(sim);
    let queue =
        open(&format!("{url}&exchange_type=topic&queue=shop.{{queue}}&routing_key=to.{{queue}}"))?;
    let start = sim.elapsed();
    queue.put(Task::new("text").due(secs(3))).wait()?;
    let expected = [
        "exchange delays, topic",
        "queue shop.texts, 0 arguments",
        "exchange delays, topic",
        "bind shop.texts to delays by to.texts",
        "publish to \"delays\" by to.texts, x-delay Some(3000)",
    ];
    assert_eq!(rabbit.broker().log, expected);
    assert_eq!(queue.claim(1, LONG).wait()?[0].body(), "text");
    assert!((secs(3)..secs(3) + ms(4)).contains(&(sim.elapsed() - start)));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn another_producers_message_keeps_its_properties_through_a_retry_that_no_other_queue_sees(
    sim: &Sim,
) -> Result<()> {
    let (rabbit, url) = RabbitMQ::start(sim);
    rabbit.change(|broker| {
        let mut headers = FieldTable::default();
        for name in ["trace", "x-delay", "x-death", "x-first-death-queue"] {
            headers.insert(name.into(), AMQPValue::LongLongInt(-5000));
        }
        let properties = BasicProperties::default().with_content_type("text/plain".into());
        let properties = properties.with_expiration("1".into()).with_headers(headers);
        let message = Message { properties, body: b"text".into(), redelivered: false };
        broker.queues.extend([("texts".into(), [message].into()), ("audit".into(), [].into())]);
        broker.bindings.insert(["delays", "texts", "audit"].map(String::from));
    });
    let queue = open(&url)?;
    let first = queue.claim(1, LONG).wait()?.remove(0);
    first.retry(secs(5)).wait()?;
    tickwire::thread::sleep(secs(6));
    let broker = rabbit.broker();
    assert!(
        broker.queues["audit"].is_empty()
            && !broker.log.iter().any(|line| line.starts_with("queue texts"))
    );
    let copy = &broker.queues["texts"][0].properties;
    let headers = copy.headers().iter().flatten().map(|(name, _)| name.as_str());
    assert_eq!(Vec::from_iter(headers), ["tickwire-attempts", "tickwire-due", "trace", "x-delay"]);
    assert_eq!((copy.content_type(), copy.expiration()), (&Some("text/plain".into()), &None));
    drop(broker);
    let second = queue.claim(1, LONG).wait()?.remove(0);
    assert_eq!((second.id(), second.attempt()), (first.id(), 2));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_delay_that_the_plugin_would_skip_is_refused(sim: &Sim) -> Result<()> {
    let (rabbit, url) = RabbitMQ::start(sim);
    let (queue, longest) = (open(&url)?, ms(u32::MAX.into()));
    let batch = [Task::new(""), Task::new("").due(longest + ms(1))];
    expect_error(queue.put_all(batch).wait(), &["more than 4294967295 ms", "InvalidInput"]);
    assert_eq!(rabbit.broker().held(), 0);
    queue.put_all([Task::new("").due(longest), Task::new("now")]).wait()?;
    let tasks = queue.claim(2, LONG).wait()?;
    expect_error(tasks[0].retry(2 * longest).wait(), &["49 days"]);
    tasks[0].ack().wait()?;
    assert_eq!((tasks.len(), rabbit.broker().held()), (1, 1));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn names_that_would_mix_queues_up_are_refused(sim: &Sim) -> Result<()> {
    let (_rabbit, url) = RabbitMQ::start(sim);
    for option in ["queue=fixed", "routing_key=fixed", "exchange_type=fanout"] {
        let queue = open(&format!("{url}&{option}"))?;
        queue.put(Task::new("")).wait()?;
        expect_error(
            queue.store().queue("other")?.claim(1, LONG).wait(),
            &["would mix \"other\" with \"texts\""],
        );
    }
    let topic = open(&format!("{url}&exchange_type=topic"))?;
    expect_error(topic.store().queue("a.#")?.put(Task::new("")).wait(), &["would be a pattern"]);
    expect_error(open("amqp://rabbit?mode=x-delayed-message"), &["needs &exchange=NAME"]);
    expect_error(open("amqp://rabbit?exchange=delays"), &["unknown option \"exchange\""]);
    Ok(())
}

/// RabbitMQ 3.10 closes the connection, and 4.2 the channel.
#[tickwire_sim::test(seeds = 3)]
fn a_missing_plugin_is_named(sim: &Sim) {
    let (rabbit, url) = RabbitMQ::start(sim);
    let reply_text = || "unknown exchange type 'x-delayed-message'".into();
    let old = connection::Close { reply_code: 503, reply_text: reply_text(), ..Default::default() };
    let new = channel::Close { reply_code: 406, reply_text: reply_text(), ..Default::default() };
    let old = AMQPFrame::Method(0, AMQPClass::Connection(connection::AMQPMethod::Close(old)));
    for close in [old, AMQPFrame::Method(1, AMQPClass::Channel(channel::AMQPMethod::Close(new)))] {
        rabbit.once(
            |frame| matches!(frame, AMQPFrame::Method(_, AMQPClass::Exchange(_))),
            |_| encode([close]),
        );
        expect_error(open(&url), &["rabbitmq_delayed_message_exchange plugin is missing"]);
    }
}
