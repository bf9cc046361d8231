//! The report on one machine.

use rugstop_contract::text;
use rugstop_render::{self as render, Document, Reportable, Section, Table};

use super::wording::{listed, or_empty, unchecked_line};
use super::{Collision, Inventory, Item, Server};

impl Inventory {
    /// A line for each thing that could not be checked.
    pub fn unchecked_lines(&self) -> Vec<String> {
        self.unchecked.iter().map(unchecked_line).collect()
    }
}

impl Reportable for Inventory {
    fn document(&self) -> Document {
        let servers = &self.servers;
        let count = |holds: fn(&Server) -> bool| servers.iter().filter(|server| holds(server)).count();
        let summary = format!(
            "{}: {} with changes to review, {} not pinned, {} not wrapped, {} only observed.",
            text::count(servers.len(), "server"),
            count(|server| server.state == "pending"),
            count(|server| server.state == "unpinned"),
            count(Server::is_unguarded),
            count(Server::is_only_observed),
        );
        let overview = |server: &Server| {
            let [version, owner, last_seen] = [&server.version, &server.owner, &server.last_seen].map(or_empty);
            let last_seen = last_seen.get(..16).unwrap_or_default().replace('T', " ");
            let state = server.state.clone() + if server.switched_off { ", switched off" } else { "" };
            let (guard, tools) = (server.guard.clone(), server.tools.len().to_string());
            vec![
                server.name.clone(),
                version,
                owner,
                listed(&server.clients),
                state,
                guard,
                or_empty(&server.mode),
                last_seen,
                tools,
            ]
        };
        let columns = &["Server", "Version", "Owner", "Clients", "State", "Guard", "Mode", "Last seen (UTC)", "Tools"];
        let overview = Table { columns, rows: servers.iter().map(overview).collect() };
        let collisions = servers.iter().flat_map(|server| server.collisions.iter().map(|one| collision(server, one)));
        let tools = servers.iter().flat_map(|server| server.tools.iter().map(|tool| tool_row(server, tool)));
        let sections = [
            ("Not checked", Section::lines(self.unchecked_lines())),
            ("Servers", Section::Table(overview)),
            ("Pending changes", Section::Review(servers.iter().flat_map(|server| server.findings.clone()).collect())),
            ("Collisions", Section::lines(collisions)),
            ("Tools", Section::Table(Table { columns: &["Server", "Tool", "State", "Can"], rows: tools.collect() })),
        ];
        Document {
            title: format!("MCP servers of {}", self.machine),
            summary: vec![format!("In {}, at {}.", self.project, self.time), summary],
            sections: sections.map(|(heading, section)| (heading.to_owned(), section)).into(),
        }
    }

    fn sheet(&self) -> Table {
        let row = |server: &Server| {
            vec![
                self.machine.clone(),
                server.name.clone(),
                server.origin.clone(),
                or_empty(&server.version),
                or_empty(&server.owner),
                listed(&server.clients),
                or_empty(&server.wrapped),
                or_empty(&server.mode),
                server.state.clone(),
                or_empty(&server.last_seen),
                server.tools.len().to_string(),
                listed(server.tools.iter().map(|tool| &tool.name)),
                listed(&server.capabilities),
                Vec::from_iter(server.collisions.iter().map(|one| collision(server, one))).join("\n"),
                server.pending_count().to_string(),
                render::review(&server.findings).trim_end().to_owned(),
            ]
        };
        let columns = &[
            "machine",
            "server",
            "origin",
            "version",
            "owner",
            "clients",
            "wrapped",
            "mode",
            "state",
            "last_seen",
            "tools",
            "tool_names",
            "capabilities",
            "collisions",
            "pending",
            "changes",
        ];
        Table { columns, rows: self.servers.iter().map(row).collect() }
    }
}

fn collision(server: &Server, Collision { tool, message, .. }: &Collision) -> String {
    format!("{}/{tool} {message}", server.name)
}

fn tool_row(server: &Server, tool: &Item) -> Vec<String> {
    let state = if tool.approved { "approved" } else { "pending" };
    vec![server.name.clone(), tool.name.clone(), state.to_owned(), listed(&tool.capabilities)]
}
