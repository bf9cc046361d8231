//! Puts the tests' server and client on HTTP, so that one test runs over every transport.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use serde_json::Value;

const STREAM: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transport {
    Stdio,
    /// `run --url`, to a server of Streamable HTTP or of the older HTTP+SSE.
    Http,
    Sse,
    /// `run --url --port`
    Proxy,
}

thread_local! {
    pub(crate) static TRANSPORT: Cell<Transport> = const { Cell::new(Transport::Stdio) };
}

/// Runs these tests of the module over the other transports too.
#[macro_export]
macro_rules! over_every_transport {
    ($($test:ident),* $(,)?) => {
        $crate::over_every_transport!(@ http Http $($test)*);
        $crate::over_every_transport!(@ sse Sse $($test)*);
        $crate::over_every_transport!(@ proxy Proxy $($test)*);
    };
    (@ $module:ident $transport:ident $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() {
                $crate::support::http::TRANSPORT.set($crate::support::http::Transport::$transport);
                insta::allow_duplicates!(super::$test());
            })*
        }
    };
}

/// The first line, and the headers in small letters.
pub(crate) fn read_head(from: &mut impl BufRead) -> (String, HashMap<String, String>) {
    let mut lines = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    (first, lines.filter_map(header).collect())
}

/// One puppet, and the streams that are open to it.
struct Session {
    input: Mutex<Option<ChildStdin>>,
    /// By the request that each is for. The one for news has none.
    streams: Mutex<Vec<(Value, TcpStream)>>,
}

impl Session {
    fn start(project: &Path, name: &str) -> Arc<Self> {
        let mut command = Command::new(super::puppet());
        command.arg(format!("../served/{name}")).current_dir(project).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut puppet = command.stderr(Stdio::null()).spawn().unwrap();
        let session = Arc::new(Self { input: Mutex::new(puppet.stdin.take()), streams: Mutex::default() });
        let (own, output) = (Arc::downgrade(&session), BufReader::new(puppet.stdout.take().unwrap()));
        spawn(move || {
            output
                .split(b'\n')
                .map_while(Result::ok)
                .for_each(|line| own.upgrade().into_iter().for_each(|own| own.pass_on(&line)));
            own.upgrade().inspect(|own| own.streams.lock().unwrap().clear());
            puppet.wait()
        });
        session
    }

    /// A reply ends its request's stream. Anything else goes to the newest that is open.
    fn pass_on(&self, line: &[u8]) {
        let (message, mut streams): (Value, _) =
            (serde_json::from_slice(line).unwrap_or_default(), self.streams.lock().unwrap());
        let subscription = &message["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"];
        let is_reply = message.get("method").is_none();
        let own = streams
            .iter()
            .position(|(id, _)| !id.is_null() && id == if is_reply { &message["id"] } else { subscription });
        if let Some(at) = own.or(streams.len().checked_sub(1)) {
            drop(streams[at].1.write_all(&[b"event: message\r\ndata: ", line, b"\r\n\r\n"].concat()));
            own.filter(|_| is_reply).map(|at| streams.remove(at));
        }
    }
}

/// Serves each puppet of the project under its name, until it is dropped.
pub(crate) struct Front {
    pub(crate) url: String,
    sessions: Sessions,
}

type Sessions = Arc<Mutex<HashMap<String, Arc<Session>>>>;

impl Front {
    pub(crate) fn start(project: PathBuf, is_old: bool) -> Self {
        let (listener, sessions) = (TcpListener::bind("127.0.0.1:0").unwrap(), Sessions::default());
        let front = Self { url: format!("http://{}", listener.local_addr().unwrap()), sessions: sessions.clone() };
        spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| Arc::strong_count(&sessions) > 1) {
                let (project, sessions) = (project.clone(), sessions.clone());
                spawn(move || serve(stream, &project, &sessions, is_old));
            }
        });
        front
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        std::mem::take(&mut self.sessions).lock().unwrap().clear();
        drop(TcpStream::connect(&self.url["http://".len()..]));
    }
}

fn serve(mut stream: TcpStream, project: &Path, sessions: &Sessions, is_old: bool) -> io::Result<()> {
    let mut from = BufReader::new(stream.try_clone()?);
    let (first, headers) = read_head(&mut from);
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    from.read_exact(&mut body)?;
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let (name, given) = path[1..]
        .split_once('?')
        .map_or((&path[1..], headers.get("mcp-session-id").map(String::as_str)), |(name, id)| (name, Some(id)));
    let message: Value = serde_json::from_slice(&body).unwrap_or_default();
    // The stateless revision has no older transport.
    let is_old = is_old && (given.is_some() || !headers.contains_key("mcp-method"));
    let opens = if is_old { method == "GET" } else { message["method"] == "initialize" };
    let id = if opens { stream.peer_addr()?.port().to_string() } else { given.unwrap_or(name).to_owned() };
    let bare = |status: &str| format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    if is_old && method == "POST" && given.is_none() {
        return stream.write_all(bare("405 Method Not Allowed").as_bytes());
    }
    let session = sessions.lock().unwrap().entry(id.clone()).or_insert_with(|| Session::start(project, name)).clone();
    let (mut input, is_request) =
        (session.input.lock().unwrap(), message["method"].is_string() && !message["id"].is_null());
    if method == "GET" || (is_request && !is_old) {
        let endpoint = if is_old { format!("event: endpoint\ndata: /{name}?{id}\n\n") } else { String::new() };
        let mut streams = session.streams.lock().unwrap();
        stream.write_all(format!("{STREAM}Mcp-Session-Id: {id}\r\n\r\n{endpoint}").as_bytes())?;
        let place = if is_request { streams.len() } else { 0 };
        streams.insert(place, (message["id"].clone(), stream));
    } else {
        stream.write_all(bare("202 Accepted").as_bytes())?;
    }
    input.take_if(|_| method == "DELETE");
    input
        .as_mut()
        .filter(|_| method == "POST")
        .map_or(Ok(()), |input| input.write_all(&[body.trim_ascii_end(), b"\n"].concat()))
}

/// Posts each line that it is given to a proxy, and hands on each message that comes back.
pub(crate) struct Poster {
    address: String,
    token: String,
    session: String,
    lines: SyncSender<Vec<u8>>,
    streams: Vec<TcpStream>,
}

impl Poster {
    pub(crate) fn new(address: String, token: String, lines: SyncSender<Vec<u8>>) -> Self {
        Self { address, token, session: String::new(), lines, streams: Vec::new() }
    }

    fn send(&mut self, method: &str, body: &[u8], waits: bool) -> io::Result<()> {
        let mut stream = TcpStream::connect(&self.address)?;
        // In HTTP/1.0 a stream needs no chunks.
        let head = format!(
            "{method} /mcp HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\nAuthorization: Bearer {}\r\n\
             {}Content-Length: {}\r\n\r\n",
            self.token,
            self.session,
            body.len()
        );
        stream.write_all(&[head.as_bytes(), body].concat())?;
        self.streams.push(stream.try_clone()?);
        let (mut from, lines) = (BufReader::new(stream), self.lines.clone());
        let headers = waits.then(|| read_head(&mut from).1);
        if let Some(id) = headers.as_ref().and_then(|headers| headers.get("mcp-session-id")) {
            self.session = format!("Mcp-Session-Id: {id}\r\n");
        }
        spawn(move || {
            headers.unwrap_or_else(|| read_head(&mut from).1);
            let all = from
                .split(b'\n')
                .map_while(Result::ok)
                .map(|line| line.strip_prefix(b"data: ").unwrap_or(&line).trim_ascii().to_vec());
            all.filter(|line| matches!(line.first(), Some(b'{' | b'['))).try_for_each(|line| lines.send(line))
        });
        Ok(())
    }
}

impl Write for Poster {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let message: Value = serde_json::from_slice(line).unwrap_or_default();
        self.send(
            "POST",
            line,
            message["id"].is_null() || message["method"].is_null() || message["method"] == "initialize",
        )?;
        if message["method"] == "notifications/initialized" {
            self.send("GET", &[], true)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Poster {
    fn drop(&mut self) {
        self.streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}
