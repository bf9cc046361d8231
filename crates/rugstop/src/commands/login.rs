//! `rugstop login` and `rugstop logout`

use anyhow::{Result, anyhow, ensure};
use rugstop_engine::login::{self, LoginOptions, LoginOutcome, LogoutOutcome};
use rugstop_engine::machine;
use rugstop_engine::targets::{ServerGroup, TargetServer};
use rugstop_engine::workspace::Workspace;

use crate::flags::{Address, ConfigFlags, Selection};
use crate::{Exit, terminal};

const SECRET_VARIABLE: &str = "RUGSTOP_CLIENT_SECRET";

#[derive(clap::Args)]
pub(super) struct Server {
    /// A remote server in your configs or the lock, or a name for --url
    #[arg(value_name = "SERVER")]
    name: String,
    /// The config file that has the server [default: the project's, and then your own]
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
    /// The ID of an OAuth client that is already registered; put its secret in RUGSTOP_CLIENT_SECRET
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
    /// The port of 127.0.0.1 that the browser is redirected to [default: the entry's redirect, or a free port]
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    #[command(flatten)]
    server: Server,
}

impl Server {
    fn find(&self, workspace: &Workspace) -> Result<(ServerGroup, TargetServer)> {
        let all = !self.global && self.config.is_empty() && self.address.url.is_none();
        let mut configs = ConfigFlags { config: self.config.clone(), global: self.global, all, name: Vec::new() };
        let groups = if self.address.url.is_some() {
            configs.name.push(self.name.clone());
            Selection { configs, command: Vec::new(), address: self.address.clone() }.groups(workspace)?
        } else {
            configs.configs().groups(workspace)?
        };
        login::find_server(groups, &self.name)
    }
}

pub(super) fn login(workspace: &Workspace, args: &Args) -> Result<Exit> {
    ensure!(
        args.no_browser || terminal::is_interactive(),
        "signing in opens a browser, so it needs a terminal; --no-browser prints the address instead"
    );
    let (group, target) = args.server.find(workspace)?;
    let name = &target.name;
    let options = LoginOptions {
        client_id: args.client_id.clone(),
        client_secret: std::env::var(SECRET_VARIABLE).ok(),
        issuer: args.issuer.clone(),
        client_metadata_url: args.client_metadata_url.clone(),
        scopes: args.scope.clone(),
        callback_port: args.callback_port,
    };
    let show_address = |address: &str| {
        terminal::note(&format!("Sign in to {name} at this address:"));
        drop(terminal::print(&format!("{address}\n")));
        if !args.no_browser {
            machine::open_browser(address);
        }
    };
    match login::sign_in(&group, &target, options, &terminal::Terminal, show_address)? {
        LoginOutcome::SignedIn { issuer } => {
            terminal::say(&format!("Signed in to {name} through {issuer}. Running guards use that from now on."))?;
            Ok(Exit::Clean)
        }
        LoginOutcome::Failed { reason } => {
            terminal::error(&anyhow!("{name}: not signed in: {reason}"));
            Ok(Exit::Unchecked)
        }
    }
}

pub(super) fn logout(workspace: &Workspace, server: &Server) -> Result<Exit> {
    let (group, target) = server.find(workspace)?;
    let name = &target.name;
    terminal::say(&match login::sign_out(&group, &target, &terminal::Terminal)? {
        LogoutOutcome::NotSignedIn => format!("Not signed in to {name}."),
        LogoutOutcome::Revoked => format!("Signed out of {name}. Its tokens are deleted and revoked."),
        LogoutOutcome::OnlyDeleted => format!(
            "Signed out of {name}. Its tokens are deleted here, and the server may honour them until they expire."
        ),
    })?;
    Ok(Exit::Clean)
}
