//! Tells a person, in few words and not too often. It has a thread of its own, so it never delays a call.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rugstop_contract::{json, text};
use rugstop_guard::{Context, Event};
use serde_json::json;

use super::current_settings::CurrentSettings;
use super::summary::{AlertSummary, Warning};
use crate::remote::webhook;

/// A list and the calls that follow it make one alert.
const BATCH_DELAY: Duration = Duration::from_millis(250);
const MIN_INTERVAL: Duration = Duration::from_secs(10);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the last alert may hold up the guard's exit.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// A handle to the thread that sends alerts to stderr, the desktop, a webhook and a command.
#[derive(Clone)]
pub(super) struct Alerts(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    summary: AlertSummary,
    is_ending: bool,
    has_ended: bool,
}

impl Alerts {
    pub(super) fn start(server: &str, settings: CurrentSettings) -> std::io::Result<Self> {
        let alerts = Self(Arc::default());
        let (own, server) = (alerts.clone(), server.to_owned());
        thread::Builder::new().spawn(move || {
            while let Some(summary) = own.next_summary() {
                raise(&server, &summary, &settings);
                drop(own.wait(MIN_INTERVAL, |state| state.is_ending));
            }
            own.change(|state| state.has_ended = true);
        })?;
        Ok(alerts)
    }

    pub(super) fn note(&self, context: &Context, event: &Event) {
        if AlertSummary::concerns(event) {
            self.change(|state| state.summary.add(context, event));
        }
    }

    /// Writes a line to stderr, and raises no alert.
    pub(super) fn log_line(&self, log_line: String) {
        self.change(|state| state.summary.log_line(log_line));
    }

    pub(super) fn warn(&self, warning: Warning) {
        self.change(|state| _ = state.summary.warnings.insert(warning));
    }

    /// Sends the alert that is still waiting, if any.
    pub(super) fn finish(&self) {
        self.change(|state| state.is_ending = true);
        drop(self.wait(EXIT_WAIT, |state| state.has_ended));
    }

    fn next_summary(&self) -> Option<AlertSummary> {
        drop(self.wait(Duration::MAX, |state| state.is_ending || !state.summary.is_empty()));
        Some(std::mem::take(&mut self.wait(BATCH_DELAY, |state| state.is_ending).summary)).filter(|all| !all.is_empty())
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.0.0.lock());
        self.0.1.notify_all();
    }

    fn wait(&self, timeout: Duration, is_over: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.0.0.lock();
        self.0.1.wait_while_for(&mut state, |state| !is_over(state), timeout);
        state
    }
}

fn raise(server: &str, summary: &AlertSummary, settings: &CurrentSettings) {
    let sentence = summary.sentence();
    for line in sentence.iter().chain(&summary.log_lines) {
        log::info!("rugstop: {server}: {line}");
    }
    let Some(sentence) = sentence.as_deref().map(text::inline) else { return };
    let (settings, server) = (settings.get(), text::inline(server));
    let desktop = desktop_command(&format!("rugstop: {server}"), &sentence);
    let desktop = desktop.filter(|_| summary.is_urgent() && settings.alerts_on_desktop());
    let alert = json!({
        "version": 1, "server": server, "mode": summary.mode, "urgent": summary.is_urgent(), "summary": sentence,
    });
    thread::scope(|scope| {
        // Many desktops have no such program, and the alert is on stderr already.
        if let Some(command) = desktop {
            drop(thread::Builder::new().spawn_scoped(scope, || run(command, &[])));
        }
        if let Some(url) = settings.webhook() {
            let (alert, line) = (&alert, format!("rugstop: {server}: {sentence}"));
            drop(thread::Builder::new().spawn_scoped(scope, move || {
                if let Err(error) = webhook::post(url, alert, &line, COMMAND_TIMEOUT) {
                    log::warn!("the webhook failed: {error}");
                }
            }));
        }
        if let [program, args @ ..] = settings.alert_command() {
            let mut command = Command::new(program);
            // A relative name must not find a program in whichever project is open.
            command.args(args).current_dir(std::env::home_dir().unwrap_or_else(|| "/".into()));
            command.env("RUGSTOP_SERVER", &server).env("RUGSTOP_SUMMARY", &sentence);
            if let Err(error) = run(command, &[json::compact(&alert), b"\n".into()].concat()) {
                log::warn!("the alert command `{program}` failed: {error}");
            }
        }
    });
}

/// The text goes in as arguments or variables, never as part of a script.
fn desktop_command(title: &str, body: &str) -> Option<Command> {
    let mut command;
    if cfg!(target_os = "macos") {
        command = Command::new("osascript");
        let script = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];
        command.args(script.into_iter().flat_map(|line| ["-e", line])).args([title, body]);
    } else if cfg!(windows) {
        command = Command::new("powershell");
        let script = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; \
            $n = New-Object Windows.Forms.NotifyIcon; $n.Icon = [Drawing.SystemIcons]::Warning; $n.Visible = $true; \
            $n.ShowBalloonTip(8000, $env:RUGSTOP_TITLE, $env:RUGSTOP_SUMMARY, 'Warning'); Start-Sleep 8; $n.Dispose()";
        command.args(["-NoProfile", "-Command", script]).env("RUGSTOP_TITLE", title).env("RUGSTOP_SUMMARY", body);
    } else {
        ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"].iter().find_map(std::env::var_os)?;
        command = Command::new("notify-send");
        let body = html_escape::encode_text(body).replace('\\', "\\\\");
        command.args(["--app-name=rugstop", "--", title, &body]);
    }
    Some(command)
}

/// Its output goes nowhere, since the guard's own is the protocol.
fn run(mut command: Command, input: &[u8]) -> std::io::Result<()> {
    rugstop_store::program::run(command.stdout(Stdio::null()), input, COMMAND_TIMEOUT).map(drop)
}
