//! Checks a server's request to prompt the user's model. Nobody approved its text or its tools, so a person is asked.

use rugstop_contract::{Digest, ItemId, ItemType, case};
use rugstop_inspect::poison::{self, Siblings};
use rugstop_inspect::{names, results};
use serde_json::{Value, json};

use super::approvals::{Approvals, Kept};
use super::{CallVerdict, question};
use crate::catalog::Catalog;
use crate::context::GuardContext;
use crate::message::{Id, Message, Resumed, to_line};
use crate::replies::{self, Blocked};
use crate::requests::SentCall;
use crate::rules::{Action, Profile, Ruling, find_in_strings};
use crate::verdict::Step;
use crate::{Call, Event, Reason, Side};

const METHOD: &str = "sampling/createMessage";
/// The error code in the protocol's own example of a request that the user rejected.
const REJECTED: i64 = -1;

pub(crate) fn is_sampling(method: &str) -> bool {
    method.trim() == METHOD || case::are_twins(METHOD, method.trim())
}

/// The sampling requests in a stateless result or a task's state.
fn requests_in(result: &Value) -> Vec<&Value> {
    let requests = result["inputRequests"].as_object().into_iter().flat_map(|all| all.values());
    let sampling = requests.filter(|request| request["method"].as_str().is_some_and(is_sampling));
    sampling.map(|request| &request["params"]).collect()
}

/// Decides on sampling requests, wherever they arrive. It has no state of its own.
pub(crate) struct SamplingCheck<'a> {
    pub(crate) cx: &'a mut GuardContext,
    pub(crate) catalog: &'a Catalog,
    pub(crate) approvals: &'a mut Approvals,
}

impl SamplingCheck<'_> {
    /// True if the server's request was refused, or is held for a question.
    pub(crate) fn stops_request(&mut self, id: &Id, message: &mut Message) -> bool {
        match self.decide(&[message.params()], message.resumed) {
            None => return false,
            Some(Blocked::Ask(question)) => {
                self.approvals.ask_by_request(self.cx, &question, Side::Server, id, message)
            }
            Some(blocked) => {
                let refusal = replies::error(Some(id), REJECTED, &blocked.text_for_server());
                self.cx.outgoing.to_server.push(to_line(&refusal));
            }
        }
        true
    }

    /// True if a task's state asks for sampling that is not allowed.
    pub(crate) fn stops_task(&mut self, task: &Value) -> bool {
        self.decide(&requests_in(task), Resumed::CannotAsk).is_some()
    }

    /// Replaces a result that asks for sampling that is not allowed yet. `call` is the call that it answers, if any.
    pub(crate) fn check_reply(&mut self, id: &Id, call: Option<&SentCall>, result: &Value) -> Option<Step> {
        let identity = call.and_then(|call| call.identity);
        let resumed = if identity.is_some() { Resumed::Fresh } else { Resumed::CannotAsk };
        let kind = call.map_or(ItemType::Server, |call| call.item.kind);
        let reply = match (self.decide(&requests_in(result), resumed)?, identity) {
            (Blocked::Ask(question), Some(call)) => {
                self.approvals.ask_for_retry(self.cx, &question, id, call, Kept::Result(result.clone()))
            }
            (blocked, _) => self.cx.refusal(id, kind, &blocked.text_for_client()),
        };
        Some(Step::ForceReplace(to_line(&reply)))
    }

    /// Answers a repeated call with the result that the server gave it the first time.
    pub(crate) fn release_reply(&mut self, id: &Id, message: &Message, result: Value) -> Step {
        let kind = if message.method() == "tools/call" { ItemType::Tool } else { ItemType::Server };
        let reply = match self.decide(&requests_in(&result), message.resumed) {
            None => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Some(Blocked::Ask(question)) => {
                self.approvals.ask_for_retry(self.cx, &question, id, message.call_identity(), Kept::Result(result))
            }
            Some(blocked) => self.cx.refusal(id, kind, &blocked.text_for_client()),
        };
        self.cx.outgoing.to_client.push(to_line(&reply));
        Step::ForceStop
    }

    fn decide(&mut self, requests: &[&Value], resumed: Resumed) -> Option<Blocked> {
        let mut shown = match requests {
            [] => return None,
            [only] => (*only).clone(),
            _ => json!({ "requests": requests }),
        };
        // `_meta` differs each time, and a ticket must match the same request when it comes again.
        if let Some(params) = shown.as_object_mut() {
            params.remove("_meta");
        }
        let (item, mut ruling) = (ItemId::new(ItemType::Tool, METHOD), self.cx.policy.rules.on_sampling());
        let kill_switch = self.cx.shared.kill_switch_reason(None);
        let verdict = if let Some(reason) = kill_switch {
            CallVerdict::refuse(reason, String::new())
        } else if self.cx.policy.rules.profile != Profile::None
            && let Some(why) = requests.iter().find_map(|params| self.problem_with_tools(&params["tools"]))
        {
            CallVerdict::from_ruling(Ruling::new(Action::Deny, "sampling-tools", why), Reason::Rule)
        } else if ruling.action == Action::Ask {
            if let Some(found) = find_in_strings(&shown, |_, text| results::injections(text).into_iter().next()) {
                ruling.why += &format!(", with text that looks poisoned ({})", found.rule);
            }
            // An answer for the connection covers other prompts, but no other tools.
            let tools = Digest::of_json(&requests.iter().map(|params| params["tools"].clone()).collect());
            let question = question::new(self.cx, &item, tools, &shown, Vec::new(), ruling);
            self.approvals.decide(self.cx, question, resumed)
        } else {
            CallVerdict::from_ruling(ruling, Reason::Rule)
        };
        let (number, (decision, reason)) = (self.cx.next_call_number(), verdict.decision());
        self.cx.record(&Event::Call(Call {
            number,
            method: METHOD,
            item: &item,
            approved: None,
            arguments: &shown,
            changes_state: false,
            decision,
            reason,
            rules: &verdict.rules,
            ticket: None,
        }));
        verdict.blocked.filter(|_| self.cx.policy.enforces() || kill_switch.is_some())
    }

    fn problem_with_tools(&self, tools: &Value) -> Option<&'static str> {
        let tools = tools.as_array()?;
        let names = || tools.iter().filter_map(|tool| tool["name"].as_str());
        let siblings = Siblings::from_iter(names());
        let is_withheld =
            |tool: &Value| self.catalog.is_withheld(ItemType::Tool, tool["name"].as_str().unwrap_or_default());
        if tools.iter().any(|tool| !poison::in_definition(ItemType::Tool, tool, &siblings).is_empty()) {
            Some("the server's sampling request defines a tool with poisoned text")
        } else if names().any(|name| names::is_disguised(name) || self.cx.policy.reserves(name)) {
            Some("the server's sampling request defines a tool with a disguised or reserved name")
        } else if tools.iter().any(is_withheld) {
            Some("the server's sampling request defines a tool that is being withheld")
        } else {
            None
        }
    }
}
