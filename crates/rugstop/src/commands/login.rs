//! `rugstop login` and `rugstop logout`

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rugstop_contract::{Invocation, Registration};
use rugstop_engine::approach::Checked;
use rugstop_engine::launch::Answers;
use rugstop_engine::machine;
use rugstop_engine::remote::VaultTokens;
use rugstop_engine::survey::{Failure, SurveyOptions};
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::workspace::Workspace;
use rugstop_wire::{Cause, Challenge, Login};

use crate::flags::{Address, ConfigFlags, Selection};
use crate::{Exit, terminal};

const SECRET_VARIABLE: &str = "RUGSTOP_CLIENT_SECRET";
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Server {
    /// A remote server in your configs or the lock, or a name for --url
    #[arg(value_name = "SERVER")]
    name: String,
    /// The config that has it [default: the project's, and then your own]
    #[arg(long, value_name = "FILE")]
    config: Vec<std::path::PathBuf>,
    /// Look only in your own configs
    #[arg(long, short)]
    global: bool,
    #[command(flatten)]
    address: Address,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print the address to visit, and open no browser
    #[arg(long)]
    no_browser: bool,
    /// A client that is registered already; its secret goes in RUGSTOP_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Sign in only through this authorization server [default: the one that the client's secret was last used with]
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The HTTPS URL of your Client ID Metadata Document
    #[arg(long, value_name = "URL")]
    client_metadata_url: Option<String>,
    /// Ask for this scope [default: what the server asks for]
    #[arg(long)]
    scope: Vec<String>,
    /// Have the browser come back to this port of 127.0.0.1 [default: the entry's redirect, or a free port]
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    #[command(flatten)]
    server: Server,
}

impl Args {
    /// The entry's client, with what the command line says in its place.
    fn laid_over(&self, mut client: Registration) -> Registration {
        client.client_id = self.client_id.clone().or(client.client_id);
        client.client_secret =
            std::env::var(SECRET_VARIABLE).ok().or(client.client_secret).filter(|secret| !secret.is_empty());
        if !self.scope.is_empty() {
            client.scopes = self.scope.iter().flat_map(|all| all.split_whitespace()).map(str::to_owned).collect();
        }
        if self.callback_port.is_some() {
            (client.callback_port, client.redirect_uri) = (self.callback_port, None);
        }
        client
    }
}

impl Server {
    fn find(&self, workspace: &Workspace) -> Result<(Group, Target)> {
        let all = !self.global && self.config.is_empty() && self.address.url.is_none();
        let mut configs = ConfigFlags { config: self.config.clone(), global: self.global, all, name: Vec::new() };
        let groups = if self.address.url.is_some() {
            configs.name.push(self.name.clone());
            Selection { configs, command: Vec::new(), address: self.address.clone() }.groups(workspace)?
        } else {
            configs.configs().groups(workspace)?
        };
        for group in groups {
            let configured =
                group.targets.iter().find(|target| target.is_named(&self.name) && target.remote().is_some()).cloned();
            let pinned = || {
                let url = group.lock.servers.get(&self.name)?.launches().find_map(|(_, launch)| launch.url)?;
                // The lock has it without its secret, and the tokens are kept under the whole.
                let url = Some(url).filter(|url| !url.contains(rugstop_inspect::secrets::REDACTED))?;
                let remote = rugstop_contract::Remote { url, ..Default::default() };
                Some(group.target_of(&self.name, Invocation { remote: Some(remote), ..Invocation::default() }))
            };
            if let Some(target) = configured.or_else(pinned) {
                return Ok((group, target));
            }
        }
        bail!("the URL of `{}` is not known here; give it with --url, or see `rugstop list --all`", self.name)
    }
}

pub(super) fn login(workspace: &Workspace, args: &Args) -> Result<Exit> {
    ensure!(
        args.no_browser || terminal::is_interactive(),
        "signing in opens a browser, so it needs a terminal; --no-browser prints the address instead"
    );
    let (group, target) = args.server.find(workspace)?;
    let (name, settings) = (&target.name, group.project.settings()?);
    let Ok(server) = Checked::new(&group, target.clone()).clear(false) else {
        bail!("{name}: its launch has changed; review that first, with `rugstop diff` and `rugstop approve`");
    };
    let server = server.completed(&group, &mut Answers::new(&terminal::Terminal));
    let (endpoint, vault) = server.endpoint(&group, &settings, false).map_err(|error| anyhow!("{name}: {error}"))?;
    let (upstream, remote) =
        endpoint.upstream.as_ref().zip(endpoint.invocation.remote.as_ref()).context("it is not remote")?;
    let token_store = VaultTokens::new(&workspace.folders, remote);
    let (_turn, earlier) = (token_store.vault.lock_sign_in()?, token_store.read()?);
    let registration = args.laid_over(remote.registration.clone());
    let issuer = match (&args.issuer, &registration.client_secret) {
        (None, Some(secret)) => token_store.issuer_of(secret)?,
        (given, _) => given.clone(),
    };
    // A server that lists for anyone may still want a token for its calls.
    let challenge =
        match SurveyOptions::default().capture_by(&endpoint, &vault, &group, server.target(), &settings, None) {
            Err(Failure { cause: Some(Cause::SignIn(challenge)), .. }) => Ok(*challenge),
            Err(Failure { reason, cause: Some(_) }) => Err(reason),
            _ => Ok(Challenge::default()),
        };
    let signed_in = challenge.and_then(|challenge| {
        let login = Login {
            challenge,
            registration,
            issuer,
            metadata_url: args.client_metadata_url.clone(),
            earlier,
            timeout: TIMEOUT,
        };
        login
            .run(upstream, |address| {
                terminal::note(&format!("Sign in to {name} at this address:"));
                drop(terminal::print(&format!("{address}\n")));
                if !args.no_browser {
                    machine::open_browser(address);
                }
            })
            .map_err(|error| error.to_string())
    });
    match signed_in {
        Ok(sign_in) => {
            let issuer = sign_in.issuer.clone();
            token_store.replace(Some(sign_in))?;
            terminal::say(&format!("Signed in to {name} through {issuer}. Running guards use that from now on."))
                .map(|()| Exit::Clean)
        }
        Err(reason) => {
            terminal::error(&anyhow!("{name}: not signed in: {reason}"));
            Ok(Exit::Unchecked)
        }
    }
}

pub(super) fn logout(workspace: &Workspace, server: &Server) -> Result<Exit> {
    let (group, target) = server.find(workspace)?;
    let name = &target.name;
    // Signing out only hands the tokens back to their issuer, so a changed entry does not stand in its way.
    let server = Checked::new(&group, target.clone()).clear(true).map_err(|refused| anyhow!("{name}: {refused}"))?;
    let endpoint = server.completed(&group, &mut Answers::new(&terminal::Terminal)).endpoint(
        &group,
        &group.project.settings()?,
        false,
    );
    let (endpoint, _) = endpoint.map_err(|error| anyhow!("{name}: {error}"))?;
    let (upstream, remote) = endpoint.upstream.zip(endpoint.invocation.remote).context("it is not remote")?;
    let token_store = VaultTokens::new(&workspace.folders, &remote);
    let Some(sign_in) = token_store.read()? else {
        return terminal::say(&format!("Not signed in to {name}.")).map(|()| Exit::Clean);
    };
    token_store.replace(None)?;
    let rest = if rugstop_wire::revoke(&upstream, &sign_in) {
        "deleted and revoked"
    } else {
        "deleted here, and the server may honour them until they expire"
    };
    terminal::say(&format!("Signed out of {name}. Its tokens are {rest}.")).map(|()| Exit::Clean)
}
