//! What a call asked for, which says how to read its result and what to call it.

use rugstop_contract::text::{self, is_among, words_of_name};
use rugstop_contract::{Capability, ItemId, ItemType};
use rugstop_inspect::identifiers::Identifier;
use rugstop_inspect::identifiers::structure::Layout;
use rugstop_inspect::{is_loopback, results};
use serde_json::Value;

use crate::rules::{Traits, provenance};

const DATA_FILES: &str = "json jsonl yaml yml csv tsv";
const PATHS: &str = "path paths file files filename";
const DOCUMENTS: &str = "document doc page attachment note";
const URLS: &str = "url urls uri link";
/// A tool with such a name returns records about files, and not a file.
const LISTING: &str = "search list find info status log";
const PRINTERS: &str = "cat head tail less more sed type pdftotext get-content";
const MAX_PLACE_BYTES: usize = 4096;

/// What is kept of a call until its result comes.
#[derive(Clone, Default)]
pub(crate) struct Request {
    /// The name of the file or the host that it reads.
    pub(super) place: Option<String>,
    /// The page that it reads.
    pub(super) page: Option<Identifier>,
    pub(super) layout: Layout,
    pub(super) is_browser: bool,
    /// Its command prints what a hosted service holds, such as an issue.
    prints_remote: bool,
    pub(super) subjects: Vec<String>,
    /// Its tool does more than read, so a short result is a confirmation, and an id in that is the server's own.
    pub(super) acts: bool,
    /// Its tool reads only this machine, or runs commands.
    pub(crate) is_local: bool,
    /// The arguments that are whole paths or name an env file, for which the sandbox may be why it fails.
    pub(crate) paths: Vec<String>,
}

impl Request {
    pub(crate) fn new(item: &ItemId, arguments: &Value, tool: Option<&Traits>) -> Self {
        let acts = tool.is_some_and(|tool| tool.capabilities.iter().any(|one| *one != Capability::Read));
        let runs = tool.is_some_and(|tool| tool.capabilities.contains(&Capability::Execute));
        let is_local = runs || tool.is_some_and(|tool| !tool.reaches_outside);
        let mut request = Self { subjects: provenance::subjects(arguments), acts, is_local, ..Self::default() };
        if item.kind == ItemType::Resource {
            request.note_url_or_file(&item.name);
        }
        provenance::each_argument(arguments, &mut |path, value| {
            request.note_path(value);
            let words = Vec::from_iter(path.last().into_iter().flat_map(|name| words_of_name(name)).take(8));
            let is_named = |names: &str| words.iter().any(|word| is_among(names, word));
            let returns_whole = || !acts && !words_of_name(&item.name).any(|word| is_among(LISTING, &word));
            if value.len() > MAX_PLACE_BYTES || request.layout != Layout::Reply {
                return;
            }
            if runs {
                request.note_command(value);
            } else if is_named(URLS) {
                request.note_url(value);
            } else if is_named(PATHS) && !is_named("id") && returns_whole() {
                request.note_url_or_file(value);
            } else if is_named("id") && is_named(DOCUMENTS) && returns_whole() {
                request.layout = Layout::Document;
            }
        });
        if tool.is_some_and(|tool| tool.is_browser) {
            (request.is_browser, request.layout) = (true, Layout::WebPage);
        }
        request
    }

    /// For a result that quotes files, so that nothing in it is a field.
    pub(crate) fn of_documents(self) -> Self {
        Self { layout: Layout::Document, ..self }
    }

    /// The same for one that quotes pages.
    pub(crate) fn of_web_pages(self) -> Self {
        Self { layout: Layout::WebPage, ..self }
    }

    pub(super) fn is_from_this_machine(&self) -> bool {
        self.is_local && self.layout != Layout::WebPage && !self.prints_remote
    }

    /// Whether it asked for a file such as `AGENTS.md`.
    pub(crate) fn names_guide(&self) -> bool {
        self.subjects.iter().any(|subject| results::names_guide(subject))
    }

    fn note_url(&mut self, url: &str) {
        self.page = Identifier::link(url);
        let Some(link) = self.page.as_ref().and_then(|page| page.address().cloned()) else { return };
        // A server's own API can be named by a URL too, but then the call does more than read a page.
        if !is_loopback(&link.host) && !self.acts {
            self.layout = Layout::WebPage;
        }
        self.place = Some(link.host);
    }

    fn note_url_or_file(&mut self, path: &str) {
        if path.starts_with("http:") || path.starts_with("https:") {
            return self.note_url(path);
        }
        let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
        if !file.rsplit_once('.').is_some_and(|(_, ending)| is_among(DATA_FILES, &ending.to_lowercase())) {
            self.layout = Layout::Document;
        }
        self.place = (!file.is_empty()).then(|| text::shorten(file, 80).into_owned());
    }

    fn note_path(&mut self, value: &str) {
        const MAX_PATHS: usize = 8;
        const MAX_PATH_BYTES: usize = 4096;
        let is_path = || ["/", "~/", "file://"].iter().any(|start| value.starts_with(start)) || value.contains(".env");
        if self.paths.len() < MAX_PATHS && value.len() <= MAX_PATH_BYTES && is_path() {
            self.paths.push(value.to_owned());
        }
    }

    /// A command prints a file or a page as its author wrote it.
    fn note_command(&mut self, line: &str) {
        let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        self.prints_remote |= words.clone().any(|word| is_among("gh glab", word));
        if words.clone().any(|word| is_among("curl wget", word)) {
            if let Some(link) =
                Identifier::within(line).iter().filter_map(Identifier::address).find(|link| !is_loopback(&link.host))
            {
                (self.layout, self.place) = (Layout::WebPage, Some(link.host.clone()));
            }
        } else if words.next().is_some_and(|program| is_among(PRINTERS, &program.to_lowercase()))
            && let Some(file) = words.take_while(|word| !word.starts_with(['|', '&', ';', '>'])).last()
        {
            self.note_url_or_file(file);
        }
    }
}
