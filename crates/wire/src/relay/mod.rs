//! Puts a guard between this process's stdio and a server's. One plain thread carries each direction.

mod outlet;
mod pump;
mod supervisor;
mod system;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

use rugstop_guard::{Guard, Policy, Side, Verdict};

use crate::link::{Ends, Link, Output};
use crate::{Endpoint, STACK_BYTES, locked};
use outlet::Outlet;
use supervisor::Supervisor;
pub use system::end_like;

struct Connection {
    guard: Mutex<Guard>,
    /// Signalled when held calls may have gone on.
    released: Condvar,
    client: Outlet,
    server: Outlet,
}

impl Connection {
    fn consult(&self, ask: impl FnOnce(&mut Guard, Instant) -> Verdict) {
        let mut guard = locked(&self.guard);
        let Verdict { to_client, to_server, .. } = ask(&mut guard, Instant::now());
        self.server.post(to_server);
        self.client.post(to_client);
        self.released.notify_all();
        guard.record_results();
    }
}

enum RelayEvent {
    /// The client has nothing more to say, and may still be listening.
    ClientClosed,
    ClientGone,
    ServerClosed,
    #[cfg_attr(windows, expect(dead_code, reason = "it has no signals"))]
    Signal(i32),
}

/// Runs until the client or the server is done, and ends the server's tree. `refresh` is asked for a newer policy
/// twice a second. Returns the server's exit status, unless it had to be stopped after the client left.
pub fn relay(
    endpoint: &Endpoint,
    mut guard: Guard,
    refresh: impl FnMut() -> Option<Policy>,
) -> io::Result<Option<ExitStatus>> {
    guard.hide_secrets_of(&endpoint.invocation, std::env::vars_os());
    let (tell, events) = mpsc::channel();
    let client = system::Client::watch(&tell)?;
    let (server, Ends { input, pipe, output, errors }) =
        Link::open(endpoint, if guard.vault().is_empty() { Stdio::inherit() } else { Stdio::piped() })?;
    drop(pipe);
    let connection = Arc::new(Connection {
        guard: Mutex::new(guard),
        released: Condvar::new(),
        client: Outlet::new(io::stdout()),
        server: Outlet::new(input),
    });
    if let Some(log) = errors {
        spawn(&connection, &tell, |connection| {
            pump::scrub_log(connection, log);
            None
        })?;
    }
    spawn(&connection, &tell, |connection| {
        Some(
            pump::pump(connection, Side::Client, io::stdin())
                .map_or(RelayEvent::ClientGone, |()| RelayEvent::ClientClosed),
        )
    })?;
    spawn(&connection, &tell, |connection| {
        let pumped = match output {
            Output::Pipe(pipe) => pump::pump(connection, Side::Server, pipe),
            Output::Bridge(incoming) => pump::pump_remote(connection, incoming),
        };
        Some(pumped.map_or(RelayEvent::ClientGone, |()| RelayEvent::ServerClosed))
    })?;
    spawn(&connection, &tell, |connection| {
        connection.client.deliver();
        Some(RelayEvent::ClientGone)
    })?;
    spawn(&connection, &tell, |connection| {
        connection.server.deliver();
        None
    })?;
    Ok(Supervisor::new(&connection, client, events).run(server, refresh))
}

fn spawn(
    connection: &Arc<Connection>,
    tell: &Sender<RelayEvent>,
    work: impl FnOnce(&Connection) -> Option<RelayEvent> + Send + 'static,
) -> io::Result<()> {
    let (connection, tell) = (Arc::clone(connection), tell.clone());
    let work = move || work(&connection).map(|event| tell.send(event));
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(drop)
}
