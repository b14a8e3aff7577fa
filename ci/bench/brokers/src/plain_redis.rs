//! One sorted set, on a blocking socket. It has no ids, leases or attempts.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::TcpStream;

use crate::{BODY_BYTES, Contestant, IN_FLIGHT, Result, delay};

pub struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    key: String,
    puts: u64,
}

impl Client {
    pub fn connect(url: &str, key: String) -> Result<Self> {
        let socket = TcpStream::connect(url.trim_start_matches("redis://"))?;
        socket.set_nodelay(true)?;
        let input = BufReader::with_capacity(64 << 10, socket.try_clone()?);
        Ok(Self { input, output: BufWriter::with_capacity(64 << 10, socket), key, puts: 0 })
    }

    fn send(&mut self, verb: &str, arguments: &[&str]) -> Result {
        write!(self.output, "*{}\r\n", arguments.len() + 2)?;
        for word in [verb, &self.key].iter().chain(arguments) {
            write!(self.output, "${}\r\n{word}\r\n", word.len())?;
        }
        Ok(())
    }

    /// No member has a line break.
    fn line(&mut self) -> Result<String> {
        self.output.flush()?;
        let mut line = String::new();
        self.input.read_line(&mut line)?;
        line.truncate(line.trim_end().len());
        Ok(line)
    }
}

impl Contestant for Client {
    fn put(&mut self, count: u64, are_due: bool) -> Result {
        for _ in 0..count / IN_FLIGHT {
            for n in self.puts..self.puts + IN_FLIGHT {
                self.send("ZADD", &[&delay(n, are_due).to_string(), &format!("{n:0BODY_BYTES$}")])?;
            }
            self.puts += IN_FLIGHT;
            for _ in 0..IN_FLIGHT {
                assert_eq!(self.line()?, ":1");
            }
        }
        Ok(())
    }

    fn take(&mut self, count: u64) -> Result {
        for _ in 0..count / IN_FLIGHT {
            self.send("ZRANGEBYSCORE", &["0", "0", "LIMIT", "0", &IN_FLIGHT.to_string()])?;
            assert_eq!(self.line()?, format!("*{IN_FLIGHT}"));
            let tasks = (0..IN_FLIGHT).map(|_| self.line().and_then(|_length| self.line()));
            let tasks = tasks.collect::<Result<Vec<_>>>()?;
            assert!(tasks.iter().all(|task| task.len() == BODY_BYTES));
            self.send("ZREM", &Vec::from_iter(tasks.iter().map(String::as_str)))?;
            assert_eq!(self.line()?, format!(":{IN_FLIGHT}"));
        }
        Ok(())
    }
}
