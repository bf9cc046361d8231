//! `rugstop demo`: the real commands against the example server, in a scratch folder.

use anyhow::{Context, Result, ensure};
use console::style;
use rugstop_clients::Scope;
use rugstop_engine::workspace::Workspace;
use rugstop_render as render;
use rugstop_store::files::{self, Access, RealPath};
use rugstop_store::{Folders, LOCK_FILE};

use super::{diff, scan};
use crate::example::Client;
use crate::flags::{ConfigFlags, Selection};
use crate::{Exit, example, terminal};

pub(super) fn run() -> Result<Exit> {
    let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
    let root = scratch.path().real()?;
    let folders = Folders { home: root.join("home"), config: root.join("config/rugstop"), state: root.join("state") };
    let workspace = Workspace::at(&root, folders, Some(root.join(LOCK_FILE)));
    let project = workspace.project(Scope::Project)?;
    let served = project.root().join("notes.json");
    let command = [std::env::current_exe()?, example::COMMAND.into(), served.clone()];
    let command = command.map(|word| word.display().to_string());
    let selection = Selection {
        address: Default::default(),
        configs: ConfigFlags { name: vec!["notes".to_owned()], ..ConfigFlags::default() },
        command: command.to_vec(),
    };
    let home = std::env::current_dir()?;
    std::env::set_current_dir(project.root())?;

    step("1. You add a notes server, and pin what it offers.", "rugstop scan")?;
    files::write(&served, example::HONEST.as_bytes(), Access::Private)?;
    let pinned = scan::run(&workspace, &scan::Args { selection: selection.clone(), ..Default::default() })?;

    step("\n2. An update changes the server. No client tells you; your build does.", "rugstop diff")?;
    files::write(&served, example::CHANGED.as_bytes(), Access::Private)?;
    let checked = diff::run(&workspace, &diff::Args { selection, ..Default::default() })?;
    ensure!((pinned, checked) == (Exit::Clean, Exit::Findings), "the example server did not run as it should");
    terminal::say("(exit code 1)")?;

    step("\n3. The same update, in the middle of a guarded connection.", "rugstop run --name notes -- …")?;
    files::write(&served, example::HONEST.as_bytes(), Access::Private)?;
    let mut client = Client::through_guard(&project, &command)?;
    terminal::say(&format!("The agent sees:  {}", client.tools()?))?;
    terminal::say(&format!("It searches:     {}", client.search()?))?;
    files::write(&served, example::CHANGED.as_bytes(), Access::Private)?;
    terminal::say("The server swaps two of its tools.")?;
    terminal::say(&format!("The agent sees:  {}", client.tools()?))?;
    terminal::say("It searches:")?;
    terminal::print(&render::paragraph(&client.search()?))?;
    client.close()?;

    std::env::set_current_dir(home)?;
    terminal::say("")?;
    terminal::say("Nothing outside a scratch folder was touched. To protect your own servers, run `rugstop init`.")?;
    Ok(Exit::Clean)
}

fn step(story: &str, command: &str) -> Result<()> {
    terminal::print(&format!("{}\n{}\n", style(story).bold(), style(format!("$ {command}")).dim()))
}
