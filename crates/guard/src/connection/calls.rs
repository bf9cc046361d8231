//! Decides whether a request that uses an item may go to the server.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rugstop_contract::{Capability, Definition, Digest, ItemId, ItemType, Limits, body};
use serde_json::{Map, Value};

use super::asking::{self, Waiting};
use super::policing::Judged;
use super::{Guard, Step};
use crate::approved::Tool;
use crate::list_cache::{Item, is_recent};
use crate::message::Resumed;
use crate::message::{Id, Message};
use crate::replies::Halt;
use crate::replies::{self, NOTICE_TOOL};
use crate::requests::{self, Purpose};
use crate::{Call, Decision, Event, Fail, MessageError, Outcome, Reason, Side, template};

pub(super) const CALLS: [&str; 7] = [
    "skills/get",
    "tools/call",
    "prompts/get",
    "resources/read",
    "resources/subscribe",
    UNSUBSCRIBE,
    "completion/complete",
];
/// Always allowed, but it must not overtake a subscription that is held.
const UNSUBSCRIBE: &str = "resources/unsubscribe";

/// What the guard knows of the item that a call uses.
enum Ruling {
    /// Allowed, by this pinned definition if there is one.
    Allow(Option<Definition>),
    Refuse(Reason),
    Unknown(ItemType),
}

pub(super) struct Ended {
    call: u64,
    item: ItemId,
    outcome: Outcome,
    latency: Duration,
    result: Option<Arc<Value>>,
}

fn item_of(message: &Message) -> Option<ItemId> {
    let (params, reference) = (message.params(), &message.params()["ref"]);
    let (kind, name) = match message.method() {
        "tools/call" => (ItemType::Tool, &params["name"]),
        "skills/get" => (ItemType::Skill, &params["uri"]),
        "prompts/get" => (ItemType::Prompt, &params["name"]),
        "completion/complete" if reference["type"] == "ref/prompt" => (ItemType::Prompt, &reference["name"]),
        "completion/complete" if reference["uri"].as_str()?.contains('{') => (ItemType::Template, &reference["uri"]),
        "completion/complete" => (ItemType::Resource, &reference["uri"]),
        _ => (ItemType::Resource, &params["uri"]),
    };
    Some(ItemId::new(kind, name.as_str()?))
}

impl Guard {
    /// The verdict on a call, or the list that is needed for it. `listed` are those already asked for on its behalf.
    pub(super) fn call(&mut self, id: &Id, message: &mut Message, listed: &[ItemType]) -> Result<Step, ItemType> {
        let names_nothing = message.method() == "resources/subscribe"
            && message.params().as_object().is_some_and(|params| !params.contains_key("uri"));
        if message.method() == UNSUBSCRIBE || names_nothing {
            self.requests.open(id.clone(), Purpose::Other);
            return Ok(Step::Pass);
        }
        let Some(item) = item_of(message) else { return Ok(self.reject(Side::Client, id, &MessageError::Malformed)) };
        if item.kind == ItemType::Tool && item.name == NOTICE_TOOL && self.policy.enforces() {
            let text = if self.is_withholding() { replies::notice(&self.policy) } else { replies::NOTHING_WITHHELD };
            self.send(Side::Client, &replies::tool_result(id, text, false, self.is_modern));
            return Ok(Step::Stop);
        }
        let none = Value::Object(Map::new());
        let arguments = message.params().get("arguments").filter(|arguments| !arguments.is_null()).unwrap_or(&none);
        let is_use = message.method() != "completion/complete";
        let is_disabled = self.shared.is_disabled((item.kind == ItemType::Tool).then_some(&item.name));
        let pin_status = if is_disabled { Ruling::Refuse(Reason::Disabled) } else { self.rule_on(&item, listed) };
        let filled = self.filled(&item, message, arguments);
        let (pinned, refusal) = match pin_status {
            Ruling::Unknown(kind) => return Err(kind),
            Ruling::Refuse(reason) => (self.pinned(&item), Some((reason, String::new()))),
            Ruling::Allow(pinned) => (
                pinned,
                self.check_arguments(&item, filled.as_ref().unwrap_or(arguments))
                    .err()
                    .map(|detail| (Reason::Arguments, self.vault.scrub(&detail).into_owned())),
            ),
        };
        let mut judged = match refusal {
            Some((reason, detail)) => Judged::refusing(reason, detail),
            None if is_use => self.police(&item, arguments, message.resumed),
            None => Judged::default(),
        };
        self.calls += 1;
        let fails_open = self.policy.fault.is_some() && !self.policy.enforces() && !is_disabled;
        let (decision, reason) = judged.decision();
        let changes_state = || {
            self.approved_tool(&item.name).is_none_or(|tool| {
                !tool.definition.is_read_only() || tool.traits.capabilities != [Capability::Read].into()
            })
        };
        let is_recorded = self.record(&Event::Call(Call {
            number: self.calls,
            method: message.method(),
            item: &item,
            approved: pinned.as_ref().map(Definition::digest),
            arguments,
            changes_state: item.kind == ItemType::Tool && changes_state(),
            decision: if fails_open { Decision::Allow } else { decision },
            reason,
            rules: &judged.rules,
            ticket: if let Some(Halt::Ticket(id, _)) = &judged.halt { Some(id) } else { None },
        }));
        if is_use && message.resumed == Resumed::Fresh {
            self.watch_for_loop(&item, arguments);
        }
        // A guard that observes lets everything pass, but gives no secret to what is not as approved.
        let filled = filled.filter(|_| judged.halt.is_none() || matches!(reason, Some(Reason::Rule | Reason::Budget)));
        judged.halt.take_if(|_| !self.policy.enforces() && !is_disabled);
        if !is_recorded && self.policy.fail == Fail::Closed {
            judged.halt = Some(Halt::Refuse(Reason::Fault, String::new()));
        }
        Ok(match judged.halt {
            None => self.forward(id, item, message, filled, judged.is_approved),
            Some(halt) => self.stop(id, item.kind, message, &halt),
        })
    }

    /// The arguments with the vault's secrets in them, if they name any that this tool may have.
    fn filled(&mut self, item: &ItemId, message: &Message, arguments: &Value) -> Option<Value> {
        memchr::memmem::find(&message.bytes, b"VAULT").filter(|_| item.kind == ItemType::Tool)?;
        self.refresh_vault();
        self.vault.filled(arguments, &item.name)
    }

    fn forward(
        &mut self,
        id: &Id,
        item: ItemId,
        message: &mut Message,
        filled: Option<Value>,
        is_approved: bool,
    ) -> Step {
        let call = requests::Call {
            number: self.calls,
            item,
            sent: self.now,
            is_read: matches!(message.method(), "resources/read" | "prompts/get" | "skills/get"),
            identity: self.is_modern.then(|| asking::identity(message)),
            has_paid: is_approved || message.resumed == Resumed::Continuing || !self.policy.rules.budgets.is_empty(),
        };
        self.requests.open(id.clone(), Purpose::Call(call));
        let Some(arguments) = filled else { return Step::Pass };
        message.body["params"]["arguments"] = arguments;
        Step::Force(replies::line(&message.body))
    }

    fn stop(&mut self, id: &Id, kind: ItemType, message: &mut Message, halt: &Halt) -> Step {
        let reply = match halt {
            Halt::Ask(question) if self.is_modern => {
                let [state, responses] = ["requestState", "inputResponses"].map(|name| message.params()[name].clone());
                self.ask_by_result(question, id, Waiting::Retry { call: asking::identity(message), state, responses })
            }
            Halt::Ask(question) => {
                self.ask_by_request(question, Side::Client, id, message);
                return Step::Refuse;
            }
            _ => self.refusal(id, kind, &replies::halt(halt)),
        };
        self.verdict.to_client.push(replies::line(&reply));
        Step::Refuse
    }

    /// A model sees a tool's failure, and may never see an error.
    pub(super) fn refusal(&self, id: &Id, kind: ItemType, text: &str) -> Value {
        match kind {
            ItemType::Tool => replies::tool_result(id, text, true, self.is_modern),
            _ => replies::error(Some(id), replies::REFUSED, text),
        }
    }

    /// As it is served, or else as it is pinned.
    pub(super) fn approved_tool(&self, name: &str) -> Option<Arc<Tool>> {
        let served =
            self.list_caches[ItemType::Tool].items.get(name).and_then(|item| item.pin_status.outcome.as_ref().ok());
        let pinned = || Some(Tool::new(&self.policy, name, &self.pinned(&ItemId::new(ItemType::Tool, name))?));
        served.map(|approved| approved.tool(&self.policy, name)).or_else(pinned)
    }

    pub(super) fn end_call(&mut self, purpose: &Purpose, outcome: Outcome, result: Option<Arc<Value>>) {
        if let Purpose::Call(requests::Call { number, item, sent, .. }) = purpose {
            let latency = self.now.saturating_duration_since(*sent);
            self.ended.push(Ended { call: *number, item: item.clone(), outcome, latency, result });
        }
    }

    /// Records how calls ended. A transport does this after it has sent a verdict on, so that no reply waits for it.
    pub fn record_results(&mut self) {
        self.record_endings();
    }

    /// For a transport that has sent a message on, and has a moment.
    pub fn catch_up(&mut self) {
        self.event_sink.catch_up();
    }

    pub(super) fn record_endings(&mut self) {
        let context = self.policy.context(self.client.as_ref());
        for Ended { call, ref item, outcome, latency, ref result } in self.ended.drain(..) {
            self.event_sink
                .record(&context, &Event::Result { call, item, outcome, latency, result: result.as_deref() });
        }
    }

    fn pinned(&self, id: &ItemId) -> Option<Definition> {
        self.policy.pins.items.get(id)?.definitions().next().cloned()
    }

    fn rule_on(&self, id: &ItemId, listed: &[ItemType]) -> Ruling {
        if let Some(reason) = self.policy.halt() {
            return Ruling::Refuse(reason);
        }
        let is_pinned = self.policy.pins.items.contains_key(id);
        // A skill's entry is checked as it arrives, since the list need not hold it.
        if id.kind == ItemType::Skill && !self.policy.silences() {
            return Ruling::Allow(self.pinned(id));
        } else if id.kind != ItemType::Resource || is_pinned || self.policy.silences() {
            return self.rule_on_listed(id, listed);
        }
        if self.links.has(&id.name) || self.is_app_of_a_tool(&id.name) || self.has_pinned_contents(&id.name) {
            return Ruling::Allow(None);
        }
        let templates = self.policy.pins.items.keys().filter(|pinned| pinned.kind == ItemType::Template);
        let mut refusal = None;
        for template in templates.filter(|template| template::matches(&template.name, &id.name)) {
            match self.rule_on_listed(template, listed) {
                Ruling::Refuse(reason) => refusal = Some(reason),
                ruling => return ruling,
            }
        }
        match refusal {
            Some(reason) if !self.policy.has_live_resources => Ruling::Refuse(reason),
            _ => self.rule_on_listed(id, listed),
        }
    }

    fn rule_on_listed(&self, id: &ItemId, listed: &[ItemType]) -> Ruling {
        let list_cache = &self.list_caches[id.kind];
        // A guard that only observes sends nothing, and goes by what it has.
        let can_list = self.policy.enforces() && !listed.contains(&id.kind);
        let is_expected = || {
            self.policy.pins.items.contains_key(id) || (id.kind == ItemType::Resource && self.policy.has_live_resources)
        };
        match list_cache.items.get(&id.name).filter(|item| item.verified.is_some()) {
            Some(item) if self.policy.enforces() && !is_recent(item.verified, self.now) => {
                if can_list {
                    Ruling::Unknown(id.kind)
                } else {
                    Ruling::Refuse(Reason::Unverified)
                }
            }
            Some(item) => match &item.pin_status.outcome {
                Ok(approved) => Ruling::Allow(approved.pinned().cloned()),
                Err(reason) => Ruling::Refuse(*reason),
            },
            None if can_list && (is_expected() || !is_recent(list_cache.listed, self.now)) => Ruling::Unknown(id.kind),
            None if self.policy.silences() => Ruling::Refuse(Reason::Unpinned),
            None if !is_expected() => Ruling::Refuse(Reason::New),
            None if list_cache.listed.is_some() => Ruling::Refuse(Reason::Removed),
            None if self.policy.enforces() => Ruling::Refuse(Reason::Unverified),
            None => Ruling::Allow(self.pinned(id)),
        }
    }

    /// An approved tool may name the page that shows its results, which no list has to hold.
    fn is_app_of_a_tool(&self, uri: &str) -> bool {
        let mut tools = self.list_caches[ItemType::Tool].items.values().flat_map(|item| &item.pin_status.outcome);
        tools.any(|tool| body::apps_of(tool.value()).any(|app| app == uri))
    }

    pub(super) fn is_withheld_resource(&self, uri: &Value) -> bool {
        let id = ItemId::new(ItemType::Resource, uri.as_str().unwrap_or_default());
        let is_withheld = |item: &Item| item.pin_status.outcome.is_err();
        self.list_caches[id.kind].items.get(&id.name).is_some_and(is_withheld)
            && matches!(self.rule_on(&id, &[ItemType::Resource]), Ruling::Refuse(_))
    }

    fn check_arguments(&mut self, id: &ItemId, arguments: &Value) -> Result<(), String> {
        let tool = self.list_caches[id.kind].items.get(&id.name).filter(|_| id.kind == ItemType::Tool);
        let Some((seen, Ok(approved))) = tool.map(|tool| (&tool.seen, &tool.pin_status.outcome)) else { return Ok(()) };
        let checker = approved.checker(|problem| {
            self.event_sink.record(&self.policy.context(self.client.as_ref()), &Event::Schema { item: id, problem });
        });
        checker.check(&approved.value()["inputSchema"], &seen.value()["inputSchema"], arguments)
    }
}

/// The resources that results have pointed to, which may then be read. The oldest are forgotten.
#[derive(Default)]
pub(super) struct Links {
    known: HashSet<Digest>,
    order: VecDeque<Digest>,
}

impl Links {
    fn has(&self, uri: &str) -> bool {
        self.known.contains(&Digest::of_bytes(uri.as_bytes()))
    }

    /// Takes them from the result of a tool, of a task that wraps one, or of a prompt.
    pub(super) fn collect(&mut self, result: &Value, limits: &Limits) {
        let contents = [&result["content"], &result["result"]["content"]].into_iter().filter_map(Value::as_array);
        let in_prompt = result["messages"].as_array().into_iter().flatten().map(|message| &message["content"]);
        for block in contents.flatten().chain(in_prompt) {
            let uri = match block["type"].as_str() {
                Some("resource_link") => block["uri"].as_str(),
                Some("resource") => block["resource"]["uri"].as_str(),
                _ => None,
            };
            let digest = uri.map(|uri| Digest::of_bytes(uri.as_bytes()));
            self.order.extend(digest.filter(|digest| self.known.insert(*digest)));
            if self.order.len() > limits.list_items {
                self.order.pop_front().map(|oldest| self.known.remove(&oldest));
            }
        }
    }
}
