//! The timeline page's data and the packet capture. `interop/viewers` opens both in real viewers.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::time::Duration;

use etherparse::{LaxSlicedPacket, TransportSlice};
use pcap_file::pcapng::{Block, PcapNgReader};
use serde_json::{Value, json};
use tickwire::net::{TcpListener, TcpStream, UdpSocket};
use tickwire::{Error, Result, thread};
use tickwire_sim::{Chaos, Run, Sim, Simulation};

const MS: Duration = Duration::from_millis(1);

fn echo() -> Result<()> {
    for mut stream in TcpListener::bind("0.0.0.0:4000")?.incoming().flatten() {
        thread::spawn(move || std::io::copy(&mut stream.try_clone()?, &mut stream));
    }
    Ok(())
}

fn ask(stream: &mut TcpStream, request: &[u8]) -> Result<()> {
    stream.write_all(request)?;
    Ok(stream.read_exact(&mut vec![0; request.len()])?)
}

fn connect(sim: &Sim) -> Result<TcpStream> {
    sim.exact(MS);
    sim.host("server", echo);
    Ok(TcpStream::connect("server:4000")?)
}

fn page(run: Run) -> String {
    run.trace.unwrap().timeline_page("</title>", run.result.as_ref().err())
}

fn data(page: &str) -> Value {
    let json = page.split_once("application/json\">").unwrap().1;
    serde_json::from_str(json.split_once("</script>").unwrap().0).unwrap()
}

/// Each row of these kinds, with its lane and payload, and the row that ends it.
fn rows(data: &Value, kinds: &[&str]) -> Vec<String> {
    let at = |list: &str, index: &Value| data[list][index.as_u64().unwrap() as usize].clone();
    let brief = |row: &Value| {
        let lane = at("lanes", &row[1]);
        let (millis, host) = (row[0].as_u64().unwrap() / 1_000_000, at("hosts", &lane[0]));
        format!("{millis} {host}/{} {}", lane[1], row[3]).replace("/null", "").replace('"', "")
    };
    let rows = data["rows"].as_array().unwrap().iter();
    let describe = |row: &Value| {
        let payload = row[4].as_u64().map(|_| format!(" {}", at("payloads", &row[4])));
        let end = row[8].as_u64().map(|_| format!(" -> {}", brief(&at("rows", &row[8]))));
        brief(row) + &payload.unwrap_or_default().replace('"', "") + &end.unwrap_or_default()
    };
    rows.filter(|row| kinds.contains(&row[2].as_str().unwrap())).map(describe).collect()
}

/// The TCP packets to port 4000: the client's port, the offset, the kept bytes and the whole length.
fn requests(capture: &[u8]) -> Vec<(u16, usize, Vec<u8>, usize)> {
    let (mut reader, mut firsts) = (PcapNgReader::new(capture).unwrap(), BTreeMap::new());
    let mut found = Vec::new();
    while let Some(block) = reader.next_block() {
        let Block::EnhancedPacket(packet) = block.unwrap().0 else { continue };
        let sliced = LaxSlicedPacket::from_ip(&packet.data).unwrap();
        let Some(TransportSlice::Tcp(tcp)) = sliced.transport else { continue };
        let (port, kept) = (tcp.source_port(), tcp.payload());
        if tcp.destination_port() == 4000 && tcp.syn() {
            firsts.insert(port, tcp.sequence_number().wrapping_add(1));
        } else if tcp.destination_port() == 4000 {
            let offset = tcp.sequence_number().wrapping_sub(firsts[&port]) as usize;
            let missing = packet.original_len as usize - packet.data.len();
            found.push((port, offset, kept.to_vec(), kept.len() + missing));
        }
    }
    found
}

#[test]
fn each_message_leads_to_its_arrival_and_each_fault_to_its_repair() {
    let run = Simulation::new(|sim| {
        let mut stream = connect(sim)?;
        stream.write_all(b"A")?;
        sim.partition("server", "test");
        thread::sleep(10 * MS);
        sim.heal("test", "server");
        stream.read_exact(&mut [0])?;
        UdpSocket::bind("0.0.0.0:0")?.send_to(b"B", "server:9")?;
        thread::sleep(5 * MS);
        Err(Error::other("enough"))
    });
    let expected = [
        "0 test/main #1 SYN to server",
        "1 server #1 SYN-ACK to test -> 2 test #1 is connected",
        "2 test/main #1 1 B to server (lost) 41",
        "2 server partition between server and test -> 12 test test and server are joined again",
        "202 test #1 1 B to server 41 -> 203 server #1 receives 1 B",
        "203 server/thread #1 1 B to test 41 -> 204 test #1 receives 1 B",
        "204 test/main datagram 1: 1 B to server 42 -> 205 server datagram 1 is dropped: no socket takes it",
        "205 server datagram 1: port unreachable to test",
        "209 test/main #1 FIN to server",
        "209 test/main the test returned an error: enough",
    ];
    let data = data(&page(run.record(0)));
    assert_eq!(rows(&data, &["message", "lost", "fault", "failure"]), expected);
}

#[test]
fn a_restarted_thread_keeps_its_lane_and_namesakes_have_their_own() {
    let run = Simulation::new(|sim| {
        let mut streams = [connect(sim)?, TcpStream::connect("server:4000")?];
        streams.iter_mut().try_for_each(|stream| ask(stream, b"?"))?;
        sim.restart("server");
        ask(&mut TcpStream::connect("server:4000")?, b"?")
    });
    let lanes =
        json!([[0, null], [1, null], [0, "main"], [1, "main"], [1, "thread"], [1, "thread"]]);
    assert_eq!(data(&page(run.record(0)))["lanes"], lanes);
}

#[test]
fn no_text_of_a_run_can_end_the_pages_data() {
    let hostile = "</script><!--<script>";
    let run = Simulation::new(move |sim| {
        sim.note(hostile);
        ask(&mut connect(sim)?, hostile.as_bytes())?;
        panic!("{hostile}")
    });
    let page = page(run.record(0));
    assert_eq!(["</script>", "<!--", "</title>"].map(|text| page.matches(text).count()), [2, 0, 1]);
    assert_eq!(rows(&data(&page), &["log"]), [format!("0 test/main {hostile}")]);
}

#[test]
fn a_long_runs_page_has_its_latest_rows_and_its_early_faults() {
    let run = Simulation::new(|sim| {
        sim.isolate("test");
        (0..250_010).for_each(|number| sim.note(number));
        Ok(())
    });
    let data = data(&page(run.record(0)));
    let texts = [0, 1, 250_000].map(|row| data["rows"][row][3].as_str().unwrap());
    assert_eq!(texts, ["test is cut off from all others", "10", "250009"]);
    assert_eq!(data["omitted"], 12);
}

#[test]
fn under_chaos_a_capture_has_every_byte_in_its_place_and_recording_changes_no_digest() {
    let sent: Vec<u8> = (0..251).cycle().take(30_000).collect();
    let theirs = sent.clone();
    let simulation = Simulation::new(move |sim| {
        sim.host("server", echo);
        sim.chaos(Chaos::default().crash(["server"]).calm_after(60_000 * MS));
        let attempt = || {
            let mut stream = TcpStream::connect("server:4000")?;
            stream.set_read_timeout(Some(5000 * MS))?;
            theirs.chunks(3000).try_for_each(|chunk| ask(&mut stream, chunk))
        };
        while attempt().is_err() {
            thread::sleep(1000 * MS);
        }
        Ok(())
    });
    let mut repeats = 0;
    for seed in 0..40 {
        let (run, mut furthest) = (simulation.record(seed), BTreeMap::new());
        assert_eq!(run.digest, simulation.run(seed).digest);
        for (port, offset, bytes, _) in requests(&run.trace.unwrap().capture()) {
            if !bytes.is_empty() {
                let furthest = furthest.entry(port).or_insert(0);
                assert!(offset <= *furthest && sent[offset..].starts_with(&bytes), "seed {seed}");
                repeats += usize::from(offset < *furthest);
                *furthest = (offset + bytes.len()).max(*furthest);
            }
        }
        assert_eq!(furthest.values().max(), Some(&sent.len()));
    }
    assert!(repeats > 0, "no seed sent a packet again");
}

#[test]
fn packets_from_before_the_latest_64_mib_have_only_their_headers() {
    let run = Simulation::new(|sim| {
        let mut stream = connect(sim)?;
        ask(&mut stream, b"early")?;
        sim.host("sink", || {
            let (socket, mut buffer) = (UdpSocket::bind("0.0.0.0:9")?, vec![0; 1 << 16]);
            (0..1100).try_for_each(|_| {
                socket
                    .send_to(&buffer[..65_000], "127.0.0.1:9")
                    .and_then(|_| socket.recv(&mut buffer))
                    .map(drop)
            })?;
            Ok(())
        });
        sim.wait_for_exit("sink");
        ask(&mut stream, b"late")
    });
    let mut found = requests(&run.record(0).trace.unwrap().capture());
    found.retain(|(.., length)| *length > 0);
    let found: Vec<_> =
        found.iter().map(|(_, at, bytes, length)| (*at, &bytes[..], *length)).collect();
    assert_eq!(found, [(0, &b""[..], 5), (5, b"late", 4)]);
}
