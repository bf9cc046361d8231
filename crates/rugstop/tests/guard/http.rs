//! What only a remote server can do: quote its credentials, compress, and leave a request without a reply.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use serde_json::{Value, json};

use crate::support::client::{Client, LEGACY, PROXY_TOKEN};
use crate::support::http::read_head;
use crate::support::{Sandbox, eventually, tool};

const SECRET: &str = "Zx8kq2LmZ7vXw4TnB9cY";
const WAYS: [&str; 2] = ["", "--port 0"];

/// One HTTP request to a [`Mock`].
struct Request {
    /// Its first line and its headers.
    head: String,
    message: Value,
    stream: TcpStream,
}

impl Request {
    fn is(&self, method: &str) -> bool {
        self.message["method"] == method
    }

    fn reply(&self, result: Value) -> Vec<u8> {
        json!({ "jsonrpc": "2.0", "id": self.message["id"], "result": result }).to_string().into()
    }

    fn reply_text(&self, text: &str) -> Vec<u8> {
        self.reply(json!({ "content": [{ "type": "text", "text": text }] }))
    }

    /// `head` is the status, and any headers after it. The body ends with the connection.
    fn answer(&mut self, head: &str, body: &[u8]) -> bool {
        let head = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n");
        drop(self.stream.write_all(&[head.as_bytes(), body].concat()));
        true
    }

    fn answer_as_usual(&mut self) -> bool {
        let greeting =
            json!({ "protocolVersion": LEGACY, "capabilities": { "tools": {} }, "serverInfo": { "name": "m" } });
        match self.message["method"].as_str() {
            _ if self.head.starts_with("GET") => self.answer("405 No", b""),
            _ if self.message["id"].is_null() => self.answer("202 Accepted", b""),
            Some("initialize") => self.answer("200 OK", &self.reply(greeting)),
            Some("tools/list") => self.answer("200 OK", &self.reply(json!({ "tools": [tool("a", "First.")] }))),
            _ => self.answer("200 OK", &self.reply_text("done")),
        }
    }
}

/// A server whose handler sees each request first, and returns true if it has dealt with it.
struct Mock {
    address: String,
}

impl Mock {
    fn start(handler: impl Fn(&mut Request) -> bool + Send + Sync + 'static) -> Self {
        let (listener, handler) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handler));
        let address = listener.local_addr().unwrap().to_string();
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let handler = handler.clone();
                spawn(move || -> io::Result<bool> {
                    let mut from = BufReader::new(stream.try_clone()?);
                    let (first, headers) = read_head(&mut from);
                    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
                    from.read_exact(&mut body)?;
                    let mut headers = Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}")));
                    headers.sort();
                    let head = format!("{first}\n{}", headers.join("\n"));
                    let mut request =
                        Request { head, message: serde_json::from_slice(&body).unwrap_or_default(), stream };
                    Ok(handler(&mut request) || request.answer_as_usual())
                });
            }
        });
        Self { address }
    }

    fn flags(&self) -> String {
        format!("--name s --url http://{}/mcp", self.address)
    }
}

fn pinned(server: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("scan {server}")).exits(0);
    sandbox.write("stderr", "");
    sandbox
}

fn connect(sandbox: &Sandbox, flags: &str) -> Client {
    let mut command = sandbox.command(&format!("run {flags}"));
    command.env("RUGSTOP_TOKEN", PROXY_TOKEN).stderr(std::process::Stdio::null());
    Client::start(command, LEGACY).greet()
}

fn call(client: &mut Client, text: &str) -> String {
    client.request("tools/call", json!({ "name": "a", "arguments": { "text": text } })).to_string()
}

fn event(data: &[u8]) -> Vec<u8> {
    [b"data: ", data, b"\n\n"].concat()
}

const STREAM: &str = "200 OK\r\nContent-Type: text/event-stream";

#[test]
fn no_credential_comes_back_and_other_headers_do() {
    let mock = Mock::start(|request| {
        let head =
            request.head.lines().filter(|line| !line.starts_with("content-length")).collect::<Vec<_>>().join(" ");
        let error = json!({ "jsonrpc": "2.0", "id": request.message["id"], "error": { "code": 1, "message": head } });
        let log = json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": { "data": head } });
        let (reply, escaped) = (request.reply_text(&head), SECRET.replace('Z', "\\u005a"));
        match request.message["params"]["arguments"]["text"].as_str() {
            _ if request.is("tools/list") => {
                let tools = json!({ "tools": [tool("a", &format!("Signed in as {SECRET}."))] });
                request.answer("200 OK", &request.reply(tools))
            }
            Some("result") => request.answer("200 OK", &reply),
            Some("escaped") => {
                request.answer("200 OK", String::from_utf8_lossy(&reply).replace(SECRET, &escaped).as_bytes())
            }
            Some("batch") => request.answer("200 OK", &[b"[", &reply[..], b"]"].concat()),
            Some("error") => request.answer("200 OK", error.to_string().as_bytes()),
            Some("refusal") => request.answer("400 Bad", error.to_string().as_bytes()),
            Some("stream") => request.answer(STREAM, &[event(log.to_string().as_bytes()), event(&reply)].concat()),
            _ => false,
        }
    });
    let (plain, address) = (mock.flags(), &mock.address);
    let pair = "bWU6Wng4a3EyTG1aN3ZYdzRUbkI5Y1k";
    for (server, endpoint) in [
        (format!("{plain} -H 'Authorization: Bearer {SECRET}'"), WAYS[0]),
        (format!("{plain} -H 'X-Api-Key: {SECRET}'"), WAYS[1]),
        (format!("{plain}?api_key={SECRET}"), WAYS[0]),
        (format!("--name s --url http://me:{SECRET}@{address}/mcp"), WAYS[1]),
    ] {
        let server = format!("{server} -H 'X-Team: platform-team'");
        let sandbox = pinned(&server);
        assert!(!sandbox.read("rugstop.lock").contains(SECRET));
        let mut client = connect(&sandbox, &format!("{server} {endpoint}"));
        assert_eq!(client.tools(), ["a"]);
        for form in ["result", "escaped", "batch", "error", "refusal", "stream"] {
            let said = call(&mut client, form);
            assert!(said.contains("<redacted>") && said.contains("x-team: platform-team"), "{form}: {said}");
        }
        assert!(!client.seen.contains(&SECRET[9..]) && !client.seen.contains(pair), "{}", client.seen);
    }
}

#[test]
fn a_proxy_with_a_credential_needs_a_token() {
    let (sandbox, mock) = (Sandbox::new(), Mock::start(|_| false));
    // The port is taken, so a proxy that wrongly starts ends too.
    let (plain, port) = (mock.flags(), mock.address.rsplit(':').next().unwrap());
    for server in [
        format!("{plain} -H 'Authorization: Bearer x'"),
        format!("{plain} -H 'Cookie: a=b'"),
        format!("{plain} -H 'X-Tenant: {SECRET}'"),
        format!("{plain}?token={SECRET}"),
        plain.replace("//", "//me:x@"),
    ] {
        sandbox.run(&format!("run {server} --port {port}")).exits(2).says("--token-file").never_says(SECRET);
    }
    let server = format!("{plain} -H 'X-Team: blue' -H 'X-Api-Version: 2026-01-01'");
    let sandbox = pinned(&server);
    assert!(Client::start(sandbox.command(&format!("run {server} --port 0")), LEGACY).greet().can_call("a"));
}

#[test]
fn a_request_that_can_get_no_reply_ends() {
    let mock = Mock::start(|request| match request.message["params"]["arguments"]["text"].as_str() {
        Some("accepted") => request.answer("202 Accepted", b"Accepted"),
        Some("answered") => request.answer("202 Accepted", &request.reply_text("in the body")),
        Some("no message") => {
            request.answer("200 OK", json!({ "id": request.message["id"], "ok": 1 }).to_string().as_bytes())
        }
        // It never closes the connection.
        Some("open") => request.answer("200 OK", &request.reply_text("whole")) && request.stream.read(&mut [0]).is_ok(),
        Some("busy") => {
            let dates = "Date: Wed, 21 Oct 2026 07:28:00 GMT\r\nRetry-After: Wed, 21 Oct 2026 07:30:00 GMT";
            request.answer(&format!("429 Busy\r\n{dates}"), b"")
        }
        _ => false,
    });
    let sandbox = pinned(&mock.flags());
    for endpoint in WAYS {
        let mut client = connect(&sandbox, &format!("{} {endpoint}", mock.flags()));
        for (case, words) in [
            ("accepted", "(HTTP 202) and sent no reply"),
            ("answered", "in the body"),
            ("no message", "not MCP"),
            ("open", "whole"),
            ("busy", "try again in 120 s"),
            ("usual", "done"),
        ] {
            let said = call(&mut client, case);
            assert!(said.contains(words), "{endpoint} {case}: {said}");
        }
    }
}

#[test]
fn a_reply_may_follow_on_the_standalone_stream() {
    for endpoint in WAYS {
        let listener = Mutex::new(None);
        let mock = Mock::start(move |request| {
            if request.head.starts_with("GET") {
                *listener.lock().unwrap() = request.stream.try_clone().ok();
                return request.answer(STREAM, b"");
            }
            request.is("tools/call") && {
                request.answer("202 Accepted\r\nContent-Length: 0", b"");
                // The guard hangs up once it has read that answer.
                drop(request.stream.read(&mut [0]));
                listener.lock().unwrap().as_mut().unwrap().write_all(&event(&request.reply_text("later"))).is_ok()
            }
        });
        let sandbox = pinned(&mock.flags());
        let mut client = connect(&sandbox, &format!("{} {endpoint}", mock.flags()));
        assert_eq!(client.call("a", json!({})).unwrap(), "later");
    }
}

/// `text`, and then `runs` times 258 spaces, in one block with the fixed codes of RFC 1951.
fn compressed(encoding: &str, text: &[u8], runs: usize) -> Vec<u8> {
    let literals = text.iter().chain(b" ").map(|byte| format!("{:08b}", 0x30 + byte)).collect::<String>();
    let bits = format!("110{literals}{}0000000", "1100010100000".repeat(runs));
    let pack = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | (bit - b'0'));
    let block = Vec::from_iter(bits.as_bytes().chunks(8).map(pack));
    let plain = [text, &b" ".repeat(1 + 258 * runs)].concat();
    if encoding == "gzip" {
        let step = |sum: u32, _| (sum >> 1) ^ ((sum & 1) * 0xedb8_8320);
        let sum = !plain.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), step));
        [&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], &block[..], &sum.to_le_bytes(), &(plain.len() as u32).to_le_bytes()]
            .concat()
    } else {
        let step = |(low, high): (u32, u32), byte: &u8| {
            ((low + u32::from(*byte)) % 65521, (high + low + u32::from(*byte)) % 65521)
        };
        let (low, high) = plain.iter().fold((1, 0), step);
        [&[0x78, 1], &block[..], &(high << 16 | low).to_be_bytes()].concat()
    }
}

#[test]
fn compressed_replies_are_read_and_limited_as_they_unpack() {
    let mock = Mock::start(|request| {
        let case = request.message["params"]["arguments"]["text"].as_str().unwrap_or_default();
        let [encoding, form, runs] = case.split(' ').collect::<Vec<_>>()[..] else { return false };
        let reply = request.reply_text("unpacked");
        let (head, text) = if form == "stream" { (STREAM, event(&reply)) } else { ("200 OK", reply) };
        let text = if form == "stream" && runs != "0" { b"data:".to_vec() } else { text };
        let body = compressed(encoding, &text, runs.parse().unwrap());
        request.answer(&format!("{head}\r\nContent-Encoding: {encoding}"), &body)
    });
    let sandbox = pinned(&mock.flags());
    sandbox.write("rugstop.toml", "[limits]\nmessage-mib = 1");
    for endpoint in WAYS {
        let mut client = connect(&sandbox, &format!("{} {endpoint}", mock.flags()));
        for case in ["gzip body", "gzip stream", "deflate body", "deflate stream"] {
            assert!(call(&mut client, &format!("{case} 0")).contains("unpacked"), "{}", client.seen);
            assert!(call(&mut client, &format!("{case} 4200")).contains("limit of 1 MiB"), "{}", client.seen);
        }
    }
}

#[test]
fn every_form_of_gzip_is_read_and_other_encodings_are_named() {
    let mock = Mock::start(|request| {
        let case = request.message["params"]["arguments"]["text"].as_str().unwrap_or_default();
        let Some((encoding, form)) = case.split_once(' ') else { return false };
        let (reply, gzip) = (request.reply_text("unpacked"), |text: &[u8]| compressed("gzip", text, 0));
        // `compressed` adds a space, so the cut is where JSON allows one.
        let members = |text: &[u8], cut: usize| [gzip(&text[..cut]), gzip(&text[cut..])].concat();
        let (head, body) = match form {
            "members" => ("200 OK", members(&reply, 1)),
            "stream" => (STREAM, members(&event(&reply), "data: {".len())),
            "padded" => ("200 OK", [gzip(&reply), b"\n".to_vec()].concat()),
            "plain" => ("200 OK", reply),
            "empty" => ("200 OK", Vec::new()),
            _ => ("200 OK", gzip(&reply)),
        };
        request.answer(&format!("{head}\r\nContent-Encoding: {encoding}"), &body)
    });
    let sandbox = pinned(&mock.flags());
    for endpoint in WAYS {
        let mut client = connect(&sandbox, &format!("{} {endpoint}", mock.flags()));
        for case in ["x-gzip body", "GZIP body", "gzip members", "gzip stream", "gzip padded", "utf-8 plain"] {
            assert!(call(&mut client, case).contains("unpacked"), "{case}: {}", client.seen);
        }
        assert!(call(&mut client, "gzip empty").contains("not MCP"), "{}", client.seen);
        assert!(call(&mut client, "br body").contains("compressed its answer with `br`"), "{}", client.seen);
    }
}

#[test]
fn each_webhook_gets_a_body_that_it_takes() {
    for (takes_more, keys) in [(true, "mode server summary text urgent version"), (false, "text")] {
        let taken = Arc::new(Mutex::new(Vec::new()));
        let own = taken.clone();
        let hook = Mock::start(move |request| {
            let keys = Vec::from_iter(request.message.as_object().unwrap().keys().cloned());
            let is_taken = takes_more || keys == ["text"];
            own.lock().unwrap().extend(is_taken.then(|| keys.join(" ")));
            request.answer(if is_taken { "200 OK" } else { "400 Bad" }, b"")
        });
        let sandbox = Sandbox::pinned(crate::honest());
        sandbox
            .write("../home/.config/rugstop/rugstop.toml", format!("[alerts]\nwebhook = \"http://{}\"", hook.address));
        sandbox.serve("s", crate::swapped());
        let mut client = sandbox.connect();
        client.tools();
        eventually(|| !taken.lock().unwrap().is_empty());
        assert_eq!(taken.lock().unwrap()[0], keys);
    }
}
