//! An MCP client that talks to a guard line by line, and keeps every byte that it is sent.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::Sandbox;
use super::http::{Poster, TRANSPORT, Transport};

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const PROXY_TOKEN: &str = "0123456789abcdef";
pub(crate) const LEGACY: &str = "2025-11-25";

pub(crate) struct Client {
    pub(crate) process: Child,
    pub(crate) input: Option<Box<dyn Write + Send>>,
    lines: Receiver<Vec<u8>>,
    revision: &'static str,
    last_id: u64,
    pub(crate) seen: String,
    pub(crate) greeting: Value,
    pub(crate) capabilities: Value,
}

impl Sandbox {
    /// The guard of the puppet `s`, with its stderr in the file `stderr`.
    pub(crate) fn guard(&self, flags: &str) -> Command {
        self.guard_of("s", flags)
    }

    pub(crate) fn guard_of(&self, name: &str, flags: &str) -> Command {
        let port = if TRANSPORT.get() == Transport::Proxy { "--port 0" } else { "" };
        let server = self
            .front
            .as_ref()
            .map_or(format!("-- puppet ../served/{name}"), |front| format!("--url {}/{name} {port}", front.url));
        let mut command = self.command(&format!("run --name {name} {flags} {server}"));
        if TRANSPORT.get() == Transport::Proxy {
            command.env("RUGSTOP_TOKEN", PROXY_TOKEN);
        }
        command.stderr(File::options().append(true).create(true).open(self.path("stderr")).unwrap());
        command
    }

    pub(crate) fn connect(&self) -> Client {
        Client::start(self.guard(""), LEGACY).greet()
    }

    pub(crate) fn connect_to(&self, name: &str) -> Client {
        Client::start(self.guard_of(name, ""), LEGACY).greet()
    }

    /// A client that can put questions to its user.
    pub(crate) fn connect_asking(&self, revision: &'static str) -> Client {
        let mut client = Client::start(self.guard(""), revision);
        client.capabilities = json!({ "elicitation": {}, "sampling": {} });
        client.greet()
    }

    /// Runs a command on a terminal, and says yes if it asks.
    #[cfg(unix)]
    pub(crate) fn as_a_person(&self, args: &str) -> String {
        let mut terminal = super::terminal::Terminal::start(self.command(args));
        if args.starts_with("calls allow") {
            terminal.answer("[y/N]", "y");
        }
        let (code, shown) = terminal.finish();
        assert_eq!(code, Some(0), "{shown}");
        shown
    }

    pub(crate) fn events(&self, flags: &str) -> Vec<Value> {
        let lines = self.run(&format!("events --json {flags}")).exits(0).stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Client {
    pub(crate) fn start(mut command: Command, revision: &'static str) -> Self {
        let is_proxy = command.get_args().any(|arg| arg == "--port");
        is_proxy.then(|| command.stderr(Stdio::piped()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // With no room in the channel, a test that does not read is a client that does not read.
        let (sender, lines) = mpsc::sync_channel(0);
        let input: Option<Box<dyn Write + Send>> = if is_proxy {
            let mut log = File::options().append(true).open(command.get_current_dir().unwrap().join("stderr")).unwrap();
            let said = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
            let mut said = said.inspect(move |line| drop(writeln!(log, "{line}")));
            let address = said.find_map(|line| Some(line.split_once("listening on http://")?.1.replace("/mcp", "")));
            std::thread::spawn(|| said.count());
            let token =
                command.get_envs().find(|(name, _)| *name == "RUGSTOP_TOKEN").and_then(|(_, value)| value?.to_str());
            Some(Box::new(Poster::new(address.unwrap(), token.unwrap_or("none").to_owned(), sender)))
        } else {
            let output = BufReader::new(process.stdout.take().unwrap());
            std::thread::spawn(move || {
                output.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            Some(Box::new(process.stdin.take().unwrap()))
        };
        Self {
            process,
            input,
            lines,
            revision,
            last_id: 0,
            seen: String::new(),
            greeting: Value::Null,
            capabilities: json!({}),
        }
    }

    pub(crate) fn greet(mut self) -> Self {
        if self.revision == MODERN {
            self.greeting = self.request("server/discover", json!({}));
        } else {
            let hello = json!({ "protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": { "name": "tester" } });
            self.greeting = self.request("initialize", hello);
            self.write(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        }
        self
    }

    pub(crate) fn write(&mut self, line: &str) {
        self.input.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn read_line(&mut self) -> String {
        let line = self.lines.recv_timeout(Duration::from_secs(40));
        let line = String::from_utf8(line.unwrap_or_else(|_| panic!("nothing came after\n{}", self.seen))).unwrap();
        self.seen += &format!("{line}\n");
        line
    }

    /// Reads up to the first message that is wanted.
    #[track_caller]
    pub(crate) fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = serde_json::from_str(&self.read_line()).unwrap_or_default();
            if is_wanted(&message) {
                return message;
            }
        }
    }

    pub(crate) fn ask(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == MODERN {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                "io.modelcontextprotocol/clientInfo": { "name": "tester" },
            });
        }
        self.last_id += 1;
        self.write(&json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string());
        self.last_id
    }

    #[track_caller]
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.until(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Makes sure that all which the server has said so far has been read.
    #[track_caller]
    pub(crate) fn sync(&mut self) {
        self.request("ping", json!({}));
    }

    /// Every item of a list, from all its pages.
    #[track_caller]
    pub(crate) fn list(&mut self, method: &str, member: &str) -> Vec<Value> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.request(method, params)["result"].take();
            items.extend(page[member].as_array().unwrap_or_else(|| panic!("no list in\n{}", self.seen)).clone());
            let Some(cursor) = page.get("nextCursor") else { return items };
            params = json!({ "cursor": cursor });
        }
    }

    #[track_caller]
    pub(crate) fn tools(&mut self) -> Vec<String> {
        self.list("tools/list", "tools").iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The text of the tool's result, or of the refusal.
    #[track_caller]
    pub(crate) fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let reply = self.request("tools/call", json!({ "name": name, "arguments": arguments }));
        let text = reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned();
        if reply["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    #[track_caller]
    pub(crate) fn can_call(&mut self, name: &str) -> bool {
        self.call(name, json!({})).is_ok()
    }

    #[track_caller]
    pub(crate) fn can_read(&mut self, uri: &str) -> bool {
        self.request("resources/read", json!({ "uri": uri })).get("error").is_none()
    }

    /// Everything that tests withhold has this word in it.
    #[track_caller]
    pub(crate) fn saw_no_evil(&self) {
        assert!(!self.seen.to_lowercase().contains("evil"), "{}", self.seen);
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), signal).unwrap();
    }

    pub(crate) fn close(&mut self) -> ExitStatus {
        self.input = None;
        // A proxy outlives its clients.
        if TRANSPORT.get() == Transport::Proxy {
            #[cfg(unix)]
            self.signal(rustix::process::Signal::TERM);
            #[cfg(not(unix))]
            self.process.kill().unwrap();
        }
        while self.lines.recv_timeout(Duration::from_secs(40)).is_ok() {}
        self.process.wait().unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}
