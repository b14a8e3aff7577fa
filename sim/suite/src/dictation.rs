//! A small service for the tour: clients dictate sentences, a word at a time, and retry.
//!
//! ```text
//! client:  ann 2 brown          ann's word number 2 is "brown"
//! server:  the quick brown      all that it has of ann's sentence
//! ```
//!
//! A client goes on from whatever the server says it has. So a lost reply costs one request, and a
//! server that has crashed is told everything again. Nothing here knows of the simulator.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::codec::Lines;
use tickwire::sync::{Arc, Mutex, mpsc};
use tickwire::time::Backoff;
use tickwire::{Client, Context, Error, EventLoopGroup, Handler, Result, Server, thread};

const MAX_LINE: usize = 1024;
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const BETWEEN_WORDS: Duration = Duration::from_millis(10);
const RETRIES: Backoff =
    Backoff::exponential(Duration::from_millis(10), Duration::from_secs(2)).max_attempts(200);

/// Which server to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// It takes a word only if that is the next one.
    Correct,
    /// It takes every word, since TCP delivers each once and in order. What could go wrong?
    WithPlantedBug,
}

/// Starts a server, which runs until it is dropped.
pub fn serve(address: &str, build: Build) -> Result<Server> {
    let scribe = Scribe { sentences: Arc::default(), build };
    Server::builder(&EventLoopGroup::new(2)?)
        .pipeline(move |p| p.codec(Lines::new(MAX_LINE)).handler(scribe.clone()))
        .bind(address)
        .wait()
}

#[derive(Clone)]
struct Scribe {
    sentences: Arc<Mutex<BTreeMap<String, Vec<String>>>>,
    build: Build,
}

impl Handler for Scribe {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, request: String) -> Result<()> {
        let [author, position, word] = request.split(' ').collect::<Vec<_>>()[..] else {
            return Err(Error::other(format!("expected AUTHOR POSITION WORD, not {request:?}")));
        };
        let mut sentences = self.sentences.lock();
        let words = sentences.entry(author.into()).or_default();
        if position.parse() == Ok(words.len()) || self.build == Build::WithPlantedBug {
            words.push(word.into());
        }
        ctx.send(words.join(" "));
        Ok(())
    }
}

/// Dictates `sentence` until the server has all of it, and returns how many retries that took.
///
/// # Panics
///
/// If the server answers with words that were not dictated.
pub fn dictate(server: &str, author: &str, sentence: &str) -> Result<u64> {
    let group = EventLoopGroup::new(1)?;
    let (mut written, mut retries) = (0, 0);
    while let Err(error) = go_on_dictating(&group, server, author, sentence, &mut written) {
        thread::sleep(RETRIES.jitter(0.5).delay(retries).ok_or(error)?);
        retries += 1;
    }
    Ok(retries)
}

/// Gets as far as one connection allows. `written` is how many words the server had at last count.
fn go_on_dictating(
    group: &EventLoopGroup,
    server: &str,
    author: &str,
    sentence: &str,
    written: &mut usize,
) -> Result<()> {
    let (sender, replies) = mpsc::channel();
    let client = Client::builder(group).connect_timeout(REPLY_TIMEOUT).pipeline(move |p| {
        let sender = sender.clone();
        p.codec(Lines::new(MAX_LINE))
            .on_read(move |_, line| sender.send(line).map_err(Error::other))
    });
    let channel = client.connect(server).wait()?;
    // Now the channel has the only sender, so its end ends a wait for a reply.
    drop(client);

    while let Some(word) = sentence.split(' ').nth(*written) {
        thread::sleep(BETWEEN_WORDS);
        channel.send(format!("{author} {written} {word}"))?;
        let reply = replies.recv_timeout(REPLY_TIMEOUT).map_err(|silence| {
            channel.abort();
            Error::other(silence).context("no reply")
        })?;
        assert!(
            sentence.starts_with(&reply),
            "{author} dictated {sentence:?}\nbut the server wrote {reply:?}"
        );
        *written = reply.split_whitespace().count();
    }
    channel.close();
    Ok(())
}
