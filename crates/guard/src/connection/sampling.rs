//! A server's request to prompt the user's model. Its text and its tools were never approved, so a person is asked.

use rugstop_contract::{ItemId, ItemType};
use rugstop_inspect::poison::{self, Siblings};
use rugstop_inspect::{names, results};
use serde_json::{Value, json};

use super::asking::{Waiting, identity};
use super::policing::Judged;
use super::{Guard, Step};
use crate::message::Resumed;
use crate::message::{Id, Message};
use crate::replies::Halt;
use crate::requests::Call as Sent;
use crate::rules::{Action, Profile, Ruling, each_string};
use crate::{Call, Reason, Side, case, replies};

pub(super) const METHOD: &str = "sampling/createMessage";
/// What the protocol's own example has for a request that the user rejected.
const REJECTED: i64 = -1;

pub(super) fn is_sampling(method: &str) -> bool {
    method.trim() == METHOD || case::are_twins(METHOD, method.trim())
}

/// The sampling requests in a stateless result or a task's state.
fn requests_in(result: &Value) -> Vec<&Value> {
    let requests = result["inputRequests"].as_object().into_iter().flat_map(|all| all.values());
    requests
        .filter(|request| request["method"].as_str().is_some_and(is_sampling))
        .map(|request| &request["params"])
        .collect()
}

impl Guard {
    /// `None` lets it pass.
    pub(super) fn sampling_request(&mut self, id: &Id, message: &mut Message) -> Option<Step> {
        match self.rule_on_sampling(&[message.params()], message.resumed)? {
            Halt::Ask(question) => self.ask_by_request(&question, Side::Server, id, message),
            halt => self.verdict.to_server.push(replies::line(&replies::error(
                Some(id),
                REJECTED,
                &replies::sampling_refusal(&halt),
            ))),
        }
        Some(Step::Refuse)
    }

    /// `call` is the call that the client can repeat with an answer, if this is the reply to one.
    pub(super) fn sampling_in_reply(&mut self, id: &Id, call: Option<&Sent>, result: &Value) -> Option<Step> {
        let repeatable = call.and_then(|call| call.identity);
        let resumed = if repeatable.is_some() { Resumed::Fresh } else { Resumed::Unasked };
        let reply = match (self.rule_on_sampling(&requests_in(result), resumed)?, repeatable) {
            (Halt::Ask(question), Some(call)) => {
                self.ask_by_result(&question, id, Waiting::Reply { call, result: result.clone() })
            }
            (halt, _) => self.refusal(id, call.map_or(ItemType::Server, |call| call.item.kind), &replies::halt(&halt)),
        };
        Some(Step::Force(replies::line(&reply)))
    }

    pub(super) fn stops_sampling_in_task(&mut self, task: &Value) -> bool {
        self.rule_on_sampling(&requests_in(task), Resumed::Unasked).is_some()
    }

    /// Answers a repeated call with the reply that the server gave it the first time.
    pub(super) fn release_reply(&mut self, id: &Id, message: &Message, result: Value) -> Step {
        let kind = if message.method() == "tools/call" { ItemType::Tool } else { ItemType::Server };
        let reply = match self.rule_on_sampling(&requests_in(&result), message.resumed) {
            None => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Some(Halt::Ask(question)) => {
                self.ask_by_result(&question, id, Waiting::Reply { call: identity(message), result })
            }
            Some(halt) => self.refusal(id, kind, &replies::halt(&halt)),
        };
        self.verdict.to_client.push(replies::line(&reply));
        Step::Refuse
    }

    fn rule_on_sampling(&mut self, requests: &[&Value], resumed: Resumed) -> Option<Halt> {
        let mut shown = match requests {
            [] => return None,
            [only] => (*only).clone(),
            _ => json!({ "requests": requests }),
        };
        // It differs each time, and a ticket is for the same request again.
        shown.as_object_mut().map(|params| params.remove("_meta"));
        let (item, mut ruling) = (ItemId::new(ItemType::Tool, METHOD), self.policy.rules.on_sampling());
        let is_checked = self.policy.rules.profile != Profile::None;
        let judged = if self.shared.is_disabled(None) {
            Judged::refusing(Reason::Disabled, String::new())
        } else if let Some(why) =
            requests.iter().filter(|_| is_checked).find_map(|params| self.fault_in_tools(&params["tools"]))
        {
            Judged::by(Ruling::new(Action::Deny, "sampling-tools", why), Reason::Rule)
        } else if ruling.action == Action::Ask {
            let mut found = None;
            each_string(&shown, "", &mut |_, text| {
                found = found.or_else(|| results::injections(text).first().map(|one| one.rule))
            });
            ruling.why.extend(found.map(|rule| format!(", with text that looks poisoned ({rule})")));
            // An answer for the connection covers other prompts, and no other tools.
            let tools =
                rugstop_contract::Digest::of_json(&requests.iter().map(|params| params["tools"].clone()).collect());
            let rules = ruling.rules.clone();
            let halt = self.halt_for(self.question(&item, Some(tools), &shown, Vec::new(), ruling), resumed);
            Judged { is_approved: halt.is_none(), halt, rules }
        } else {
            Judged::by(ruling, Reason::Rule)
        };
        self.calls += 1;
        let (decision, reason) = judged.decision();
        let call = Call {
            number: self.calls,
            method: METHOD,
            item: &item,
            approved: None,
            arguments: &shown,
            changes_state: false,
            decision,
            reason,
            rules: &judged.rules,
            ticket: None,
        };
        self.record(&crate::Event::Call(call));
        judged.halt.filter(|_| self.policy.enforces() || reason == Some(Reason::Disabled))
    }

    fn fault_in_tools(&self, tools: &Value) -> Option<&'static str> {
        let tools = tools.as_array()?;
        let names = || tools.iter().filter_map(|tool| tool["name"].as_str());
        let siblings = Siblings::from_iter(names());
        let is_withheld = |tool: &Value| {
            let known = self.list_caches[ItemType::Tool].items.get(tool["name"].as_str().unwrap_or_default());
            known.is_some_and(|item| item.pin_status.outcome.is_err())
        };
        if tools.iter().any(|tool| !poison::in_definition(ItemType::Tool, tool, &siblings).is_empty()) {
            Some("the server's sampling request defines a tool with poisoned text")
        } else if names().any(|name| {
            names::is_disguised(name) || self.policy.reserved.iter().any(|pattern| names::covers(pattern, name))
        }) {
            Some("the server's sampling request defines a tool with a disguised or reserved name")
        } else {
            tools
                .iter()
                .any(is_withheld)
                .then_some("the server's sampling request defines a tool that is being withheld")
        }
    }
}
